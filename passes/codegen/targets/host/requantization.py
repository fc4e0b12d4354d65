"""TensorFlow Lite's requantisation of a tile's sums, in the cheapest form that is exact for the layer.

With mantissa M and right shift s, the reference computes

    t = (x * M + 2**30) >> 31
    y = ((t + 2**(s - 1) - (t < 0)) >> s) + zero point

The weights bound each channel's x, and those bounds decide which form is safe.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from functools import cache
from itertools import groupby

import numpy as np

from irc_compiler.ir.core.types import Array
from irc_compiler.ir.loop.builder import FunctionBuilder, Routine
from irc_compiler.ir.loop.types import I8, I32, I64, Type
from irc_compiler.ir.loop.values import Pointer, Value
from irc_compiler.ir.numerics.rescale import Rescale
from irc_compiler.passes.codegen.epilogue.requantize import (
    tflite_product,
)
from irc_compiler.passes.codegen.layer.numbers import ROUNDING_ROOM, LayerNumbers
from irc_compiler.passes.codegen.targets.host.instructions import InstructionSet
from irc_compiler.passes.codegen.targets.host.narrowing import VECTORS_PER_PACK, narrow, swapped_lanes

_MOST_FOLDED_SHIFT = 23
"""Beyond this, a zero point shifted left by 31 + s leaves no room in 64 bits."""


class Form(Enum):
    FOLDED = "folded"
    """(x * M + A) >> (31 + s), where A holds the bias, both roundings and the zero point.

    It leaves out `t < 0`, so the clamp must hide all negative t.
    """
    SIGNED = "signed"
    """t from one multiply and one addend, then the second rounding. Nothing may overflow."""
    WRAPPING = "wrapping"
    """The reference's own steps, overflows included."""


@dataclass(frozen=True)
class Requantization:
    """The end of an int8 tile. It holds no number of any layer, so layers share its code."""

    isa: InstructionSet
    form: Form
    clamps: bool
    """Whether the bounds are narrower than int8."""

    def store(
        self, sums: Sequence[Sequence[Value]], table: Pointer, to: Sequence[Pointer], width: int
    ) -> None:
        """Write the first `width` channels of each pixel's sums."""
        lanes = self.isa.lanes
        rows = table.view(I32)
        bounds = [rows.load(i * lanes, type=I8.x(4 * lanes)) for i in range(2 * self.clamps)]
        constants = _Reader(rows + len(bounds) * lanes, lanes)
        columns = [self._scale(column, constants) for column in zip(*sums, strict=True)]
        places = [(pixel, vector) for pixel in range(len(sums)) for vector in range(len(columns))]
        for start in range(0, len(places), VECTORS_PER_PACK):
            pack = places[start : start + VECTORS_PER_PACK]
            packed = narrow(self.isa, [columns[vector][pixel] for pixel, vector in pack], swapped=True)
            if self.clamps:
                packed = packed.max(bounds[0]).min(bounds[1])
            for pixel, group in groupby(pack, key=lambda place: place[0]):
                members = list(group)
                first, channel = pack.index(members[0]) * lanes, members[0][1] * lanes
                count = min(len(members) * lanes, width - channel)
                to[pixel].store(channel, packed.shuffle(range(first, first + count)))

    def _scale(self, sums: Sequence[Value], constants: "_Reader") -> list[Value]:
        """One vector of channels at several pixels. The results' lanes are swapped."""
        if self.form is Form.WRAPPING:
            bias, left, mantissa, right, zero_point = constants.take(5, I32)
            results = (tflite_product(x + bias, mantissa, left, right) + zero_point for x in sums)
            return [y.shuffle(swapped_lanes(self.isa.lanes)) for y in results]
        factors = [_low_words(factor) for factor in constants.take(2, I64)]
        addends = constants.take(2, I64)

        def high_words(x: Value) -> Value:
            return x.b.compute(_high_words(self.isa.lanes), x, *factors, *addends)

        if self.form is Form.FOLDED:
            (right,) = constants.take(1, I32)
            return [high_words(x) >> right for x in sums]
        left, half_below, half_above, right, zero_point = constants.take(5, I32)
        highs = (high_words(x << left) for x in sums)
        return [((t + t.b.select(t < 0, half_below, half_above)) >> right) + zero_point for t in highs]


class _Reader:
    """Loads successive vectors from a table of int32."""

    def __init__(self, start: Pointer, lanes: int) -> None:
        self.next, self.lanes = start, lanes

    def take(self, count: int, element: Type) -> list[Value]:
        type = element.x(self.lanes * I32.bits // element.bits)
        rows = [self.next.load(i * self.lanes, type=type) for i in range(count)]
        self.next += count * self.lanes
        return rows


def _low_words(pairs: Value) -> Value:
    """From this pattern LLVM makes a multiply of 32 by 32 bits."""
    return (pairs << 32) >> 32


@cache
def _high_words(lanes: int) -> Routine:
    """(x * factor + addend) >> 32 in each lane, with the lanes swapped. Factors are `_low_words`."""
    words, pairs = I32.x(lanes), I64.x(lanes // 2)

    def body(
        b: FunctionBuilder,
        x: Value,
        even_factor: Value,
        odd_factor: Value,
        even_addend: Value,
        odd_addend: Value,
    ) -> Value:
        odd_first = x.shuffle([lane | 1 for lane in range(lanes)])
        even = _low_words(x.bitcast(pairs)) * even_factor + even_addend
        odd = _low_words(odd_first.bitcast(pairs)) * odd_factor + odd_addend
        picks = [(lane | 1) + lanes * (lane & 1) for lane in swapped_lanes(lanes)]
        return even.bitcast(words).shuffle(picks, odd.bitcast(words))

    constants = dict.fromkeys(("even_factor", "odd_factor", "even_addend", "odd_addend"), pairs)
    return Routine("high_words", {"x": words, **constants}, body)


@dataclass(frozen=True)
class ChannelScales:
    """A layer's numbers for each channel, as int64. Sums are of stored inputs, without the bias."""

    rescale: Rescale
    bias: Array
    """With the input's zero point folded in."""
    mantissa: Array
    left: Array
    right: Array
    zero_point: Array
    sum_range: Array
    """With the bias."""

    @classmethod
    def of(cls, numbers: LayerNumbers, input_offset: int) -> "ChannelScales":
        """`input_offset` is added to each stored input. A constant channel's result is its zero point."""
        rescale, constant = numbers.rescale, numbers.is_constant
        assert rescale
        return cls(
            rescale,
            bias=np.where(constant, 0, numbers.folded_bias(input_offset)),
            mantissa=np.where(constant | (numbers.shifts >= 32), 0, numbers.mantissas),
            left=np.where(constant, 0, np.minimum(numbers.left_shifts, 31)),
            right=np.where(constant, 1, numbers.right_shifts),
            zero_point=np.where(constant, numbers.result_range[0], rescale.zero_point),
            sum_range=np.where(constant, 0, numbers.sum_range),
        )

    def _stays_below(self, limit: int) -> Array:
        """Whether the sum's size does, once shifted left, both with and without the bias."""
        ends = np.concatenate([self.sum_range, self.sum_range - self.bias])
        return np.asarray(np.abs(ends).max(0) < (limit - ROUNDING_ROOM) >> self.left)

    def cheapest(self, isa: InstructionSet) -> Requantization:
        low, high = self.rescale.low, self.rescale.high
        never_negative = (low >= self.zero_point) | (self.sum_range[0] >= 0)
        foldable = never_negative & (self.right >= 1) & (self.right <= _MOST_FOLDED_SHIFT)
        if (foldable & self._stays_below(1 << 31)).all():
            form = Form.FOLDED
        else:
            form = Form.SIGNED if self._stays_below(1 << 30).all() else Form.WRAPPING
        return Requantization(isa, form, clamps=(low, high) != (-128, 127))

    def tables(self, finish: Requantization, channels: Array) -> Array:
        """What `finish.store` reads, as a row of bytes for each block.

        `channels` gives the channel at each block, vector and lane.
        """
        blocks, _, lanes = channels.shape
        swapped = channels[..., swapped_lanes(lanes)]

        def words(values: Array, order: Array) -> Array:
            return np.asarray(values[order].astype(np.int32, order="C").view(np.int8))

        def factors(addend: Array) -> list[Array]:
            halves = [(values, side) for values in (self.mantissa, addend) for side in (0, 1)]
            return [np.ascontiguousarray(v[channels[..., side::2]]).view(np.int8) for v, side in halves]

        biased, half = self.bias * self.mantissa, (1 << self.right) >> 1
        if finish.form is Form.FOLDED:
            addend = biased + (1 << 30) + ((half + (self.zero_point << self.right)) << 31)
            rows = [*factors(addend), words(self.right - 1, swapped)]
        elif finish.form is Form.SIGNED:
            # The sum is doubled, so that t is the product's high word.
            rows = [*factors((biased << (self.left + 1)) + (1 << 31)), words(self.left + 1, channels)]
            rounding = (np.maximum(half - 1, 0), half, self.right, self.zero_point)
            rows += [words(values, swapped) for values in rounding]
        else:
            steps = (self.bias, self.left, self.mantissa, self.right, self.zero_point)
            rows = [words(values, channels) for values in steps]
        bounds = (self.rescale.low, self.rescale.high) if finish.clamps else ()
        head = [np.full((blocks, 4 * lanes), bound, np.int8) for bound in bounds]
        return np.concatenate([*head, np.concatenate(rows, 2).reshape(blocks, -1)], 1)
