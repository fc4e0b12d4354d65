"""Convolutions: copy a batch of one row's windows into scratch, then multiply them by every channel."""

from functools import cached_property
from itertools import groupby

from irc_compiler.ir.graph.linear import Conv2D, Convolution, DepthwiseConv2D
from irc_compiler.ir.loop.types import INDEX
from irc_compiler.ir.loop.values import Index, Pointer
from irc_compiler.ir.support.arithmetic import round_up
from irc_compiler.passes.codegen.cost import Work
from irc_compiler.passes.codegen.epilogue.scaling import Scaling
from irc_compiler.passes.codegen.kernel import Frame, RowKernel, Rows
from irc_compiler.passes.codegen.layer.numbers import LayerNumbers
from irc_compiler.passes.codegen.targets.helium.assembler import VECTOR_BYTES
from irc_compiler.passes.codegen.targets.helium.product import Product, int8_channels
from irc_compiler.passes.codegen.targets.helium.windows import copy_runs, fill_bytes

_BATCH_BYTES = 1600
"""The most scratch, unless one window alone is larger."""


class HeliumConvolution(RowKernel[Convolution]):
    """A depthwise convolution of one input channel is an ordinary one, so that fits too."""

    name = "helium_conv"
    implements = (Conv2D, DepthwiseConv2D)

    @cached_property
    def channels(self) -> LayerNumbers | None:
        return int8_channels(self.op)

    @property
    def reads_in_place(self) -> bool:
        """Whether each window is one stretch of an input row."""
        down, along = self.op.sweeps
        return down.taps == 1 and along.span == along.taps and not any(self.op.pads)

    @cached_property
    def product(self) -> Product:
        assert self.channels
        along, depth = self.op.sweeps[1], self.channels.filters.shape[1]
        if self.reads_in_place:
            pitch = along.stride * self.op.input.shape[3]
        else:
            # What lies in the rest of the last vector meets weights of zero.
            pitch = depth = round_up(depth, VECTOR_BYTES)
        return Product(depth, pitch, self.op.channels, along.outputs == 1, Scaling.of(self.channels))

    @property
    def batch(self) -> int:
        """Windows that the scratch holds."""
        return min(max(_BATCH_BYTES // self.product.pitch, 1), self.op.output.shape[2])

    def fits(self) -> bool:
        groups = self.op.groups if isinstance(self.op, Conv2D) else self.op.input.shape[3]
        return groups == 1 and self.channels is not None

    def work(self) -> Work:
        images, height, width, _ = self.op.output.shape
        copying = 0 if self.reads_in_place else 3 * self.op.kernel_size[0] + 2 * len(self.product.offsets)
        return Work(images * height * (self.product.instructions(width) + width * copying))

    def scratch_bytes(self) -> int:
        return 0 if self.reads_in_place else self.batch * self.product.pitch

    def emit_rows(self, frame: Frame, source: Rows, result: Rows, first: Index, end: Index) -> None:
        assert self.channels
        b, (down, along) = frame.b, self.op.sweeps
        packed = frame.constant("weights", self.product.pack(self.channels))
        for y in b.loop(first, end, name="y"):
            if self.reads_in_place:
                self.product(b, source.at(y * down.stride), packed, result.at(y), along.outputs)
            else:
                self._emit_row(frame, source, packed, result.at(y), y)

    def _emit_row(self, frame: Frame, source: Rows, packed: Pointer, output: Pointer, y: Index) -> None:
        """Neighbouring columns with the same taps on the input are copied together."""
        b, along = frame.b, self.op.sweeps[1]
        whole_row = self.batch == along.outputs
        for taps, alike in groupby(range(along.outputs), along.real_taps):
            columns = list(alike)
            start, stop = columns[0], columns[-1] + 1
            for x in b.loop(start, stop, self.batch, name="x"):
                count = b.minimum(stop - x, self.batch)
                windows = frame.scratch + (x * self.product.pitch if whole_row else 0)
                self._gather(frame, source, windows, y, x, count, taps)
                if not whole_row:
                    self.product(b, windows, packed, output + x * self.op.channels, count)
        if whole_row:
            self.product(b, frame.scratch, packed, output, along.outputs)

    def _gather(
        self, frame: Frame, source: Rows, windows: Pointer, y: Index, x: Index, count: Index, taps: range
    ) -> None:
        """Write `count` windows from column `x` on. `taps` are those of a kernel row that meet the input."""
        b, (down, along) = frame.b, self.op.sweeps
        depth, pitch = self.op.input.shape[3], self.product.pitch
        has_border_rows = len(down.interior) < down.outputs
        y = b.coerce(y, INDEX)
        on_border_row = has_border_rows and (y < down.interior.start) | (y >= down.interior.stop)
        with b.when(len(taps) < along.taps or on_border_row):
            b.call(fill_bytes(), windows, self.op.input.zero_point, count * pitch)
        if not taps:
            return
        taps_in_run = len(taps) if along.dilation == 1 else 1
        copy = copy_runs(taps_in_run * depth, pitch, along.stride * depth)
        for i in b.loop(down.taps, name="i"):
            row = b.coerce(y * down.stride + i * down.dilation - down.before, INDEX)
            with b.when(not has_border_rows or (row >= 0) & (row < down.extent)):
                for j in b.loop(taps.start, taps.stop, taps_in_run, name="j"):
                    column = x * along.stride + j * along.dilation - along.before
                    b.call(
                        copy, windows + (i * along.taps + j) * depth, source.at(row) + column * depth, count
                    )
