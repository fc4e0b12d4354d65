"""What the float kernels of layers with weights share."""

from functools import cached_property
from typing import TypeVar

import numpy as np

from irc_compiler.ir.graph.linear import Linear
from irc_compiler.passes.codegen.drivers.floats.layouts import Layout, Packed, StepsLast
from irc_compiler.passes.codegen.drivers.floats.tile import Bias
from irc_compiler.passes.codegen.float_unit import Unit
from irc_compiler.passes.codegen.kernel import Frame, Kernel

L = TypeVar("L", bound=Linear)

_LARGE_BIAS = 16
"""Times the spread of its channel's sum: the length of the weights, on inputs of unit spread, or else 1."""


class FloatLayer(Kernel[L]):
    def fits(self) -> bool:
        return self.op.output.dtype == np.float32

    @cached_property
    def unit(self) -> Unit:
        return self.target.float_unit

    def bias(self, frame: Frame) -> Bias | None:
        return Bias(frame.operand(2), self._has_large_bias()) if len(self.op.operands) == 3 else None

    def _has_large_bias(self) -> bool:
        op = self.op
        weights, bias = op.constant_weights(), op.constant_bias()
        if weights is None or bias is None:
            return False
        rows = np.moveaxis(weights, op.channel_axis, 0).reshape(op.channels, -1)
        lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows, dtype=np.float64))
        return bool((np.abs(bias) > _LARGE_BIAS * np.maximum(lengths, 1)).any())

    def layouts(self, groups: int = 1) -> list[Layout]:
        """Those open to weights whose first axis is the output channel, and whose last is the input's."""
        op, constant = self.op, self.op.constant_weights()
        depth = op.weights.shape[-1]
        shape = self.unit, groups, op.channels // groups, op.weights.size // (op.channels * depth), depth
        return (
            [StepsLast(*shape)] if constant is None else [Packed(*shape, lambda: constant), StepsLast(*shape)]
        )
