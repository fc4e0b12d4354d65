"""What the float kernels of layers with weights share."""

from functools import cached_property
from typing import TypeVar

import numpy as np

from irc_compiler.ir.graph.linear import Linear
from irc_compiler.ir.loop.values import Pointer
from irc_compiler.passes.kernels.base import Frame, Kernel
from irc_compiler.passes.kernels.floats.layouts import Layout, Packed, StepsLast
from irc_compiler.passes.kernels.floats.units import Unit, unit_of

L = TypeVar("L", bound=Linear)


class FloatLayer(Kernel[L]):
    def fits(self) -> bool:
        return self.op.output.dtype == np.float32

    @cached_property
    def unit(self) -> Unit:
        return unit_of(self.target)

    def bias(self, frame: Frame) -> Pointer | None:
        return frame.operand(2) if len(self.op.operands) == 3 else None

    def layouts(self, groups: int = 1) -> list[Layout]:
        """Those open to weights whose first axis is the output channel, and whose last is the input's."""
        op, constant = self.op, self.op.constant_weights()
        depth = op.weights.shape[-1]
        shape = self.unit, groups, op.channels // groups, op.weights.size // (op.channels * depth), depth
        return (
            [StepsLast(*shape)] if constant is None else [Packed(*shape, lambda: constant), StepsLast(*shape)]
        )
