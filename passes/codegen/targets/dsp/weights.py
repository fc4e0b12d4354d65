"""Chooses how a layer's weights are stored."""

from dataclasses import dataclass

import numpy as np

from irc_compiler.ir.core.types import Array
from irc_compiler.ir.loop.types import I32
from irc_compiler.ir.loop.values import Pointer
from irc_compiler.passes.codegen.kernel import Frame
from irc_compiler.passes.codegen.targets.dsp.codings import Bytes, Fields, Lookup, Stored
from irc_compiler.passes.codegen.targets.dsp.epilogue import Channels, sum_bounds

_BUILT_TABLE_BITS = 4
"""The table of pairs then takes 1 KB, which in flash would undo the packing. So it is built in scratch."""


def can_merge(weights: Array, input_range: tuple[int, int] = (-128, 127)) -> bool:
    """Whether a + 256 * b fits an int16, and 256 times b's sum an int32."""
    upper = weights[1::2]
    reach = np.abs(np.stack(sum_bounds(upper, *input_range))).max(initial=0)
    return bool(reach < 1 << 23 and not ((upper == -128) & (weights[::2][: len(upper)] < 0)).any())


@dataclass(frozen=True)
class Weights:
    """A weight is its stored value, or the codebook's entry for that, plus its channel's offset."""

    coding: Stored
    stored: Array
    """One row for each channel."""
    offsets: Array
    codebook: Array | None = None

    @classmethod
    def of(cls, channels: Channels, groups: int = 1) -> "Weights":
        weights, bits = channels.weights, channels.bits
        least, greatest = weights.min(axis=1), weights.max(axis=1)
        if bits == 8:
            offsets = np.where((least < -128) | (greatest > 127), (least + greatest + 1) // 2, 0)
            stored = weights - offsets[:, None]
            merged = all(can_merge(part, channels.input_range) for part in np.split(stored, groups))
            return cls(Bytes(merged), stored, offsets)
        stored = weights - least[:, None]
        scaled_reach = 255 * int(stored.sum(axis=1).max()) << 8 - bits
        if stored.max() < 1 << bits and scaled_reach < 1 << 31:
            return cls(Fields(bits), stored, least)
        return cls._indexed(channels)

    @classmethod
    def _indexed(cls, channels: Channels) -> "Weights":
        weights, zero_points = channels.weights, channels.weight_zero_points
        values = weights + (zero_points - zero_points[0])[:, None]
        # A channel of zeros may have been made so here. With an offset, any entry can stand for them.
        live = weights.any(axis=1)
        codebook = np.unique(values[live])
        values[~live] = codebook[np.abs(codebook).argmin()]
        filled = np.pad(codebook, (0, (1 << channels.bits) - len(codebook)))
        return cls(Lookup(channels.bits), np.searchsorted(codebook, values), (weights - values)[:, 0], filled)

    @property
    def table_scratch_bytes(self) -> int:
        return 4 << 2 * _BUILT_TABLE_BITS if self.coding == Lookup(_BUILT_TABLE_BITS) else 0

    def pair_table(self, frame: Frame) -> Pointer | None:
        """What a `Lookup` reads. If it has to be built, it takes the start of the scratch."""
        if self.codebook is None:
            return None
        halves = self.codebook & 0xFFFF
        if not self.table_scratch_bytes:
            return frame.constant("pairs", (halves[:, None] << 16 | halves).astype(np.int32))
        b, size = frame.b, len(halves)
        codebook, table = frame.constant("codebook", halves.astype(np.uint16)), frame.scratch.view(I32)
        for second in b.loop(size, name="second"):
            upper, row = codebook[second].to(I32) << 16, table + second * size
            for first in b.loop(size, name="first", unroll=4):
                row[first] = upper | codebook[first].to(I32)
        return table
