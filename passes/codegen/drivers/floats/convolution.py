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
from irc_compiler.passes.codegen.drivers.floats.layer import FloatLayer, filter_layouts
from irc_compiler.passes.codegen.drivers.floats.layouts import Lanewise, Layout
from irc_compiler.passes.codegen.drivers.floats.lines import Line, tiles_along, transposed_lines
from irc_compiler.passes.codegen.drivers.floats.tile import Block, Taps, moved
from irc_compiler.passes.codegen.drivers.tiling import bands, fixed_bands, is_one_band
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

    @abstractmethod
    def kernel_rows(self, loops: Summation, y: Index, count: int) -> Iterator[tuple[Index, list[Index]]]:
        """Loop over the kernel's rows that meet the input, with the input rows of `count` rows from y on."""

    def emit_rows(self, frame: Frame, source: Rows, result: Rows, first: Index, end: Index) -> None:
        b, layout, weights, bias = frame.b, self.layout, self.weights(frame), self.bias(frame)
        for top, rows in bands(b, first, end, self.band_height(source, result)):
            for group in b.loop(layout.groups, name="group"):
                for channel, block in self.blocks(weights, bias, group):
                    inputs = replace(source, start=source.start + layout.input_channel(group, channel))
                    outputs = replace(result, start=result.start + (group * layout.channels + channel))
                    if rows == 1:
                        self.emit_tiles(block, inputs, outputs, top, 1)
                    else:
                        self.emit_band(block, inputs, outputs, top, top + rows)

    def band_height(self, source: Rows, result: Rows) -> int:
        rows = self.op.output.shape[1]
        if is_one_band(self.op):
            return rows
        row_bytes = (source.row_size * self.op.input.shape[1] // rows + result.row_size) * F32.bytes
        return min(max(self.band_bytes // row_bytes, 1), rows)

    def emit_band(self, block: Block, source: Rows, result: Rows, first: Index, end: Index) -> None:
        for y in source.start.base.b.loop(first, end, name="y"):
            self.emit_tiles(block, source, result, y, 1)

    def emit_tiles(self, block: Block, source: Rows, result: Rows, y: Index, count: int) -> None:
        """One block of `count` rows from y on, which must meet the input with the same rows of the kernel."""
        op, b, depth = self.op, source.start.base.b, self.layout.depth
        taps = Taps(depth, input_stride=op.input.shape[3], weight_stride=depth * block.step_stride)
        most_pixels = self.layout.block_pixels(self.shape, block.width) // count
        for piece, x in tiles_along(b, self.lines, most_pixels):
            tile = self.tile(block, count * len(piece.columns))
            for i, rows in self.kernel_rows(tile.loops, y, count):
                weights = moved(block.weights, i * (op.weights.shape[2] * taps.weight_stride))
                piece.add_kernel_row(tile, x, [source.at(row) for row in rows], weights, taps)
            tile.store(piece.outputs(x, [result.at(y + n) for n in range(count)], op.channels), op.bounds)

    @property
    def row_steps(self) -> int:
        """The products in one row of the kernel."""
        return self.op.weights.shape[2] * self.layout.depth


class DirectConvolution(Direct[C]):
    """An image that is one pixel wide has its tiles down the rows instead."""

    @cached_property
    def lines(self) -> Sequence[Line]:
        return [Line(self.op.sweeps[1])]

    @property
    def is_column(self) -> bool:
        return self.op.output.shape[2] == 1 and len(self.op.sweeps[0].interior) > 1

    @cached_property
    def pixels(self) -> int:
        return self.op.output.shape[1 if self.is_column else 2]

    def kernel_rows(self, loops: Summation, y: Index, count: int) -> Iterator[tuple[Index, list[Index]]]:
        down = self.op.sweeps[0]
        top, first, end = real_taps(loops.b, down, y)
        for i in loops.loop(first, end, down.taps, each=self.row_steps, name="i"):
            yield i, [top + i * down.dilation + n * down.stride for n in range(count)]

    def band_height(self, source: Rows, result: Rows) -> int:
        height = super().band_height(source, result)
        return round_up(height, self.shape.pixels) if self.is_column else height

    def emit_band(self, block: Block, source: Rows, result: Rows, first: Index, end: Index) -> None:
        if not self.is_column:
            super().emit_band(block, source, result, first, end)
            return
        b, interior = source.start.base.b, self.op.sweeps[0].interior
        height = min(self.layout.block_pixels(self.shape, block.width), len(interior))
        for top, rows in fixed_bands(b, first, end, height):
            if rows == 1:
                self.emit_tiles(block, source, result, top, 1)
                continue
            y = b.coerce(top, INDEX)
            with b.when((y >= interior.start) & (y + rows <= interior.stop)):
                self.emit_tiles(block, source, result, top, rows)
            with b.otherwise():
                super().emit_band(block, source, result, top, top + rows)


class FloatConvolution(DirectConvolution[Conv2D]):
    name = "float_conv2d"
    implements = Conv2D

    def layouts(self) -> Sequence[Layout]:
        return filter_layouts(self.op, self.unit, self.op.groups)

    def work(self) -> Work:
        """A tie goes to the pointwise kernel, whose loops are simpler."""
        return Work(super().work().loop_cycles * 1.02)


class FloatDepthwise(DirectConvolution[DepthwiseConv2D]):
    name = "float_depthwise"
    implements = DepthwiseConv2D

    def layouts(self) -> Sequence[Layout]:
        """With a large multiplier, each input channel is better taken as a group of its own."""
        op, taps = self.op, self.op.weights.size // self.op.channels
        lanewise = Lanewise(self.unit, 1, op.channels, taps, 1, op.multiplier)
        grouped = Layout(self.unit, op.input.shape[3], op.multiplier, taps, 1)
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

    def layouts(self) -> Sequence[Layout]:
        return filter_layouts(self.op, self.unit, self.op.groups)

    @property
    def pixels(self) -> int:
        return self.lines[0].sweep.outputs

    def work(self) -> Work:
        """The lines of a row share out the columns of the kernel, and the rows its rows."""
        images, rows = self.op.output.shape[:2]
        return Work(images * rows * self.line_cycles / self.op.strides[0])

    def kernel_rows(self, loops: Summation, y: Index, count: int) -> Iterator[tuple[Index, list[Index]]]:
        b, down = loops.b, self.spread(0)
        for i in loops.count(down.taps, each=self.row_steps, name="i"):
            distance = b.coerce(y + down.before - i * down.dilation, INDEX)
            row = distance // down.stride
            with b.when((distance >= 0) & (distance % down.stride).eq(0) & (row < down.extent)):
                yield i, [row]
