"""Sums and differences of two int8 tensors of one shape, as two multiply-adds and a saturating shift.

Where no plane is exact, the few pairs of inputs that it may get wrong show in its low bits. Only those
take the op's own arithmetic.
"""

from functools import cached_property

from irc_compiler.ir.graph.elementwise import Additive, Sub
from irc_compiler.ir.loop.types import I8, I32, U32
from irc_compiler.ir.loop.values import Value
from irc_compiler.ir.numerics.real import dequantize
from irc_compiler.passes.codegen.arm.intrinsics import saturate
from irc_compiler.passes.codegen.cost import Work
from irc_compiler.passes.codegen.epilogue.masks import MaskWriter, byte_of, clamp_mask, octets, within
from irc_compiler.passes.codegen.epilogue.requantize import clamp_to, requantized, round_to_stored
from irc_compiler.passes.codegen.kernel import Frame, Kernel
from irc_compiler.passes.codegen.layer.addition import EVERY_INT8, Plane, best_plane, is_int8_pair
from irc_compiler.passes.codegen.nests import strips
from irc_compiler.passes.codegen.plain.elementwise import combined

_BATCH = 4
_CYCLES_PER_ELEMENT = 12
_ALWAYS_DOUBTFUL = Plane(first=0, second=0, offset=0, shift=1, doubtful=2)
"""For extreme scales, which no plane comes near."""


class DspAdd(Kernel[Additive]):
    name = "dsp_add"
    implements = Additive
    in_fixed_point = True

    @cached_property
    def plane(self) -> Plane:
        return best_plane(self.op) or _ALWAYS_DOUBTFUL

    def fits(self) -> bool:
        return is_int8_pair(self.op) and self.op.is_fixed_point == self.in_fixed_point

    def work(self) -> Work:
        return Work(_CYCLES_PER_ELEMENT * self.op.output.size)

    def reference(self, frame: Frame, x: Value, y: Value) -> Value:
        return requantized(frame, self.op.rescale(), combined(self.op, [x, y]))

    def emit(self, frame: Frame) -> None:
        """A batch is loaded before any of it is stored, so the result may lie on either operand."""
        for start, count in strips(frame.b, self.op.output.size, 1 if self.plane.doubtful else _BATCH):
            xs, ys, results = frame.operand(0) + start, frame.operand(1) + start, frame.output + start
            pairs = [(xs[i].to(I32), ys[i].to(I32)) for i in range(count)]
            for i, (x, y) in enumerate(pairs):
                results[i], _ = self._result(frame, x, y)

    def _result(self, frame: Frame, x: Value, y: Value) -> tuple[Value, Value]:
        """As it is stored, and before the clamp."""
        b, op, plane = frame.b, self.op, self.plane
        total = plane.total(x, y)
        if plane.doubtful:
            corrected, fraction = b.var(total, "total"), total & (1 << plane.shift) - 1
            with b.when(fraction.to(U32) < plane.doubtful):
                corrected.set(self.reference(frame, x, y) << plane.shift)
            total = corrected.get()
        saturated = b.compute(saturate(plane.shift), total)
        return clamp_to(saturated, op.output, op.bounds).to(I8), total >> plane.shift


class DspFloatAdd(DspAdd):
    """For the sums of training graphs, which are defined in float32 and may write a mask."""

    name = "dsp_float_add"
    in_fixed_point = False

    def writes_side_results(self) -> bool:
        return clamp_mask(self.op) is not None

    def reference(self, frame: Frame, x: Value, y: Value) -> Value:
        """The operands' real values are looked up, so that no C compiler can fuse a product into the sum."""
        op, (low, high) = self.op, self.op.bounds
        first = frame.constant("reals0", dequantize(EVERY_INT8, op.inputs[0].q))[x + 128]
        second = frame.constant("reals1", dequantize(EVERY_INT8, op.inputs[1].q))[y + 128]
        steps = (first - second if isinstance(op, Sub) else first + second) / op.output.q.scale
        return round_to_stored(steps, op.rounding, op.output.zero_point, low - 1, high + 1)

    def emit(self, frame: Frame) -> None:
        b, op, mask = frame.b, self.op, clamp_mask(self.op)
        if not mask:
            super().emit(frame)
            return
        writer = MaskWriter(frame, mask)
        # Where each pixel fills whole bytes of the mask, the tensor is taken as one long pixel.
        run = writer.channels if writer.channels % 8 else op.output.size
        for pixel in b.loop(op.output.size // run, name="pixel"):
            for byte, count in octets(b, run):
                flags = b.var(b.const(0, I32), "flags")
                for bit in b.loop(count, name="bit"):
                    at = pixel * run + byte * 8 + bit
                    x, y = frame.operand(0)[at].to(I32), frame.operand(1)[at].to(I32)
                    frame.output[at], unclamped = self._result(frame, x, y)
                    flags.set(flags.get() >> 1 | within(unclamped, *op.bounds) << count - 1)
                writer.at(pixel)[byte] = byte_of([flags.get()])
