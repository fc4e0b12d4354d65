"""Sums and differences of two int8 tensors that are defined in float32, but mostly computed in integers.

A plane in fixed point gives the rounded result, except very near a half, where the roundings of float32
decide. Only there does the kernel compute in float32. All 65,536 pairs of inputs are checked when compiling.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from irc_compiler.ir.core.types import Array
from irc_compiler.ir.graph.elementwise import Additive, Sub
from irc_compiler.ir.graph.masks import widened
from irc_compiler.ir.loop.types import I8, I32, U32
from irc_compiler.ir.loop.values import Index, Value
from irc_compiler.ir.numerics.real import dequantize
from irc_compiler.ir.numerics.rescale import Rescale
from irc_compiler.ir.support.arithmetic import ceil_div
from irc_compiler.passes.codegen.arm.intrinsics import saturate
from irc_compiler.passes.codegen.cost import Work
from irc_compiler.passes.codegen.epilogue.masks import MaskWriter, byte_of, clamp_mask, octets, within
from irc_compiler.passes.codegen.epilogue.requantize import clamp_to, round_to_stored
from irc_compiler.passes.codegen.kernel import Frame, Kernel
from irc_compiler.passes.codegen.targets.dsp.add import Plane

_STORED = np.arange(-128, 128)
_CYCLES_PER_ELEMENT = 16
_LEAST_SHIFT = 12


@dataclass(frozen=True)
class _GuardedPlane:
    plane: Plane
    doubtful: int
    """The plane is right wherever the bits that its shift drops make at least this."""


class DspFloatAdd(Kernel[Additive]):
    name = "dsp_float_add"
    implements = Additive

    @cached_property
    def _reals(self) -> list[Array]:
        """For each operand, what every stored value means."""
        return [dequantize(_STORED, spec.q) for spec in self.op.inputs]

    @cached_property
    def _guarded(self) -> _GuardedPlane | None:
        op = self.op
        slopes = np.array([spec.q.scale for spec in op.inputs]) / op.output.q.scale
        slopes[1] *= -1 if isinstance(op, Sub) else 1
        shift = 30 - int(np.ceil(np.log2(256 * (np.abs(slopes).sum() + 1))))
        if shift < _LEAST_SHIFT:
            return None
        low, high = map(int, op.bounds)
        to_stored = widened(Rescale(np.ones(1), op.rounding, op.output.zero_point, low, high))
        results = to_stored(
            op.compute(self._reals[0][:, None], self._reals[1]) / np.float32(op.output.q.scale)
        )
        first, second = (int(slope) for slope in np.rint(slopes * 2.0**shift))
        offset = (2 * op.output.zero_point + 1 << shift - 1) - first * op.inputs[0].zero_point
        offset -= second * op.inputs[1].zero_point
        for margin in (0, *(1 << bits for bits in range(shift - 2))):
            sums = first * _STORED[:, None] + second * _STORED + offset + margin
            wrong = np.clip(sums >> shift, low - 1, high + 1) != results
            if (sums[wrong] % (1 << shift) < 2 * margin).all():
                return _GuardedPlane(Plane(first, second, offset + margin, shift), 2 * margin)
        return None

    def fits(self) -> bool:
        op = self.op
        alike = all(spec.dtype == np.int8 and spec.size == op.output.size for spec in (*op.inputs, op.output))
        in_float = op.is_quantized and not op.is_fixed_point
        return alike and in_float and self._guarded is not None

    def writes_side_results(self) -> bool:
        return clamp_mask(self.op) is not None

    def work(self) -> Work:
        return Work(_CYCLES_PER_ELEMENT * self.op.output.size)

    def emit(self, frame: Frame) -> None:
        b, op, mask = frame.b, self.op, clamp_mask(self.op)
        assert self._guarded is not None
        shift, run = self._guarded.plane.shift, op.output.size
        if mask and op.output.rank and op.output.shape[-1] % 8:
            run = op.output.shape[-1]

        def element(index: Index) -> Value:
            """Stores a result, and returns its flag."""
            total = self._total(frame, frame.operand(0)[index].to(I32), frame.operand(1)[index].to(I32))
            frame.output[index] = clamp_to(b.compute(saturate(shift), total), op.output, op.bounds).to(I8)
            return within(total >> shift, *op.bounds)

        if not mask:
            for index in b.loop(run):
                element(index)
            return
        for row in b.loop(op.output.size // run, name="row"):
            for byte, count in octets(b, run):
                flags = b.var(b.const(0, I32), "flags")
                for bit in b.loop(count, name="bit"):
                    flags.set(flags.get() >> 1 | element(row * run + byte * 8 + bit) << count - 1)
                MaskWriter(frame, mask).start[row * ceil_div(run, 8) + byte] = byte_of([flags.get()])

    def _total(self, frame: Frame, x: Value, y: Value) -> Value:
        """The unclamped result, still to be shifted right."""
        b, op, guarded = frame.b, self.op, self._guarded
        assert guarded is not None
        plane, (low, high) = guarded.plane, op.bounds
        total = b.var(x * plane.first + plane.offset + y * plane.second, "total")
        if guarded.doubtful:
            with b.when((total.get() & (1 << plane.shift) - 1).to(U32) < guarded.doubtful):
                # Looked up, so that no C compiler can fuse a product into the sum.
                first, second = (
                    frame.constant(f"reals{i}", self._reals[i])[v + 128] for i, v in enumerate((x, y))
                )
                steps = (first - second if isinstance(op, Sub) else first + second) / op.output.q.scale
                total.set(
                    round_to_stored(steps, op.rounding, op.output.zero_point, low - 1, high + 1)
                    << plane.shift
                )
        return total.get()
