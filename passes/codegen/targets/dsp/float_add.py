"""Sums and differences of two int8 tensors that are defined in float32.

A plane in fixed point gives the result for almost every pair of inputs. The few that lie so near a half
that float32's rounding decides are recognised by the plane's low bits, and computed in float32.
"""

from functools import cached_property

from irc_compiler.ir.graph.elementwise import Additive, Sub
from irc_compiler.ir.loop.types import I8, I32, U32
from irc_compiler.ir.loop.values import Index, Value
from irc_compiler.ir.numerics.real import dequantize
from irc_compiler.ir.support.arithmetic import ceil_div
from irc_compiler.passes.codegen.arm.intrinsics import saturate
from irc_compiler.passes.codegen.cost import Work
from irc_compiler.passes.codegen.epilogue.masks import MaskWriter, byte_of, clamp_mask, octets, within
from irc_compiler.passes.codegen.epilogue.requantize import clamp_to, round_to_stored
from irc_compiler.passes.codegen.kernel import Frame, Kernel
from irc_compiler.passes.codegen.layer.addition import EVERY_INT8, Plane, guarded_plane, is_int8_pair

_CYCLES_PER_ELEMENT = 16


class DspFloatAdd(Kernel[Additive]):
    name = "dsp_float_add"
    implements = Additive

    @cached_property
    def plane(self) -> Plane | None:
        return guarded_plane(self.op)

    def fits(self) -> bool:
        return is_int8_pair(self.op) and not self.op.is_fixed_point and self.plane is not None

    def writes_side_results(self) -> bool:
        return clamp_mask(self.op) is not None

    def work(self) -> Work:
        return Work(_CYCLES_PER_ELEMENT * self.op.output.size)

    def emit(self, frame: Frame) -> None:
        b, op, mask, plane = frame.b, self.op, clamp_mask(self.op), self.plane
        assert plane is not None
        shift, run = plane.shift, op.output.size
        if mask and op.output.rank and op.output.shape[-1] % 8:
            run = op.output.shape[-1]

        def element(index: Index) -> Value:
            """Stores a result, and returns its flag."""
            total = self._total(
                frame, plane, frame.operand(0)[index].to(I32), frame.operand(1)[index].to(I32)
            )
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

    def _total(self, frame: Frame, plane: Plane, x: Value, y: Value) -> Value:
        """The unclamped result, still to be shifted right."""
        b, op, (low, high) = frame.b, self.op, self.op.bounds
        total = b.var(plane.total(x, y), "total")
        if plane.doubtful:
            fraction = total.get() & (1 << plane.shift) - 1
            with b.when(fraction.to(U32) < plane.doubtful):
                first, second = self._real(frame, 0, x), self._real(frame, 1, y)
                steps = (first - second if isinstance(op, Sub) else first + second) / op.output.q.scale
                stored = round_to_stored(steps, op.rounding, op.output.zero_point, low - 1, high + 1)
                total.set(stored << plane.shift)
        return total.get()

    def _real(self, frame: Frame, operand: int, stored: Value) -> Value:
        """Looked up, so that no C compiler can fuse a product into the sum."""
        reals = dequantize(EVERY_INT8, self.op.inputs[operand].q)
        return frame.constant(f"reals{operand}", reals)[stored + 128]
