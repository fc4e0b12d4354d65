"""What the tuned kernels for int16 inputs and int8 weights share."""

from functools import cached_property
from typing import TypeVar

import numpy as np

from irc_compiler.ir.graph.linear import Linear
from irc_compiler.ir.loop.types import I32, I64
from irc_compiler.ir.loop.values import Index, Pointer, Value
from irc_compiler.ir.types import Array
from irc_compiler.passes.kernels.base import Frame, Kernel
from irc_compiler.passes.kernels.epilogue import store_results
from irc_compiler.passes.kernels.requantize import ChannelValues
from irc_compiler.passes.kernels.stored_weights import fits_int8

L = TypeVar("L", bound=Linear)

MOST_MAGNITUDE = (1 << 16) - 1
"""Weights whose magnitudes add up to this cannot take a sum of int16 inputs beyond int32."""


class Int16Layer(Kernel[L]):
    def fits(self) -> bool:
        op = self.op
        if op.input.dtype != np.int16 or not op.input.quant or op.input.zero_point or op.packed_bits < 8:
            return False
        weights = op.constant_weights()
        return weights is not None and fits_int8(weights)

    @cached_property
    def filters(self) -> Array:
        """A row of weights for each channel."""
        weights = self.op.constant_weights()
        assert weights is not None
        return np.moveaxis(weights, self.op.channel_axis, 0).reshape(self.op.channels, -1)

    @property
    def is_host(self) -> bool:
        return self.target.backend == "llvm"

    def finish(self, frame: Frame, sums: Value, channel: Index, to: Pointer) -> None:
        """Add the bias, requantise and store. A vector's lanes are successive channels."""
        sums = sums.to(I64 if self.op.is_wide else I32)
        bias = self.op.constant_bias()
        if bias is None:
            sums += frame.operand(2).load(channel, sums.type.lanes)
        else:
            stored = I32 if (bias == bias.astype(np.int32)).all() else I64
            sums += ChannelValues(frame, "bias", bias, stored).at(channel, sums.type)
        store_results(frame, self.op, sums, channel, to)
