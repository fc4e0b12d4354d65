"""Sums and differences of two int8 tensors of one shape."""

from dataclasses import dataclass
from functools import cached_property

from irc_compiler.ir.graph.elementwise import Additive, Sub
from irc_compiler.ir.loop.types import I32
from irc_compiler.ir.loop.values import Value
from irc_compiler.passes.codegen.epilogue.requantize import clamp, multiply_by_quantized
from irc_compiler.passes.codegen.layer.addition import Plane, exact_plane, is_int8_pair
from irc_compiler.passes.codegen.plain.elementwise import combined
from irc_compiler.passes.codegen.targets.helium.assembler import HeliumAssembler
from irc_compiler.passes.codegen.targets.helium.elementwise import LaneKernel

_LOW, _HIGH = "q6", "q7"
_MANTISSAS = ("r7", "r8", "r10")


@dataclass(frozen=True)
class Multiplier:
    """TensorFlow Lite's fixed-point product, of a value that is first shifted left."""

    left: int
    mantissa: int
    right: int

    @classmethod
    def of(cls, mantissa: int, shift: int, raised: int = 0) -> "Multiplier":
        return cls(raised + max(int(shift), 0), int(mantissa), max(-int(shift), 0))

    def assemble(self, asm: HeliumAssembler, vector: str, mantissa: str) -> None:
        """This overwrites q2."""
        if self.left:
            asm("vshl.i32", vector, vector, self.left)
        asm("vqrdmulh.s32", vector, vector, mantissa)
        if self.right:
            # `vrshr` rounds halves up, so a negative value loses 1 first.
            asm("vshr.s32", "q2", vector, 31)
            asm("vqadd.s32", vector, vector, "q2")
            asm("vrshr.s32", vector, vector, self.right)


class HeliumAdd(LaneKernel[Additive]):
    """Two multiplies where a plane is proved equal to the reference, and otherwise its own steps."""

    name = "helium_add"
    implements = Additive

    def fits(self) -> bool:
        op = self.op
        return super().fits() and is_int8_pair(op) and op.is_fixed_point and self.multipliers[2].left == 0

    @cached_property
    def plane(self) -> Plane | None:
        return exact_plane(self.op)

    @cached_property
    def multipliers(self) -> list[Multiplier]:
        """Of the two operands and of the result."""
        op = self.op
        mantissas, shifts = op.rescale().fixed_point()
        inputs = [Multiplier.of(*pair, raised=op.left_shift) for pair in op.input_multipliers()]
        return [*inputs, Multiplier.of(mantissas[0], shifts[0])]

    def prepare(self, asm: HeliumAssembler) -> None:
        for vector, bound in zip((_LOW, _HIGH), self.op.bounds, strict=True):
            asm.splat(vector, int(bound))
        if plane := self.plane:
            asm.splat("q3", plane.first)
            asm.constant("r4", plane.offset)
            asm.constant("r5", plane.second)
            return
        for i, spec in enumerate((*self.op.inputs, self.op.output)):
            asm.constant(f"r{4 + i}", spec.zero_point)
            asm.constant(_MANTISSAS[i], self.multipliers[i].mantissa)

    def assemble(self, asm: HeliumAssembler) -> None:
        if self.plane:
            asm("vmlas.s32", "q0", "q3", "r4")
            asm("vmla.s32", "q0", "q1", "r5")
            asm("vshr.s32", "q0", "q0", self.plane.shift)
        else:
            for i in (0, 1):
                asm("vsub.i32", f"q{i}", f"q{i}", f"r{4 + i}")
                self.multipliers[i].assemble(asm, f"q{i}", _MANTISSAS[i])
            asm("vsub.i32" if isinstance(self.op, Sub) else "vadd.i32", "q0", "q0", "q1")
            self.multipliers[2].assemble(asm, "q0", _MANTISSAS[2])
            asm("vadd.i32", "q0", "q0", "r6")
        asm("vmax.s32", "q0", "q0", _LOW)
        asm("vmin.s32", "q0", "q0", _HIGH)

    def portable(self, *operands: Value) -> Value:
        op, (x, y), last = self.op, operands, self.multipliers[2]
        if plane := self.plane:
            return clamp(plane.total(x.to(I32), y.to(I32)) >> plane.shift, *op.bounds)
        scaled = multiply_by_quantized(combined(op, [x, y]), last.mantissa, -last.right)
        return clamp(scaled + op.output.zero_point, *op.bounds)
