"""Depthwise convolution on int16, as a register tile of pixels by channels, with sums in int32."""

from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np

from irc_compiler.ir.graph.linear import DepthwiseConv2D
from irc_compiler.ir.loop.builder import FunctionBuilder
from irc_compiler.ir.loop.types import I32
from irc_compiler.ir.loop.values import Index, Pointer, Value, Variable
from irc_compiler.ir.support.arithmetic import ceil_div
from irc_compiler.passes.codegen.arm.intrinsics import MULTIPLY_HALVES
from irc_compiler.passes.codegen.cost import Work
from irc_compiler.passes.codegen.drivers.int16.layer import MOST_MAGNITUDE, Int16Layer
from irc_compiler.passes.codegen.kernel import Frame, RowKernel, Rows
from irc_compiler.passes.codegen.nests import real_taps, strips
from irc_compiler.passes.codegen.targets.host.instructions import instruction_set

_MOST_UNROLLED_TAPS = 11
"""Of a kernel row. Longer rows are a loop, for one pixel at a time."""


class Int16Depthwise(Int16Layer[DepthwiseConv2D], RowKernel[DepthwiseConv2D]):
    """A tile's pixels share the weights and inputs that it loads. Border tiles have code of their own."""

    name = "int16_depthwise"
    implements = DepthwiseConv2D

    def fits(self) -> bool:
        if self.op.packed_bits < 8 or not super().fits():
            return False
        return bool(np.abs(self.filters).sum(axis=1).max() <= MOST_MAGNITUDE)

    @property
    def _in_halves(self) -> bool:
        """Whether a word holds two channels, which the multiplier picks apart."""
        return self.target.has("dsp")

    @property
    def _lanes(self) -> int:
        return instruction_set(self.target).lanes if self.is_host else 2 if self._in_halves else 1

    @property
    def _is_unrolled(self) -> bool:
        return self.op.sweeps[1].taps <= _MOST_UNROLLED_TAPS

    def work(self) -> Work:
        return Work(4 * self.op.macs() / self._lanes)

    def emit_rows(self, frame: Frame, source: Rows, result: Rows, first: Index, end: Index) -> None:
        b, (down, along), channels = frame.b, self.op.sweeps, self.op.channels
        weights = frame.constant("weights", self.filters.T.astype(np.int16 if self._in_halves else np.int8))
        for y in b.loop(first, end, name="y"):
            top, first_row, end_row = real_taps(b, down, y)
            for x, taps in self._tiles(b):
                for source_channel, channel, count in self._strips(b):
                    lanes = count if self.is_host else 1
                    zero = b.const(0, I32.x(lanes))
                    sums = [[b.var(zero, "sum") for _ in range(count // lanes)] for _ in taps]
                    for i in b.loop(first_row, end_row, name="i"):
                        row = source.at(top + i * down.dilation) + source_channel
                        line = weights + channel + i * (along.taps * channels)
                        self._add_row(b, sums, row, line, x, taps)
                    to = result.at(y) + x * channels + channel
                    for at in range(count // lanes):
                        totals = [registers[at].get() for registers in sums]
                        self.finish(frame, totals, channel + at, to + at)

    def _tiles(self, b: FunctionBuilder) -> Iterator[tuple[Index, Sequence[range]]]:
        """Each tile's first pixel, and for each of its pixels the taps of a row that need a product."""
        along, pixels = self.op.sweeps[1], 2 if self.target.has("thumb1") else 3
        if not self._is_unrolled:
            yield from ((x, [range(along.taps)]) for x in b.loop(along.outputs, name="x"))
            return
        every = [along.real_taps(x) for x in range(along.outputs)]
        for taps, alike in groupby(range(0, along.outputs, pixels), lambda x: every[x : x + pixels]):
            starts = list(alike)
            yield from ((x, taps) for x in b.loop(starts[0], starts[-1] + 1, pixels, name="x"))

    def _strips(self, b: FunctionBuilder) -> Iterator[tuple[Index, Index, int]]:
        """The first input channel, the first output channel and the number of output channels."""
        multiplier = self.op.multiplier
        for first, count in strips(b, self.op.input.shape[3], max(self._lanes // multiplier, 1), "channel"):
            for copy, lanes in strips(b, count * multiplier, self._lanes, "copy"):
                yield first, first * multiplier + copy, lanes

    def _add_row(
        self,
        b: FunctionBuilder,
        sums: Sequence[Sequence[Variable]],
        row: Pointer,
        line: Pointer,
        x: Index,
        taps: Sequence[range],
    ) -> None:
        along, depth, channels = self.op.sweeps[1], self.op.input.shape[3], self.op.channels
        count = sum(total.type.lanes for total in sums[0])
        distinct = ceil_div(count, self.op.multiplier)
        if not self._is_unrolled:
            left, first, end = real_taps(b, along, x)
            for j in b.loop(first, end, name="j"):
                inputs = self._load(row + (left + j * along.dilation) * depth, distinct)
                self._add(sums[0], inputs, self._load(line + j * channels, count))
            return
        row += x * (along.stride * depth)
        # In the order of the inputs, so that only one of them is in a register at a time.
        products = sorted((along.source(i, j), i, j) for i, real in enumerate(taps) for j in real)
        factors: dict[int, Value] = {}
        for column, sharing in groupby(products, lambda product: product[0]):
            inputs = self._load(row + column * depth, distinct)
            for _, pixel, j in sharing:
                if j not in factors:
                    factors[j] = self._load(line + j * channels, count)
                self._add(sums[pixel], inputs, factors[j])

    def _load(self, at: Pointer, count: int) -> Value:
        if self._in_halves and count == 2:
            return at.load(type=I32, unaligned=True)
        return at.load(0, count).to(I32)

    def _add(self, sums: Sequence[Variable], inputs: Value, factors: Value) -> None:
        multiplier = self.op.multiplier
        for half, total in enumerate(sums):
            if self._in_halves:
                multiply = MULTIPLY_HALVES[half // multiplier, half]
                total.set(inputs.b.compute(multiply, inputs, factors, total.get()))
            else:
                total.add(inputs.shuffle([i // multiplier for i in range(total.type.lanes)]) * factors)
