"""What the portable kernels share: which layers they take, their constants, and requantisation."""

from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np

from irc_compiler.ir.core.types import Array
from irc_compiler.ir.graph.linear import DepthwiseConv2D, Linear
from irc_compiler.ir.loop.types import I8, I16, I32
from irc_compiler.ir.loop.values import Index, Pointer, Value
from irc_compiler.ir.numerics.fixed_point import wrap32
from irc_compiler.passes.codegen.epilogue.masks import clamp_mask
from irc_compiler.passes.codegen.epilogue.requantize import (
    ChannelValues,
    clamp,
    doubling_high_mul,
    rounding_shift_right,
)
from irc_compiler.passes.codegen.epilogue.tail import folded_bias, is_for_training, store_results, with_bias
from irc_compiler.passes.codegen.kernel import Frame, Kernel
from irc_compiler.passes.codegen.layer.stored_weights import StoredWeights

L = TypeVar("L", bound=Linear)

BLOCK = 8
"""How many output channels have their weights interleaved."""
RECORD_WORDS = 4
"""A channel's record: its bias, the low and high halves of its mantissa, and its shifts: right in
the low half of the word and left in the high half."""
_LARGEST_UNSHIFTED_MANTISSA = 2**31 - 512
"""Above this, with no right shift to follow, adding the zero point could wrap."""


@dataclass(frozen=True)
class OutputRange:
    zero_point: int
    low: int
    high: int
    amplifies: bool
    """Whether some multiplier is a half or more, so that it shifts left or not at all."""

    def requantize(self, accumulator: Value, record: Pointer) -> Value:
        """The accumulator includes the bias."""
        right = record[3]
        if self.amplifies:
            accumulator, right = accumulator << (right >> 16), right & 0xFF
        scaled = doubling_high_mul(accumulator, record[1] + (record[2] << 16))
        return clamp(rounding_shift_right(scaled, right) + self.zero_point, self.low, self.high).to(I8)


def record_words(output: OutputRange | None) -> int:
    """For an accumulator, the record is the bias alone."""
    return RECORD_WORDS if output else 1


def store_sum(
    output: OutputRange | None, accumulator: Value, record: Pointer, to: Pointer, at: Index
) -> None:
    """As the int8 result, or else as the int32 that it is."""
    if output:
        to[at] = output.requantize(accumulator, record)
    else:
        to.view(I32)[at] = accumulator


def in_blocks(filters: Array) -> Array:
    """From [channel, tap] to [block, tap, channel in the block], with zeros to fill the last block."""
    padded = np.pad(filters, [(0, -len(filters) % BLOCK), (0, 0)])
    return padded.reshape(-1, BLOCK, filters.shape[1]).transpose(0, 2, 1)


def within(index: Index, allowed: range) -> Value | bool:
    """Decided now where it can be: clang warns of comparisons that no number passes."""
    if not isinstance(index, Value) or not allowed:
        return isinstance(index, int) and index in allowed
    return (index >= allowed.start) & (index < allowed.stop)


class PortableKernel(Kernel[L]):
    """A layer with an int8 input and constant weights.

    Its routines requantise on their own where it has an `output_range`. Otherwise they leave int32
    accumulators, and `finish` turns those into results.
    """

    def fits(self) -> bool:
        op = self.op
        if op.input.dtype != np.int8:
            return False
        return op.constant_weights() is not None

    def writes_side_results(self) -> bool:
        return clamp_mask(self.op) is not None

    def cycles(self, products: int, cycles_each: float) -> float:
        # Without the DSP extension's paired products, these kernels are a second choice where it exists.
        return (products * cycles_each + self.op.output.size * 30) * (2 if self.target.has("dsp") else 1)

    @cached_property
    def filters(self) -> Array:
        """The weights as [output channel, tap]."""
        weights, channels = self.op.constant_weights(), self.op.channels
        assert weights is not None
        if isinstance(self.op, DepthwiseConv2D):
            return weights.reshape(-1, channels).T
        return weights.reshape(channels, -1)

    @cached_property
    def stored(self) -> StoredWeights:
        return StoredWeights.of(self.op)

    @property
    def offsets(self) -> Array:
        """By how much the weights that the routines multiply exceed each channel's true ones."""
        return self.stored.offsets

    @cached_property
    def output_range(self) -> OutputRange | None:
        if self.op.rounding != "tflite" or self.op.output.dtype != np.int8 or self.offsets.any():
            return None
        if is_for_training(self.op):
            return None
        rescale, (mantissas, shifts) = self.op.rescale(), self._fixed_point()
        if shifts.max() > 31 or (mantissas[shifts >= 0] > _LARGEST_UNSHIFTED_MANTISSA).any():
            return None
        return OutputRange(rescale.zero_point, rescale.low, rescale.high, bool((shifts >= 0).any()))

    def finish(
        self,
        frame: Frame,
        total: Value,
        channel: Index,
        to: Pointer,
        pixel: Index,
        input_sum: Value | None = None,
    ) -> None:
        """`input_sum` is that of the stored inputs under the weights, and is needed with `offsets`."""
        if input_sum is not None and self.offsets.any():
            total -= input_sum * ChannelValues(frame, "offsets", self.offsets, I16).at(channel, I32)
        store_results(frame, self.op, with_bias(frame, self.op, total, channel), channel, to, pixel)

    def _fixed_point(self) -> tuple[Array, Array]:
        """A mantissa of zero gives zero at any shift, so it takes the cheaper kind."""
        mantissas, shifts = self.op.rescale().fixed_point()
        return mantissas, np.where(mantissas == 0, -1, shifts)

    def records(self) -> Array:
        """One row a channel. The bias has the input's zero point folded in, which is exact as sums wrap."""
        bias = folded_bias(self.op)
        folded = wrap32(bias - self.op.input.zero_point * self.filters.sum(axis=1, dtype=np.int64))
        if not self.output_range:
            return folded.astype(np.int32)[:, None]
        mantissas, shifts = self._fixed_point()
        both_shifts = np.where(shifts < 0, -shifts, shifts << 16)
        high = (mantissas + 0x8000) >> 16
        columns = np.broadcast_arrays(folded, mantissas - (high << 16), high, both_shifts)
        return np.stack(columns, axis=1).astype(np.int32)
