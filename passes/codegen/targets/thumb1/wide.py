"""The rounding `wide` on a core with no long multiply."""

import numpy as np

from irc_compiler.ir.core.types import Array
from irc_compiler.ir.loop.types import I8, I32
from irc_compiler.ir.loop.values import Value
from irc_compiler.passes.codegen.epilogue.wide import Scale, WideEpilogue


class HalvesEpilogue(WideEpilogue):
    def scale(self, bias: Array, mantissas: Array, shifts: Array) -> Scale | None:
        """The halves of the sum and of the offset are taken apart."""
        reach = np.abs(bias.astype(np.float64) * mantissas) + 2.0 ** (shifts - 1)
        if shifts.min() < 16 or shifts.max() >= 48 or reach.max() >= 0.99 * 2.0**46:
            return None
        offsets = bias * mantissas + (1 << shifts - 1)
        mantissa, shift = self.load("factors", mantissas, I32), self.load("shifts", shifts - 16, I8)
        high, low = self.load("highs", offsets >> 16, I32), self.load("lows", offsets & 0xFFFF, I32)

        def scaled(x: Value) -> Value:
            upper = (x >> 16) * mantissa + high
            lower = (x & 0xFFFF) * mantissa + low
            return (upper + (lower >> 16)) >> shift

        return scaled
