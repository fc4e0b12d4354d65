"""Blocks of channels that share a tile: their packed weights, and the code that computes one in a band."""

from typing import Any

import numpy as np

from irc_compiler.ir.core.types import Array
from irc_compiler.ir.loop.types import I32
from irc_compiler.ir.loop.values import Index, Pointer
from irc_compiler.ir.schedule import plan
from irc_compiler.ir.support.arithmetic import round_up
from irc_compiler.passes.codegen.epilogue.steps import store_results
from irc_compiler.passes.codegen.kernel import Frame, Rows
from irc_compiler.passes.codegen.targets.host.linear import TiledLinear
from irc_compiler.passes.codegen.targets.host.tile import Accumulators, Int8Tile, tile_routine
from irc_compiler.passes.codegen.targets.host.unpack import pack_rows, unpack, unpacked_bytes

CACHE_LINE = 64
_PIXELS_PER_EPILOGUE = 48
"""How many pixels' accumulators wait in scratch."""


def aligned_scratch(frame: Frame) -> Pointer:
    """Scratch from its first cache line on, in an arena that starts on one. It costs `CACHE_LINE` bytes."""
    return frame.scratch + -plan.scratch_offset(frame.op) % CACHE_LINE


def _accumulator_bytes(layer: TiledLinear[Any], lanes: int) -> int:
    return _PIXELS_PER_EPILOGUE * lanes * I32.bytes if isinstance(layer.finish, Accumulators) else 0


def block_scratch_bytes(layer: TiledLinear[Any]) -> int:
    """What `Blocks` take from the start of the aligned scratch: accumulators, then unpacked weights."""
    product, lanes = layer.product, round_up(layer.shape.channels, layer.product.sum.lanes)
    weights = layer.depth.total_steps * lanes * product.group
    unpacked = unpacked_bytes(layer.isa, weights, product.factor) if layer.stored.codebook else 0
    return _accumulator_bytes(layer, lanes) + unpacked


class Blocks:
    """`firsts` are the first channels of one group's blocks. The other groups' blocks follow in number.

    `weights` has the axes channel, step and factor. `origins` and `starts` are the tile's tables.
    """

    def __init__(
        self,
        frame: Frame,
        layer: TiledLinear[Any],
        firsts: range,
        tile: Int8Tile,
        weights: Array,
        origins: Array,
        starts: Array,
    ) -> None:
        self.frame, self.layer, self.firsts, self.tile = frame, layer, firsts, tile
        self.count = layer.groups * len(firsts)
        channels = tile.lane_channels([self.first_channel(block) for block in range(self.count)])
        ordered = weights[channels].transpose(0, 2, 1, 3)
        if codebook := layer.stored.codebook:
            self.offsets = layer.stored.offsets[channels]
            values = ordered + self.offsets[:, None, :, None]
            self.unfilled_steps = np.flatnonzero(~np.isin(values, codebook.values).all(axis=(0, 2, 3)))
            rows = pack_rows(layer.isa, codebook, values.reshape(self.count, -1))
        else:
            rows = ordered.astype(tile.weight.dtype, order="C").reshape(self.count, -1).view(np.int8)
        data = np.concatenate([rows, layer.tables(channels)], 1)
        self.weight_bytes, self.block_bytes = rows.shape[1], data.shape[1]
        # A frame may hold several row ranges, each with its own layout.
        self.layout = f"from{firsts.start}_by{tile.width}_{tile.weight}"
        self.data = frame.constant(f"weights_{self.layout}", data)
        self.origins = frame.constant(f"origins_of{origins.size}", origins.astype(np.int32))
        self.starts = frame.constant("starts", starts.astype(np.int32))

    def group(self, block: Index) -> Index:
        return block // len(self.firsts) if self.layer.groups > 1 else 0

    def first_channel(self, block: Index) -> Index:
        own = block % len(self.firsts) if self.layer.groups > 1 else block
        group_size: int = self.layer.op.channels // self.layer.groups
        return own * self.tile.width + (self.group(block) * group_size + self.firsts.start)

    def compute(self, block: Index, staged: Pointer, result: Rows, top: Index, rows: Index) -> None:
        """One block of the band whose input is staged."""
        b, op, tile, depth = self.frame.b, self.layer.op, self.tile, self.layer.depth
        row_pixels, lanes = result.row_size // op.channels, tile.product.sum.lanes
        pixels, output = rows * row_pixels, result.at(top)
        own, channel = self.data + block * self.block_bytes, self.first_channel(block)
        weights = self._unpacked(block, own) if self.layer.stored.codebook else own

        def call(first: Index, count: Index, to: Pointer, pitch: int) -> None:
            b.call(
                tile_routine(tile),
                *(staged, self.origins + first, count),
                *(weights, to, pitch * to.element.bytes),
                *(own + self.weight_bytes, self.starts, depth.runs, depth.steps),
            )

        if not isinstance(tile.finish, Accumulators):
            call(0, pixels, output + channel, op.channels)
            return
        sums, first_pixel = aligned_scratch(self.frame).view(I32), (result.first_row + top) * row_pixels
        step = _PIXELS_PER_EPILOGUE - _PIXELS_PER_EPILOGUE % tile.pixels
        for start in b.loop(0, pixels, step, name="start"):
            first = b.maximum(b.minimum(start, pixels - tile.pixels), 0)  # the last call still fills a tile
            count = b.minimum(pixels - first, step)
            call(first, count, sums, tile.lanes)
            for pixel in b.loop(count, name="pixel"):
                to = output + ((first + pixel) * op.channels + channel)
                for at in range(0, tile.width, lanes):
                    totals = sums.load(pixel * tile.lanes + at, min(lanes, tile.width - at))
                    store_results(self.frame, op, totals, channel + at, to + at, first_pixel + first + pixel)

    def _unpacked(self, block: Index, codes: Pointer) -> Pointer:
        """The block's weights as the tile reads them."""
        frame, tile, layer = self.frame, self.tile, self.layer
        b, size = frame.b, tile.lanes * tile.product.group
        weights = (aligned_scratch(frame) + _accumulator_bytes(layer, tile.lanes)).view(tile.weight)
        assert layer.stored.codebook
        unpack(frame, layer.isa, layer.stored.codebook, codes, self.weight_bytes, weights)
        if self.offsets.any():
            table = np.repeat(self.offsets, tile.product.group).astype(tile.weight.dtype)
            offsets = frame.constant(f"offsets_{self.layout}", table).load(block * size, size)
            for step in b.loop(layer.depth.total_steps, name="step"):
                weights.store(step * size, weights.load(step * size, size) - offsets)
        # A codebook may lack the zero that fills the second half of a pair.
        for i in b.loop(self.unfilled_steps.size):
            step = frame.constant(f"unfilled_{self.layout}", self.unfilled_steps.astype(np.int32))[i]
            firsts = b.const(np.resize([-1, 0], size), tile.weight.x(size))
            weights.store(step * size, weights.load(step * size, size) & firsts)
        return weights
