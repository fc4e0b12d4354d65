"""The driver for convolutions and dense layers: every output channel reads all inputs of its group.

A band's input rows are converted to the product's factors once, with their padding. Each row of a window
is then one run of neighbouring elements, whatever the number of channels.
"""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from irc_compiler.ir.core.types import Array
from irc_compiler.ir.graph.window import Sweep
from irc_compiler.ir.loop.builder import FunctionBuilder, Routine
from irc_compiler.ir.loop.types import CONST_PTR, INDEX, PTR, Type
from irc_compiler.ir.loop.values import Index, Pointer, Value
from irc_compiler.ir.support.arithmetic import ceil_div
from irc_compiler.passes.codegen.kernel import Frame, Rows
from irc_compiler.passes.codegen.targets.host.bands import (
    CACHE_LINE,
    Bands,
    aligned_scratch,
    band_height,
    reach,
)
from irc_compiler.passes.codegen.targets.host.blocks import (
    Arithmetic,
    BlockRunner,
    Blocks,
    Tiling,
    total_cycles,
)
from irc_compiler.passes.codegen.targets.host.tile import Depth


@cache
def _convert(source: Type, factors: Type, offset: int) -> Routine:
    """Converts `count` elements, and up to two vectors more."""

    def body(b: FunctionBuilder, to: Pointer, start: Pointer, count: Value) -> None:
        lanes = factors.lanes
        for i in b.loop(0, count, 2 * lanes):
            for at in (i, i + lanes):
                inputs = start.view(source).load(at, lanes).to(factors.scalar)
                to.view(factors.scalar).store(at, inputs + offset)

    return Routine("stage", {"to": PTR, "start": CONST_PTR, "count": INDEX}, body, {})


@cache
def _pad(factors: Type) -> Routine:
    """Sets `count` elements, and up to a vector more."""

    def body(b: FunctionBuilder, to: Pointer, value: Value, count: Value) -> None:
        for i in b.loop(0, count, factors.lanes):
            to.view(factors.scalar).store(i, value.splat(factors.lanes))

    return Routine("pad", {"to": PTR, "value": factors.scalar, "count": INDEX}, body)


@dataclass(frozen=True)
class ProductDriver:
    arithmetic: Arithmetic
    down: Sweep
    along: Sweep
    weights: Array
    """OHWI."""
    padding: int
    """The stored input that means zero."""
    groups: int = 1

    @property
    def inputs(self) -> int:
        return int(self.weights.shape[3]) * self.groups

    @property
    def row_size(self) -> int:
        """Of a staged row, in elements."""
        along = self.along
        return max(reach(along, along.outputs), along.before + along.extent) * self.inputs

    @property
    def factor_bytes(self) -> int:
        return self.arithmetic.product.factor.bytes

    @cached_property
    def height(self) -> int:
        return band_height(self.down, self.along.outputs, self.row_size * self.factor_bytes)

    @cached_property
    def starts(self) -> Array:
        """Where each run begins within a window, in elements. Dilation or groups break a row into taps."""
        rows = np.arange(self.down.taps) * self.down.dilation * self.row_size
        if self.along.dilation > 1 or self.groups > 1:
            return np.add.outer(rows, np.arange(self.along.taps) * self.along.dilation * self.inputs).ravel()
        return rows

    def _tiling(self, bands: Bands) -> Tiling:
        product, runs = self.arithmetic.product, len(self.starts)
        steps = ceil_div(self.weights[0].size, runs * product.group)
        depth = Depth(runs, steps, pitch=product.group * self.factor_bytes)
        return Tiling(self.arithmetic, depth, bands.pixel_counts(self.along.outputs))

    @cached_property
    def _image_tiling(self) -> Tiling:
        return self._tiling(Bands(0, self.down.outputs, self.height))

    @cached_property
    def _image_cut(self) -> list[Blocks]:
        """Of one group's channels."""
        return self._image_tiling.cheapest_cut(len(self.weights) // self.groups)

    def cycles(self) -> float:
        """For one image."""
        staging = self.down.extent * self.row_size / self.arithmetic.product.factors.lanes
        return staging + self.groups * total_cycles(self._image_cut)

    @property
    def _staged_bytes(self) -> int:
        staged = reach(self.down, self.height) * self.row_size * self.factor_bytes
        return staged + 2 * self.arithmetic.product.factors.bytes

    @property
    def _block_bytes(self) -> int:
        return self._image_tiling.scratch_bytes(self._image_cut[0].tile.width)

    def scratch_bytes(self) -> int:
        return CACHE_LINE + self._block_bytes + self._staged_bytes

    def emit_rows(self, frame: Frame, source: Rows, result: Rows, first: Index, end: Index) -> None:
        b, width = frame.b, self.along.outputs
        bands = Bands.over(result, first, end, self.height)
        tiling = self._tiling(bands)
        rows = np.arange(bands.height) * self.down.stride * self.row_size
        origins = np.add.outer(rows, np.arange(width) * self.along.stride * self.inputs).ravel()
        tables = (
            self._grouped_weights(tiling.depth),
            origins * self.factor_bytes,
            self.starts * self.factor_bytes,
        )
        channels = len(self.weights) // self.groups
        # The scratch has room for the whole image's blocks, and no wider ones.
        cut = (
            tiling.cut(channels, self._image_cut[0].tile.width)
            if self._block_bytes
            else tiling.cheapest_cut(channels)
        )
        runners = [BlockRunner(frame, tiling, blocks, *tables, self.groups) for blocks in cut]
        scratch = aligned_scratch(frame)
        staged = (scratch + self._block_bytes).view(self.arithmetic.product.factor)
        for top, height in bands.loop(b):
            first_pixel = (result.first_row + top) * width
            self.stage(b, source, staged, top * self.down.stride - self.down.before, reach(self.down, height))
            for runner in runners:
                for block in b.loop(runner.count, name="block"):
                    inputs = staged + runner.group(block) * self.weights.shape[3]
                    runner.run(block, inputs, height * width, result.at(top), first_pixel, scratch)

    def _grouped_weights(self, depth: Depth) -> Array:
        """Zeros fill each run's last group, so that what follows the run in scratch does not count."""
        group = self.arithmetic.product.group
        runs = self.weights.reshape(len(self.weights), depth.runs, -1)
        filled = np.pad(runs, [(0, 0), (0, 0), (0, -runs.shape[2] % group)])
        return filled.reshape(len(self.weights), -1, group)

    def stage(self, b: FunctionBuilder, source: Rows, staged: Pointer, top: Index, rows: Index) -> None:
        """Input rows from `top` on. Each write may run over, so they go in rising order of address."""
        down, factors = self.down, self.arithmetic.product.factors
        offset = self.arithmetic.product.input_offset
        convert = _convert(source.start.element, factors, offset)
        size, left = source.row_size, self.along.before * self.inputs
        first = b.minimum(b.maximum(top, 0), top + rows) if down.before else top
        end = b.maximum(b.minimum(top + rows, down.extent), first)

        def pad(at: Index, count: Index) -> None:
            if isinstance(count, Value) or count:
                b.call(_pad(factors), staged + at, self.padding + offset, count)

        if down.before:
            pad(0, (first - top) * self.row_size)
        if source.contiguous and size == self.row_size:
            b.call(convert, staged + (first - top) * size, source.at(first), (end - first) * size)
        else:
            for y in b.loop(first, end, name="y"):
                at = (y - top) * self.row_size
                pad(at, left)
                b.call(convert, staged + at + left, source.at(y), size)
                pad(at + left + size, self.row_size - left - size)
        if down.after > 0:
            pad((end - top) * self.row_size, (top + rows - end) * self.row_size)
