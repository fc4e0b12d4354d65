"""A register tile: the sums of a few pixels by a few channels, from their bias to their store."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise

from irc_compiler.ir.loop.types import F32
from irc_compiler.ir.loop.values import Index, Pointer, Value, Variable
from irc_compiler.passes.codegen.epilogue.requantize import clamp
from irc_compiler.passes.codegen.float_unit import Unit
from irc_compiler.passes.codegen.summation import PRODUCTS, Summation

Pixels = Mapping[int, Pointer]
"""The input of each of a tile's pixels that takes part."""
Bounds = tuple[float, float]

MOST_UNROLLED_TAPS = 7
_MOST_UNROLLED_STEPS = 9


def moved(pointer: Pointer, count: Index) -> Pointer:
    """`pointer + count`, keeping the constant part apart so that neighbours share one address."""
    base = replace(pointer, displacement=0) + count
    return replace(base, displacement=base.displacement + pointer.displacement)


def load_some(pointer: Pointer, count: int, lanes: int) -> Value:
    """`count` elements, then zeros up to `lanes`. Nothing beyond them is read."""
    value = pointer.load(0, min(count, lanes))
    if count >= lanes:
        return value
    return value.shuffle([min(lane, count) for lane in range(lanes)], value.b.const(0, value.type))


def store_some(pointer: Pointer, count: int, value: Value) -> None:
    pointer.store(0, value.shuffle(range(min(count, value.type.lanes))))


@dataclass(frozen=True)
class Bias:
    values: Pointer
    comes_last: bool
    """Sums start from their bias, unless it is so large that it would swallow digits of each product."""

    def __add__(self, channels: Index) -> "Bias":
        return replace(self, values=self.values + channels)


@dataclass(frozen=True)
class Block:
    """Neighbouring output channels, and where their numbers are."""

    first: Index
    """Within its group."""
    width: int
    weights: Pointer
    stride: int
    """Between the weights of two steps; in a `DotTile`, of two channels."""
    bias: Bias | None
    padded: bool = False
    """Whether each step's weights fill whole vectors."""
    multiplier: int = 1
    """In a `LanewiseTile`, how many output channels read each input channel."""


@dataclass(frozen=True)
class Taps:
    """How the taps of one kernel row lie."""

    depth: int
    """The steps in a tap."""
    input_stride: int
    """In elements."""
    weight_stride: int
    """In steps."""


class Tile(ABC):
    def __init__(self, unit: Unit, block: Block, pixels: int, steps: int) -> None:
        """`steps` counts the products in one whole sum."""
        self.b, self.unit, self.block = block.weights.base.b, unit, block
        self.starts = range(0, block.width, unit.lanes)
        initial = self.initial()
        self.sums = [[self.b.var(value, "sum") for value in initial] for _ in range(pixels)]
        self.loops = Summation([total for row in self.sums for total in row], steps, PRODUCTS)

    @property
    def starts_from_bias(self) -> bool:
        return self.block.bias is not None and not self.block.bias.comes_last

    def initial(self) -> list[Value]:
        """One pixel's sums."""
        zero = self.b.const(0, F32.x(self.unit.lanes))
        return [self.bias(start) if self.starts_from_bias else zero for start in self.starts]

    def bias(self, start: int) -> Value:
        assert self.block.bias is not None
        return load_some(self.block.bias.values + start, self.block.width - start, self.unit.lanes)

    def weights_at(self, weights: Pointer, step: Index) -> Pointer:
        return moved(weights, step * self.block.stride)

    def weight_vector(self, weights: Pointer, column: int) -> Value:
        lanes, start = self.unit.lanes, self.starts[column]
        return load_some(weights + start, lanes if self.block.padded else self.block.width - start, lanes)

    def accumulate(self, total: Variable, x: Value, w: Value) -> None:
        total.set(self.b.apply("muladd", x, w, total.get()))

    @abstractmethod
    def add_steps(self, pixels: Pixels, weights: Pointer, steps: int) -> None:
        """Add the products of each pixel's next `steps` inputs."""

    def add_taps(self, windows: Sequence[tuple[Pointer, range]], weights: Pointer, taps: Taps) -> None:
        """Add one kernel row, given each pixel's place under tap 0 and its taps that are no padding."""
        edges = sorted({edge for _, real in windows if real for edge in (real.start, real.stop)})
        for first, end in pairwise(edges):
            pixels = {
                p: at + first * taps.input_stride for p, (at, real) in enumerate(windows) if first in real
            }
            own = self.weights_at(weights, first * taps.weight_stride)
            if pixels and taps.input_stride == taps.weight_stride == taps.depth:
                self.add_steps(pixels, own, (end - first) * taps.depth)
            elif pixels:
                self.add_tap_range(pixels, own, taps, end - first, end - first)

    def add_tap_range(self, pixels: Pixels, weights: Pointer, taps: Taps, count: Index, most: int) -> None:
        for tap in self.loops.loop(0, count, most, each=taps.depth, name="tap"):
            under = {p: moved(at, tap * taps.input_stride) for p, at in pixels.items()}
            self.add_steps(under, self.weights_at(weights, tap * taps.weight_stride), taps.depth)

    def results(self, pixel: int) -> list[Value]:
        """A vector for each of `starts`."""
        return [total.get() for total in self.sums[pixel]]

    def store(self, outputs: Sequence[Pointer], bounds: Bounds) -> None:
        for pixel, output in enumerate(outputs):
            for start, value in zip(self.starts, self.results(pixel), strict=True):
                if self.block.bias is not None and not self.starts_from_bias:
                    value += self.bias(start)
                store_some(output + start, self.block.width - start, clamp(value, *bounds))


class BroadcastTile(Tile):
    """Lanes are output channels. A step spreads one input of each pixel over the lanes."""

    def add_steps(self, pixels: Pixels, weights: Pointer, steps: int) -> None:
        short = self.unit.unroll > 1 and steps <= _MOST_UNROLLED_STEPS
        for step in self.loops.count(steps, name="k", unroll=steps if short else self.unit.unroll):
            self._step({p: moved(at, step) for p, at in pixels.items()}, self.weights_at(weights, step))

    def _step(self, pixels: Pixels, weights: Pointer) -> None:
        x = cache(lambda pixel: pixels[pixel][0].splat(self.unit.lanes))
        w = cache(lambda column: self.weight_vector(weights, column))
        for pixel, column in _by_longer_side(list(pixels), range(len(self.starts))):
            self.accumulate(self.sums[pixel][column], x(pixel), w(column))


class DotTile(Tile):
    """Lanes are steps, and are added up at the end. It reads [channels, steps] weights as they lie."""

    @property
    def starts_from_bias(self) -> bool:
        return False

    def initial(self) -> list[Value]:
        return [self.b.const(0, F32.x(self.unit.lanes))] * self.block.width

    def weights_at(self, weights: Pointer, step: Index) -> Pointer:
        return moved(weights, step)

    def add_steps(self, pixels: Pixels, weights: Pointer, steps: int) -> None:
        lanes = self.unit.lanes
        vectors, rest = divmod(steps, lanes)
        for step in self.loops.loop(0, steps - rest, vectors, step=lanes, name="k"):
            self._step(pixels, weights, step, lanes)
        if rest:
            self._step(pixels, weights, steps - rest, rest)

    def _step(self, pixels: Pixels, weights: Pointer, step: Index, count: int) -> None:
        lanes = self.unit.lanes
        pixels, weights = {p: moved(at, step) for p, at in pixels.items()}, moved(weights, step)
        x = cache(lambda pixel: load_some(pixels[pixel], count, lanes))
        w = cache(lambda channel: load_some(weights + channel * self.block.stride, count, lanes))
        for pixel, channel in _by_longer_side(list(pixels), range(self.block.width)):
            self.accumulate(self.sums[pixel][channel], x(pixel), w(channel))

    def results(self, pixel: int) -> list[Value]:
        sums, lanes = super().results(pixel), self.unit.lanes
        return [_lane_totals(sums[start : start + lanes]) for start in self.starts]


class LanewiseTile(Tile):
    """Lanes are channels of the input too. A tap is one step."""

    def _input(self, pixel: Pointer, column: int) -> Value:
        block, lanes, start = self.block, self.unit.lanes, self.starts[column]
        if block.multiplier == 1:
            return load_some(pixel + start, block.width - start, lanes)
        channels = [min(start + lane, block.width - 1) // block.multiplier for lane in range(lanes)]
        loaded = pixel.load(channels[0], channels[-1] - channels[0] + 1)
        return loaded.shuffle([channel - channels[0] for channel in channels])

    def add_steps(self, pixels: Pixels, weights: Pointer, steps: int) -> None:
        for step in self.loops.count(steps, name="k"):
            for column in range(len(self.starts)):
                w = self.weight_vector(self.weights_at(weights, step), column)
                for pixel, at in pixels.items():
                    self.accumulate(self.sums[pixel][column], self._input(moved(at, step), column), w)

    def add_taps(self, windows: Sequence[tuple[Pointer, range]], weights: Pointer, taps: Taps) -> None:
        """A short row is laid out whole, so that each input is loaded once for all windows over it."""
        if max(len(real) for _, real in windows) > MOST_UNROLLED_TAPS:
            super().add_taps(windows, weights, taps)
            return
        for column in range(len(self.starts)):
            inputs: dict[object, Value] = {}
            row: dict[int, Value] = {}
            for pixel, (origin, real) in enumerate(windows):
                for tap in real:
                    at = origin + tap * taps.input_stride
                    if (place := (at.base.ssa, at.displacement)) not in inputs:
                        inputs[place] = self._input(at, column)
                    if tap not in row:
                        row[tap] = self.weight_vector(
                            self.weights_at(weights, tap * taps.weight_stride), column
                        )
                    self.accumulate(self.sums[pixel][column], inputs[place], row[tap])


def _by_longer_side(pixels: Sequence[int], columns: Sequence[int]) -> list[tuple[int, int]]:
    """All pairs, in the order that keeps the fewest factors alive."""
    if len(columns) <= len(pixels):
        return [(pixel, column) for pixel in pixels for column in columns]
    return [(pixel, column) for column in columns for pixel in pixels]


def _lane_totals(vectors: Sequence[Value]) -> Value:
    """A vector whose lane i is the sum of the lanes of `vectors[i]`."""
    lanes = vectors[0].type.lanes
    evens, odds = range(0, 2 * lanes, 2), range(1, 2 * lanes, 2)
    for _ in range(lanes.bit_length() - 1):
        pairs = [(vectors[i], vectors[min(i + 1, len(vectors) - 1)]) for i in range(0, len(vectors), 2)]
        vectors = [left.shuffle(evens, right) + left.shuffle(odds, right) for left, right in pairs]
    return vectors[0]
