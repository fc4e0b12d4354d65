"""Interval arithmetic on floats, which matters where they turn back into integers."""

import math

import numpy as np

from irc_compiler.ir.graph import functions
from irc_compiler.ir.graph.base import GraphOp
from irc_compiler.ir.graph.elementwise import Add, Logistic, Mul, Sub, Tanh
from irc_compiler.ir.graph.logic import Cast
from irc_compiler.ir.graph.ufuncs import RoundToHalf
from irc_compiler.ir.numerics.interval import Interval


def _library(*names: str) -> tuple[type[GraphOp], ...]:
    return tuple(functions.LIBRARY[name] for name in names)


_EXACT_AND_MONOTONE: tuple[type[GraphOp], ...] = (
    *(Add, Sub, Mul, Cast, RoundToHalf),
    *(functions.Div, functions.Neg, functions.Sign, functions.Minimum, functions.Maximum),
    *_library("sqrt", "floor", "ceil", "trunc", "rint"),
)
_MONOTONE: tuple[type[GraphOp], ...] = (
    *(Tanh, Logistic),
    *_library("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "cbrt", "erf"),
    *_library("asin", "acos", "atan", "sinh", "asinh", "acosh", "atanh"),
)
_LIBRARY_ERROR = 1e-4
"""Far more than a target's mathematical functions differ from NumPy's."""


def float_bounds(op: GraphOp, operands: list[Interval]) -> Interval | None:
    """For an op with a float result: its bounds before any clamp, if a rule knows them."""
    nan = any(operand.nan for operand in operands)
    infinite = any(math.isinf(operand.magnitude) for operand in operands)
    if isinstance(op, functions.Abs):
        (x,) = operands
        return Interval(max(x.low, -x.high, 0.0), x.magnitude, nan)
    if isinstance(op, _library("sin", "cos")):
        return _loosened(Interval(-1.0, 1.0, nan or infinite))
    if isinstance(op, Add | Sub | Mul | functions.Div) and infinite:
        return None  # NaN can arise between the corners
    if isinstance(op, functions.Div) and operands[1].low <= 0 <= operands[1].high:
        return None
    if not isinstance(op, _EXACT_AND_MONOTONE + _MONOTONE):
        return None
    ends = (np.array(x.ends, spec.dtype) for x, spec in zip(operands, op.inputs, strict=True))
    with np.errstate(all="ignore"):
        corners = Interval.of_array(op.evaluate(*np.meshgrid(*ends)).astype(op.output.dtype))
    if corners.nan:
        return None
    bounds = Interval(corners.low, corners.high, nan)
    return _loosened(bounds) if isinstance(op, _MONOTONE) else bounds


def _loosened(x: Interval) -> Interval:
    low, high = (0 if math.isinf(end) else _LIBRARY_ERROR * (abs(end) + 1) for end in x.ends)
    return Interval(x.low - low, x.high + high, x.nan)


def truncated(x: Interval) -> Interval | None:
    """The integers that a cast makes of these floats, before it wraps them."""
    if x.magnitude >= 2.0**63:
        return None
    results = [int(x.low), int(x.high)]
    if x.nan:
        results.append(0)
    return Interval.around(results)
