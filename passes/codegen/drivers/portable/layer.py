"""What the portable kernels share: which layers they take, their constants, and requantisation."""

from dataclasses import dataclass
from functools import cached_property
from typing import Generic

import numpy as np

from irc_compiler.ir.core.types import Array
from irc_compiler.ir.loop.types import I16, I32
from irc_compiler.ir.loop.values import Index, Pointer, Value
from irc_compiler.passes.codegen.epilogue.layer_kernel import L
from irc_compiler.passes.codegen.epilogue.requantize import ChannelValues
from irc_compiler.passes.codegen.epilogue.scaling import OutputRange
from irc_compiler.passes.codegen.epilogue.steps import only_requantizes, store_results
from irc_compiler.passes.codegen.kernel import Frame
from irc_compiler.passes.codegen.layer.numbers import LayerNumbers, layer_numbers
from irc_compiler.passes.codegen.layer.packing import StoredWeights
from irc_compiler.passes.codegen.target import Target

BLOCK = 8
"""How many output channels have their weights interleaved."""
RECORD_WORDS = 4
"""A channel's record: its bias, the low and high halves of its mantissa, and its shifts: right in
the low half of the word and left in the high half."""
_LARGEST_UNSHIFTED_MANTISSA = 2**31 - 512
"""Above this, with no right shift to follow, adding the zero point could wrap."""


@dataclass(frozen=True)
class RecordScaling(OutputRange):
    amplifies: bool
    """Whether some multiplier is a half or more, so that it shifts left or not at all."""

    def requantize(self, accumulator: Value, record: Pointer) -> Value:
        """The accumulator includes the bias."""
        mantissa, shifts = record[1] + (record[2] << 16), record[3]
        if self.amplifies:
            return self.result(accumulator, mantissa, shifts >> 16, shifts & 0xFF)
        return self.result(accumulator, mantissa, 0, shifts)


def record_words(output: RecordScaling | None) -> int:
    """For an accumulator, the record is the bias alone."""
    return RECORD_WORDS if output else 1


def store_sum(
    output: RecordScaling | None, accumulator: Value, record: Pointer, to: Pointer, at: Index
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


class PortableLayer(Generic[L]):
    """A layer with an int8 input and constant weights.

    Its routines requantise on their own where it has an `output_range`. Otherwise they leave int32
    accumulators, and `finish` turns those into results.
    """

    op: L
    target: Target

    @cached_property
    def numbers(self) -> LayerNumbers:
        return layer_numbers(self.op)

    def fits(self) -> bool:
        return self.op.input.dtype == np.int8 and not self.numbers.learns

    @property
    def filters(self) -> Array:
        return self.numbers.filters

    @property
    def stored(self) -> StoredWeights:
        return self.numbers.stored

    @property
    def offsets(self) -> Array:
        """By how much the weights that the routines multiply exceed each channel's true ones."""
        return self.stored.offsets

    @cached_property
    def output_range(self) -> RecordScaling | None:
        if not only_requantizes(self.op, "tflite") or self.op.output.dtype != np.int8 or self.offsets.any():
            return None
        rescale, mantissas, shifts = self.op.rescale(), self.numbers.mantissas, self._shifts
        if shifts.max() > 31 or (mantissas[shifts >= 0] > _LARGEST_UNSHIFTED_MANTISSA).any():
            return None
        return RecordScaling(rescale.zero_point, rescale.low, rescale.high, bool((shifts >= 0).any()))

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
        store_results(frame, self.op, total, channel, to, pixel)

    @property
    def _shifts(self) -> Array:
        """A mantissa of zero gives zero at any shift, so it takes the cheaper kind."""
        return np.where(self.numbers.mantissas == 0, -1, self.numbers.shifts)

    def records(self) -> Array:
        """One row a channel. The bias has the input's zero point folded in."""
        folded = self.numbers.folded_bias()
        if not self.output_range:
            return folded.astype(np.int32)[:, None]
        mantissas, shifts = self.numbers.mantissas, self._shifts
        both_shifts = np.where(shifts < 0, -shifts, shifts << 16)
        high = (mantissas + 0x8000) >> 16
        columns = [folded, mantissas - (high << 16), high, both_shifts]
        return np.stack(columns, axis=1).astype(np.int32)
