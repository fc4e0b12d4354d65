"""Sums and differences of two int8 tensors."""

import itertools
import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from irc_compiler.ir.core.types import Array
from irc_compiler.ir.graph.elementwise import Additive, Sub
from irc_compiler.ir.loop.types import I8, I32
from irc_compiler.ir.loop.values import Index
from irc_compiler.ir.numerics.fixed_point import multiply_by_quantized
from irc_compiler.passes.codegen.cost import Work
from irc_compiler.passes.codegen.kernel import Frame, Kernel
from irc_compiler.passes.codegen.targets.host.instructions import instruction_set
from irc_compiler.passes.codegen.targets.host.narrowing import VECTORS_PER_PACK, narrow

_STORED = np.arange(-128, 128)
_NUDGES = sorted(itertools.product(range(-3, 4), repeat=2), key=lambda pair: math.hypot(*pair))


@dataclass(frozen=True)
class Plane:
    """clamp((left * a + right * b + offset) >> shift), which cannot overflow int32."""

    left: int
    right: int
    offset: int
    shift: int


def _every_result(op: Additive) -> Array:
    """At each stored value of the left operand, and of the right."""
    left, right = (
        multiply_by_quantized((_STORED - spec.zero_point) << op.left_shift, *multiplier)
        for spec, multiplier in zip(op.inputs, op.input_multipliers(), strict=True)
    )
    return op.rescale()(op.compute(left[:, None], right))


def exact_plane(op: Additive) -> Plane | None:
    """A plane that equals the reference for all 65,536 pairs of inputs, if a short search finds one."""
    slopes = np.array([spec.q.scale for spec in op.inputs]) / op.output.q.scale
    slopes *= (1, -1 if isinstance(op, Sub) else 1)
    centre = op.output.zero_point - slopes @ [spec.zero_point for spec in op.inputs]
    shift = int(np.floor(31 - np.log2(128 * np.abs(slopes).sum() + abs(centre) + 2)))
    if shift < 8:
        return None
    results, (low, high), unbounded = _every_result(op), op.bounds, 1 << 40
    floors = np.where(results > low, results << shift, -unbounded)
    ceilings = np.where(results < high, (results + 1) << shift, unbounded)
    for nudge in _NUDGES:
        left, right = (round(slope * 2**shift) + step for slope, step in zip(slopes, nudge, strict=True))
        sums = np.add.outer(left * _STORED, right * _STORED)
        offset = int((floors - sums).max())
        if offset < (ceilings - sums).min() and np.abs(sums + offset).max() < 1 << 31:
            return Plane(left, right, offset, shift)
    return None


class VectorAdd(Kernel[Additive]):
    """Two multiplies and a shift in place of three requantisations. It may work in place."""

    name = "vector_add"
    implements = Additive

    @cached_property
    def plane(self) -> Plane | None:
        return exact_plane(self.op)

    def fits(self) -> bool:
        op = self.op
        plain = all(spec.dtype == np.int8 and spec.shape == op.output.shape for spec in op.inputs)
        return op.is_fixed_point and plain and self.plane is not None

    def work(self) -> Work:
        return Work(2 * self.op.output.size / instruction_set(self.target).lanes)

    def emit(self, frame: Frame) -> None:
        b, isa, plane = frame.b, instruction_set(self.target), self.plane
        assert plane is not None
        sources, output, lanes = (frame.operand(0), frame.operand(1)), frame.output, isa.lanes
        numbers = [plane.left, plane.right, plane.offset, plane.shift, *self.op.bounds]
        table = frame.constant("plane", np.array(numbers, I32.dtype))
        left, right, offset, shift = (table[i].splat(lanes) for i in range(4))
        low, high = (table[i].to(I8).splat(VECTORS_PER_PACK * lanes) for i in (4, 5))

        def strip(start: Index, count: int) -> None:
            vectors = []
            for at in range(0, count, lanes):
                x, y = (source.load(start + at, lanes).to(I32) for source in sources)
                vectors.append((x * left + y * right + offset) >> shift)
            output.store(start, narrow(isa, vectors).max(low).min(high).shuffle(range(count)))

        size, step = self.op.output.size, VECTORS_PER_PACK * lanes
        for start in b.loop(0, size - size % step, step):
            strip(start, step)
        if size % step:
            strip(size - size % step, size % step)
