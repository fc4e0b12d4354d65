"""The driver of the int8 kernels that stage each band's input in scratch, padded, for their tiles."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from irc_compiler.ir.core.types import Array
from irc_compiler.ir.graph.window import Sweep, Windowed
from irc_compiler.ir.loop.values import Index, Pointer, Value
from irc_compiler.ir.support.arithmetic import ceil_div
from irc_compiler.passes.codegen.cost import Work
from irc_compiler.passes.codegen.drivers.tiling import FIRST_CACHE_BYTES, TileShape, cut, evened, is_one_band
from irc_compiler.passes.codegen.kernel import Frame, Rows
from irc_compiler.passes.codegen.layer.numbers import LayerNumbers, layer_numbers
from irc_compiler.passes.codegen.target import Target
from irc_compiler.passes.codegen.targets.host.blocks import (
    CACHE_LINE,
    Blocks,
    aligned_scratch,
    block_scratch_bytes,
)
from irc_compiler.passes.codegen.targets.host.linear import L, TiledLinear
from irc_compiler.passes.codegen.targets.host.tile import tile_cycles

N = TypeVar("N", int, Index)

_FEWEST_PIXELS = 48
"""Each band reads all the weights again, so a band is this large even if it overflows the cache."""
_MOST_PIXELS_FOR_NARROW_WEIGHTS = 3
"""A weight used this few times costs more to fetch wide than to widen."""


def _used_taps(sweep: Sweep) -> tuple[Sweep, slice]:
    """The sweep without the outer taps that only ever see padding, and the taps that it keeps."""
    first = min(sweep.real_taps(sweep.outputs - 1).start, sweep.taps - 1)
    end = min(max(sweep.real_taps(0).stop, first + 1), sweep.taps)
    before = sweep.before - first * sweep.dilation
    after = sweep.after - (sweep.taps - end) * sweep.dilation
    if before < 0:
        return sweep, slice(None)
    return replace(sweep, taps=end - first, before=before, after=after), slice(first, end)


def reach(sweep: Sweep, outputs: N) -> N:
    """How many inputs, padding included, lie under this many successive outputs."""
    return outputs * sweep.stride + (sweep.span - sweep.stride)


class StagedLinear(TiledLinear[L]):
    """A subclass says how a band lies in scratch, and puts it there. Sizes of staged data are in bytes."""

    def __init__(self, op: L, target: Target) -> None:
        super().__init__(op, target)
        # A dense layer is a 1x1 convolution over one column of pixels.
        column = Sweep(op.output.size // op.channels, 1), Sweep(1, 1)
        self._sweeps = op.sweeps if isinstance(op, Windowed) else column
        (self.down, self._used_rows), (self.along, self._used_columns) = map(_used_taps, self._sweeps)

    @property
    @abstractmethod
    def pixel_bytes(self) -> int: ...

    @property
    @abstractmethod
    def row_bytes(self) -> int: ...

    @property
    @abstractmethod
    def starts(self) -> Array:
        """Where each run of the `depth` begins within a window."""

    @abstractmethod
    def ordered_weights(self) -> Array:
        """With the axes channel, step, and the factors of one lane."""

    @abstractmethod
    def staging_cycles(self) -> float: ...

    @cached_property
    def numbers(self) -> LayerNumbers:
        """Of the taps that are used."""
        whole, (down, along) = layer_numbers(self.op), self._sweeps
        taps = whole.filters.reshape(self.op.channels, down.taps, along.taps, -1)
        used = taps[:, self._used_rows, self._used_columns].reshape(self.op.channels, -1)
        return whole if used.shape == whole.filters.shape else replace(whole, filters=used)

    @property
    def staged_down(self) -> Sweep:
        """How the window moves over the staged rows."""
        return self.down

    @property
    def fewest_rows(self) -> int:
        """Of a band."""
        return ceil_div(_FEWEST_PIXELS, self.along.outputs)

    @cached_property
    def height(self) -> int:
        """The most output rows in a band."""
        down = self.staged_down
        fitting = (FIRST_CACHE_BYTES // self.row_bytes - down.span) // down.stride + 1
        return down.outputs if is_one_band(self.op) else evened(down.outputs, max(fitting, self.fewest_rows))

    def band_height(self, result: Rows, rows: Index) -> int:
        """Tiles run across rows only where the rows follow each other."""
        if not result.contiguous:
            return 1
        return max(min(self.height, rows), 1) if isinstance(rows, int) else self.height

    def _band_pixels(self, rows: Index, height: int) -> list[int]:
        """Of each band. For a range that is not known, of the largest and the smallest."""
        if isinstance(rows, Value) or rows <= 0:
            return [height * self.along.outputs, self.along.outputs]
        return [min(height, rows - top) * self.along.outputs for top in range(0, rows, height)]

    def _block_cycles(self, shape: TileShape, bands: Sequence[int]) -> float:
        tiles = sum(ceil_div(pixels, shape.pixels) for pixels in bands)
        return tiles * tile_cycles(self.product, shape.pixels, self.vectors(shape.channels), self.depth)

    def _best_of_width(self, width: int, bands: Sequence[int]) -> TileShape:
        return min(self.tallest(width).and_lower(), key=lambda shape: self._block_cycles(shape, bands))

    def _cut(self, shape: TileShape, bands: Sequence[int]) -> list[tuple[range, TileShape]]:
        """A group's blocks with their tiles. The narrower last block has a tile of its own."""
        return [
            (run, shape if run.step == shape.channels else self._best_of_width(run.step, bands))
            for run in cut(self.op.channels // self.groups, shape.channels)
        ]

    def _cycles(self, shape: TileShape, bands: Sequence[int]) -> float:
        return sum(len(run) * self._block_cycles(own, bands) for run, own in self._cut(shape, bands))

    def _cheapest(self, widths: Sequence[int], bands: Sequence[int]) -> TileShape:
        shapes = [self._best_of_width(width, bands) for width in widths]
        return min(shapes, key=lambda shape: self._cycles(shape, bands))

    def widths(self) -> Sequence[int]:
        return sorted({min(width, self.op.channels // self.groups) for width in super().widths()})

    def best_widths(self) -> Sequence[int]:
        return self.widths()

    @cached_property
    def best_shape(self) -> TileShape:
        return self._cheapest(self.best_widths(), self._band_pixels(self.down.outputs, self.height))

    def work(self) -> Work:
        products = self._cycles(self.shape, self._band_pixels(self.down.outputs, self.height))
        images = self.op.output.size // (self.down.outputs * self.along.outputs * self.op.channels)
        return Work(images * (self.staging_cycles() + self.groups * products))

    def scratch_bytes(self) -> int:
        return CACHE_LINE + block_scratch_bytes(self) + reach(self.staged_down, self.height) * self.row_bytes

    def staged(self, frame: Frame) -> Pointer:
        return aligned_scratch(frame) + block_scratch_bytes(self)

    def blocks(self, frame: Frame, rows: Index, height: int) -> list[Blocks]:
        """For a range of so many rows, in bands of this height."""
        bands, shape = self._band_pixels(rows, height), self.shape
        if shape == self.best_shape:
            # A thread or a stream has smaller bands. If blocks use scratch, it has room for no wider ones.
            widths = [shape.channels] if block_scratch_bytes(self) else self.best_widths()
            shape = self._cheapest(widths, bands)
        is_narrow = not self.depth.lanewise and max(bands) <= _MOST_PIXELS_FOR_NARROW_WEIGHTS
        weight = self.narrow_weight if is_narrow else self.product.factor
        row_origins = np.arange(height) * self.staged_down.stride * self.row_bytes
        column_origins = np.arange(self.along.outputs) * self.along.stride * self.pixel_bytes
        tables = self.ordered_weights(), np.add.outer(row_origins, column_origins), self.starts
        return [
            Blocks(frame, self, firsts, self.tile(own, weight, short=min(bands) < own.pixels), *tables)
            for firsts, own in self._cut(shape, bands)
        ]
