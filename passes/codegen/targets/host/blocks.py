"""Cuts a layer's channels into blocks, chooses their tiles and packs their weights."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from irc_compiler.ir.core.types import Array
from irc_compiler.ir.graph.linear import Linear
from irc_compiler.ir.loop.types import I32, Type
from irc_compiler.ir.loop.values import Index, Pointer
from irc_compiler.ir.support.arithmetic import ceil_div
from irc_compiler.passes.codegen.epilogue.steps import store_results
from irc_compiler.passes.codegen.kernel import Frame
from irc_compiler.passes.codegen.layer.packing import StoredWeights
from irc_compiler.passes.codegen.targets.host.instructions import InstructionSet, Product
from irc_compiler.passes.codegen.targets.host.tile import (
    Accumulators,
    Depth,
    Finish,
    Tile,
    specialize,
    tile_cycles,
    tile_routine,
    tile_shapes,
)
from irc_compiler.passes.codegen.targets.host.unpack import pack_rows, unpack, unpacked_bytes

_MOST_PIXELS_FOR_NARROW_WEIGHTS = 3
"""A weight used this few times costs more to fetch wide than to widen."""
_PIXELS_PER_EPILOGUE = 48
"""How many pixels' accumulators wait in scratch."""


class Arithmetic(Protocol):
    """All that the drivers know of a layer's numbers."""

    @property
    def isa(self) -> InstructionSet: ...

    @property
    def op(self) -> Linear: ...

    @property
    def stored(self) -> StoredWeights: ...

    @property
    def product(self) -> Product: ...

    @property
    def finish(self) -> Finish: ...

    @property
    def narrow_weight(self) -> Type:
        """The smallest type that holds the weights."""

    def tables(self, channels: Array) -> Array:
        """A row of bytes for `finish` for each block, given the channel at each block, vector and lane."""


@dataclass(frozen=True)
class Blocks:
    """`count` blocks of channels from `first` on, that share a tile."""

    first: int
    count: int
    tile: Tile
    cycles: float


@dataclass(frozen=True)
class Tiling:
    """The work of one layer, as tiles see it."""

    arithmetic: Arithmetic
    depth: Depth
    pixel_counts: Sequence[int]
    """How many pixels each band has."""
    lanewise: bool = False

    def blocks(self, first: int, count: int, width: int) -> Blocks:
        """With the tile height that wastes least on the bands."""
        arithmetic, depth = self.arithmetic, self.depth
        product = arithmetic.product
        vectors = ceil_div(width, product.sum.lanes)

        def cycles(pixels: int) -> float:
            tiles = count * sum(ceil_div(band, pixels) for band in self.pixel_counts)
            return tiles * tile_cycles(
                product, pixels, vectors, depth.runs * depth.steps, lanewise=self.lanewise
            )

        pixels = min((p for p, v in tile_shapes(arithmetic.isa.registers) if v == vectors), key=cycles)
        narrow = not self.lanewise and max(self.pixel_counts) <= _MOST_PIXELS_FOR_NARROW_WEIGHTS
        tile = Tile(
            product,
            arithmetic.finish,
            pixels,
            width,
            *specialize(depth, pixels * vectors),
            weight=arithmetic.narrow_weight if narrow else product.factor,
            lanewise=self.lanewise,
            short=min(self.pixel_counts) < pixels,
        )
        return Blocks(first, count, tile, cycles(pixels))

    def cut(self, channels: int, width: int) -> list[Blocks]:
        """Blocks of `width` channels, and one of the rest."""
        whole, rest = divmod(channels, width)
        parts = [(0, whole, width), (whole * width, 1, rest)]
        return [self.blocks(*part) for part in parts if all(part[1:])]

    def cheapest_cut(self, channels: int) -> list[Blocks]:
        lanes = self.arithmetic.product.sum.lanes
        widths = sorted({vectors * lanes for _, vectors in tile_shapes(self.arithmetic.isa.registers)})
        return min((self.cut(channels, width) for width in widths), key=total_cycles)

    def scratch_bytes(self, width: int) -> int:
        """What a `BlockRunner` needs for blocks of up to this many channels."""
        arithmetic, product = self.arithmetic, self.arithmetic.product
        lanes = width + -width % product.sum.lanes
        count = self.depth.runs * self.depth.steps * lanes * product.group
        weights = unpacked_bytes(arithmetic.isa, count, product.factor) if arithmetic.stored.codebook else 0
        return weights + _PIXELS_PER_EPILOGUE * lanes * I32.bytes * isinstance(
            arithmetic.finish, Accumulators
        )


def total_cycles(cut: Sequence[Blocks]) -> float:
    return sum(blocks.cycles for blocks in cut)


class BlockRunner:
    """Holds the constants of some blocks, and computes one block at a time.

    `weights` has the axes channel, step and group. `origins` and `starts` are the tile's tables. With
    several `groups`, `blocks` describes the first, and the blocks of the others follow in number.
    """

    def __init__(
        self,
        frame: Frame,
        tiling: Tiling,
        blocks: Blocks,
        weights: Array,
        origins: Array,
        starts: Array,
        groups: int = 1,
    ) -> None:
        self.frame, self.tiling, self.blocks, self.tile = frame, tiling, blocks, blocks.tile
        self.channels, self.groups, self.count = len(weights), groups, groups * blocks.count
        arithmetic, tile = tiling.arithmetic, self.tile
        lanes = tile.product.sum.lanes
        firsts = np.array([self._first_channel(block) for block in range(self.count)])
        # Spare lanes repeat the block's last channel, and are not stored.
        channels = firsts[:, None] + np.minimum(np.arange(tile.vectors * lanes), tile.width - 1)
        ordered = weights[channels].transpose(0, 2, 1, 3)
        if codebook := arithmetic.stored.codebook:
            self.offsets = arithmetic.stored.offsets[channels]
            values = ordered + self.offsets[:, None, :, None]
            self.unfilled_steps = np.flatnonzero(~np.isin(values, codebook.values).all(axis=(0, 2, 3)))
            rows = pack_rows(arithmetic.isa, codebook, values.reshape(self.count, -1))
        else:
            rows = ordered.astype(tile.weight.dtype, order="C").reshape(self.count, -1).view(np.int8)
        data = np.concatenate([rows, arithmetic.tables(channels.reshape(self.count, tile.vectors, lanes))], 1)
        self.weight_bytes, self.block_bytes = rows.shape[1], data.shape[1]
        # A frame may hold several row ranges, each with its own layout.
        self.layout = f"from{blocks.first}_by{tile.width}_{tile.weight}"
        self.data = frame.constant(f"weights_{self.layout}", data)
        self.origins = frame.constant(f"origins_of{len(origins)}", origins.astype(np.int32))
        self.starts = frame.constant("starts", starts.astype(np.int32))

    def group(self, block: Index) -> Index:
        return block // self.blocks.count if self.groups > 1 else 0

    def _first_channel(self, block: Index) -> Index:
        own = block % self.blocks.count if self.groups > 1 else block
        return own * self.tile.width + (
            self.group(block) * (self.channels // self.groups) + self.blocks.first
        )

    def run(
        self,
        block: Index,
        staged: Pointer,
        pixels: Index,
        output: Pointer,
        first_pixel: Index,
        scratch: Pointer,
    ) -> None:
        """`output` is channel 0 of `first_pixel`, and `scratch` has `Tiling.scratch_bytes`."""
        b, tile, depth = self.frame.b, self.tile, self.tiling.depth
        own, channel = self.data + block * self.block_bytes, self._first_channel(block)
        lanes, is_raw = tile.product.sum.lanes, isinstance(tile.finish, Accumulators)
        row = tile.vectors * lanes
        weights = self._weights(block, own, scratch + _PIXELS_PER_EPILOGUE * row * I32.bytes * is_raw)

        def call(first: Index, count: Index, to: Pointer, pitch: int) -> None:
            b.call(
                tile_routine(tile),
                *(staged, self.origins + first, count),
                *(weights, to, pitch * to.element.bytes),
                *(own + self.weight_bytes, self.starts, depth.runs, depth.steps),
            )

        if not is_raw:
            call(0, pixels, output + channel, self.channels)
            return
        op = self.tiling.arithmetic.op
        sums, step = scratch.view(I32), _PIXELS_PER_EPILOGUE - _PIXELS_PER_EPILOGUE % tile.pixels
        for start in b.loop(0, pixels, step, name="start"):
            first = b.maximum(b.minimum(start, pixels - tile.pixels), 0)  # the last call still fills a tile
            count = b.minimum(pixels - first, step)
            call(first, count, sums, row)
            for pixel in b.loop(count, name="pixel"):
                to = output + ((first + pixel) * self.channels + channel)
                for at in range(0, tile.width, lanes):
                    totals = sums.load(pixel * row + at, min(lanes, tile.width - at))
                    store_results(self.frame, op, totals, channel + at, to + at, first_pixel + first + pixel)

    def _weights(self, block: Index, own: Pointer, scratch: Pointer) -> Pointer:
        """The block's weights as the tile reads them."""
        frame, tile, arithmetic = self.frame, self.tile, self.tiling.arithmetic
        if not arithmetic.stored.codebook:
            return own
        b, weights, group = frame.b, scratch.view(tile.weight), tile.product.group
        size = tile.vectors * tile.product.factors.lanes
        unpack(frame, arithmetic.isa, arithmetic.stored.codebook, own, self.weight_bytes, weights)
        if self.offsets.any():
            table = np.repeat(self.offsets, group).astype(tile.weight.dtype)
            offsets = frame.constant(f"offsets_{self.layout}", table).load(block * size, size)
            for step in b.loop(self.tiling.depth.runs * self.tiling.depth.steps, name="step"):
                weights.store(step * size, weights.load(step * size, size) - offsets)
        # A codebook may lack the zero that fills the second half of a pair.
        for i in b.loop(self.unfilled_steps.size):
            step = frame.constant(f"unfilled_{self.layout}", self.unfilled_steps.astype(np.int32))[i]
            firsts = b.const(np.resize([-1, 0], size), tile.weight.x(size))
            weights.store(step * size, weights.load(step * size, size) & firsts)
        return weights
