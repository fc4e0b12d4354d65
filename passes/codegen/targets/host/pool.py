"""Pooling of int8, a vector of channels at a time."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np

from irc_compiler.ir.graph.pool import AvgPool2D, MaxPool2D, Pool
from irc_compiler.ir.graph.window import Sweep
from irc_compiler.ir.loop.builder import FunctionBuilder
from irc_compiler.ir.loop.types import F32, I8, I32, INDEX
from irc_compiler.ir.loop.values import Index, Pointer, Value
from irc_compiler.passes.codegen.cost import Work
from irc_compiler.passes.codegen.epilogue.requantize import clamp
from irc_compiler.passes.codegen.kernel import Frame, RowKernel, Rows
from irc_compiler.passes.codegen.targets.host.instructions import instruction_set
from irc_compiler.passes.codegen.targets.host.narrowing import VECTORS_PER_PACK, narrow

P = TypeVar("P", bound=Pool)

Window = Callable[[], Iterator[Pointer]]
"""Loops over the real pixels under a window, at one channel."""

_MOST_AVERAGED = 1 << 15
"""Up to this count, a float32 quotient cannot round across a whole number."""


def _real_taps(b: FunctionBuilder, sweep: Sweep, output: Index) -> tuple[Index, Index, Index]:
    """The input index under tap 0, and the range of taps that fall on the input."""
    start, dilation = output * sweep.stride - sweep.before, sweep.dilation
    first = (b.maximum(0 - start, 0) + (dilation - 1)) // dilation if sweep.before else 0
    end = (
        b.minimum((sweep.extent + dilation - 1 - start) // dilation, sweep.taps)
        if sweep.after
        else sweep.taps
    )
    return start, first, end


class VectorPool(RowKernel[P]):
    @abstractmethod
    def combine(self, b: FunctionBuilder, window: Window, channels: int, real_taps: Index) -> Value:
        """Int8 results for at least this many channels."""

    def fits(self) -> bool:
        return self.op.input.dtype == np.int8

    def work(self) -> Work:
        height, width = self.op.window
        return Work(self.op.output.size * height * width / instruction_set(self.target).lanes)

    def emit_rows(self, frame: Frame, source: Rows, result: Rows, first: Index, end: Index) -> None:
        for y in frame.b.loop(first, end, name="y"):
            for x in frame.b.loop(self.op.output.shape[2], name="x"):
                self._emit_pixel(frame.b, source, result, y, x)

    def _emit_pixel(self, b: FunctionBuilder, source: Rows, result: Rows, y: Index, x: Index) -> None:
        (down, along), channels = self.op.sweeps, self.op.output.shape[3]
        top, first_row, end_row = _real_taps(b, down, y)
        left, first_column, end_column = _real_taps(b, along, x)

        def strip(channel: Index, count: int) -> None:
            def window() -> Iterator[Pointer]:
                for i in b.loop(first_row, end_row, name="row"):
                    row = source.at(top + i * down.dilation) + channel
                    for j in b.loop(first_column, end_column, name="column"):
                        yield row + (left + j * along.dilation) * channels

            pooled = self.combine(b, window, count, (end_row - first_row) * (end_column - first_column))
            result.at(y).store(x * channels + channel, clamp(pooled, *self.op.bounds).shuffle(range(count)))

        step = VECTORS_PER_PACK * instruction_set(self.target).lanes
        for channel in b.loop(0, channels - channels % step, step, name="channel"):
            strip(channel, step)
        if channels % step:
            strip(channels - channels % step, channels % step)


class VectorMaxPool(VectorPool[MaxPool2D]):
    name = "vector_max_pool"
    implements = MaxPool2D

    def combine(self, b: FunctionBuilder, window: Window, channels: int, real_taps: Index) -> Value:
        lanes = max(1 << (channels - 1).bit_length(), 16)
        best = b.var(b.const(-128, I8.x(lanes)), "best")
        for pixel in window():
            best.set(best.get().max(pixel.load(0, lanes)))
        return best.get()


class VectorAveragePool(VectorPool[AvgPool2D]):
    name = "vector_avg_pool"
    implements = AvgPool2D

    def fits(self) -> bool:
        height, width = self.op.window
        return super().fits() and height * width <= _MOST_AVERAGED

    def combine(self, b: FunctionBuilder, window: Window, channels: int, real_taps: Index) -> Value:
        isa, (height, width) = instruction_set(self.target), self.op.window
        lanes = isa.lanes
        real = b.coerce(real_taps, INDEX).to(I32)
        count = b.const(height * width, I32) if self.op.count_pads else real
        padding = ((count - real) * self.op.input.zero_point).splat(lanes)
        sums = {start: b.var(padding, "sum") for start in range(0, channels, lanes)}
        for pixel in window():
            for start, total in sums.items():
                total.add(pixel.load(start, lanes).to(I32))
        half, divisor = (count >> 1).splat(lanes), count.to(F32)
        totals = [total.get() for total in sums.values()]
        rounded = [total + b.select(total < 0, -half, half) for total in totals]
        return narrow(isa, [(total.to(F32) / divisor).to(I32) for total in rounded])
