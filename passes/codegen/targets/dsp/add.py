"""Sums and differences of two int8 tensors of one shape."""

from collections.abc import Callable

from irc_compiler.ir.graph.elementwise import Additive, Sub
from irc_compiler.ir.loop.builder import FunctionBuilder
from irc_compiler.ir.loop.types import I8, I32
from irc_compiler.ir.loop.values import Value
from irc_compiler.passes.codegen.arm.intrinsics import MULTIPLY_HIGH, saturate
from irc_compiler.passes.codegen.cost import Work
from irc_compiler.passes.codegen.epilogue.requantize import clamp_to
from irc_compiler.passes.codegen.kernel import Frame, Kernel
from irc_compiler.passes.codegen.layer.addition import exact_plane, is_int8_pair
from irc_compiler.passes.codegen.nests import strips

_BATCH = 4
_CYCLES_PER_ELEMENT = 12


class DspAdd(Kernel[Additive]):
    name = "dsp_add"
    implements = Additive

    def fits(self) -> bool:
        op = self.op
        return is_int8_pair(op) and op.is_fixed_point and -30 <= int(op.rescale().fixed_point()[1][0]) <= -1

    def work(self) -> Work:
        return Work(_CYCLES_PER_ELEMENT * self.op.output.size)

    def emit(self, frame: Frame) -> None:
        """A batch is loaded before any of it is stored, so the result may lie on either operand."""
        b, op, combine = frame.b, self.op, self._formula(frame.b)
        for start, count in strips(b, op.output.size, _BATCH):
            xs, ys, stored = frame.operand(0) + start, frame.operand(1) + start, frame.output + start
            pairs = [(xs[i].to(I32), ys[i].to(I32)) for i in range(count)]
            for i, (x, y) in enumerate(pairs):
                stored[i] = clamp_to(combine(x, y), op.output, op.bounds).to(I8)

    def _formula(self, b: FunctionBuilder) -> Callable[[Value, Value], Value]:
        if (plane := exact_plane(self.op)) is None:
            return self._stepwise
        narrow = saturate(plane.shift)
        return lambda x, y: b.compute(narrow, plane.total(x, y))

    def _stepwise(self, x: Value, y: Value) -> Value:
        """The reference's own steps. No value here reaches 2**30, so each may be doubled."""
        op = self.op
        first, second = (
            _scale((value - spec.zero_point) << op.left_shift, *multiplier)
            for value, spec, multiplier in zip((x, y), op.inputs, op.input_multipliers(), strict=True)
        )
        mantissa, shift = (int(part[0]) for part in op.rescale().fixed_point())
        scaled = _scale(first - second if isinstance(op, Sub) else first + second, mantissa, shift)
        return x.b.compute(saturate(1), (scaled + op.output.zero_point) << 1)


def _scale(value: Value, mantissa: int, shift: int) -> Value:
    """`multiply_by_quantized` for a shift of 0 or less, and an even value where the multiplier is a half."""
    if (mantissa, shift) == (1 << 30, 0):
        return value >> 1
    product = value.b.compute(MULTIPLY_HIGH, value << 1, mantissa, (1 << -shift) >> 1)
    return (product + (value >> 31)) >> -shift if shift else product
