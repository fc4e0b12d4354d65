"""Depthwise convolution, driven by a table of the taps that fall on the input.

The table is a count, then each tap's offsets in the input and in the weights. It serves all channels of
a pixel and all interior pixels of a row, so borders, strides, dilation and rings cost the sums nothing.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from irc_compiler.ir.core.types import Array
from irc_compiler.ir.graph.linear import DepthwiseConv2D
from irc_compiler.ir.loop.builder import FunctionBuilder, Routine
from irc_compiler.ir.loop.types import CONST_PTR, I8, I16, I32, INDEX, PTR, Type
from irc_compiler.ir.loop.values import Index, Pointer
from irc_compiler.passes.codegen.cost import Work
from irc_compiler.passes.codegen.drivers.portable.layer import (
    OutputRange,
    PortableKernel,
    record_words,
    store_sum,
    within,
)
from irc_compiler.passes.codegen.drivers.portable.unpack import PackedRows
from irc_compiler.passes.codegen.kernel import Frame, RowKernel, Rows
from irc_compiler.passes.codegen.layer.packing import fits_int8
from irc_compiler.passes.codegen.native import native_form
from irc_compiler.passes.codegen.target import Target

_MOST_TAPS = 128
"""The assembly has every tap in a row, and a branch must reach across them."""
_TILE = 4
"""Channels summed at once in C."""


@dataclass(frozen=True)
class PixelSums:
    """Computes and stores every channel of one pixel."""

    taps: int
    channels: int
    record_words: int
    output: OutputRange | None
    weight: Type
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
        whole = self.channels - self.channels % _TILE
        for first, end, width in ((0, whole, _TILE), (whole, self.channels, 1)):
            for channel in b.loop(first, end, width, name="channel"):
                sums = [b.var(b.const(0, I32)) for _ in range(width)]
                for tap in b.loop(count, name="tap"):
                    entry = words + tap * 2
                    inputs, weights = x + channel + entry[1], filters.view(self.weight) + channel + entry[2]
                    for i, total in enumerate(sums):
                        total.add((inputs[i].to(I32) - (self.border_zero_point or 0)) * weights[i].to(I32))
                for i, total in enumerate(sums):
                    record = records.view(I32) + channel * self.record_words + i * self.record_words
                    bias = record[record_words(self.output) if border else 0]
                    store_sum(self.output, total.get() + bias, record, y, channel + i)


class PortableDepthwise(PortableKernel[DepthwiseConv2D], RowKernel[DepthwiseConv2D]):
    name = "portable_depthwise"
    implements = DepthwiseConv2D

    @property
    def _taps(self) -> int:
        return self.op.weights.size // self.op.channels

    @property
    def _has_border(self) -> bool:
        return any(len(sweep.interior) < sweep.outputs for sweep in self.op.sweeps)

    def fits(self) -> bool:
        return self.op.multiplier == 1 and self._taps <= _MOST_TAPS and super().fits()

    def work(self) -> Work:
        return Work(self.cycles(self.op.macs(), 9))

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

    def _weights(self, frame: Frame) -> Pointer:
        """As [tap, channel]."""
        if not self._packed:
            return frame.constant(
                "weights", self.filters.T.astype((I8 if fits_int8(self.filters) else I16).dtype)
            )
        b, weights, channels = frame.b, frame.scratch + self._table_bytes, self.op.channels
        self._packed.unpack(frame, self.target, 0, weights)
        for tap in b.loop(self._taps if self.stored.offsets.any() else 0, name="tap"):
            for channel in b.loop(channels, name="channel"):
                offset = frame.constant("offsets", self.stored.offsets.astype(np.int8))[channel]
                weights[tap * channels + channel] -= offset
        return weights

    def emit_rows(self, frame: Frame, source: Rows, result: Rows, first: Index, end: Index) -> None:
        b, along, channels = frame.b, self.op.sweeps[1], self.op.channels
        records = self.records()
        if self._has_border:
            records = np.column_stack([records, self.numbers.bias]).astype(np.int32)
        constants, table = frame.constant("records", records), frame.scratch.view(I32)
        weights, accumulators = self._weights(frame), (frame.scratch + self._sums_offset).view(I32)

        def sums(border_zero_point: int | None) -> Routine:
            pixel = PixelSums(
                self._taps, channels, records.shape[1], self.output_range, weights.element, border_zero_point
            )
            return pixel.routine(self.target)

        for y in b.loop(first, end, name="y"):
            line, slide = result.at(y), b.var(b.const(0, INDEX), "slide")
            for x in b.loop(along.outputs, name="x"):
                slide.add(along.stride * channels)
                slides = within(x, along.interior[1:])
                with b.when(slides ^ True):
                    slide.set(0)
                    self._fill_table(frame, source, y, x)
                to = line + x * channels
                arguments = (
                    table,
                    source.start + slide.get(),
                    weights,
                    to if self.output_range else accumulators,
                    constants,
                )
                with b.when(not self._has_border or table[0].eq(self._taps)):
                    b.call(sums(None), *arguments)
                if self._has_border:
                    with b.otherwise():
                        b.call(sums(self.op.input.zero_point), *arguments)
                for channel in b.loop(0 if self.output_range else channels, name="channel"):
                    pixel = (result.first_row + y) * along.outputs + x
                    self.finish(frame, accumulators[channel], channel, to + channel, pixel)

    def _fill_table(self, frame: Frame, source: Rows, y: Index, x: Index) -> None:
        b, (down, along), channels = frame.b, self.op.sweeps, self.op.channels
        table, count = frame.scratch.view(I32), b.var(b.const(0, INDEX), "count")
        for i in b.loop(down.taps):
            source_y = y * down.stride + i * down.dilation - down.before
            with b.when(not self._has_border or within(source_y, range(down.extent))):
                line = source.offset(source_y)
                for j in b.loop(along.taps, name="j"):
                    source_x = x * along.stride + j * along.dilation - along.before
                    with b.when(not self._has_border or within(source_x, range(along.extent))):
                        entry = table + count.get() * 2
                        entry[1] = b.coerce(source_x * channels + line, INDEX).to(I32)
                        entry[2] = b.coerce((i * along.taps + j) * channels, INDEX).to(I32)
                        count.add(1)
        table[0] = count.get().to(I32)
