"""3x3 convolutions by Winograd's F(2x2, 3x3), which makes 16 products where the direct way makes 36.

After Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks". Each 4x4 patch of the input
is transformed, its 16 points go through 16 matrix products, and these are transformed to 2x2 outputs.
Its weaknesses: the weights grow by 16/9, and an infinite input gives NaNs in the outputs that it reaches.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from irc_compiler.ir.core.types import Array
from irc_compiler.ir.graph.linear import Conv2D
from irc_compiler.ir.graph.window import Sweep
from irc_compiler.ir.loop.builder import FunctionBuilder
from irc_compiler.ir.loop.types import F32, INDEX
from irc_compiler.ir.loop.values import Index, Pointer, Value
from irc_compiler.ir.support.arithmetic import ceil_div
from irc_compiler.passes.codegen.cost import Work
from irc_compiler.passes.codegen.drivers.floats.layer import FloatLayer
from irc_compiler.passes.codegen.drivers.floats.layouts import Packed, Tiling
from irc_compiler.passes.codegen.drivers.floats.lines import Line
from irc_compiler.passes.codegen.drivers.floats.matrix import (
    FIRST_CACHE_BYTES,
    SECOND_CACHE_BYTES,
    bands,
    multiply,
)
from irc_compiler.passes.codegen.drivers.floats.tile import moved
from irc_compiler.passes.codegen.epilogue.requantize import clamp
from irc_compiler.passes.codegen.kernel import Frame, RowKernel, Rows
from irc_compiler.passes.codegen.nests import strips
from irc_compiler.passes.codegen.targets.host.bands import CACHE_LINE, aligned_scratch

_POINTS = 16
_WEIGHT_TRANSFORM = np.array([[1, 0, 0], [0.5, 0.5, 0.5], [0.5, -0.5, 0.5], [0, 0, 1]], np.float32)
_TRANSFORM_CYCLES = 24
"""For one vector of channels of one patch."""
_FETCH_BYTES_PER_CYCLE = 4
"""Of weights that are too large to stay cached."""
_MOST_WEIGHT_BYTES = 8 << 20
_MOST_PADDING = 2

Grid = Sequence[Sequence[Value]]


def _to_points(d: Sequence[Value]) -> list[Value]:
    return [d[0] - d[2], d[1] + d[2], d[2] - d[1], d[1] - d[3]]


def _from_points(m: Sequence[Value]) -> list[Value]:
    return [m[0] + m[1] + m[2], m[1] - m[2] - m[3]]


def _both_ways(transform: Callable[[Sequence[Value]], list[Value]], grid: Iterator[list[Value]]) -> Grid:
    """Transform each row and then each column. The result is indexed by column first."""
    return [transform(column) for column in zip(*map(transform, grid), strict=True)]


class FloatWinograd(FloatLayer[Conv2D], RowKernel[Conv2D]):
    name = "float_winograd"
    implements = Conv2D

    def fits(self) -> bool:
        op = self.op
        return (
            super().fits()
            and op.kernel_size == (3, 3)
            and all(size == 1 for size in (*op.strides, *op.dilations, op.groups))
            and max(op.pads) <= _MOST_PADDING
            and op.constant_weights() is not None
            and self.layout.bytes <= _MOST_WEIGHT_BYTES
        )

    @property
    def patches(self) -> tuple[int, int]:
        """Down and across."""
        _, height, width, _ = self.op.output.shape
        return (height + 1) // 2, (width + 1) // 2

    def _transformed_weights(self) -> Array:
        weights = self.op.constant_weights()
        assert weights is not None
        taps_first = weights.transpose(1, 2, 0, 3).reshape(9, -1)
        return np.asarray(np.kron(_WEIGHT_TRANSFORM, _WEIGHT_TRANSFORM) @ taps_first)

    @cached_property
    def layout(self) -> Packed:
        """Each point is a group."""
        op = self.op
        return Packed(self.unit, _POINTS, op.channels, 1, op.input.shape[3], self._transformed_weights)

    @cached_property
    def band(self) -> int:
        """Rows of patches that are transformed together. Larger weights are worth using more often."""
        down, across = self.patches
        size = self.layout.bytes
        wanted = 12 if size <= FIRST_CACHE_BYTES else 24 if size <= SECOND_CACHE_BYTES else 64
        count = ceil_div(down, ceil_div(wanted, across))
        return ceil_div(down, count)

    @cached_property
    def tiling(self) -> Tiling:
        return Tiling.cheapest([self.layout], self.band * self.patches[1])

    def _plane(self, channels: int) -> int:
        """Elements between two points: an odd number of cache lines, so that they fall in different sets."""
        lines = ceil_div(self.band * self.patches[1] * channels * F32.bytes, CACHE_LINE)
        return (lines | 1) * CACHE_LINE // F32.bytes

    def scratch_bytes(self) -> int:
        return CACHE_LINE + _POINTS * F32.bytes * (
            self._plane(self.layout.depth) + self._plane(self.op.channels)
        )

    def work(self) -> Work:
        (down, across), layout = self.patches, self.layout
        vectors = self.unit.vectors(layout.depth) + self.unit.vectors(layout.channels)
        band = self.tiling.cycles(self.band * across) + self.band * across * vectors * _TRANSFORM_CYCLES
        fetch = layout.bytes / _FETCH_BYTES_PER_CYCLE if layout.bytes > 4 * SECOND_CACHE_BYTES else 0
        return Work(self.op.output.shape[0] * down / self.band * max(band, fetch))

    def rows_per_tile(self) -> int:
        return 2

    def emit_rows(self, frame: Frame, source: Rows, result: Rows, first: Index, end: Index) -> None:
        b, tiling, across = frame.b, self.tiling, self.patches[1]
        depth, channels = self.layout.depth, self.op.channels
        weights = self.layout.weights(frame, tiling.width)
        points = aligned_scratch(frame).view(F32)
        products = points + _POINTS * self._plane(depth)
        for top, rows in bands(b, 0, (end - first + 1) // 2, self.band):
            for row in b.loop(rows, name="row"):
                y = first + (top + row) * 2
                self._transform_input(frame, source, y, end, points + row * (across * depth))
            for point in b.loop(_POINTS, name="point"):
                inputs, outputs = (
                    points + point * self._plane(depth),
                    products + point * self._plane(channels),
                )
                multiply(tiling, inputs, weights, outputs, rows * across, group=point)
            for row in b.loop(rows, name="row"):
                y = first + (top + row) * 2
                self._transform_output(frame, products + row * (across * channels), result, y, end)

    def _transform_input(self, frame: Frame, source: Rows, y: Index, end: Index, points: Pointer) -> None:
        b, depth, (down, along) = frame.b, self.layout.depth, self.op.sweeps
        zeros = frame.constant("zeros", np.zeros(source.row_size, np.float32))
        # Rows that only outputs beyond `end` need may not exist yet.
        limit = b.minimum(end + (2 - down.before), down.extent)
        rows = []
        for i in range(4):
            index = b.coerce(y + (i - down.before), INDEX)
            nearest = source.at(index.max(0).min(down.extent - 1))
            rows.append(b.select((index >= 0) & (index < limit), nearest, zeros))
        sweep = replace(along, taps=4, stride=2, after=along.after + along.outputs % 2)
        for x, real, starts in _patches(b, sweep, rows, depth):
            for channel, lanes in strips(b, depth, self.unit.lanes, "channel"):
                zero = b.const(0, F32.x(lanes))
                grid = (
                    [moved(start, channel).load(j * depth, lanes) if j in real else zero for j in range(4)]
                    for start in starts
                )
                transformed, own = _both_ways(_to_points, grid), moved(points, x * depth + channel)
                for j, i in np.ndindex(4, 4):
                    own.store((i * 4 + j) * self._plane(depth), transformed[j][i])

    def _transform_output(self, frame: Frame, products: Pointer, result: Rows, y: Index, end: Index) -> None:
        b, op, channels = frame.b, self.op, self.op.channels
        bias, plane = self.bias(frame), self._plane(channels)
        # A second row beyond the range goes to the first one's place, and is then overwritten.
        rows = [result.at(y), result.at(b.minimum(y + 1, end - 1))]
        for x, columns in strips(b, op.output.shape[2], 2, "x"):
            for channel, lanes in strips(b, channels, self.unit.lanes, "channel"):
                own = moved(products, x // 2 * channels + channel)
                grid = [[own.load((i * 4 + j) * plane, lanes) for j in range(4)] for i in range(4)]
                if bias is not None:  # this point adds to all four outputs
                    grid[1][1] += bias.values.load(channel, lanes)
                outputs = _both_ways(_from_points, iter(grid))
                for i in (1, 0):
                    for j in range(columns):
                        moved(rows[i], x * channels + channel).store(
                            j * channels, clamp(outputs[j][i], *op.bounds)
                        )


def _patches(
    b: FunctionBuilder, sweep: Sweep, rows: Sequence[Pointer], depth: int
) -> Iterator[tuple[Index, range, list[Pointer]]]:
    """Loop along a row of patches, giving each one's number, its real columns and the starts of its rows."""
    for piece in Line(sweep).pieces(1):
        assert piece.taps
        for x in b.loop(piece.count, name="x"):
            starts = [moved(row, x * (2 * depth)) + sweep.source(piece.first, 0) * depth for row in rows]
            yield x + piece.first, piece.taps[0], starts
