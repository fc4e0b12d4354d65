"""A graph's tensors as functions of wires.

A table look-up is what costs under encryption. So elementwise work is only recorded, and any chain of it on
one wire becomes a single look-up when a sum or an output needs the result. A straight line needs none at all.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from irc_compiler.fhe import wires
from irc_compiler.fhe.wires import Inexpressible, Wire
from irc_compiler.ir.core.types import Array, Shape

_MOST_ENTRIES = 1 << 25
"""Of all the elements' tables in one tensor."""
EXACT_BELOW = 2.0**wires.MOST_BITS
"""Larger numbers stay in tables, so that no product with a weight is rounded in float64."""


@dataclass(frozen=True, eq=False)
class Line:
    """scale * wire + offset. Both arrays have the tensor's shape, to which the wire broadcasts."""

    wire: Wire
    scale: Array
    offset: Array

    @classmethod
    def of(cls, wire: Wire, offset: Array | float = 0.0, scale: Array | float = 1.0) -> "Line":
        scale, offset, _ = np.broadcast_arrays(np.asarray(scale, float), np.asarray(offset, float), wire.low)
        return cls(wire, scale, offset)

    @property
    def shape(self) -> Shape:
        return self.offset.shape

    @property
    def ends(self) -> Array:
        """Each element's value at both of the wire's bounds."""
        return np.array([self.scale * end + self.offset for end in (self.wire.low, self.wire.high)])

    @cached_property
    def split(self) -> tuple[Wire, Array]:
        """As a wire and an offset. The offset is carried along for free, and ends up inside a table."""
        if not self.scale.any():
            return wires.zeros(self.shape), self.offset
        return wires.scaled(wires.broadcast(self.wire, self.shape), self.scale), self.offset

    @cached_property
    def exact(self) -> Wire:
        return wires.shifted(*self.split)

    def rows(self, max_bits: int) -> Array:
        """As a Table has them."""
        check_table(self.wire, self.shape, max_bits)
        return np.asarray(self.scale * _arguments(self.wire, self.shape) + self.offset, np.int64)


@dataclass(frozen=True, eq=False)
class Table:
    """Any function of each element of a wire."""

    wire: Wire
    entries: Array
    """entries[i] is the tensor where the wire is i above its low bounds, or else at its high ones."""

    @property
    def shape(self) -> Shape:
        return self.entries.shape[1:]

    @cached_property
    def _line(self) -> Line | None:
        if self.entries.dtype.kind == "f":
            raise Inexpressible(
                "floats cannot be encrypted, and only elementwise ops on them can become a table; "
                "bring them back to integers first, or quantise the model"
            )
        entries, arguments = self.entries.astype(np.float64), _arguments(self.wire, self.shape)
        scale = entries[min(1, len(entries) - 1)] - entries[0]
        offset = entries[0] - scale * arguments[0]
        straight = (scale * arguments + offset == entries).all() and abs(entries).max() < EXACT_BELOW
        return Line(self.wire, scale, offset) if straight else None

    @cached_property
    def split(self) -> tuple[Wire, Array]:
        if self._line:
            return self._line.split
        if abs(self.entries.astype(np.float64)).max() >= EXACT_BELOW:
            return self.exact, np.zeros(self.shape)  # which is refused as too wide
        # Sums of values that lie around zero are the narrowest.
        entries = self.entries.astype(np.float64)
        middle = np.ceil((entries.min(0) + entries.max(0)) / 2)
        return wires.looked_up(wires.broadcast(self.wire, self.shape), entries - middle), middle

    @cached_property
    def exact(self) -> Wire:
        if self._line:
            return self._line.exact
        if "split" in vars(self):
            return wires.shifted(*self.split)
        return wires.looked_up(wires.broadcast(self.wire, self.shape), self.entries)

    def rows(self, max_bits: int) -> Array:
        return self.entries


Value = Line | Table
Operand = Value | Array
"""An array is a constant."""


def _aligned(rows: Array, rank: int) -> Array:
    return rows.reshape(len(rows), *[1] * (rank + 1 - rows.ndim), *rows.shape[1:])


def _arguments(wire: Wire, shape: Shape) -> Array:
    steps = _aligned(np.arange(wire.count), len(shape))
    return np.broadcast_to(np.minimum(wire.low + steps, wire.high), (wire.count, *shape))


def check_table(wire: Wire, shape: Shape, max_bits: int) -> None:
    if (bits := (wire.count - 1).bit_length()) > max_bits:
        raise Inexpressible(wires.too_wide("this needs a table, whose argument", wire.bounds, bits, max_bits))
    if wire.count * int(np.prod(shape)) > _MOST_ENTRIES:
        raise Inexpressible(
            f"its tables have over {_MOST_ENTRIES:,} entries; use fewer bits or a smaller tensor"
        )


def of_constant(array: Array) -> Line:
    return Line.of(wires.zeros(array.shape or (1,)), array.astype(np.float64))


def _narrowest(value: Value) -> Value:
    """The same, on a wire of its own if that has fewer values than its source."""
    if isinstance(value, Line) or value.entries.dtype.kind == "f":
        return value
    spread = np.ptp(value.entries.astype(np.float64), axis=0).max()
    return Line.of(*value.split) if spread + 1 < value.wire.count else value


def tabulated(
    function: Callable[..., Array], operands: Sequence[Value], shape: Shape, max_bits: int
) -> Table:
    """An elementwise function. Several wires are first packed into one, as the digits of a number."""
    if len({value.wire for value in operands}) > 1:
        operands = [_narrowest(value) for value in operands]
    first, *others = dict.fromkeys(value.wire for value in operands)
    packed, strides, count = first, {first: 1}, first.count
    for wire in others:
        strides[wire], count = count, count * wire.count
        if (bits := (count - 1).bit_length()) > max_bits:
            raise Inexpressible(
                f"this needs one table over several encrypted values, which together take {bits} bits, and "
                f"the limit is {max_bits}; use fewer bits, or for a product leave one factor's input clear"
            )
        packed = wires.add(packed, wires.scaled(wire, np.array(strides[wire])))
    check_table(packed, shape, max_bits)
    numbers = np.arange(packed.count)
    arguments = [
        _aligned(value.rows(max_bits)[numbers // strides[value.wire] % value.wire.count], len(shape))
        for value in operands
    ]
    with np.errstate(all="ignore"):
        return Table(packed, np.broadcast_to(function(*arguments), (packed.count, *shape)))


def moved(value: Value, indices: Array, move: Callable[[Wire], Wire] | None = None) -> Value:
    """The elements at these flat places. `move` may say the same of a wire in fewer words."""
    if isinstance(value, Table) and indices.size > value.entries[0].size and value.entries.dtype.kind != "f":
        value = Line.of(*value.split)  # or each copy would need a look-up
    whole = wires.broadcast(value.wire, value.shape)
    wire = move(whole) if move else wires.taken(whole, indices)
    if isinstance(value, Line):
        return Line(wire, value.scale.ravel()[indices], value.offset.ravel()[indices])
    return Table(wire, value.entries.reshape(len(value.entries), -1)[: wire.count, indices])


def combined(x: Value, y: Value, sign: int) -> Line:
    """x + sign * y."""
    if isinstance(x, Line) and isinstance(y, Line) and x.wire is y.wire:
        return Line.of(x.wire, x.offset + sign * y.offset, x.scale + sign * y.scale)
    (a, offset), (b, other) = x.split, y.split
    return Line.of((wires.add if sign > 0 else wires.subtract)(a, b), offset + sign * other)
