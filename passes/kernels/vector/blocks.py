"""Cuts a layer's channels into blocks, chooses their tiles and packs their weights."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from irc_compiler.ir.loop.types import Type
from irc_compiler.ir.loop.values import Index, Pointer
from irc_compiler.ir.types import Array
from irc_compiler.passes.kernels.base import Frame
from irc_compiler.passes.kernels.vector.instructions import InstructionSet, Product
from irc_compiler.passes.kernels.vector.tile import (
    Depth,
    Finish,
    Tile,
    specialize,
    tile_cycles,
    tile_routine,
    tile_shapes,
)

_MOST_PIXELS_FOR_NARROW_WEIGHTS = 3
"""A weight used this few times costs more to fetch wide than to widen."""


class Arithmetic(Protocol):
    """All that the drivers know of a layer's numbers."""

    @property
    def isa(self) -> InstructionSet: ...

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
        vectors = -(-width // product.sum.lanes)

        def cycles(pixels: int) -> float:
            tiles = count * sum(-(-band // pixels) for band in self.pixel_counts)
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


def total_cycles(cut: Sequence[Blocks]) -> float:
    return sum(blocks.cycles for blocks in cut)


RunBlock = Callable[[Index, Pointer, Index, Pointer], None]
"""Computes the block with this number, from staged input, at so many pixels, into channel 0's place."""


def block_runner(
    frame: Frame, tiling: Tiling, blocks: Blocks, weights: Array, origins: Array, starts: Array
) -> RunBlock:
    """`weights` has the axes channel, step and group. `origins` and `starts` are the tile's tables."""
    tile, total = blocks.tile, len(weights)
    lanes = tile.product.sum.lanes
    firsts = blocks.first + tile.width * np.arange(blocks.count)
    # Spare lanes repeat the block's last channel, and are not stored.
    channels = firsts[:, None] + np.minimum(np.arange(tile.vectors * lanes), tile.width - 1)
    packed = weights[channels].transpose(0, 2, 1, 3).astype(tile.weight.dtype, order="C")
    tables = tiling.arithmetic.tables(channels.reshape(blocks.count, tile.vectors, lanes))
    data = np.concatenate([packed.reshape(blocks.count, -1).view(np.int8), tables], 1)
    # A frame may hold several row ranges, each with its own layout.
    stored = frame.constant(f"weights_from{blocks.first}_by{tile.width}_{tile.weight}", data)
    origin_table = frame.constant(f"origins_of{len(origins)}", origins.astype(np.int32))
    start_table = frame.constant("starts", starts.astype(np.int32))
    size = frame.op.output.dtype.itemsize

    def run(block: Index, staged: Pointer, pixels: Index, output: Pointer) -> None:
        own = stored + block * data.shape[1]
        frame.b.call(
            tile_routine(tile),
            *(staged, origin_table, pixels),
            *(own, output + (block * tile.width + blocks.first), total * size),
            *(own + packed[0].nbytes, start_table, tiling.depth.runs, tiling.depth.steps),
        )

    return run
