"""Direct convolutions. They read the input where it lies, and need no scratch."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TypeVar

from irc_compiler.ir.graph.linear import Conv2D, Convolution, DepthwiseConv2D, Linear
from irc_compiler.ir.graph.products import ConvTranspose2D
from irc_compiler.ir.graph.window import Sweep
from irc_compiler.ir.loop.types import F32, INDEX
from irc_compiler.ir.loop.values import Index
from irc_compiler.ir.support.arithmetic import round_up
from irc_compiler.passes.codegen.cost import Work
from irc_compiler.passes.codegen.drivers.floats.layer import FloatLayer
from irc_compiler.passes.codegen.drivers.floats.layouts import ChannelsLast, Lanewise, Layout, Tiling
from irc_compiler.passes.codegen.drivers.floats.lines import Line, Piece, transposed_lines
from irc_compiler.passes.codegen.drivers.floats.matrix import band_bytes, bands
from irc_compiler.passes.codegen.drivers.floats.tile import Block, Taps, moved
from irc_compiler.passes.codegen.kernel import Frame, RowKernel, Rows
from irc_compiler.passes.codegen.nests import real_taps
from irc_compiler.passes.codegen.summation import Summation

L = TypeVar("L", bound=Linear)
C = TypeVar("C", bound=Convolution)


class Direct(FloatLayer[L], RowKernel[L]):
    """Loops over bands of rows, blocks of channels, rows, and tiles along each row."""

    @property
    @abstractmethod
    def lines(self) -> Sequence[Line]: ...

    @property
    @abstractmethod
    def tiling(self) -> Tiling: ...

    @abstractmethod
    def kernel_rows(self, loops: Summation, y: Index) -> Iterator[tuple[Index, Index]]:
        """Loop over the kernel's rows that meet the input for output row y, giving each and its input row."""

    def work(self) -> Work:
        images, rows = self.op.output.shape[:2]
        return Work(images * rows * self.tiling.cycles(self.lines[0].sweep.outputs))

    def emit_rows(self, frame: Frame, source: Rows, result: Rows, first: Index, end: Index) -> None:
        b, tiling, layout = frame.b, self.tiling, self.tiling.layout
        weights, bias = layout.weights(frame, tiling.width), self.bias(frame)
        height = self.band_height(source, result)
        for top in b.loop(first, end, height, name="top"):
            bottom = b.minimum(top + height, end) if height > 1 else None
            for group in b.loop(layout.groups, name="group"):
                for block in tiling.blocks(weights, bias, group):
                    inputs = _from_channel(source, layout.input_channel(group, block.first))
                    outputs = _from_channel(result, group * layout.channels + block.first)
                    if bottom is None:
                        self.emit_tiles(block, inputs, outputs, [top])
                    else:
                        self.emit_band(block, inputs, outputs, top, bottom)

    def band_height(self, source: Rows, result: Rows) -> int:
        rows = self.op.output.shape[1]
        row_bytes = (source.row_size * self.op.input.shape[1] // rows + result.row_size) * F32.bytes
        return min(max(band_bytes(self.tiling.layout) // row_bytes, 1), rows)

    def emit_band(self, block: Block, source: Rows, result: Rows, first: Index, end: Index) -> None:
        for y in source.start.base.b.loop(first, end, name="y"):
            self.emit_tiles(block, source, result, [y])

    def emit_tiles(self, block: Block, source: Rows, result: Rows, ys: Sequence[Index]) -> None:
        """One block of the rows `ys`, which must meet the input with the same rows of the kernel."""
        b, most_pixels = source.start.base.b, self.tiling.layout.most_pixels(block.width)
        for line in self.lines:
            for piece in line.pieces(most_pixels // len(ys)):
                for x in b.loop(0, piece.count * piece.pixels, piece.pixels, name="x"):
                    self._emit_tile(block, source, result, ys, line, piece, x)

    def _emit_tile(
        self,
        block: Block,
        source: Rows,
        result: Rows,
        ys: Sequence[Index],
        line: Line,
        piece: Piece,
        x: Index,
    ) -> None:
        """`x` counts from the piece's first pixel."""
        op, b, sweep = self.op, source.start.base.b, line.sweep
        depth, pixel_size = self.tiling.layout.depth, op.input.shape[3]
        taps = Taps(depth, sweep.dilation * pixel_size, line.tap_step * depth)
        columns = range(piece.first, piece.first + piece.pixels)
        tile = self.tiling.tile(block, len(ys) * piece.pixels)
        for i, top in self.kernel_rows(tile.loops, ys[0]):
            weights = tile.weights_at(block.weights, (i * op.weights.shape[2] + line.first_tap) * depth)
            rows = [source.at(top + n * self.row_stride) for n in range(len(ys))]
            if piece.taps is None:
                left, first, end = real_taps(b, sweep, x + piece.first)
                with b.when(b.coerce(end, INDEX) > first):
                    under = {
                        n: row + (left + first * sweep.dilation) * pixel_size for n, row in enumerate(rows)
                    }
                    own = tile.weights_at(weights, first * taps.weight_stride)
                    tile.add_tap_range(under, own, taps, end - first, sweep.taps)
            elif any(piece.taps):
                starts = [moved(row, x * (sweep.stride * pixel_size)) for row in rows]
                windows = [
                    (start + sweep.source(column, 0) * pixel_size, real)
                    for start in starts
                    for column, real in zip(columns, piece.taps, strict=True)
                ]
                tile.add_taps(windows, weights, taps)
        outputs = [moved(result.at(y), x * (line.step * op.channels)) for y in ys]
        places = [(line.start + column * line.step) * op.channels for column in columns]
        tile.store([output + place for output in outputs for place in places], op.bounds)

    @property
    def row_steps(self) -> int:
        """The products in one row of the kernel."""
        return self.op.weights.shape[2] * self.tiling.layout.depth

    @property
    def row_stride(self) -> int:
        """Input rows between the output rows of one tile."""
        return 1


def _from_channel(rows: Rows, channel: Index) -> Rows:
    return replace(rows, start=rows.start + channel)


class DirectConvolution(Direct[C]):
    """An image that is one pixel wide has its tiles down the rows instead."""

    @abstractmethod
    def choices(self) -> Sequence[Layout]: ...

    @cached_property
    def lines(self) -> Sequence[Line]:
        return [Line(self.op.sweeps[1])]

    @property
    def row_stride(self) -> int:
        return self.op.strides[0]

    @property
    def is_column(self) -> bool:
        return self.op.output.shape[2] == 1 and len(self.op.sweeps[0].interior) > 1

    @cached_property
    def tiling(self) -> Tiling:
        return Tiling.cheapest(self.choices(), self.op.output.shape[1 if self.is_column else 2])

    def work(self) -> Work:
        images, rows = self.op.output.shape[:2]
        return Work(images * self.tiling.cycles(rows)) if self.is_column else super().work()

    def kernel_rows(self, loops: Summation, y: Index) -> Iterator[tuple[Index, Index]]:
        down = self.op.sweeps[0]
        top, first, end = real_taps(loops.b, down, y)
        for i in loops.loop(first, end, down.taps, each=self.row_steps, name="i"):
            yield i, top + i * down.dilation

    def band_height(self, source: Rows, result: Rows) -> int:
        height = super().band_height(source, result)
        if not self.is_column:
            return height
        tile = self.tiling.layout.most_pixels(self.tiling.width)
        return round_up(height, tile)

    def emit_band(self, block: Block, source: Rows, result: Rows, first: Index, end: Index) -> None:
        if not self.is_column:
            super().emit_band(block, source, result, first, end)
            return
        b, interior = source.start.base.b, self.op.sweeps[0].interior
        height = min(self.tiling.layout.most_pixels(block.width), len(interior))
        for top, rows in bands(b, first, end, height):
            inside = (b.coerce(top, INDEX) >= interior.start) & (b.coerce(top + rows, INDEX) <= interior.stop)
            if rows == 1:
                self.emit_tiles(block, source, result, [top])
                continue
            with b.when(inside):
                self.emit_tiles(block, source, result, [top + n for n in range(rows)])
            with b.otherwise():
                super().emit_band(block, source, result, top, top + rows)


class FloatConvolution(DirectConvolution[Conv2D]):
    name = "float_conv2d"
    implements = Conv2D

    def choices(self) -> Sequence[Layout]:
        return self.layouts(self.op.groups)

    def work(self) -> Work:
        """A tie goes to the pointwise kernel, whose loops are simpler."""
        return Work(super().work().loop_cycles * 1.02)


class FloatDepthwise(DirectConvolution[DepthwiseConv2D]):
    name = "float_depthwise"
    implements = DepthwiseConv2D

    def choices(self) -> Sequence[Layout]:
        """With a large multiplier, each input channel is better taken as a group of its own."""
        op, taps = self.op, self.op.weights.size // self.op.channels
        lanewise = Lanewise(self.unit, 1, op.channels, taps, 1, op.multiplier)
        grouped = ChannelsLast(self.unit, op.input.shape[3], op.multiplier, taps, 1)
        return [lanewise] if op.multiplier == 1 else [lanewise, grouped]


class FloatTransposedConvolution(Direct[ConvTranspose2D]):
    """Each output gathers the inputs that reach it, so no product with a stuffed zero is made."""

    name = "float_conv_transpose2d"
    implements = ConvTranspose2D

    def spread(self, axis: int) -> Sweep:
        op = self.op
        extent, taps = op.input.shape[1 + axis], op.weights.shape[1 + axis]
        return Sweep(extent, taps, op.strides[axis], op.dilations[axis], op.pads[axis])

    @cached_property
    def lines(self) -> Sequence[Line]:
        return transposed_lines(self.spread(1), self.op.output.shape[2])

    @cached_property
    def tiling(self) -> Tiling:
        return Tiling.cheapest(self.layouts(self.op.groups), self.lines[0].sweep.outputs)

    def work(self) -> Work:
        return Work(super().work().loop_cycles / self.op.strides[0])

    def kernel_rows(self, loops: Summation, y: Index) -> Iterator[tuple[Index, Index]]:
        b, down = loops.b, self.spread(0)
        for i in loops.count(down.taps, each=self.row_steps, name="i"):
            distance = b.coerce(y + down.before - i * down.dilation, INDEX)
            row = distance // down.stride
            with b.when((distance >= 0) & (distance % down.stride).eq(0) & (row < down.extent)):
                yield i, row
