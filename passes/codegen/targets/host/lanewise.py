"""The driver for depthwise layers: every output channel has an input channel of its own.

One block of channels is staged at a time. A staged pixel holds, side by side for each channel, the inputs
of as many kernel rows as one lane of the product sums: with pairs, a 3x3 window takes six products.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from irc_compiler.ir.core.types import Array
from irc_compiler.ir.graph.window import Sweep
from irc_compiler.ir.loop.builder import FunctionBuilder
from irc_compiler.ir.loop.types import INDEX
from irc_compiler.ir.loop.values import Index, Pointer, Value
from irc_compiler.ir.support.arithmetic import ceil_div, round_up
from irc_compiler.passes.codegen.kernel import Frame, Rows
from irc_compiler.passes.codegen.targets.host.bands import (
    CACHE_LINE,
    Bands,
    aligned_scratch,
    band_height,
    reach,
)
from irc_compiler.passes.codegen.targets.host.blocks import Arithmetic, BlockRunner, Tiling, total_cycles
from irc_compiler.passes.codegen.targets.host.tile import Depth

_BLOCK_VECTORS = 2


@dataclass(frozen=True)
class LanewiseDriver:
    arithmetic: Arithmetic
    down: Sweep
    along: Sweep
    weights: Array
    """OHW."""
    multiplier: int
    """How many successive output channels read one input channel."""
    padding: int
    """The stored input that means zero."""

    @cached_property
    def width(self) -> int:
        """Of a block, in channels. Every block starts at an input channel's first output, or shares it."""
        most, multiplier = _BLOCK_VECTORS * self.arithmetic.product.sum.lanes, self.multiplier
        if multiplier > most:
            return max(width for width in range(1, most + 1) if multiplier % width == 0)
        return min(most - most % multiplier, len(self.weights))

    @cached_property
    def pixel_lanes(self) -> int:
        lanes = self.arithmetic.product.sum.lanes
        return round_up(self.width, lanes)

    @property
    def pixel_bytes(self) -> int:
        return self.pixel_lanes * self.arithmetic.product.sum.scalar.bytes

    @property
    def row_bytes(self) -> int:
        return reach(self.along, self.along.outputs) * self.pixel_bytes

    @cached_property
    def row_step(self) -> int:
        """Input rows from one staged row to the next: no group of kernel rows starts between them."""
        group = self.arithmetic.product.group
        return math.gcd(self.down.stride, group * self.down.dilation if self.down.taps > group else 0)

    @cached_property
    def staged_down(self) -> Sweep:
        """How groups of kernel rows move over the staged rows."""
        down, group = self.down, self.arithmetic.product.group
        taps, stride = ceil_div(down.taps, group), down.stride // self.row_step
        dilation = max(group * down.dilation // self.row_step, 1)
        return Sweep((down.outputs - 1) * stride + (taps - 1) * dilation + 1, taps, stride, dilation)

    @cached_property
    def height(self) -> int:
        # Staging is a large share of the work here, so few rows should be staged by two bands.
        down = self.staged_down
        return band_height(
            down, self.along.outputs, self.row_bytes, 2 * (down.span - down.stride) // down.stride
        )

    def _tiling(self, bands: Bands) -> Tiling:
        depth = Depth(self.staged_down.taps, self.along.taps, pitch=self.along.dilation * self.pixel_bytes)
        return Tiling(self.arithmetic, depth, bands.pixel_counts(self.along.outputs), lanewise=True)

    def cycles(self) -> float:
        """For one image."""
        cut = self._tiling(Bands(0, self.down.outputs, self.height)).cut(len(self.weights), self.width)
        staged_pixels = self.staged_down.extent * self.along.extent * sum(blocks.count for blocks in cut)
        return staged_pixels * _BLOCK_VECTORS + total_cycles(cut)

    @property
    def _block_bytes(self) -> int:
        return self._tiling(Bands(0, self.down.outputs, self.height)).scratch_bytes(self.width)

    def scratch_bytes(self) -> int:
        return CACHE_LINE + self._block_bytes + reach(self.staged_down, self.height) * self.row_bytes

    def emit_rows(self, frame: Frame, source: Rows, result: Rows, first: Index, end: Index) -> None:
        b, down, width = frame.b, self.staged_down, self.along.outputs
        bands = Bands.over(result, first, end, self.height)
        tiling = self._tiling(bands)
        rows = np.arange(bands.height) * down.stride * self.row_bytes
        origins = np.add.outer(rows, np.arange(width) * self.along.stride * self.pixel_bytes).ravel()
        tables = self._grouped_weights(), origins, np.arange(down.taps) * down.dilation * self.row_bytes
        cut = tiling.cut(len(self.weights), self.width)
        runners = [(blocks, BlockRunner(frame, tiling, blocks, *tables)) for blocks in cut]
        scratch = aligned_scratch(frame)
        staged = scratch + self._block_bytes
        self._pad_sides(b, staged, reach(down, bands.height))
        for top, height in bands.loop(b):
            first_pixel = (result.first_row + top) * width
            for blocks, runner in runners:
                for block in b.loop(blocks.count, name="block"):
                    channel = block * self.width + blocks.first
                    self._stage(frame, source, staged, channel // self.multiplier, top, height)
                    runner.run(block, staged, height * width, result.at(top), first_pixel, scratch)

    def _grouped_weights(self) -> Array:
        group, channels = self.arithmetic.product.group, len(self.weights)
        filled = np.pad(self.weights, [(0, 0), (0, -self.down.taps % group), (0, 0)])
        groups = filled.reshape(channels, -1, group, self.along.taps).transpose(0, 1, 3, 2)
        return groups.reshape(channels, -1, group)

    @property
    def _real_columns(self) -> range:
        """Of the staged rows."""
        along, columns = self.along, self.row_bytes // self.pixel_bytes
        return range(min(along.before, columns), min(along.before + along.extent, columns))

    def _pad_sides(self, b: FunctionBuilder, staged: Pointer, rows: int) -> None:
        """Staging leaves these columns alone, so they serve every block and band."""
        product, real = self.arithmetic.product, self._real_columns
        pixel = b.const(self.padding, product.factor.x(self.pixel_lanes * product.group))
        for y in b.loop(rows, name="y"):
            row = staged + y * self.row_bytes
            for start, stop in ((0, real.start), (real.stop, self.row_bytes // self.pixel_bytes)):
                for x in b.loop(start, stop, name="x"):
                    row.store(x * self.pixel_bytes, pixel)

    def _stage(
        self, frame: Frame, source: Rows, staged: Pointer, channel: Index, top: Index, height: Index
    ) -> None:
        """The block that starts at this input channel, for output rows from `top` on."""
        b, down, real = frame.b, self.down, self._real_columns
        group, lanes = self.arithmetic.product.group, self.pixel_lanes
        inputs = len(self.weights) // self.multiplier
        blank = frame.constant("padding", np.full(source.row_size, self.padding, source.start.element.dtype))
        first_row = top * down.stride - down.before
        # The last group may hang below the windows. Its weights are zero there, and a ring may lack the row.
        end_row = b.minimum(first_row + reach(down, height), down.extent)
        for i in b.loop(reach(self.staged_down, height), name="row"):
            rows = []
            for member in range(group):
                y = b.coerce(first_row + i * self.row_step + member * down.dilation, INDEX)
                is_real = (y >= 0) & (y < end_row) if down.before else y < end_row
                rows.append(b.select(is_real, source.at(b.select(is_real, y, 0)) + channel, blank))
            to = staged + i * self.row_bytes + real.start * self.pixel_bytes
            for x in b.loop(len(real), name="x", unroll=2):
                self._stage_pixel([row.load(x * inputs, lanes) for row in rows], to + x * self.pixel_bytes)

    def _stage_pixel(self, rows: list[Value], to: Pointer) -> None:
        """A vector at a time, for which LLVM finds better shuffles than for the whole pixel."""
        product = self.arithmetic.product
        for first in range(0, self.pixel_lanes, product.sum.lanes):
            sources = [lane // self.multiplier for lane in range(first, first + product.sum.lanes)]
            factors = _interleave([row.shuffle(sources) for row in rows]).to(product.factor)
            to.store(first * product.sum.scalar.bytes, factors)


def _interleave(parts: list[Value]) -> Value:
    """Lane 0 of each part, then lane 1 of each, and so on. The number of parts is a power of two."""
    if len(parts) == 1:
        return parts[0]
    even, odd = _interleave(parts[::2]), _interleave(parts[1::2])
    lanes = even.type.lanes
    return even.shuffle([side + lane for lane in range(lanes) for side in (0, lanes)], odd)
