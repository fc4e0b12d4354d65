"""Convolutions and dense layers: widen two pixels' inputs into scratch, then multiply by every channel."""

from functools import cached_property
from itertools import groupby

from irc_compiler.ir.graph.linear import Conv2D, Convolution, Dense, DepthwiseConv2D, Linear
from irc_compiler.ir.loop.builder import FunctionBuilder
from irc_compiler.ir.loop.types import I32, INDEX
from irc_compiler.ir.loop.values import Index, Pointer, Value
from irc_compiler.passes.kernels.base import Frame, Kernel, RowKernel, Rows
from irc_compiler.passes.kernels.dsp.epilogue import Channels, is_int8_layer
from irc_compiler.passes.kernels.dsp.gather import Gather
from irc_compiler.passes.kernels.dsp.product import Product, can_merge, pack, unrolling

_SHORT_RUN = 16
"""Up to this many bytes, a loop over runs would cost about as much as the runs."""
_MOST_UNROLLED_ROWS = 12
_LEAST_SINGLE_UNROLL = 16
"""A step for one pixel is so short that even a small layer feels the loop around it."""


class _Layer:
    """A linear op as a matrix product over `pixels` windows, each of `runs` stretches of input."""

    def __init__(self, op: Linear, pixels: int, runs: int = 1) -> None:
        self.pixels = pixels
        self.channels = Channels.of(op)
        self.count, self.depth = self.channels.weights.shape
        self.gather = Gather(runs, self.depth // runs, min(pixels, 2), op.input.zero_point)
        self._merged = can_merge(self.channels.weights)
        self._unroll = max(unrolling(op.macs()), _LEAST_SINGLE_UNROLL if pixels == 1 else 0)

    def product(self, pixels: int, *, direct: bool = False) -> Product:
        pitch = None if direct else self.gather.pitch
        # A pixel that is left over from the pairs is rare, so its code is kept small.
        unroll = self._unroll if pixels == self.gather.pitch else unrolling(0)
        return Product(self.depth, self.count, pixels, pitch, self._merged, self.channels.epilogue, unroll)

    def packed(self, frame: Frame) -> Pointer:
        return frame.constant("weights", pack(self.channels, self.gather.order(), self._merged))

    def cycles(self, *, pointwise: bool) -> float:
        if pointwise and self.pixels == 1:
            return self.product(1, direct=True).cycles
        together = self.gather.pitch
        return self.pixels * (self.gather.cycles + self.product(together).cycles / together)

    def pointwise_scratch_bytes(self) -> int:
        return self.gather.scratch_bytes if self.pixels > 1 else 0

    def emit_pointwise(self, frame: Frame, source: Pointer, result: Pointer, count: Index, odd: bool) -> None:
        """`count` windows that follow each other in the input. `odd` says whether that number can be odd."""
        b, packed = frame.b, self.packed(frame)
        if self.pixels > 1:
            for pair in b.loop(count // 2, name="pair"):
                for pixel in range(2):
                    start = source + pair * (2 * self.depth) + pixel * self.depth
                    self.gather.widen(b, frame.scratch.view(I32) + pixel, 0, start)
                self.product(2)(b, frame.scratch, packed, result + pair * (2 * self.count))
        if odd:
            with b.when((count & 1).ne(0) if isinstance(count, Value) else count % 2 == 1):
                last = count - 1
                self.product(1, direct=True)(
                    b, source + last * self.depth, packed, result + last * self.count
                )


class DspDense(Kernel[Dense]):
    name = "dsp_dense"
    implements = Dense

    @cached_property
    def layer(self) -> _Layer:
        return _Layer(self.op, self.op.output.size // self.op.channels)

    def fits(self) -> bool:
        return is_int8_layer(self.op, self.target)

    def cost(self) -> float:
        return self.layer.cycles(pointwise=True)

    def scratch_bytes(self) -> int:
        return self.layer.pointwise_scratch_bytes()

    def emit(self, frame: Frame) -> None:
        self.layer.emit_pointwise(frame, frame.input, frame.output, self.layer.pixels, odd=True)


class DspConvolution(RowKernel[Convolution]):
    """A depthwise convolution of one input channel is an ordinary one, so that fits too."""

    name = "dsp_conv"
    implements = (Conv2D, DepthwiseConv2D)

    @property
    def runs_in_row(self) -> int:
        along = self.op.sweeps[1]
        return along.taps if along.dilation > 1 else 1

    @property
    def is_pointwise(self) -> bool:
        return (*self.op.kernel_size, *self.op.strides) == (1, 1, 1, 1) and not any(self.op.pads)

    @cached_property
    def layer(self) -> _Layer:
        down, along = self.op.sweeps
        return _Layer(self.op, down.outputs * along.outputs, down.taps * self.runs_in_row)

    def fits(self) -> bool:
        groups = self.op.groups if isinstance(self.op, Conv2D) else self.op.input.shape[3]
        return groups == 1 and is_int8_layer(self.op, self.target)

    def cost(self) -> float:
        return self.op.input.shape[0] * self.layer.cycles(pointwise=self.is_pointwise)

    def scratch_bytes(self) -> int:
        return self.layer.pointwise_scratch_bytes() if self.is_pointwise else self.layer.gather.scratch_bytes

    def emit_rows(self, frame: Frame, source: Rows, result: Rows, first: Index, end: Index) -> None:
        b, width = frame.b, self.op.output.shape[2]
        if not self.is_pointwise:
            self._emit_windows(frame, source, result, first, end)
        elif source.contiguous and result.contiguous:
            count = (end - first) * width
            self.layer.emit_pointwise(frame, source.at(first), result.at(first), count, width % 2 == 1)
        else:
            for y in b.loop(first, end, name="y"):
                self.layer.emit_pointwise(frame, source.at(y), result.at(y), width, width % 2 == 1)

    def _emit_windows(self, frame: Frame, source: Rows, result: Rows, first: Index, end: Index) -> None:
        """Pixels pair up as they come, across rows where the result allows that."""
        b, layer, along = frame.b, self.layer, self.op.sweeps[1]
        scratch, packed = frame.scratch, layer.packed(frame)
        waiting = b.var(b.const(0, INDEX), "waiting")

        def finish_single(y: Index) -> None:
            if along.outputs % 2:
                with b.when(waiting.get().ne(0)):
                    layer.product(1)(b, scratch, packed, result.at(y) + (along.outputs - 1) * layer.count)
                    waiting.set(0)

        for y in b.loop(first, end, name="y"):
            for taps, group in groupby(range(along.outputs), along.real_taps):
                columns = list(group)
                for x in b.loop(columns[0], columns[-1] + 1, name="x"):
                    place = waiting.get().named("place")
                    self._gather_window(b, source, scratch.view(I32) + place, y, x, taps)
                    waiting.set(place ^ 1)
                    with b.when(layer.pixels > 1 and place.ne(0)):
                        pair = result.start + (result.offset(y) + (x - 1) * layer.count)
                        layer.product(layer.gather.pitch)(b, scratch, packed, pair)
            if not result.contiguous:
                finish_single(y)
        if result.contiguous:
            finish_single(end - 1)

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
            gather.widen(b, steps, i, under(taps.start), range(taps.start * depth, taps.stop * depth))
            return
        for tap in b.loop(taps.start, taps.stop, name="j"):
            gather.widen(b, steps, i * self.runs_in_row + tap, under(tap))
        before = min(taps.start, self.runs_in_row)
        for start, stop in ((0, before), (before + len(taps), self.runs_in_row)):
            for tap in b.loop(start, stop, name="j"):
                gather.pad(b, steps, i * self.runs_in_row + tap)
