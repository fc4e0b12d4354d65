"""Sums and differences of two int8 tensors of one shape."""

from functools import cached_property

import numpy as np

from irc_compiler.ir.graph.elementwise import Additive, Sub
from irc_compiler.ir.loop.types import I32
from irc_compiler.ir.loop.values import Value
from irc_compiler.passes.codegen.epilogue.requantize import clamp
from irc_compiler.passes.codegen.targets.dsp.add import Plane, fit_plane
from irc_compiler.passes.codegen.targets.helium.assembler import HeliumAssembler
from irc_compiler.passes.codegen.targets.helium.elementwise import (
    LaneKernel,
    Multiplier,
    assemble_clamp,
    is_plain_byte,
    prepare_clamp,
)

_MANTISSAS = ("r7", "r8", "r10")


class HeliumAdd(LaneKernel[Additive]):
    """Two multiplies where a plane is proved equal to the reference, and otherwise its own steps."""

    name = "helium_add"
    implements = Additive

    def fits(self) -> bool:
        op = self.op
        alike = all(spec.dtype == np.int8 and is_plain_byte(spec) for spec in (*op.inputs, op.output))
        return super().fits() and alike and op.is_fixed_point and self.multipliers[2].left == 0

    @cached_property
    def plane(self) -> Plane | None:
        return fit_plane(self.op)

    @cached_property
    def multipliers(self) -> list[Multiplier]:
        """Of the two operands and of the result."""
        op = self.op
        mantissas, shifts = op.rescale().fixed_point()
        inputs = [Multiplier.of(*pair, raised=op.left_shift) for pair in op.input_multipliers()]
        return [*inputs, Multiplier.of(mantissas[0], shifts[0])]

    def prepare(self, asm: HeliumAssembler) -> None:
        prepare_clamp(asm, *self.op.bounds)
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
        assemble_clamp(asm)

    def portable(self, *operands: Value) -> Value:
        op, (x, y) = self.op, (operand.to(I32) for operand in operands)
        if plane := self.plane:
            return clamp((x * plane.first + plane.offset + y * plane.second) >> plane.shift, *op.bounds)
        first, second, last = self.multipliers
        x, y = first.portable(x - op.inputs[0].zero_point), second.portable(y - op.inputs[1].zero_point)
        total = x - y if isinstance(op, Sub) else x + y
        return clamp(last.portable(total) + op.output.zero_point, *op.bounds)
