"""Convolutions and dense layers on int16, as a register tile of pixels by channels.

Sums stay in int32 for as long as the weights prove that they cannot overflow, which is 511 products at the
least. A longer sum is cut into such runs, and only their totals are added in int64.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from irc_compiler.ir.core.types import Array
from irc_compiler.ir.graph.linear import Conv2D, Dense
from irc_compiler.ir.loop.builder import FunctionBuilder
from irc_compiler.ir.loop.types import I16, I32, I64, INDEX
from irc_compiler.ir.loop.values import Index, Pointer
from irc_compiler.passes.codegen.cost import Work
from irc_compiler.passes.codegen.drivers.int16.layer import MOST_MAGNITUDE, Int16Layer, L
from irc_compiler.passes.codegen.drivers.int16.tiles import NIBBLE_BITS, Sums, Tile, tile_for
from irc_compiler.passes.codegen.kernel import Frame, RowKernel, Rows
from irc_compiler.passes.codegen.layer.packing import fits_int8
from irc_compiler.passes.codegen.nests import real_taps, strips

_Span = tuple[Index, Index]
"""The first and the end of some inputs of a window, in whole passes."""
_LONGEST_INLINE_COPY = 64


class _TiledLayer(Int16Layer[L]):
    @property
    def groups(self) -> int:
        return 1

    @property
    def pixels(self) -> int:
        """How many there are to share a tile."""
        return self.op.output.size // self.op.channels

    def fits(self) -> bool:
        if not super().fits():
            return False
        return self.op.packed_bits == 8 or (
            self.op.packed_bits == 4 and fits_int8(self.filters << self.scaling)
        )

    @property
    def scaling(self) -> int:
        """How far left the weights are when they are multiplied."""
        return NIBBLE_BITS if self.op.packed_bits < 8 else 0

    @cached_property
    def tile(self) -> Tile:
        return tile_for(self.target, self.pixels, self.op.channels // self.groups, packed=bool(self.scaling))

    @cached_property
    def padded(self) -> Array:
        """Each group's filters, with zeros up to whole tiles and whole passes."""
        filters = self.filters.reshape(self.groups, -1, self.filters.shape[1])
        _, channels, depth = filters.shape
        return np.pad(filters, [(0, 0), (0, -channels % self.tile.channels), (0, -depth % self.tile.stride)])

    @property
    def depth(self) -> int:
        return int(self.padded.shape[2])

    @cached_property
    def run(self) -> int:
        """How many products are summed in int32 at a time. Sums that may wrap need no cut, unless scaled."""
        magnitudes, run = np.abs(self.padded) << self.scaling, self.depth
        while self.op.is_wide or self.scaling:
            if np.add.reduceat(magnitudes, range(0, self.depth, run), axis=2).max() <= MOST_MAGNITUDE:
                break
            run = run // 2 + -(run // 2) % self.tile.stride
        return run

    def work(self) -> Work:
        return Work(2 * self.op.macs() / self.tile.lanes)

    def multiply(
        self,
        frame: Frame,
        inputs: Sequence[Pointer],
        to: Pointer,
        group: Index = 0,
        span: _Span | None = None,
    ) -> None:
        """A group's channels of successive pixels. Of each input's `depth` values, `span` count."""
        tile, channels = self.tile, self.op.channels // self.groups
        stored = tile.pack(self.padded)
        weights = frame.constant("weights", stored) + group * (stored.size // self.groups)
        for first, count in strips(frame.b, channels, tile.channels, "channel"):
            starts = range(0, count, tile.lanes)
            own = weights + first * self.depth // tile.weights_in_byte
            sums = self._sums(frame.b, inputs, own, len(starts), span or (0, self.depth))
            channel = first + group * channels
            for i, start in enumerate(starts):
                real = [totals[i].get().shuffle(range(min(tile.lanes, count - start))) for totals in sums]
                self.finish(
                    frame, [total >> self.scaling for total in real], channel + start, to + channel + start
                )

    def _sums(
        self, b: FunctionBuilder, inputs: Sequence[Pointer], weights: Pointer, registers: int, span: _Span
    ) -> Sums:
        tile = self.tile

        def zeros(wide: bool) -> Sums:
            zero = b.const(0, (I64 if wide else I32).x(tile.lanes))
            return [[b.var(zero, "sum") for _ in range(registers)] for _ in inputs]

        def over(first: Index, end: Index) -> Sums:
            sums = zeros(wide=False)
            tile.accumulate(b, sums, inputs, weights, first, end)
            return sums

        if self.run == self.depth:
            return over(*span)
        totals = zeros(wide=True)
        for first in b.loop(0, self.depth, self.run, name="run"):
            parts = over(b.maximum(first, span[0]), b.minimum(first + self.run, span[1]))
            for wide, narrow in zip(totals, parts, strict=True):
                for total, part in zip(wide, narrow, strict=True):
                    total.add(part.get().to(I64))
        return totals


class Int16Dense(_TiledLayer[Dense]):
    name = "int16_dense"
    implements = Dense

    @property
    def _reads_in_place(self) -> bool:
        return self.depth == self.op.input.shape[-1]

    def scratch_bytes(self) -> int:
        rows = min(self.tile.pixels, self.pixels)
        return 0 if self._reads_in_place else rows * self.depth * I16.bytes

    def emit(self, frame: Frame) -> None:
        b, source, output, length = frame.b, frame.input, frame.output, self.op.input.shape[-1]
        for row, count in strips(b, self.op.input.size // length, self.tile.pixels, "row"):
            inputs = [source + row * length + i * length for i in range(count)]
            if not self._reads_in_place:
                copies = [frame.scratch.view(I16) + i * self.depth for i in range(count)]
                for copy, original in zip(copies, inputs, strict=True):
                    b.copy(copy, original, length)
                inputs = copies
            self.multiply(frame, inputs, output + row * self.op.channels)


class Int16Convolution(_TiledLayer[Conv2D], RowKernel[Conv2D]):
    """The windows of a tile's pixels are gathered into scratch, unless the input already holds them whole."""

    name = "int16_convolution"
    implements = Conv2D

    @property
    def groups(self) -> int:
        return self.op.groups

    @property
    def pixels(self) -> int:
        return self.op.output.shape[2]

    @property
    def _is_stretch(self) -> bool:
        """Whether the taps of a kernel row read one stretch of the input."""
        along = self.op.sweeps[1]
        return along.taps == 1 or (along.dilation == 1 and self.groups == 1)

    @property
    def _reads_in_place(self) -> bool:
        is_run = self.op.sweeps[0].taps == 1 and self._is_stretch and not any(self.op.pads)
        return is_run and self.depth == self.filters.shape[1]

    def scratch_bytes(self) -> int:
        return 0 if self._reads_in_place else min(self.tile.pixels, self.pixels) * self.depth * I16.bytes

    def emit_rows(self, frame: Frame, source: Rows, result: Rows, first: Index, end: Index) -> None:
        b, (down, along) = frame.b, self.op.sweeps
        pitch = along.stride * self.op.input.shape[3]
        for y in b.loop(first, end, name="y"):
            span = self._span(b, y)
            for x, count in strips(b, along.outputs, self.tile.pixels, "x"):
                for group in b.loop(self.groups, name="group"):
                    own = replace(source, start=source.start + group * self.op.weights.shape[3])
                    if self._reads_in_place:
                        start, spacing = own.at(y * down.stride) + x * pitch, pitch
                    else:
                        start, spacing = frame.scratch.view(I16), self.depth
                        for i in b.loop(count, name="pixel"):
                            self._gather(b, own, y, x + i, start + i * spacing, span)
                    inputs = [start + i * spacing for i in range(count)]
                    self.multiply(frame, inputs, result.at(y) + x * self.op.channels, group, span)

    def _span(self, b: FunctionBuilder, y: Index) -> _Span:
        """Kernel rows that fall on padding are left out, which are most of them in a flat image."""
        down = self.op.sweeps[0]
        if len(down.interior) == down.outputs:
            return 0, self.depth
        (_, first_row, end_row), line = real_taps(b, down, y), self.filters.shape[1] // down.taps
        end_row, stride = b.minimum(end_row, down.taps), self.tile.stride
        return b.minimum(first_row, end_row) * line & -stride, (end_row * line + (stride - 1)) & -stride

    def _gather(self, b: FunctionBuilder, source: Rows, y: Index, x: Index, to: Pointer, span: _Span) -> None:
        (down, along), depth, pitch = self.op.sweeps, self.op.weights.shape[3], self.op.input.shape[3]
        top, first_row, end_row = real_taps(b, down, y)
        left, first_column, end_column = real_taps(b, along, x)

        def gather_rows(*, inside: bool) -> None:
            first, end = (0, along.taps) if inside else (first_column, end_column)
            for i in b.loop(first_row, end_row, name="i"):
                row, line = source.at(top + i * down.dilation), to + i * (along.taps * depth)
                if inside and self._is_stretch:
                    self._copy(b, line, row + left * pitch, along.taps * depth)
                    continue
                for j in b.loop(first, end, name="j"):
                    self._copy(b, line + j * depth, row + (left + j * along.dilation) * pitch, depth)

        def clear() -> None:
            b.fill(to + span[0], 0, span[1] - span[0])

        def gather_inside() -> None:
            # Unless a kernel row is whole passes, the span reaches into the rows of padding beside it.
            if len(down.interior) < down.outputs and along.taps * depth % self.tile.stride:
                with b.when(b.coerce(end_row - first_row, INDEX) < down.taps):
                    clear()
            gather_rows(inside=True)

        if len(along.interior) == along.outputs:
            gather_inside()
            return
        with b.when(b.coerce(end_column - first_column, INDEX).eq(along.taps)):
            gather_inside()
        with b.otherwise():
            clear()
            gather_rows(inside=False)

    def _copy(self, b: FunctionBuilder, to: Pointer, source: Pointer, count: int) -> None:
        """The C library is slow on short stretches, and takes bytes where they do not start on a word."""
        if not self.target.has("dsp") or count > _LONGEST_INLINE_COPY:
            b.copy(to, source, count)
            return
        for at in b.loop(0, count - 1, 2, unroll=8):
            to.store(at, source.load(at, type=I32, unaligned=True), unaligned=True)
        if count % 2:
            to[count - 1] = source[count - 1]
