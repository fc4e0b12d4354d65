"""Interval arithmetic on integers. Results are those of unbounded integers: the caller wraps them."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from irc_compiler.ir.core.types import Array
from irc_compiler.ir.graph import functions, logic
from irc_compiler.ir.graph.base import GraphOp, constant_of
from irc_compiler.ir.graph.elementwise import Add, Mul, Sub
from irc_compiler.ir.graph.linear import Linear
from irc_compiler.ir.graph.products import MatMul
from irc_compiler.ir.graph.reduce import Product, Sum
from irc_compiler.ir.graph.rowwise import CumSum
from irc_compiler.ir.numerics.interval import Interval

_ZERO = Interval(0, 0)


def unwrapped(op: GraphOp, operands: list[Interval]) -> Interval | None:
    """For an op on plain integers: its result before any wrapping or clamping, if a rule knows it."""
    rule = _RULES.get(type(op))
    return rule(op, *operands) if rule else None


def accumulator_bounds(op: Linear, x: Interval) -> Interval | None:
    """The sums of a quantised linear op with constant weights, bias included, for stored inputs in `x`."""
    weights, bias = op.constant_weights(), op.constant_bias()
    if weights is None or bias is None:
        return None
    rows = np.moveaxis(weights, op.channel_axis, 0).reshape(op.channels, -1)
    centred = Interval(x.low - op.input.zero_point, x.high - op.input.zero_point)
    return _weighted_sums(rows, centred.union(_ZERO), bias)  # padding counts as zero


def _weighted_sums(rows: Array, x: Interval, bias: Array | int = 0) -> Interval:
    """Of weights along the last axis. Each term reaches its extreme alone, so these bounds are tight."""
    wide = rows.astype(np.int64 if Interval.of_array(rows).magnitude < 1 << 31 else object)
    positive, negative = (np.asarray(part(wide, 0).sum(-1), object) for part in (np.maximum, np.minimum))
    offset = np.asarray(bias).astype(object)
    lows, highs = positive * x.low + negative * x.high + offset, positive * x.high + negative * x.low + offset
    return Interval(int(np.min(lows)), int(np.max(highs)))


def _corners(function: Callable[[int, int], int], x: Interval, y: Interval) -> Interval:
    """For a function that is monotone in each operand while the other stays fixed."""
    return Interval.around(function(a, b) for a in x.ends for b in y.ends)


def _divide(function: Callable[[int, int], int], x: Interval, y: Interval) -> Interval:
    parts = []
    if y.holds(_ZERO):
        parts.append(_ZERO)
    if y.low < 0:
        parts.append(_corners(function, x, y.clamped(y.low, -1)))
    if y.high > 0:
        parts.append(_corners(function, x, y.clamped(1, y.high)))
    return Interval.union(*parts)


def _truncating(a: int, b: int) -> int:
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def _modulo(op: GraphOp, x: Interval, y: Interval) -> Interval:
    high = max(y.high - 1, 0)
    return Interval(min(y.low + 1, 0), min(high, x.high) if x.low >= 0 else high)


def _remainder(op: GraphOp, x: Interval, y: Interval) -> Interval:
    most = max(y.magnitude - 1, 0)
    return x.union(_ZERO).clamped(-most, most)


def _power(op: GraphOp, x: Interval, y: Interval) -> Interval | None:
    low, high = max(y.low, 0), max(y.high, 0)
    if x.magnitude > 1 and high > 64:
        return None
    exponents = {low, min(low + 1, high), max(high - 1, low), high}  # the extremes of either parity
    bases = {*x.ends, *(base for base in (-1, 0, 1) if x.low <= base <= x.high)}
    return Interval.around(base**exponent for base in bases for exponent in exponents)


def _product(op: Product, x: Interval) -> Interval | None:
    if x.low >= 0 or x.count == 1:
        return _power(op, x, Interval(op.count, op.count))
    most = _power(op, Interval(x.magnitude, x.magnitude), Interval(op.count, op.count))
    return most and Interval(-most.high, most.high)


def _absolute(op: GraphOp, x: Interval) -> Interval:
    return Interval(max(x.low, -x.high, 0), x.magnitude)


def _same_width(x: Interval, y: Interval) -> Interval:
    """All that bitwise ops can make: no bit above the operands' width differs from the sign."""
    both = x.union(y)
    if both.low >= 0:
        return Interval(0, (1 << both.bits) - 1)
    return Interval(-(1 << both.bits - 1), (1 << both.bits - 1) - 1)


def _and(op: GraphOp, x: Interval, y: Interval) -> Interval:
    masks = [mask.high for mask in (x, y) if mask.low >= 0]
    return Interval(0, min(masks)) if masks else _same_width(x, y)


def _shift(function: Callable[[int, int], int], op: GraphOp, x: Interval, count: Interval) -> Interval:
    width = 8 * op.output.dtype.itemsize
    return _corners(function, x, count.clamped(0, width) if count.low >= 0 else Interval(0, width))


def _times(count: int, x: Interval) -> Interval:
    return Interval(count * x.low, count * x.high)


def _matmul(op: MatMul, x: Interval, y: Interval) -> Interval:
    left, right = map(constant_of, op.operands)
    if right is not None:
        return _weighted_sums(right if op.transposed else right.swapaxes(-1, -2), x)
    if left is not None:
        return _weighted_sums(left, y)
    return _times(op.input.shape[-1], _corners(operator.mul, x, y))


_RULES: dict[type[Any], Callable[..., Interval | None]] = {
    Add: lambda op, x, y: _corners(operator.add, x, y),
    Sub: lambda op, x, y: _corners(operator.sub, x, y),
    Mul: lambda op, x, y: (
        _power(op, x, Interval(2, 2)) if op.operands[0] is op.operands[1] else _corners(operator.mul, x, y)
    ),
    functions.Div: lambda op, x, y: _divide(_truncating, x, y),
    functions.FloorDiv: lambda op, x, y: _divide(operator.floordiv, x, y),
    functions.Mod: _modulo,
    functions.Fmod: _remainder,
    functions.Pow: _power,
    functions.Minimum: lambda op, x, y: _corners(min, x, y),
    functions.Maximum: lambda op, x, y: _corners(max, x, y),
    functions.Neg: lambda op, x: Interval(-x.high, -x.low),
    functions.Abs: _absolute,
    functions.Sign: lambda op, x: x.clamped(-1, 1),
    logic.And: _and,
    logic.Or: lambda op, x, y: _same_width(x, y),
    logic.Xor: lambda op, x, y: _same_width(x, y),
    logic.Not: lambda op, x: Interval(~x.high, ~x.low),
    logic.ShiftLeft: lambda op, x, y: _shift(operator.lshift, op, x, y),
    logic.ShiftRight: lambda op, x, y: _shift(operator.rshift, op, x, y),
    logic.Cast: lambda op, x: x,
    Sum: lambda op, x: _times(op.count, x),
    CumSum: lambda op, x: x.union(_times(op.input.shape[-1], x)),
    Product: _product,
    MatMul: _matmul,
}
