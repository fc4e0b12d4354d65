"""3x3 convolutions of int8 with 16 multiplies for four outputs in place of 36, and the same results.

This is F(2x2, 3x3) from Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks". Doubling the
weights' transform on each axis removes its halves, so every step is in integers and gives four times the
sum. Its weaknesses: the weights grow by 16/9, and a range of one row saves nothing.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from irc_compiler.ir.graph.linear import Conv2D
from irc_compiler.ir.loop.builder import FunctionBuilder
from irc_compiler.ir.loop.types import I8, I16, I32, INDEX
from irc_compiler.ir.loop.values import Index, Pointer, Value
from irc_compiler.ir.support.arithmetic import ceil_div
from irc_compiler.passes.codegen.cost import Work
from irc_compiler.passes.codegen.kernel import Frame, RowKernel, Rows
from irc_compiler.passes.codegen.targets.host.bands import CACHE_LINE, aligned_scratch
from irc_compiler.passes.codegen.targets.host.linear import Int8Arithmetic, Int8Linear
from irc_compiler.passes.codegen.targets.host.products import ProductDriver
from irc_compiler.passes.codegen.targets.host.requantization import Requantization
from irc_compiler.passes.codegen.targets.host.tile import (
    Depth,
    Tile,
    accumulate,
    specialize,
    step_cycles,
    tile_shapes,
)

_WEIGHT_TRANSFORM = np.array([[2, 0, 0], [1, 1, 1], [1, -1, 1], [0, 0, 2]])
_POINTS = 16
"""In a transformed patch. A patch is the 4x4 inputs behind 2x2 outputs."""
_BAND_BYTES, _LEAST_BAND_PATCHES = 16 << 10, 16
_INPUT_CYCLES, _OUTPUT_CYCLES = 24, 20
"""For one vector of a patch: to transform its inputs, and to transform and finish its sums."""
_BLOCK_VECTORS = 2


def _input_transform(d: Sequence[Value]) -> list[Value]:
    """The last input reaches only the second output, so past an odd edge it may be anything."""
    return [d[0] - d[2], d[1] + d[2], d[2] - d[1], d[1] - d[3]]


def _output_transform(m: Sequence[Value]) -> list[Value]:
    return [m[0] + m[1] + m[2], m[1] - m[2] - m[3]]


def _on_both_axes(
    transform: Callable[[Sequence[Value]], list[Value]], at: Callable[[int, int], Value]
) -> list[Value]:
    """Of a 4x4 square, row by row."""
    columns = [transform([at(i, j) for i in range(4)]) for j in range(4)]
    return [value for row in zip(*columns, strict=True) for value in transform(row)]


@dataclass(frozen=True)
class _Band:
    """Output rows from `top` to `bottom`, and their transformed patches."""

    top: Index
    bottom: Index
    count: Index
    patches: Pointer


class VectorWinograd(Int8Linear[Conv2D], RowKernel[Conv2D]):
    name = "vector_winograd"
    implements = Conv2D

    @cached_property
    def numbers(self) -> Int8Arithmetic:
        return self.arithmetic(self.weights)

    def fits(self) -> bool:
        if not super().fits() or self.op.groups > 1:
            return False
        numbers = self.numbers
        return (
            all((sweep.taps, sweep.stride, sweep.dilation) == (3, 1, 1) for sweep in self.op.sweeps)
            and numbers.isa.byte_product is None  # which saves as much, with no transforms
            and self.inputs >= numbers.product.factors.lanes
            and not numbers.stored.codebook
            and isinstance(numbers.finish, Requantization)
            and 4 * 128 * int(np.abs(self.weights.astype(np.int64)).sum((1, 2, 3)).max()) < 1 << 31
        )

    @property
    def inputs(self) -> int:
        return self.op.input.shape[3]

    @property
    def point_size(self) -> int:
        """The inputs, rounded up to whole vectors."""
        return self.inputs + -self.inputs % self.numbers.product.factors.lanes

    @property
    def patches_across(self) -> int:
        return ceil_div(self.op.output.shape[2], 2)

    @property
    def patches_down(self) -> int:
        return ceil_div(self.op.output.shape[1], 2)

    @cached_property
    def band_rows(self) -> int:
        """Of patches."""
        wanted = max(_BAND_BYTES // (_POINTS * self.point_size * I16.bytes), _LEAST_BAND_PATCHES)
        return min(ceil_div(wanted, self.patches_across), self.patches_down)

    @cached_property
    def direct(self) -> ProductDriver:
        """It widens and pads the rows."""
        down, along = self.op.sweeps
        return ProductDriver(self.numbers, down, along, self.weights, self.op.input.zero_point)

    @property
    def steps(self) -> int:
        return ceil_div(self.inputs, self.numbers.product.group)

    def _product_cycles(self, patches: int) -> float:
        """For one block of channels in one band, with this many patches in a tile."""
        tiles = ceil_div(self.band_rows * self.patches_across, patches)
        step = step_cycles(self.numbers.product, patches, _BLOCK_VECTORS, lanewise=False)
        return _POINTS * tiles * (self.steps * step + patches * _BLOCK_VECTORS)

    @cached_property
    def tile(self) -> Tile:
        numbers, product = self.numbers, self.numbers.product
        heights = [p for p, vectors in tile_shapes(numbers.isa.registers) if vectors == _BLOCK_VECTORS]
        patches = min(heights, key=self._product_cycles)
        depth, unroll = specialize(Depth(1, self.steps, product.group * I16.bytes), patches * _BLOCK_VECTORS)
        width = _BLOCK_VECTORS * product.sum.lanes
        return Tile(product, numbers.finish, patches, width, depth, unroll, I16, lanewise=False, short=False)

    @property
    def blocks(self) -> int:
        return ceil_div(self.op.channels, self.tile.width)

    def work(self) -> Work:
        products = self.blocks * self._product_cycles(self.tile.pixels) * self.patches_down / self.band_rows
        transforms = _INPUT_CYCLES * self.point_size / self.tile.product.factors.lanes
        transforms += _OUTPUT_CYCLES * self.blocks * self.tile.vectors
        return Work(
            self.op.input.shape[0] * (products + self.patches_down * self.patches_across * transforms)
        )

    @cached_property
    def _scratch_parts(self) -> list[int]:
        """Bytes for a tile's sums, results past an odd edge, a band's patches, and its widened rows."""
        tile, patches = self.tile, self.band_rows * self.patches_across
        rows = (2 * self.band_rows + 2) * self.direct.row_size + self.inputs
        return [
            _POINTS * tile.pixels * tile.width * I32.bytes,
            CACHE_LINE,
            (patches + -patches % tile.pixels) * _POINTS * self.point_size * I16.bytes,
            rows * I16.bytes + 2 * tile.product.factors.bytes,
        ]

    def rows_per_tile(self) -> int:
        """Any range is exact, but half a patch costs as much as a whole one."""
        return 2

    def scratch_bytes(self) -> int:
        return CACHE_LINE + sum(self._scratch_parts)

    def emit_rows(self, frame: Frame, source: Rows, result: Rows, first: Index, end: Index) -> None:
        b, scratch, height = frame.b, aligned_scratch(frame), 2 * self.band_rows
        sums, spare, patches, rows = (scratch + sum(self._scratch_parts[:i]) for i in range(4))
        weights, tables = self._constants(frame)
        whole, rest = divmod(self.op.channels, self.tile.width)
        for top in b.loop(first, end, height, name="top"):
            bottom = b.minimum(top + height, end)
            patch_rows = (bottom - top + 1) // 2
            band = _Band(top, bottom, patch_rows * self.patches_across, patches.view(I16))
            self.direct.stage(b, source, rows.view(I16), top - self.op.sweeps[0].before, bottom - top + 2)
            self._transform_inputs(b, rows.view(I16), patch_rows, band.patches)
            for start, stop, width in ((0, whole, self.tile.width), (whole, self.blocks, rest)):
                for block in b.loop(start, stop, name="block"):
                    for patch in b.loop(0, band.count, self.tile.pixels, name="patch"):
                        self._multiply(b, band, patch, weights(block), sums.view(I32))
                        for i in b.loop(b.minimum(band.count - patch, self.tile.pixels)):
                            to = self._places(b, band, patch + i, result, block * self.tile.width, spare)
                            self.tile.finish.store(
                                self._outputs(sums.view(I32), i, width), tables(block), to, width
                            )

    def _constants(self, frame: Frame) -> tuple[Callable[[Index], Pointer], Callable[[Index], Pointer]]:
        """Where a block's transformed weights are, and its table for the finish."""
        tile, group = self.tile, self.tile.product.group
        channels = np.minimum(np.arange(self.blocks * tile.width), self.op.channels - 1)
        filled = np.pad(self.weights[channels], [(0, 0)] * 3 + [(0, -self.inputs % group)])
        points = np.einsum("ay,oyxi,bx->oabi", _WEIGHT_TRANSFORM, filled, _WEIGHT_TRANSFORM, optimize=True)
        ordered = points.reshape(self.blocks, tile.width, -1, group).swapaxes(1, 2).astype(I16.dtype)
        scales = self.numbers.tables(channels.reshape(self.blocks, tile.vectors, -1))
        weights, tables = frame.constant("weights", ordered), frame.constant("scales", scales)
        return lambda block: weights + block * ordered[0].size, lambda block: tables + block * scales[0].size

    def _transform_inputs(
        self, b: FunctionBuilder, rows: Pointer, patch_rows: Index, patches: Pointer
    ) -> None:
        """Each point sums four inputs, which int16 holds."""
        lanes, row_size = self.tile.product.factors.lanes, self.direct.row_size

        def transform(corner: Pointer, to: Pointer) -> None:
            def at(i: int, j: int) -> Value:
                return corner.load(i * row_size + j * self.inputs, lanes)

            for point, value in enumerate(_on_both_axes(_input_transform, at)):
                to.store(point * self.point_size, value)

        for y in b.loop(patch_rows, name="y"):
            for x in b.loop(self.patches_across, name="x"):
                patch = patches + (y * self.patches_across + x) * (_POINTS * self.point_size)
                for channel in b.loop(0, self.inputs, lanes, name="channel"):
                    transform(rows + (y * (2 * row_size) + x * (2 * self.inputs) + channel), patch + channel)

    def _multiply(
        self, b: FunctionBuilder, band: _Band, first: Index, weights: Pointer, sums: Pointer
    ) -> None:
        """A tile of patches from `first` on. Those past the band's end are garbage and stay unused."""
        tile, lanes, patch_size = self.tile, self.tile.product.sum.lanes, _POINTS * self.point_size
        for point in b.loop(_POINTS, name="point"):
            start = band.patches + (first * patch_size + point * self.point_size)
            windows = [(start + i * patch_size).view(I8) for i in range(tile.pixels)]
            own = weights + point * (self.steps * tile.width * tile.product.group)
            to = sums + point * tile.width
            for i, row in enumerate(accumulate(b, tile, windows, own, 1, self.steps)):
                for vector, total in enumerate(row):
                    to.store(i * _POINTS * tile.width + vector * lanes, total)

    def _outputs(self, sums: Pointer, patch: Index, channels: int) -> list[tuple[Value, ...]]:
        """The true sums of a patch's four pixels. Steps on the way may wrap, since the end does not."""
        width, lanes = self.tile.width, self.tile.product.sum.lanes
        own = sums + patch * (_POINTS * width)

        def pixels(channel: int) -> list[Value]:
            quadrupled = _on_both_axes(
                _output_transform, lambda i, j: own.load((4 * i + j) * width + channel, lanes)
            )
            return [total >> 2 for total in quadrupled]

        return list(zip(*map(pixels, range(0, channels, lanes)), strict=True))

    def _places(
        self, b: FunctionBuilder, band: _Band, patch: Index, result: Rows, channel: Index, spare: Pointer
    ) -> list[Pointer]:
        """Where a patch's four pixels go."""
        index, (width, channels) = b.coerce(patch, INDEX), self.op.output.shape[2:]
        y, x = index // self.patches_across * 2 + band.top, index % self.patches_across * 2
        upper, lower = (
            result.at(row) + (x * channels + channel) for row in (y, b.minimum(y + 1, band.bottom - 1))
        )
        places = [upper, upper + channels, lower, lower + channels]
        if width % 2:
            places[1::2] = [b.select(x + 1 < width, place, spare) for place in places[1::2]]
        places[2:] = [b.select(y + 1 < band.bottom, place, spare) for place in places[2:]]
        return places
