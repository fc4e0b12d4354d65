"""Sums and differences of two int8 tensors of one shape."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

import numpy as np

from irc_compiler.ir.core.types import Array
from irc_compiler.ir.graph.elementwise import Additive, Sub
from irc_compiler.ir.loop.builder import FunctionBuilder
from irc_compiler.ir.loop.types import I8, I32
from irc_compiler.ir.loop.values import Index, Pointer, Value
from irc_compiler.ir.numerics.fixed_point import multiply_by_quantized
from irc_compiler.passes.codegen.arm.intrinsics import MULTIPLY_HIGH, saturate
from irc_compiler.passes.codegen.cost import Work
from irc_compiler.passes.codegen.epilogue.requantize import clamp_to
from irc_compiler.passes.codegen.kernel import Frame, Kernel

_BATCH = 4
_CYCLES_PER_ELEMENT = 12
_NUDGES = sorted(product(range(-2, 3), repeat=2), key=lambda pair: abs(pair[0]) + abs(pair[1]))
_STORED = np.arange(-128, 128)


@dataclass(frozen=True)
class Plane:
    """(first * x + second * y + offset) >> shift, which is the op's result before its clamp."""

    first: int
    second: int
    offset: int
    shift: int


def _all_results(op: Additive) -> Array:
    """At [x + 128, y + 128]."""
    first, second = (
        multiply_by_quantized((_STORED - spec.zero_point) << op.left_shift, *multiplier)
        for spec, multiplier in zip(op.inputs, op.input_multipliers(), strict=True)
    )
    return op.rescale()(op.compute(first[:, None], second[None, :]))


def fit_plane(op: Additive) -> Plane | None:
    """A plane that gives the op's result for all 65,536 pairs of inputs, if one is near the real slopes.

    The reference rounds three times, but to so many bits that one rounding mostly lands on the same side.
    """
    slopes = np.array([spec.q.scale for spec in op.inputs]) / op.output.q.scale
    slopes[1] *= -1 if isinstance(op, Sub) else 1
    reach = 256 * (np.abs(slopes).sum() + 1)
    shift = 31 - int(np.ceil(np.log2(reach)))
    if shift < 1:
        return None
    results, (low, high) = _all_results(op), op.bounds
    # A result at a bound limits the offset from one side only.
    floors = np.where(results > low, results << shift, -(1 << 62))
    ceilings = np.where(results < high, (results + 1) << shift, 1 << 62)
    for nudge in _NUDGES:
        first, second = (int(slope) for slope in np.rint(slopes * 2.0**shift) + nudge)
        sums = first * _STORED[:, None] + second * _STORED[None, :]
        offset = int((floors - sums).max())
        if offset < (ceilings - sums).min() and np.abs(sums + offset).max() < 1 << 31:
            return Plane(first, second, offset, shift)
    return None


class DspAdd(Kernel[Additive]):
    name = "dsp_add"
    implements = Additive

    def fits(self) -> bool:
        op = self.op
        alike = all(spec.dtype == np.int8 and spec.size == op.output.size for spec in (*op.inputs, op.output))
        if not (alike and op.is_fixed_point):
            return False
        return -30 <= int(op.rescale().fixed_point()[1][0]) <= -1

    def work(self) -> Work:
        return Work(_CYCLES_PER_ELEMENT * self.op.output.size)

    def emit(self, frame: Frame) -> None:
        self.emit_run(frame.b, frame.operand(0), frame.operand(1), frame.output, self.op.output.size)

    def emit_run(
        self, b: FunctionBuilder, first: Pointer, second: Pointer, result: Pointer, count: int
    ) -> None:
        """`count` neighbouring elements. The result may lie on either operand."""
        combine = self._formula(b)

        def batch(start: Index, size: int) -> None:
            xs, ys, stored = first + start, second + start, result + start
            pairs = [(xs[i].to(I32), ys[i].to(I32)) for i in range(size)]
            for i, (x, y) in enumerate(pairs):
                stored[i] = clamp_to(combine(x, y), self.op.output, self.op.bounds).to(I8)

        rest = count % _BATCH
        for start in b.loop(0, count - rest, _BATCH):
            batch(start, _BATCH)
        batch(count - rest, rest)

    def _formula(self, b: FunctionBuilder) -> Callable[[Value, Value], Value]:
        if (plane := fit_plane(self.op)) is None:
            return self._stepwise
        narrow = saturate(plane.shift)
        return lambda x, y: b.compute(narrow, x * plane.first + plane.offset + y * plane.second)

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
