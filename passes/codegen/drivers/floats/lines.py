"""Walks a row of output pixels in tiles. Padding is never stored: a tile leaves out the taps on it.

pixels       [0 1 2][3 4 5][6 7 8][9 . .]      with three taps and a padding of one
real taps     2 3 3  3 3 3  3 3 3  2
pieces       border    interior    border      each is a loop of its own
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from irc_compiler.ir.graph.window import Sweep
from irc_compiler.ir.loop.types import INDEX
from irc_compiler.ir.loop.values import Builder, Index, Pointer
from irc_compiler.passes.codegen.drivers.floats.tile import FloatTile, Taps, moved
from irc_compiler.passes.codegen.drivers.tiling import even_cut
from irc_compiler.passes.codegen.nests import real_taps

_MOST_TAP_PATTERNS = 20
"""Each pattern of taps and pixels is a loop of its own, so beyond this many the borders go singly."""


@dataclass(frozen=True)
class Line:
    """The pixels `start`, `start + step`, ... of an output row, which are a convolution along the input."""

    sweep: Sweep
    start: int = 0
    step: int = 1
    first_tap: int = 0
    tap_step: int = 1
    """Tap t of the sweep has the weights of column `first_tap + t * tap_step`."""

    def pieces(self, most_pixels: int) -> list["Piece"]:
        outputs = self.sweep.outputs
        pieces = self._tiled(range(outputs), most_pixels)
        if sum(len(set(piece.taps or ())) for piece in pieces) <= _MOST_TAP_PATTERNS:
            return pieces
        inner = [x for x in range(outputs) if len(self.sweep.real_taps(x)) == self.sweep.taps]
        if not inner:
            return [Piece(self, 0, outputs, None)]
        first, end = inner[0], inner[-1] + 1
        borders = Piece(self, 0, first, None), Piece(self, end, outputs - end, None)
        return [*self._tiled(range(first, end), most_pixels), *borders]

    def _tiled(self, pixels: range, most_pixels: int) -> list["Piece"]:
        tiles = [pixels[at : at + run.step] for run in even_cut(len(pixels), most_pixels) for at in run]
        pieces = []
        for taps, alike in groupby(tiles, lambda tile: tuple(map(self.sweep.real_taps, tile))):
            run = list(alike)
            pieces.append(Piece(self, run[0].start, len(run), taps))
        return pieces


@dataclass(frozen=True)
class Piece:
    """`count` successive tiles that share their code. Its methods take a tile's `x`, from `first` on."""

    line: Line
    first: int
    count: int
    taps: tuple[range, ...] | None
    """The real taps of each pixel of a tile. None means one pixel, whose taps are found at run time."""

    @property
    def columns(self) -> range:
        """The pixels of the first tile."""
        return range(self.first, self.first + (len(self.taps) if self.taps else 1))

    def add_kernel_row(
        self, tile: FloatTile, x: Index, rows: Sequence[Pointer], weights: Pointer, strides: Taps
    ) -> None:
        """`strides` are those of neighbouring input pixels, and of neighbouring columns of the kernel."""
        b, line, sweep, pixel_size = tile.b, self.line, self.line.sweep, strides.input_stride
        weights += line.first_tap * strides.weight_stride
        input_stride, weight_stride = sweep.dilation * pixel_size, line.tap_step * strides.weight_stride
        taps = replace(strides, input_stride=input_stride, weight_stride=weight_stride)
        if self.taps is None:
            left, first, end = real_taps(b, sweep, x + self.first)
            with b.when(b.coerce(end, INDEX) > first):
                under = {n: row + (left + first * sweep.dilation) * pixel_size for n, row in enumerate(rows)}
                own = moved(weights, first * weight_stride)
                tile.add_tap_range(under, own, taps, end - first, sweep.taps)
        elif any(self.taps):
            starts = [moved(row, x * (sweep.stride * pixel_size)) for row in rows]
            windows = [
                (start + sweep.source(column, 0) * pixel_size, real)
                for start in starts
                for column, real in zip(self.columns, self.taps, strict=True)
            ]
            tile.add_taps(windows, weights, taps)

    def outputs(self, x: Index, rows: Sequence[Pointer], pixel_size: int) -> list[Pointer]:
        """Where the tile's pixels go."""
        starts = [moved(row, x * (self.line.step * pixel_size)) for row in rows]
        places = [self.line.start + column * self.line.step for column in self.columns]
        return [start + place * pixel_size for start in starts for place in places]


def tiles_along(b: Builder, lines: Sequence[Line], most_pixels: int) -> Iterator[tuple[Piece, Index]]:
    """Loop over the tiles of a row, giving each one's piece and `x`."""
    for line in lines:
        for piece in line.pieces(most_pixels):
            for x in b.loop(0, piece.count * len(piece.columns), len(piece.columns), name="x"):
                yield piece, x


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
