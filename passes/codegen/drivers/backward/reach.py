"""Which gradients reach which input pixels along one axis, as a few patterns that repeat."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

from irc_compiler.ir.graph.window import Sweep
from irc_compiler.ir.loop.values import Builder, Index, Value


@dataclass(frozen=True)
class Tap:
    index: int
    shift: int
    """Pixel p of a tile takes gradient p + shift, counted from the tile's `start`."""
    pixels: tuple[int, ...]
    """Those for which that gradient exists."""


@dataclass(frozen=True)
class Run:
    """Tiles in a row that are alike. Their pixels are a stride apart: phase + stride * (start + p)."""

    phase: int
    starts: range
    pixels: int
    taps: tuple[Tap, ...]


def runs_of(sweep: Sweep, most_pixels: int) -> Iterator[Run]:
    for phase in range(min(sweep.stride, sweep.extent)):
        count = len(range(phase, sweep.extent, sweep.stride))
        starts = range(0, count, most_pixels)
        sizes = [min(most_pixels, count - start) for start in starts]
        tiles = [(size, _taps(sweep, phase, start, size)) for start, size in zip(starts, sizes, strict=True)]
        done = 0
        for (size, taps), alike in groupby(tiles):
            repeats = len(list(alike))
            yield Run(phase, starts[done : done + repeats], size, taps)
            done += repeats


def _taps(sweep: Sweep, phase: int, start: int, size: int) -> tuple[Tap, ...]:
    taps = []
    for index in range(sweep.taps):
        shift, between = divmod(phase + sweep.before - index * sweep.dilation, sweep.stride)
        pixels = tuple(range(max(0, -start - shift), min(size, sweep.outputs - start - shift)))
        if pixels and not between:
            taps.append(Tap(index, shift, pixels))
    return tuple(taps)


def tap_steps(sweep: Sweep) -> tuple[int, int]:
    """How the index and the shift change from one tap of a phase to its next."""
    common = math.gcd(sweep.stride, sweep.dilation)
    return sweep.stride // common, -sweep.dilation // common


def reaching(b: Builder, sweep: Sweep, place: Index) -> Iterator[tuple[Index, Index]]:
    """Loop over the (tap, gradient) pairs that reach one input."""
    top = place + sweep.before
    first = (b.maximum(top - (sweep.span - 1), 0) + (sweep.stride - 1)) // sweep.stride
    for output in b.loop(first, b.minimum(top // sweep.stride + 1, sweep.outputs), name="source"):
        distance = top - output * sweep.stride
        between = distance % sweep.dilation if sweep.dilation > 1 else 0
        with b.when(between.eq(0) if isinstance(between, Value) else not between):
            yield distance // sweep.dilation, output


def is_pointwise(down: Sweep, along: Sweep) -> bool:
    """Whether each pixel stands alone, so that all of them may be taken as one row."""
    return all(sweep == Sweep(sweep.extent, 1, dilation=sweep.dilation) for sweep in (down, along))


def flattened(images: int, down: Sweep, along: Sweep) -> tuple[int, Sweep, Sweep]:
    if is_pointwise(down, along):
        return 1, Sweep(1, 1), Sweep(images * down.extent * along.extent, 1)
    return images, down, along
