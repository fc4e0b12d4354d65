"""Depthwise convolution, driven by a table of the taps that fall on the input.

The table is a count, then each tap's offsets in the input and in the weights. It serves all channels of
a pixel and all interior pixels of a row, so borders, strides, dilation and rings cost the sums nothing.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from irc_compiler.ir.core.types import Array
from irc_compiler.ir.graph.linear import DepthwiseConv2D
from irc_compiler.ir.loop.builder import FunctionBuilder, Routine
from irc_compiler.ir.loop.types import CONST_PTR, I8, I16, I32, INDEX, PTR, Type
from irc_compiler.ir.loop.values import Pointer
from irc_compiler.passes.codegen.cost import Work
from irc_compiler.passes.codegen.drivers.portable.layer import (
    PortableLayer,
    RecordScaling,
    record_words,
    store_sum,
)
from irc_compiler.passes.codegen.drivers.portable.unpack import PackedRows
from irc_compiler.passes.codegen.drivers.rows import OutputRow, RowWalker
from irc_compiler.passes.codegen.drivers.tiling import TileShape
from irc_compiler.passes.codegen.epilogue.layer_kernel import LayerKernel
from irc_compiler.passes.codegen.kernel import Frame
from irc_compiler.passes.codegen.layer.packing import fits_int8
from irc_compiler.passes.codegen.native import native_form
from irc_compiler.passes.codegen.target import Target
from irc_compiler.passes.codegen.windows import Window

_MOST_TAPS = 128
"""The assembly has every tap in a row, and a branch must reach across them."""


@dataclass(frozen=True)
class PixelSums:
    """Computes and stores every channel of one pixel."""

    taps: int
    channels: int
    record_words: int
    output: RecordScaling | None
    weight: Type
    tile_channels: int
    unroll: int
    border_zero_point: int | None = None
    """At a border some taps are missing, so the zero point cannot be folded. It is subtracted from each
    input instead, and the bias is the plain one, which follows the record."""

    def routine(self, target: Target) -> Routine:
        name = "depthwise_interior" if self.border_zero_point is None else "depthwise_border"
        parameters = {
            "table": CONST_PTR,
            "input": CONST_PTR,
            "weights": CONST_PTR,
            "output": PTR,
            "records": CONST_PTR,
        }
        return Routine(name, parameters, self._portable, native_form(target, self))

    def _portable(
        self, b: FunctionBuilder, table: Pointer, x: Pointer, filters: Pointer, y: Pointer, records: Pointer
    ) -> None:
        words, border = table.view(I32), self.border_zero_point is not None
        count = words[0].to(INDEX) if border else self.taps
        whole = self.channels - self.channels % self.tile_channels
        for first, end, width in ((0, whole, self.tile_channels), (whole, self.channels, 1)):
            for channel in b.loop(first, end, width, name="channel"):
                sums = [b.var(b.const(0, I32)) for _ in range(width)]
                for tap in b.loop(count, name="tap", unroll=self.unroll):
                    entry = words + tap * 2
                    inputs, weights = x + channel + entry[1], filters.view(self.weight) + channel + entry[2]
                    for i, total in enumerate(sums):
                        total.add((inputs[i].to(I32) - (self.border_zero_point or 0)) * weights[i].to(I32))
                for i, total in enumerate(sums):
                    record = records.view(I32) + channel * self.record_words + i * self.record_words
                    bias = record[record_words(self.output) if border else 0]
                    store_sum(self.output, total.get() + bias, record, y, channel + i)


class PortableDepthwise(
    PortableLayer[DepthwiseConv2D], LayerKernel[DepthwiseConv2D], RowWalker[DepthwiseConv2D]
):
    name = "portable_depthwise"
    implements = DepthwiseConv2D

    @property
    def _taps(self) -> int:
        return self.op.weights.size // self.op.channels

    def fits(self) -> bool:
        return self.op.multiplier == 1 and self._taps <= _MOST_TAPS and super().fits()

    def work(self) -> Work:
        return Work(9 * self.op.macs() + 30 * self.op.output.size)

    @property
    def offsets(self) -> Array:
        """None are left: they are subtracted while unpacking, or the weights are int16."""
        return np.zeros(self.op.channels, np.int32)

    @cached_property
    def _packed(self) -> PackedRows | None:
        if not self.stored.codebook or not fits_int8(self.filters):
            return None
        return PackedRows(self.stored.codebook, self.stored.values.T.reshape(1, -1))

    @property
    def _sums_offset(self) -> int:
        """The scratch holds the table, the unpacked weights, and then one pixel's accumulators."""
        return self._table_bytes + (self._packed.row_bytes if self._packed else 0)

    @property
    def _table_bytes(self) -> int:
        return 4 + 8 * self._taps

    def scratch_bytes(self) -> int:
        return self._sums_offset + (0 if self.output_range else I32.bytes * self.op.channels)

    @property
    def weight_type(self) -> Type:
        return I8 if fits_int8(self.filters) else I16

    def tiles(self) -> Sequence[TileShape]:
        return [TileShape(1, channels) for channels in (4, 1, 2, 8)]

    def unrollings(self) -> Sequence[int]:
        return range(1, self._taps + 1)

    def _weights(self, frame: Frame) -> Pointer:
        """As [tap, channel]."""
        if self._packed:
            return frame.scratch + self._table_bytes
        return frame.constant("weights", self.filters.T.astype(self.weight_type.dtype))

    def prepare(self, frame: Frame) -> None:
        if not self._packed:
            return
        b, weights, channels = frame.b, self._weights(frame), self.op.channels
        self._packed.unpack(frame, self.target, 0, weights)
        if self.stored.offsets.any():
            offsets = frame.constant("offsets", self.stored.offsets.astype(np.int8))
            for tap in b.loop(self._taps, name="tap"):
                for channel in b.loop(channels, name="channel"):
                    weights[tap * channels + channel] -= offsets[channel]

    def emit_row(self, frame: Frame, row: OutputRow) -> None:
        b, channels, records = frame.b, self.op.channels, self.records()
        if self.has_border:
            records = np.column_stack([records, self.numbers.bias]).astype(np.int32)
        constants, table = frame.constant("records", records), frame.scratch.view(I32)
        weights, accumulators = self._weights(frame), (frame.scratch + self._sums_offset).view(I32)
        shape = self._taps, channels, records.shape[1], self.output_range, weights.element
        interior = PixelSums(*shape, self.tile.channels, self.unroll)
        border = replace(interior, border_zero_point=self.op.input.zero_point)
        slide = b.var(b.const(0, INDEX), "slide")
        for x in row.pixels():
            slide.add(row.along.stride * channels)
            with b.when(row.slides(x) ^ True):
                slide.set(0)
                _fill_table(b, table, row.window(x))
            to = row.output(x)
            sums = to if self.output_range else accumulators
            arguments = table, row.source.start + slide.get(), weights, sums, constants
            with b.when(not self.has_border or table[0].eq(self._taps)):
                b.call(interior.routine(self.target), *arguments)
            if self.has_border:
                with b.otherwise():
                    b.call(border.routine(self.target), *arguments)
            if not self.output_range:
                for channel in b.loop(channels, name="channel"):
                    self.finish(frame, accumulators[channel], channel, to + channel, row.pixel_number(x))


def _fill_table(b: FunctionBuilder, table: Pointer, window: Window) -> None:
    count = b.var(b.const(0, INDEX), "count")
    for i, y in window.rows.loop("i"):
        line = window.image.offset(y)
        for j, x in window.columns.loop("j"):
            entry = table + count.get() * 2
            entry[1] = b.coerce(x * window.depth + line, INDEX).to(I32)
            entry[2] = b.coerce((i * window.columns.sweep.taps + j) * window.depth, INDEX).to(I32)
            count.add(1)
    table[0] = count.get().to(I32)
