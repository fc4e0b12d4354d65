"""Depthwise layers on int8: every output channel has an input channel of its own.

One block of channels is staged at a time. A staged pixel holds, side by side for each channel, the inputs
of as many kernel rows as one lane of the product sums: with pairs, a 3x3 window takes six products.
"""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from irc_compiler.ir.core.types import Array
from irc_compiler.ir.graph.linear import DepthwiseConv2D
from irc_compiler.ir.graph.window import Sweep
from irc_compiler.ir.loop.builder import FunctionBuilder
from irc_compiler.ir.loop.types import INDEX
from irc_compiler.ir.loop.values import Index, Pointer, Value
from irc_compiler.ir.support.arithmetic import ceil_div, round_up
from irc_compiler.passes.codegen.drivers.tiling import bands
from irc_compiler.passes.codegen.kernel import Frame, RowKernel, Rows
from irc_compiler.passes.codegen.targets.host.bands import StagedLinear, reach
from irc_compiler.passes.codegen.targets.host.tile import Depth

_BLOCK_VECTORS = 2


class VectorDepthwise(StagedLinear[DepthwiseConv2D], RowKernel[DepthwiseConv2D]):
    name = "vector_depthwise"
    implements = DepthwiseConv2D

    def _width_within(self, most: int) -> int:
        """Every block starts at an input channel's first output, or shares that input channel."""
        multiplier = self.op.multiplier
        if multiplier > most:
            return max(width for width in range(1, most + 1) if multiplier % width == 0)
        return most - most % multiplier

    def widths(self) -> Sequence[int]:
        return sorted(set(map(self._width_within, super().widths())))

    @cached_property
    def width(self) -> int:
        """Of a block, in channels."""
        if self.scheduled_shape:
            return self.scheduled_shape.channels
        return self._width_within(min(_BLOCK_VECTORS * self.product.sum.lanes, self.op.channels))

    def best_widths(self) -> Sequence[int]:
        return [self.width]

    @cached_property
    def pixel_lanes(self) -> int:
        return round_up(self.width, self.product.sum.lanes)

    @property
    def pixel_bytes(self) -> int:
        return self.pixel_lanes * self.product.sum.scalar.bytes

    @property
    def row_bytes(self) -> int:
        return reach(self.along, self.along.outputs) * self.pixel_bytes

    @cached_property
    def row_step(self) -> int:
        """Input rows from one staged row to the next: no group of kernel rows starts between them."""
        group = self.product.group
        return math.gcd(self.down.stride, group * self.down.dilation if self.down.taps > group else 0)

    @cached_property
    def staged_down(self) -> Sweep:
        """How groups of kernel rows move over the staged rows."""
        down, group = self.down, self.product.group
        taps, stride = ceil_div(down.taps, group), down.stride // self.row_step
        dilation = max(group * down.dilation // self.row_step, 1)
        return Sweep((down.outputs - 1) * stride + (taps - 1) * dilation + 1, taps, stride, dilation)

    @property
    def fewest_rows(self) -> int:
        """Staging is a large share of the work here, so few rows should be staged by two bands."""
        down = self.staged_down
        return max(super().fewest_rows, 2 * (down.span - down.stride) // down.stride)

    @property
    def starts(self) -> Array:
        return np.arange(self.staged_down.taps) * self.staged_down.dilation * self.row_bytes

    @cached_property
    def depth(self) -> Depth:
        pitch = self.along.dilation * self.pixel_bytes
        return Depth(self.staged_down.taps, self.along.taps, pitch, lanewise=True)

    def ordered_weights(self) -> Array:
        group, channels = self.product.group, self.op.channels
        rows = self.numbers.filters.reshape(channels, self.down.taps, self.along.taps)
        filled = np.pad(rows, [(0, 0), (0, -self.down.taps % group), (0, 0)])
        groups = filled.reshape(channels, -1, group, self.along.taps).transpose(0, 1, 3, 2)
        return groups.reshape(channels, -1, group)

    def staging_cycles(self) -> float:
        blocks = ceil_div(self.op.channels, self.width)
        return self.staged_down.extent * self.along.extent * blocks * _BLOCK_VECTORS

    def emit_rows(self, frame: Frame, source: Rows, result: Rows, first: Index, end: Index) -> None:
        b, height = frame.b, self.band_height(result, end - first)
        cut, staged = self.blocks(frame, end - first, height), self.staged(frame)
        self._pad_sides(b, staged, reach(self.staged_down, height))
        for top, rows in bands(b, first, end, height):
            for blocks in cut:
                for block in b.loop(blocks.count, name="block"):
                    channel = blocks.first_channel(block) // self.op.multiplier
                    self._stage(frame, source, staged, channel, top, rows)
                    blocks.compute(block, staged, result, top, rows)

    @property
    def _real_columns(self) -> range:
        """Of the staged rows."""
        along, columns = self.along, self.row_bytes // self.pixel_bytes
        return range(min(along.before, columns), min(along.before + along.extent, columns))

    def _pad_sides(self, b: FunctionBuilder, staged: Pointer, rows: int) -> None:
        """Staging leaves these columns alone, so they serve every block and band."""
        product, real = self.product, self._real_columns
        pixel = b.const(self.op.input.zero_point, product.factor.x(self.pixel_lanes * product.group))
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
        group, lanes = self.product.group, self.pixel_lanes
        inputs = self.op.input.shape[3]
        blank = frame.constant("padding", np.full(source.row_size, self.op.input.zero_point, np.int8))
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
        product = self.product
        for first in range(0, self.pixel_lanes, product.sum.lanes):
            sources = [lane // self.op.multiplier for lane in range(first, first + product.sum.lanes)]
            factors = _interleave([row.shuffle(sources) for row in rows]).to(product.factor)
            to.store(first * product.sum.scalar.bytes, factors)


def _interleave(parts: list[Value]) -> Value:
    """Lane 0 of each part, then lane 1 of each, and so on. The number of parts is a power of two."""
    if len(parts) == 1:
        return parts[0]
    even, odd = _interleave(parts[::2]), _interleave(parts[1::2])
    lanes = even.type.lanes
    return even.shuffle([side + lane for lane in range(lanes) for side in (0, lanes)], odd)
