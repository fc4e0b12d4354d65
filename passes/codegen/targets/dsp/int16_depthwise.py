"""Depthwise convolution on int16, with two channels in a word, which the multiplier picks apart."""

from collections.abc import Sequence

from irc_compiler.ir.loop.types import I16, I32, Type
from irc_compiler.ir.loop.values import Pointer, Value, Variable
from irc_compiler.passes.codegen.arm.intrinsics import MULTIPLY_HALVES
from irc_compiler.passes.codegen.drivers.int16.depthwise import Int16Depthwise


class DspInt16Depthwise(Int16Depthwise):
    weight_type = I16

    @property
    def lanes(self) -> int:
        return 2

    def sum_types(self, channels: int) -> list[Type]:
        return [I32] * channels

    def load(self, at: Pointer, channels: int) -> Value:
        return at.load(type=I32, unaligned=True) if channels == 2 else super().load(at, channels)

    def add_products(self, sums: Sequence[Variable], inputs: Value, factors: Value) -> None:
        for half, total in enumerate(sums):
            multiply = MULTIPLY_HALVES[half // self.op.multiplier, half]
            total.set(inputs.b.compute(multiply, inputs, factors, total.get()))
