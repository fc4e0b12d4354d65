"""Direct convolutions. They read the input where it lies, and need no scratch."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TypeVar

from irc_compiler.ir.graph.linear import Conv2D, Convolution, DepthwiseConv2D
from irc_compiler.ir.graph.products import ConvTranspose2D
from irc_compiler.ir.loop.types import F32, INDEX
from irc_compiler.ir.loop.values import Index
from irc_compiler.ir.support.arithmetic import round_up
from irc_compiler.passes.codegen.cost import Work
from irc_compiler.passes.codegen.drivers.floats.layer import FloatLayer, filter_layouts
from irc_compiler.passes.codegen.drivers.floats.layouts import Lanewise, Layout
from irc_compiler.passes.codegen.drivers.floats.lines import spans
from irc_compiler.passes.codegen.drivers.floats.tile import Block, KernelRow, moved
from irc_compiler.passes.codegen.drivers.phases import Phase, phases_of, spread_of
from irc_compiler.passes.codegen.drivers.tiling import bands, fixed_bands, is_one_band
from irc_compiler.passes.codegen.kernel import Frame, RowKernel, Rows
from irc_compiler.passes.codegen.summation import Summation
from irc_compiler.passes.codegen.windows import Taps

L = TypeVar("L", bound=Convolution | ConvTranspose2D)
C = TypeVar("C", bound=Convolution)


class Direct(FloatLayer[L], RowKernel[L]):
    """Loops over bands of rows, blocks of channels, rows, and tiles along each row."""

    @property
    @abstractmethod
    def phases(self) -> Sequence[Phase]: ...

    @abstractmethod
    def kernel_rows(self, loops: Summation, y: Index) -> Iterator[tuple[Index, Index]]:
        """Loop over the kernel's rows that meet the input for output row y, giving each and its input row."""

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
        row = KernelRow(depth, input_stride=op.input.shape[3], weight_stride=depth * block.step_stride)
        for span in spans(b, self.phases, self.layout.block_pixels(self.shape, block.width) // count):
            tile = self.tile(block, count * span.pixels)
            for i, top in self.kernel_rows(tile.loops, y):
                weights = moved(block.weights, i * (self.row_steps * block.step_stride))
                span.add_row(tile, [source.at(top + n * op.strides[0]) for n in range(count)], weights, row)
            tile.store(span.outputs([result.at(y + n) for n in range(count)], op.channels), op.bounds)

    @property
    def row_steps(self) -> int:
        """The products in one row of the kernel."""
        return self.op.weights.shape[2] * self.layout.depth


class DirectConvolution(Direct[C]):
    """An image that is one pixel wide has its tiles down the rows instead."""

    @cached_property
    def phases(self) -> Sequence[Phase]:
        return [Phase.whole(self.op.sweeps[1])]

    @property
    def is_column(self) -> bool:
        return self.op.output.shape[2] == 1 and len(self.op.sweeps[0].interior) > 1

    @cached_property
    def pixels(self) -> int:
        return self.op.output.shape[1 if self.is_column else 2]

    def kernel_rows(self, loops: Summation, y: Index) -> Iterator[tuple[Index, Index]]:
        return Taps.of(loops.b, self.op.sweeps[0], y).loop("i", loops, each=self.row_steps)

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
    """Each output gathers the inputs that reach it."""

    name = "float_conv_transpose2d"
    implements = ConvTranspose2D

    @cached_property
    def phases(self) -> Sequence[Phase]:
        return phases_of(spread_of(self.op, 1), self.op.output.shape[2])

    def layouts(self) -> Sequence[Layout]:
        return filter_layouts(self.op, self.unit, self.op.groups)

    @property
    def pixels(self) -> int:
        return len(self.phases[0].outputs)

    def work(self) -> Work:
        """The phases of a row share out the columns of the kernel, and the rows its rows."""
        images, rows = self.op.output.shape[:2]
        return Work(images * rows * self.line_cycles / self.op.strides[0])

    def kernel_rows(self, loops: Summation, y: Index) -> Iterator[tuple[Index, Index]]:
        b, down = loops.b, spread_of(self.op, 0)
        for i in loops.count(down.taps, each=self.row_steps, name="i"):
            distance = b.coerce(y + down.before - i * down.dilation, INDEX)
            row = distance // down.stride
            with b.when((distance >= 0) & (distance % down.stride).eq(0) & (row < down.extent)):
                yield i, row
