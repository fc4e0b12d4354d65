"""The fast form of the rounding `wide`, for int16 layers whose sums fit int32.

The reference multiplies in 64 bits and shifts twice. Where the layer's numbers allow, that is

    (sum * mantissa + offset) >> shift

with the bias and the half in the offset. A target refines this class, and names its own in `wide_epilogue`.
"""

from collections.abc import Callable

import numpy as np

from irc_compiler.ir.core.types import Array
from irc_compiler.ir.graph.linear import Linear
from irc_compiler.ir.loop.types import I8, I32, I64, Type
from irc_compiler.ir.loop.values import Index, Value
from irc_compiler.passes.codegen.epilogue.requantize import ChannelValues, clamp
from irc_compiler.passes.codegen.kernel import Frame
from irc_compiler.passes.codegen.layer.numbers import layer_numbers

Scale = Callable[[Value], Value]


class WideEpilogue:
    """For `lanes` successive channels, at any number of pixels."""

    def __init__(self, frame: Frame, op: Linear, channel: Index, lanes: int) -> None:
        self.frame, self.op, self.channel, self.lanes = frame, op, channel, lanes

    def fast_form(self) -> Scale | None:
        """Loads the channels' constants, and gives the way from a sum with no bias to the stored value."""
        mantissas, shifts = self.op.rescale().short_fixed_point()
        # A multiplier that has underflowed to 0 keeps no shift.
        scale = self.scale(layer_numbers(self.op).bias, mantissas, np.where(mantissas == 0, 32, shifts))
        if scale is None:
            return None
        return lambda x: self.clamp(scale(x) + self.op.output.zero_point)

    def scale(self, bias: Array, mantissas: Array, shifts: Array) -> Scale | None:
        """The mantissa moves left until the shift is 32 or more, so only the product's high word counts."""
        factors, rest = mantissas << np.maximum(32 - shifts, 0), np.maximum(shifts - 32, 0)
        if factors.max() >= 1 << 31 or np.abs(bias.astype(np.float64) * factors).max() >= 2.0**61:
            return None
        factor, shift = self.load("factors", factors, I32), self.load("shifts", rest, I8)
        offset = self.load("offsets", bias * factors + (1 << 31 + rest), I64)
        return lambda x: ((x.to(I64) * factor.to(I64) + offset) >> 32).to(I32) >> shift

    def clamp(self, x: Value) -> Value:
        return clamp(x, *self.op.bounds)

    def load(self, name: str, values: Array, stored: Type) -> Value:
        loaded = I64 if stored == I64 else I32
        return ChannelValues(self.frame, name, values, stored).at(self.channel, loaded.x(self.lanes))
