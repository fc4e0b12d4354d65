"""Convolutions and dense layers: widen two pixels' inputs into scratch, then multiply by every channel."""

from dataclasses import replace
from functools import cached_property
from itertools import groupby

from irc_compiler.ir.graph.linear import Conv2D, Convolution, Dense, DepthwiseConv2D
from irc_compiler.ir.loop.builder import FunctionBuilder
from irc_compiler.ir.loop.types import INDEX
from irc_compiler.ir.loop.values import Index, Pointer
from irc_compiler.passes.codegen.cost import Work
from irc_compiler.passes.codegen.epilogue.masks import clamp_mask
from irc_compiler.passes.codegen.kernel import Frame, Kernel, RowKernel, Rows
from irc_compiler.passes.codegen.layer.numbers import is_byte_layer
from irc_compiler.passes.codegen.targets.dsp.matrix import Matrix, Multiplier

_SHORT_RUN = 16
"""Up to this many bytes, a loop over runs would cost about as much as the runs."""
_MOST_UNROLLED_ROWS = 12


class DspDense(Kernel[Dense]):
    name = "dsp_dense"
    implements = Dense

    @cached_property
    def layer(self) -> Matrix:
        return Matrix(self.op, self.op.output.size // self.op.channels)

    def fits(self) -> bool:
        return is_byte_layer(self.op)

    def writes_side_results(self) -> bool:
        return clamp_mask(self.op) is not None

    def work(self) -> Work:
        return Work(self.layer.cycles(pointwise=True))

    def keeps_weights_packed(self) -> bool:
        return self.op.packed_bits < 8

    def scratch_bytes(self) -> int:
        return self.layer.scratch_bytes(pointwise=True)

    def emit(self, frame: Frame) -> None:
        multiplier = Multiplier(frame, self.layer, pointwise=True)
        for _ in multiplier.blocks():
            multiplier.pointwise(frame.input, frame.output, 0, self.layer.pixels, odd=True)


class DspConvolution(RowKernel[Convolution]):
    """A depthwise convolution of one input channel is an ordinary one, so that fits too."""

    name = "dsp_conv"
    implements = (Conv2D, DepthwiseConv2D)

    @property
    def groups(self) -> int:
        return self.op.groups if isinstance(self.op, Conv2D) else self.op.input.shape[3]

    @property
    def runs_in_row(self) -> int:
        along = self.op.sweeps[1]
        return along.taps if along.dilation > 1 or self.groups > 1 else 1

    @property
    def is_pointwise(self) -> bool:
        return (*self.op.kernel_size, *self.op.strides, self.groups) == (1,) * 5 and not any(self.op.pads)

    @cached_property
    def layer(self) -> Matrix:
        down, along = self.op.sweeps
        return Matrix(self.op, down.outputs * along.outputs, down.taps * self.runs_in_row, self.groups)

    def fits(self) -> bool:
        is_full = isinstance(self.op, Conv2D)
        if self.op.constant_weights() is None and not (is_full and self.groups == 1):
            return False
        return (is_full or self.groups == 1) and is_byte_layer(self.op)

    def writes_side_results(self) -> bool:
        return clamp_mask(self.op) is not None

    def work(self) -> Work:
        return Work(
            self.op.input.shape[0] * self.layer.cycles(pointwise=self.is_pointwise),
            tile_pixels=2,
            missing_pixel=0.4,
        )

    def keeps_weights_packed(self) -> bool:
        return self.op.packed_bits < 8

    def scratch_bytes(self) -> int:
        return self.layer.scratch_bytes(pointwise=self.is_pointwise)

    def emit_rows(self, frame: Frame, source: Rows, result: Rows, first: Index, end: Index) -> None:
        b, width = frame.b, self.op.output.shape[2]
        multiplier = Multiplier(frame, self.layer, pointwise=self.is_pointwise)

        def pointwise(y: Index, rows: Index) -> None:
            pixel = (result.first_row + y) * width
            multiplier.pointwise(source.at(y), result.at(y), pixel, rows * width, width % 2 == 1)

        for _ in multiplier.blocks():
            if not self.is_pointwise:
                self._emit_windows(multiplier, source, result, first, end)
            elif source.contiguous and result.contiguous:
                pointwise(first, end - first)
            else:
                for y in b.loop(first, end, name="y"):
                    pointwise(y, 1)

    def _emit_windows(
        self, multiplier: Multiplier, source: Rows, result: Rows, first: Index, end: Index
    ) -> None:
        """Pixels pair up as they come, across rows where the result and the groups allow that."""
        b, layer, along = multiplier.frame.b, self.layer, self.op.sweeps[1]
        channels, across_rows = self.op.channels, result.contiguous and self.groups == 1
        waiting = b.var(b.const(0, INDEX), "waiting")

        def finish_single(y: Index, group: Index) -> None:
            if along.outputs % 2:
                with b.when(waiting.get().ne(0)):
                    multiplier.gathered(
                        1,
                        result.at(y) + (along.outputs - 1) * channels,
                        (result.first_row + y + 1) * along.outputs - 1,
                        group,
                    )
                    waiting.set(0)

        def emit_row(y: Index, group: Index) -> None:
            own = replace(source, start=source.start + group * (self.op.input.shape[3] // self.groups))
            for taps, alike in groupby(range(along.outputs), along.real_taps):
                columns = list(alike)
                for x in b.loop(columns[0], columns[-1] + 1, name="x"):
                    place = waiting.get().named("place")
                    self._gather_window(b, own, multiplier.steps + place, y, x, taps)
                    waiting.set(place ^ 1)
                    with b.when(layer.pixels > 1 and place.ne(0)):
                        pair = result.start + (result.offset(y) + (x - 1) * channels)
                        pixel = (result.first_row + y) * along.outputs + x - 1
                        multiplier.gathered(layer.gather.pitch, pair, pixel, group)

        for y in b.loop(first, end, name="y"):
            for group in b.loop(self.groups, name="group"):
                emit_row(y, group)
                if not across_rows:
                    finish_single(y, group)
        if across_rows:
            finish_single(end - 1, 0)

    def _gather_window(
        self, b: FunctionBuilder, source: Rows, steps: Pointer, y: Index, x: Index, taps: range
    ) -> None:
        """`taps` are those of a kernel row that fall on the input."""
        down, gather = self.op.sweeps[0], self.layer.gather
        short = gather.length * self.runs_in_row <= _SHORT_RUN and down.taps <= _MOST_UNROLLED_ROWS
        for i in b.loop(down.taps, name="i", unroll=down.taps if short else 1):
            row = y * down.stride + i * down.dilation - down.before
            if len(down.interior) == down.outputs:
                self._gather_row(b, source.at(row), steps, i, x, taps)
                continue
            row = b.coerce(row, INDEX)
            with b.when((row >= 0) & (row < down.extent)):
                self._gather_row(b, source.at(row), steps, i, x, taps)
            with b.otherwise():
                for run in b.loop(self.runs_in_row, name="run"):
                    gather.pad(b, steps, i * self.runs_in_row + run)

    def _gather_row(
        self, b: FunctionBuilder, row: Pointer, steps: Pointer, i: Index, x: Index, taps: range
    ) -> None:
        along, gather, depth = self.op.sweeps[1], self.layer.gather, self.op.input.shape[3]

        def under(tap: Index) -> Pointer:
            return row + (x * along.stride + (tap * along.dilation - along.before)) * depth

        if self.runs_in_row == 1 and taps:
            per_tap = gather.length // along.taps  # with groups, less than a whole pixel
            gather.widen(b, steps, i, under(taps.start), range(taps.start * per_tap, taps.stop * per_tap))
            return
        for tap in b.loop(taps.start, taps.stop, name="j"):
            gather.widen(b, steps, i * self.runs_in_row + tap, under(tap))
        before = min(taps.start, self.runs_in_row)
        for start, stop in ((0, before), (before + len(taps), self.runs_in_row)):
            for tap in b.loop(start, stop, name="j"):
                gather.pad(b, steps, i * self.runs_in_row + tap)
