"""The ways in which weights can lie. Each has its kind of tile, and cuts the channels into blocks."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from irc_compiler.ir.core.types import Array
from irc_compiler.ir.loop.types import F32
from irc_compiler.ir.loop.values import Index, Pointer
from irc_compiler.ir.support.arithmetic import ceil_div
from irc_compiler.passes.codegen.drivers.floats.tile import (
    Bias,
    Block,
    BroadcastTile,
    DotTile,
    LanewiseTile,
    Tile,
)
from irc_compiler.passes.codegen.float_unit import Unit
from irc_compiler.passes.codegen.kernel import Frame
from irc_compiler.passes.codegen.nests import strips

_TILE_CYCLES = 6
"""To enter and leave a tile's loops."""


@dataclass(frozen=True)
class Layout(ABC):
    unit: Unit
    groups: int
    channels: int
    """Of the output, in each group."""
    taps: int
    depth: int
    """The input channels of each group."""

    tile: ClassVar[type[Tile]] = BroadcastTile

    @property
    def steps(self) -> int:
        """The products in one sum."""
        return self.taps * self.depth

    @property
    def bytes(self) -> int:
        return self.groups * self.channels * self.steps * F32.bytes

    def columns(self, width: int) -> int:
        """The registers that one pixel's sums take."""
        return self.unit.vectors(width)

    def widths(self) -> Sequence[int]:
        return [self.unit.lanes * vectors for vectors in range(1, self.unit.most_sums + 1)]

    def most_pixels(self, width: int) -> int:
        return self.unit.most_pixels(self.columns(width))

    def tile_cycles(self, pixels: int, width: int) -> float:
        columns = self.columns(width)
        step = self.unit.step_cycles(pixels * columns, pixels + columns)
        return self.steps * step + pixels * columns + _TILE_CYCLES

    def weights(self, frame: Frame, width: int) -> Pointer:
        return frame.operand(1)

    @abstractmethod
    def block(self, weights: Pointer, bias: Bias | None, group: Index, first: Index, width: int) -> Block:
        """`bias` is the block's own."""

    def input_channel(self, group: Index, first: Index) -> Index:
        """The first that a block reads."""
        return group * self.depth


@dataclass(frozen=True)
class Packed(Layout):
    """Constants, rearranged while compiling so that each block reads one stream."""

    array: Callable[[], Array]
    """Gives them in the order group, channel, step. Only the chosen kernel pays for that."""

    def _padded(self, channels: int) -> int:
        return self.unit.vectors(channels) * self.unit.lanes

    def weights(self, frame: Frame, width: int) -> Pointer:
        array = self.array().reshape(self.groups, self.channels, self.steps)
        packed = np.zeros((self.groups, self._padded(self.channels) * self.steps), np.float32)
        for first in range(0, self.channels, width):
            block = array[:, first : first + width]
            size = self._padded(block.shape[1]) * self.steps
            place = packed[:, first * self.steps :][:, :size].reshape(self.groups, self.steps, -1)
            place[:, :, : block.shape[1]] = block.swapaxes(1, 2)
        return frame.constant(f"weights_by{width}", packed)

    def block(self, weights: Pointer, bias: Bias | None, group: Index, first: Index, width: int) -> Block:
        own = weights + (group * self._padded(self.channels) + first) * self.steps
        return Block(first, width, own, self._padded(width), bias, padded=True)


@dataclass(frozen=True)
class ChannelsLast(Layout):
    """The operand as it is, with the axes step, group and channel."""

    def block(self, weights: Pointer, bias: Bias | None, group: Index, first: Index, width: int) -> Block:
        own = weights + (group * self.channels + first)
        return Block(first, width, own, self.groups * self.channels, bias)


@dataclass(frozen=True)
class StepsLast(Layout):
    """The operand as it is, with the axes group, channel and step."""

    tile = DotTile

    def columns(self, width: int) -> int:
        return width

    def widths(self) -> Sequence[int]:
        # Each channel is a stream of its own, which takes an address register.
        return range(1, min(self.unit.most_sums, 8 if self.unit.cached else 4) + 1)

    def tile_cycles(self, pixels: int, width: int) -> float:
        unit, loads = self.unit, pixels + width
        ragged = unit.step_cycles(pixels * width, 3 * loads) if self.depth % unit.lanes else 0
        tap = self.depth // unit.lanes * unit.step_cycles(pixels * width, loads) + ragged
        totals = 3 * pixels * (width + unit.lanes.bit_length())
        return 1.1 * self.taps * tap + totals + _TILE_CYCLES

    def block(self, weights: Pointer, bias: Bias | None, group: Index, first: Index, width: int) -> Block:
        own = weights + (group * self.channels + first) * self.steps
        return Block(first, width, own, self.steps, bias)


@dataclass(frozen=True)
class Lanewise(Layout):
    """A depthwise layer's operand as it is, taken as one group of depth 1."""

    multiplier: int

    tile = LanewiseTile

    def widths(self) -> Sequence[int]:
        """A block starts at an input channel."""
        whole = {width - width % self.multiplier for width in super().widths()}
        return sorted(whole - {0})

    def most_pixels(self, width: int) -> int:
        """Leaves registers for a row of three weights and an input."""
        return max(min(self.unit.most_sums, self.unit.registers - 4) // self.columns(width), 1)

    def tile_cycles(self, pixels: int, width: int) -> float:
        columns = self.columns(width)
        sums = pixels * columns
        step = self.unit.step_cycles(sums, sums * (0.5 if self.multiplier == 1 else 1) + 2 * columns)
        return self.steps * step + sums + _TILE_CYCLES

    def block(self, weights: Pointer, bias: Bias | None, group: Index, first: Index, width: int) -> Block:
        return Block(first, width, weights + first, self.channels, bias, multiplier=self.multiplier)

    def input_channel(self, group: Index, first: Index) -> Index:
        return first // self.multiplier


def even_split(count: int, most: int) -> list[tuple[int, int]]:
    """(how many, size) for the fewest parts of at most `most`, whose sizes differ by one at most."""
    parts = ceil_div(count, most)
    size, larger = divmod(count, parts)
    return [(times, each) for times, each in ((larger, size + 1), (parts - larger, size)) if times]


@dataclass(frozen=True)
class Tiling:
    """A layout, cut into blocks of `width` channels and one of the rest."""

    layout: Layout
    width: int

    @classmethod
    def cheapest(cls, layouts: Sequence[Layout], pixels: int) -> "Tiling":
        """For lines of this many pixels."""
        tilings = [cls(layout, width) for layout in layouts for width in layout.widths()]
        return min(tilings, key=lambda tiling: tiling.cycles(pixels))

    def cycles(self, pixels: int) -> float:
        layout = self.layout
        whole, rest = divmod(layout.channels, self.width)
        cycles = layout.groups * sum(
            blocks * tiles * layout.tile_cycles(height, width)
            for blocks, width in ((whole, self.width), (1, rest))
            if width
            for tiles, height in even_split(pixels, layout.most_pixels(width))
        )
        # A narrower last block is a second copy of the code, so it has to earn its place.
        return cycles * (1.03 if whole and rest else 1)

    def blocks(self, weights: Pointer, bias: Bias | None, group: Index) -> Iterator[Block]:
        layout = self.layout
        for first, width in strips(weights.base.b, layout.channels, self.width, "channel"):
            own = None if bias is None else bias + (group * layout.channels + first)
            yield layout.block(weights, own, group, first, width)

    def tile(self, block: Block, pixels: int) -> Tile:
        return self.layout.tile(self.layout.unit, block, pixels, self.layout.steps)
