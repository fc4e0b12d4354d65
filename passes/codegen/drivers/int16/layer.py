"""What the tuned kernels for int16 inputs and int8 weights share."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TypeVar

import numpy as np

from irc_compiler.ir.core.types import Array
from irc_compiler.ir.graph.linear import Linear
from irc_compiler.ir.loop.types import I8, I32, I64, Type
from irc_compiler.ir.loop.values import Index, Pointer, Value
from irc_compiler.passes.codegen.arm.intrinsics import SATURATE_HALF
from irc_compiler.passes.codegen.epilogue.requantize import ChannelValues, clamp
from irc_compiler.passes.codegen.epilogue.steps import store_results
from irc_compiler.passes.codegen.kernel import Frame, Kernel
from irc_compiler.passes.codegen.layer.numbers import layer_numbers
from irc_compiler.passes.codegen.layer.packing import fits_int8

L = TypeVar("L", bound=Linear)

MOST_MAGNITUDE = (1 << 16) - 1
"""Weights whose magnitudes add up to this cannot take a sum of int16 inputs beyond int32."""


class Int16Layer(Kernel[L]):
    def fits(self) -> bool:
        op = self.op
        if op.input.dtype != np.int16 or not op.input.quant or op.input.zero_point:
            return False
        return not layer_numbers(op).learns and fits_int8(self.filters)

    @cached_property
    def filters(self) -> Array:
        return layer_numbers(self.op).filters

    @property
    def is_host(self) -> bool:
        return self.target.backend == "llvm"

    def _short_scaling(self, frame: Frame, channel: Index, type: Type) -> Callable[[Value], Value] | None:
        """The rounding `wide` of int32 sums with no long shift, where the layer's numbers allow that.

        It is (sum * mantissa + offset) >> shift, with the bias and the half in the offset.
        """
        bias = self.op.constant_bias()
        if not self.op.is_wide or bias is None:
            return None
        mantissas, shifts = self.op.rescale().short_fixed_point()
        # A multiplier that has underflowed to 0 keeps no shift.
        shifts = np.where(mantissas == 0, 32, shifts)

        def constant(name: str, values: Array, stored: Type) -> Value:
            loaded = (I64 if stored == I64 else I32).x(type.lanes)
            return ChannelValues(frame, name, values, stored).at(channel, loaded)

        if self.target.has("thumb1"):
            # With no long multiply, the halves of the sum and of the offset are taken apart.
            reach = np.abs(bias.astype(np.float64) * mantissas) + 2.0 ** (shifts - 1)
            if shifts.min() < 16 or shifts.max() >= 48 or reach.max() >= 0.99 * 2.0**46:
                return None
            offsets = bias * mantissas + (1 << shifts - 1)
            mantissa, shift = constant("factors", mantissas, I32), constant("shifts", shifts - 16, I8)
            high, low = constant("highs", offsets >> 16, I32), constant("lows", offsets & 0xFFFF, I32)
            return lambda x: ((x >> 16) * mantissa + high + (((x & 0xFFFF) * mantissa + low) >> 16)) >> shift

        # The mantissa moves left until the shift is 32 or more, so only the product's high word counts.
        factors, rest = mantissas << np.maximum(32 - shifts, 0), np.maximum(shifts - 32, 0)
        if factors.max() >= 1 << 31 or np.abs(bias.astype(np.float64) * factors).max() >= 2.0**61:
            return None
        factor, shift = constant("factors", factors, I32), constant("shifts", rest, I8)
        offset = constant("offsets", bias * factors + (1 << 31 + rest), I64)
        return lambda x: ((x.to(I64) * factor.to(I64) + offset) >> 32).to(I32) >> shift

    def finish(self, frame: Frame, pixels: Sequence[Value], channel: Index, to: Pointer) -> None:
        """Add the bias to successive pixels' sums, requantise and store. Lanes are successive channels."""
        op, type = self.op, pixels[0].type
        places = [to + pixel * op.channels for pixel in range(len(pixels))]
        if type.scalar == I32 and (scale := self._short_scaling(frame, channel, type)):
            for sums, place in zip(pixels, places, strict=True):
                place.store(0, self._clamped(scale(sums) + op.output.zero_point).to(to.element))
            return
        bias, type = op.constant_bias(), (I64 if op.is_wide else I32).x(type.lanes)
        if bias is None:
            addend = frame.b.const(0, type)
        else:
            stored = I32 if (bias == bias.astype(np.int32)).all() else I64
            addend = ChannelValues(frame, "bias", bias, stored).at(channel, type)
        for sums, place in zip(pixels, places, strict=True):
            store_results(frame, op, sums.to(type.scalar) + addend, channel, place)

    def _clamped(self, x: Value) -> Value:
        if self.target.has("dsp") and self.op.bounds in SATURATE_HALF:
            return x.b.compute(SATURATE_HALF[self.op.bounds], x)
        return clamp(x, *self.op.bounds)
