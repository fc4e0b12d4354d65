"""A band is a few output rows whose input is staged in scratch, padded, and small enough to stay cached."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TypeVar

from irc_compiler.ir.graph.window import Sweep
from irc_compiler.ir.loop.builder import FunctionBuilder
from irc_compiler.ir.loop.values import Index, Pointer, Value
from irc_compiler.ir.schedule import plan
from irc_compiler.ir.support.arithmetic import ceil_div
from irc_compiler.passes.codegen.kernel import Frame, Rows

N = TypeVar("N", int, Index)

CACHE_LINE = 64
_STAGED_BYTES = 16 * 1024
"""Half of a common first-level cache."""
_FEWEST_PIXELS = 48
"""Each band reads all the weights again, so a band is this large even if it overflows the cache."""


def aligned_scratch(frame: Frame) -> Pointer:
    """Scratch from its first cache line on, in an arena that starts on one. It costs `CACHE_LINE` bytes."""
    return frame.scratch + -plan.scratch_offset(frame.op) % CACHE_LINE


def used_taps(sweep: Sweep) -> tuple[Sweep, slice]:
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


def band_height(down: Sweep, width: int, staged_row_bytes: int, fewest: int = 1) -> int:
    """The most output rows in a band, evened out over the image."""
    fitting = (_STAGED_BYTES // staged_row_bytes - down.span) // down.stride + 1
    bands = ceil_div(down.outputs, max(fitting, fewest, ceil_div(_FEWEST_PIXELS, width)))
    return ceil_div(down.outputs, bands)


@dataclass(frozen=True)
class Bands:
    """Output rows first..end, `height` at a time."""

    first: Index
    end: Index
    height: int

    @classmethod
    def over(cls, result: Rows, first: Index, end: Index, height: int) -> "Bands":
        """Tiles run across rows only where the rows follow each other."""
        if not isinstance(first, Value) and not isinstance(end, Value):
            height = min(height, max(end - first, 1))
        return cls(first, end, height if result.contiguous else 1)

    def pixel_counts(self, width: int) -> list[int]:
        """Of each band. For a range that is not known, of the largest and the smallest."""
        if isinstance(self.first, Value) or isinstance(self.end, Value) or self.end <= self.first:
            return [self.height * width, width]
        return [min(self.height, self.end - top) * width for top in range(self.first, self.end, self.height)]

    def loop(self, b: FunctionBuilder) -> Iterator[tuple[Index, Index]]:
        """Each band's first row, and how many rows it has."""
        for top in b.loop(self.first, self.end, self.height, name="top"):
            yield top, 1 if self.height == 1 else b.minimum(self.end - top, self.height)
