"""Matrix products: rows of pixels that lie evenly apart, times blocks of channels."""

from collections.abc import Iterator

from irc_compiler.ir.loop.types import F32
from irc_compiler.ir.loop.values import Builder, Index, Pointer, Value
from irc_compiler.ir.support.arithmetic import ceil_div
from irc_compiler.passes.codegen.drivers.floats.layouts import Layout, Tiling, even_split
from irc_compiler.passes.codegen.drivers.floats.tile import Bias, Bounds, moved

FIRST_CACHE_BYTES = 16 * 1024
SECOND_CACHE_BYTES = 128 * 1024
"""The shares of common caches that we count on."""


def band_bytes(layout: Layout) -> int:
    """How much input and output to work on before the next channels. Each band reads all weights again."""
    if not layout.unit.cached:
        return 0
    return FIRST_CACHE_BYTES if layout.bytes <= FIRST_CACHE_BYTES else SECOND_CACHE_BYTES


def bands(b: Builder, first: Index, end: Index, height: int) -> Iterator[tuple[Index, int]]:
    """(top, rows) for loops that cover first..end, with row counts that are known while compiling."""
    if isinstance(first, Value) or isinstance(end, Value):
        rest = end - b.maximum(end - first, 0) % height if height > 1 else end
        yield from ((top, height) for top in b.loop(first, rest, height, name="top"))
        if height > 1:
            yield from ((top, 1) for top in b.loop(rest, end, name="top"))
    elif first < end:
        rest = end - (end - first) % height
        yield from ((top, height) for top in b.loop(first, rest, height, name="top"))
        if rest < end:
            yield rest, end - rest


def band_height(layout: Layout, rows: int, row_pixels: int, tile_pixels: int) -> int:
    """How many rows to take at a time: about what the cache holds, in a count that fills whole tiles."""
    row_bytes = row_pixels * layout.groups * (layout.depth + layout.channels) * F32.bytes
    fewest_pixels = tile_pixels * (8 if layout.bytes > SECOND_CACHE_BYTES and layout.unit.cached else 1)
    wanted = max(band_bytes(layout) // row_bytes, ceil_div(fewest_pixels, row_pixels))
    if rows <= wanted + wanted // 2 and layout.unit.cached:
        return rows

    def tiles(height: int) -> tuple[int, bool]:
        whole, rest = divmod(rows, height)
        return whole * ceil_div(height * row_pixels, tile_pixels) + ceil_div(
            rest * row_pixels, tile_pixels
        ), rest > 0

    return min(range(min(wanted, rows), min(wanted, rows) // 2, -1), key=tiles)


def multiply(
    tiling: Tiling,
    source: Pointer,
    weights: Pointer,
    output: Pointer,
    pixels: int,
    *,
    bias: Bias | None = None,
    bounds: Bounds = (-float("inf"), float("inf")),
    group: Index = 0,
) -> None:
    """[pixels, depth] inputs times the weights of one group, to [pixels, channels] outputs."""
    b, layout = source.base.b, tiling.layout
    depth, channels = layout.depth, layout.channels
    for block in tiling.blocks(weights, bias, group):
        own, done = output + block.first, 0
        for count, height in even_split(pixels, layout.most_pixels(block.width)):
            for first in b.loop(done, done + count * height, height, name="pixel"):
                tile = tiling.tile(block, height)
                inputs, outputs = moved(source, first * depth), moved(own, first * channels)
                tile.add_steps({p: inputs + p * depth for p in range(height)}, block.weights, depth)
                tile.store([outputs + p * channels for p in range(height)], bounds)
            done += count * height
