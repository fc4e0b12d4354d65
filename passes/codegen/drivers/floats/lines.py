"""Cuts a row of output pixels into tiles. Padding is never stored: a tile leaves out the taps on it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from irc_compiler.ir.graph.window import Sweep
from irc_compiler.passes.codegen.drivers.floats.layouts import even_split

_MOST_TAP_PATTERNS = 20
"""Each pattern of taps and pixels is a loop of its own, so beyond this many the borders go singly."""


@dataclass(frozen=True)
class Piece:
    """`count` successive tiles that share their code."""

    first: int
    count: int
    taps: tuple[range, ...] | None
    """The real taps of each pixel of a tile. None means one pixel, whose taps are found at run time."""

    @property
    def pixels(self) -> int:
        return len(self.taps) if self.taps else 1


@dataclass(frozen=True)
class Line:
    """The pixels `start`, `start + step`, ... of an output row, which are a convolution along the input."""

    sweep: Sweep
    start: int = 0
    step: int = 1
    first_tap: int = 0
    tap_step: int = 1
    """Tap t of the sweep has the weights of column `first_tap + t * tap_step`."""

    def pieces(self, most_pixels: int) -> list[Piece]:
        everything = range(self.sweep.outputs)
        pieces = self._tiled(everything, most_pixels)
        if sum(len(set(piece.taps or ())) for piece in pieces) <= _MOST_TAP_PATTERNS:
            return pieces
        inner = [x for x in everything if len(self.sweep.real_taps(x)) == self.sweep.taps]
        if not inner:
            return [Piece(0, len(everything), None)]
        borders = Piece(0, inner[0], None), Piece(inner[-1] + 1, everything[-1] - inner[-1], None)
        return [*self._tiled(inner, most_pixels), *(piece for piece in borders if piece.count)]

    def _tiled(self, pixels: Sequence[int], most_pixels: int) -> list[Piece]:
        tiles, at = [], pixels[0]
        for count, size in even_split(len(pixels), most_pixels):
            tiles += [range(x, x + size) for x in range(at, at + count * size, size)]
            at += count * size
        pieces = []
        for taps, alike in groupby(tiles, lambda tile: tuple(map(self.sweep.real_taps, tile))):
            run = list(alike)
            pieces.append(Piece(run[0].start, len(run), taps))
        return pieces


def transposed_lines(spread: Sweep, outputs: int) -> list[Line]:
    """A transposed convolution, as one ordinary one for each remainder of the column by the stride.

    In `spread`, input x and tap t add to the output `spread.source(x, t)`.
    """
    lines, stride = [], spread.stride
    for start in range(min(stride, outputs)):
        # From the last tap to the first, the inputs that reach one output rise.
        taps = [t for t in reversed(range(spread.taps)) if (start - spread.source(0, t)) % stride == 0]
        inputs = [(start - spread.source(0, t)) // stride for t in taps]
        dilation, tap_step = (inputs[1] - inputs[0], taps[1] - taps[0]) if len(taps) > 1 else (1, 1)
        sweep = Sweep(spread.extent, len(taps), 1, dilation, before=-inputs[0] if taps else 0)
        sweep = replace(sweep, after=len(range(start, outputs, stride)) - sweep.outputs)
        lines.append(Line(sweep, start, stride, taps[0] if taps else 0, tap_step))
    return lines
