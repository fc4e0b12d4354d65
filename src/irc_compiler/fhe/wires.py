"""The tensors of a circuit, each with proved bounds for every element.

Bounds are whole numbers in float64, which is exact far beyond any width that can be encrypted.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from irc_compiler.ir.core.types import Array, Shape
from irc_compiler.ir.numerics.interval import Interval

MOST_BITS = 24
"""Of any value. Beyond it, the keys for a circuit with a table grow to many gigabytes."""

Attributes = Mapping[str, int | bool | Sequence[int]]


class Inexpressible(Exception):
    """The reason, and what would help. The converter adds the place."""


@dataclass(frozen=True, eq=False)
class Wire:
    """It has rank 1 or more. `kind` is an op of FHELinalg, or one that printing spells out."""

    kind: str
    operands: tuple["Wire", ...]
    low: Array
    high: Array
    encrypted: bool = True
    attributes: Attributes = field(default_factory=dict)
    data: Array | None = None
    """The indices of a `fancy_index`. Of a `lookup`, the result for each element's low, low + 1 and so on."""

    def __post_init__(self) -> None:
        if self.bounds.bits > MOST_BITS:
            raise Inexpressible(too_wide("a value", self.bounds, self.bounds.bits, MOST_BITS))

    @property
    def shape(self) -> Shape:
        return self.low.shape

    @cached_property
    def bounds(self) -> Interval:
        return Interval(int(self.low.min()), int(self.high.max()))

    @cached_property
    def count(self) -> int:
        """The most values that one element can take."""
        return int((self.high - self.low).max()) + 1


def too_wide(what: str, bounds: Interval, bits: int, limit: int) -> str:
    return (
        f"{what} may be {bounds}, which takes {bits} bits, and the limit is {limit}; use fewer bits "
        "(n_bits, weight_bits), inputs of a narrower range, or fewer terms in each sum"
    )


def constant(values: Array) -> Wire:
    array = np.atleast_1d(values).astype(np.float64)
    return Wire("constant", (), array, array, encrypted=False)


def zeros(shape: Shape) -> Wire:
    return Wire("zeros", (), np.zeros(shape), np.zeros(shape))


def encrypted(x: Wire) -> Wire:
    """Concrete computes nothing on clear values alone, so they join an encrypted zero."""
    return x if x.encrypted else add(zeros(x.shape), x)


def _foldable(x: Wire, y: Wire) -> tuple[Wire, Wire]:
    """Concrete folds sums and products with an encrypted zero, and forgets that they broadcast."""
    shape = np.broadcast_shapes(x.shape, y.shape)
    return (broadcast(x, shape), broadcast(y, shape)) if "zeros" in (x.kind, y.kind) else (x, y)


def add(x: Wire, y: Wire) -> Wire:
    x, y = _foldable(*((x, y) if x.encrypted else (encrypted(y), x)))
    return Wire("add_eint" if y.encrypted else "add_eint_int", (x, y), x.low + y.low, x.high + y.high)


def subtract(x: Wire, y: Wire) -> Wire:
    x, y = _foldable(x if y.encrypted else encrypted(x), y)
    kind = "sub_eint_int" if not y.encrypted else "sub_eint" if x.encrypted else "sub_int_eint"
    return Wire(kind, (x, y), x.low - y.high, x.high - y.low)


def _corners(xs: tuple[Array, Array], ys: tuple[Array, Array]) -> tuple[Array, Array]:
    products = np.array([x * y for x in xs for y in ys])
    return products.min(0), products.max(0)


def multiply(x: Wire, clear: Wire) -> Wire:
    x, clear = _foldable(encrypted(x), clear)
    return Wire("mul_eint_int", (x, clear), *_corners((x.low, x.high), (clear.low, clear.high)))


def _compact(values: Array) -> Wire:
    return constant(values.flat[0] if (values == values.flat[0]).all() else values)


def shifted(x: Wire, offsets: Array) -> Wire:
    return add(x, _compact(offsets)) if offsets.any() else x


def scaled(x: Wire, factors: Array) -> Wire:
    if (factors == -1).all():
        return Wire("neg_eint", (encrypted(x),), -x.high, -x.low)
    if factors.min() < min(0, factors.max()):  # Concrete would reckon the noise by the wrong one of these
        return multiply(scaled(x, abs(factors)), _compact(np.where(factors < 0, -1, 1)))
    return x if (factors == 1).all() else multiply(x, _compact(factors))


def matmul(x: Wire, y: Wire) -> Wire:
    """One of them is clear."""
    x = x if y.encrypted else encrypted(x)
    low, high = _corners(
        (x.low[..., None], x.high[..., None]), (y.low[..., None, :, :], y.high[..., None, :, :])
    )
    return Wire("matmul_eint_int" if x.encrypted else "matmul_int_eint", (x, y), low.sum(-2), high.sum(-2))


def summed(x: Wire, axes: tuple[int, ...]) -> Wire:
    low, high = (ends.sum(axes, keepdims=True) for ends in (x.low, x.high))
    return Wire("sum", (encrypted(x),), low, high, attributes={"axes": axes, "keep_dims": True})


def concatenated(parts: Sequence[Wire], axis: int) -> Wire:
    low, high = np.concatenate([x.low for x in parts], axis), np.concatenate([x.high for x in parts], axis)
    return Wire("concat", tuple(map(encrypted, parts)), low, high, attributes={"axis": axis})


def _moved(
    kind: str, x: Wire, move: Callable[[Array], Array], attributes: Attributes, data: Array | None = None
) -> Wire:
    return Wire(kind, (x,), move(x.low), move(x.high), x.encrypted, attributes, data)


def reshaped(x: Wire, shape: Shape) -> Wire:
    while x.kind in ("collapse_shape", "expand_shape"):
        x = x.operands[0]
    if x.shape != shape and len(x.shape) > 1:
        x = _moved("collapse_shape", x, np.ravel, {})
    return x if x.shape == shape else _moved("expand_shape", x, lambda ends: ends.reshape(shape), {})


def transposed(x: Wire, axes: tuple[int, ...]) -> Wire:
    if not x.encrypted:  # Concrete transposes only ciphertexts
        return taken(x, places(x.shape).transpose(axes))
    return _moved("transpose", x, lambda ends: ends.transpose(axes), {"axes": axes})


def places(shape: Shape) -> Array:
    return np.arange(math.prod(shape)).reshape(shape)


def taken(x: Wire, indices: Array) -> Wire:
    """The elements at these flat places."""
    if np.array_equal(indices.ravel(), np.arange(x.low.size)):
        return reshaped(x, indices.shape)
    return _moved("fancy_index", reshaped(x, (x.low.size,)), lambda ends: ends[indices], {}, indices)


def broadcast(x: Wire, shape: Shape) -> Wire:
    if x.kind in ("zeros", "constant"):
        return replace(x, low=np.broadcast_to(x.low, shape), high=np.broadcast_to(x.high, shape))
    return x if x.shape == shape else taken(x, np.broadcast_to(places(x.shape), shape))


def padded(x: Wire, widths: Sequence[tuple[int, int]]) -> Wire:
    """With zeros."""
    for axis, sides in enumerate(widths):
        before, after = ([zeros((*x.shape[:axis], n, *x.shape[axis + 1 :]))] if n else [] for n in sides)
        x = concatenated([*before, x, *after], axis) if before or after else x
    return x


def looked_up(x: Wire, table: Array) -> Wire:
    """table[i] is the result where each element is i above its own low bound."""
    ends = table.astype(np.float64)
    # A table costs by the width of its operand, so that is first moved as near to zero as it goes.
    moved = shifted(x, -x.low if x.bounds.low >= 0 else -x.low - x.count // 2)
    return Wire(
        "lookup",
        (encrypted(min(x, moved, key=lambda w: w.bounds.bits)),),
        ends.min(0),
        ends.max(0),
        data=ends,
    )
