"""Convolutions and dense layers on int16, as a register tile of pixels by channels.

Sums stay in int32 for as long as the weights prove that they cannot overflow, which is 511 products at the
least. A longer sum is cut into such runs, and only their totals are added in int64.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from irc_compiler.ir.graph.linear import Conv2D, Dense
from irc_compiler.ir.loop.builder import FunctionBuilder
from irc_compiler.ir.loop.types import I16, I32, I64
from irc_compiler.ir.loop.values import Index, Pointer, Variable
from irc_compiler.ir.targets import Target
from irc_compiler.ir.types import Array
from irc_compiler.passes.kernels.base import Frame, RowKernel, Rows
from irc_compiler.passes.kernels.dsp.intrinsics import EVEN_BYTES, MULTIPLY_PAIRS, ODD_BYTES
from irc_compiler.passes.kernels.int16.layer import MOST_MAGNITUDE, Int16Layer, L
from irc_compiler.passes.kernels.nests import real_taps, strips
from irc_compiler.passes.kernels.vector.instructions import instruction_set

_Sums = Sequence[Sequence[Variable]]
"""For each pixel, for each register of channels."""


@dataclass(frozen=True)
class _Tile:
    pixels: int
    registers: int
    """Of sums, for each pixel."""
    lanes: int
    order: tuple[int, ...]
    """The inputs that one step takes, in the order in which a channel's weights are stored."""
    step: Callable[[FunctionBuilder, _Sums, Sequence[Pointer], Pointer], None]

    @property
    def channels(self) -> int:
        return self.registers * self.lanes

    @property
    def depth(self) -> int:
        return len(self.order)


def _scalar_step(b: FunctionBuilder, sums: _Sums, inputs: Sequence[Pointer], weights: Pointer) -> None:
    factors = [weights[i].to(I32) for i in range(len(sums[0]))]
    for totals, source in zip(sums, inputs, strict=True):
        x = source[0].to(I32)
        for total, factor in zip(totals, factors, strict=True):
            total.add(x * factor)


def _dsp_step(b: FunctionBuilder, sums: _Sums, inputs: Sequence[Pointer], weights: Pointer) -> None:
    words = [weights.load(4 * i, type=I32) for i in range(len(sums[0]))]
    for at, widen in ((0, EVEN_BYTES), (2, ODD_BYTES)):
        pairs = [source.load(at, type=I32, unaligned=True) for source in inputs]
        for i, word in enumerate(words):
            factors = b.compute(widen, word)
            for totals, pair in zip(sums, pairs, strict=True):
                totals[i].set(b.compute(MULTIPLY_PAIRS, pair, factors, totals[i].get()))


def _tile_for(target: Target, channels: int) -> _Tile:
    if target.has("dsp"):
        return _Tile(2, min(channels, 2), 1, (0, 2, 1, 3), _dsp_step)
    if target.backend != "llvm":
        return _Tile(1 if target.has("thumb1") else 2, min(channels, 2), 1, (0,), _scalar_step)
    isa = instruction_set(target)
    product, lanes = isa.integer_product, isa.lanes

    def step(b: FunctionBuilder, sums: _Sums, inputs: Sequence[Pointer], weights: Pointer) -> None:
        factors = [weights.load(2 * lanes * i, 2 * lanes).to(I16) for i in range(len(sums[0]))]
        for totals, source in zip(sums, inputs, strict=True):
            pairs = source.load(0, type=I32, unaligned=True).splat(lanes).bitcast(product.factors)
            for total, factor in zip(totals, factors, strict=True):
                total.set(product.multiply_add(total.get(), pairs, factor))

    return _Tile(5, 2 if channels > lanes else 1, lanes, (0, 1), step)


class _TiledLayer(Int16Layer[L]):
    @cached_property
    def tile(self) -> _Tile:
        return _tile_for(self.target, self.op.channels)

    @cached_property
    def padded(self) -> Array:
        """The filters, with zeros up to whole tiles and whole steps."""
        channels, depth = self.filters.shape
        return np.pad(self.filters, [(0, -channels % self.tile.channels), (0, -depth % self.tile.depth)])

    @property
    def depth(self) -> int:
        return int(self.padded.shape[1])

    @cached_property
    def run(self) -> int:
        """How many products are summed in int32 at a time."""
        magnitudes, run = np.abs(self.padded), self.depth
        while self.op.is_wide:
            if np.add.reduceat(magnitudes, range(0, self.depth, run), axis=1).max() <= MOST_MAGNITUDE:
                break
            run = run // 2 + -(run // 2) % self.tile.depth
        return run

    def cost(self) -> float:
        return 2 * self.op.macs() / self.tile.lanes

    def multiply(self, frame: Frame, inputs: Sequence[Pointer], to: Pointer) -> None:
        """All channels of successive pixels. Each input has `depth` readable values."""
        tile, channels = self.tile, self.op.channels
        blocks = self.padded.reshape(-1, tile.channels, self.depth // tile.depth, tile.depth)
        weights = frame.constant("weights", blocks[..., tile.order].swapaxes(1, 2).astype(np.int8))
        for first, count in strips(frame.b, channels, tile.channels, "channel"):
            starts = range(0, count, tile.lanes)
            sums = self._sums(frame.b, inputs, weights + first * self.depth, len(starts))
            for i, start in enumerate(starts):
                for pixel, totals in enumerate(sums):
                    real = totals[i].get().shuffle(range(min(tile.lanes, count - start)))
                    self.finish(frame, real, first + start, to + first + (pixel * channels + start))

    def _sums(self, b: FunctionBuilder, inputs: Sequence[Pointer], weights: Pointer, registers: int) -> _Sums:
        tile = self.tile

        def zeros(wide: bool) -> _Sums:
            zero = b.const(0, (I64 if wide else I32).x(tile.lanes))
            return [[b.var(zero, "sum") for _ in range(registers)] for _ in inputs]

        def over(first: Index, end: Index) -> _Sums:
            sums = zeros(wide=False)
            for k in b.loop(first, end, tile.depth, name="k"):
                tile.step(b, sums, [source + k for source in inputs], weights + k * tile.channels)
            return sums

        if self.run == self.depth:
            return over(0, self.depth)
        totals = zeros(wide=True)
        for first in b.loop(0, self.depth, self.run, name="run"):
            for wide, narrow in zip(
                totals, over(first, b.minimum(first + self.run, self.depth)), strict=True
            ):
                for total, part in zip(wide, narrow, strict=True):
                    total.add(part.get().to(I64))
        return totals


class Int16Dense(_TiledLayer[Dense]):
    name = "int16_dense"
    implements = Dense

    @property
    def _reads_in_place(self) -> bool:
        return self.depth == self.op.input.shape[-1]

    def scratch_bytes(self) -> int:
        rows = min(self.tile.pixels, self.op.output.size // self.op.channels)
        return 0 if self._reads_in_place else rows * self.depth * I16.bytes

    def emit(self, frame: Frame) -> None:
        b, source, output, length = frame.b, frame.input, frame.output, self.op.input.shape[-1]
        for row, count in strips(b, self.op.input.size // length, self.tile.pixels, "row"):
            inputs = [source + row * length + i * length for i in range(count)]
            if not self._reads_in_place:
                copies = [frame.scratch.view(I16) + i * self.depth for i in range(count)]
                for copy, original in zip(copies, inputs, strict=True):
                    b.copy(copy, original, length)
                inputs = copies
            self.multiply(frame, inputs, output + row * self.op.channels)


class Int16Convolution(_TiledLayer[Conv2D], RowKernel[Conv2D]):
    """The windows of a tile's pixels are gathered into scratch, unless the input already holds them whole."""

    name = "int16_convolution"
    implements = Conv2D

    def fits(self) -> bool:
        return self.op.groups == 1 and super().fits()

    @property
    def _reads_in_place(self) -> bool:
        down, along = self.op.sweeps
        is_run = down.taps == 1 and along.span == along.taps and not any(self.op.pads)
        return is_run and self.depth == self.filters.shape[1]

    def scratch_bytes(self) -> int:
        pixels = min(self.tile.pixels, self.op.output.shape[2])
        return 0 if self._reads_in_place else pixels * self.depth * I16.bytes

    def emit_rows(self, frame: Frame, source: Rows, result: Rows, first: Index, end: Index) -> None:
        b, (down, along) = frame.b, self.op.sweeps
        pitch = along.stride * self.op.input.shape[3]
        for y in b.loop(first, end, name="y"):
            for x, count in strips(b, along.outputs, self.tile.pixels, "x"):
                if self._reads_in_place:
                    start, spacing = source.at(y * down.stride) + x * pitch, pitch
                else:
                    start, spacing = frame.scratch.view(I16), self.depth
                    for i in b.loop(count, name="pixel"):
                        self._gather(b, source, y, x + i, start + i * spacing)
                inputs = [start + i * spacing for i in range(count)]
                self.multiply(frame, inputs, result.at(y) + x * self.op.channels)

    def _gather(self, b: FunctionBuilder, source: Rows, y: Index, x: Index, to: Pointer) -> None:
        (down, along), depth = self.op.sweeps, self.op.input.shape[3]
        top, first_row, end_row = real_taps(b, down, y)
        left, first_column, end_column = real_taps(b, along, x)
        if any(self.op.pads):
            b.fill(to, 0, self.depth)
        for i in b.loop(first_row, end_row, name="i"):
            row, line = source.at(top + i * down.dilation), to + i * (along.taps * depth)
            if along.dilation == 1 and not (along.before or along.after):
                b.copy(line, row + left * depth, along.taps * depth)
                continue
            for j in b.loop(first_column, end_column, name="j"):
                b.copy(line + j * depth, row + (left + j * along.dilation) * depth, depth)
