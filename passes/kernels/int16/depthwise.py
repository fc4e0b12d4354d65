"""Depthwise convolution on int16, several channels at a time, with sums in int32."""

import numpy as np

from irc_compiler.ir.graph.linear import DepthwiseConv2D
from irc_compiler.ir.loop.types import I32
from irc_compiler.ir.loop.values import Index
from irc_compiler.passes.kernels.base import Frame, RowKernel, Rows
from irc_compiler.passes.kernels.int16.layer import MOST_MAGNITUDE, Int16Layer
from irc_compiler.passes.kernels.nests import real_taps, strips
from irc_compiler.passes.kernels.vector.instructions import instruction_set


class Int16Depthwise(Int16Layer[DepthwiseConv2D], RowKernel[DepthwiseConv2D]):
    name = "int16_depthwise"
    implements = DepthwiseConv2D

    def fits(self) -> bool:
        if self.op.multiplier != 1 or not super().fits():
            return False
        return bool(np.abs(self.filters).sum(axis=1).max() <= MOST_MAGNITUDE)

    @property
    def _lanes(self) -> int:
        return instruction_set(self.target).lanes if self.is_host else 1

    def cost(self) -> float:
        return 5 * self.op.macs() / self._lanes

    def emit_rows(self, frame: Frame, source: Rows, result: Rows, first: Index, end: Index) -> None:
        b, (down, along), channels, lanes = frame.b, self.op.sweeps, self.op.channels, self._lanes
        weights = frame.constant("weights", self.filters.T.astype(np.int8))
        registers = 2 if self.is_host or self.target.has("thumb1") else 4
        for y in b.loop(first, end, name="y"):
            top, first_row, end_row = real_taps(b, down, y)
            for x in b.loop(along.outputs, name="x"):
                left, first_column, end_column = real_taps(b, along, x)
                for channel, count in strips(b, channels, registers * lanes, "channel"):
                    sums = {
                        at: b.var(b.const(0, I32.x(min(lanes, count - at))), "sum")
                        for at in range(0, count, lanes)
                    }
                    for i in b.loop(first_row, end_row, name="i"):
                        row = source.at(top + i * down.dilation) + channel
                        line = weights + (i * (along.taps * channels) + channel)
                        for j in b.loop(first_column, end_column, name="j"):
                            pixel, tap = row + (left + j * along.dilation) * channels, line + j * channels
                            for at, total in sums.items():
                                width = total.type.lanes
                                total.add(pixel.load(at, width).to(I32) * tap.load(at, width).to(I32))
                    to = result.at(y) + (x * channels + channel)
                    for at, total in sums.items():
                        self.finish(frame, total.get(), channel + at, to + at)
