"""NumPy's ufuncs in graph ops, by name. Operands already have the type of the ufunc's loop."""

import math
from collections.abc import Callable

import numpy as np
from xdsl.ir import SSAValue

from irc_compiler.ir.core.types import spec_of
from irc_compiler.ir.graph import functions, logic
from irc_compiler.ir.graph.base import GraphOp
from irc_compiler.ir.graph.builder import GraphBuilder
from irc_compiler.ir.graph.elementwise import Add, Mul, Sub, Tanh
from irc_compiler.ir.graph.functions import LIBRARY, Abs
from irc_compiler.ir.graph.logic import And, Select
from irc_compiler.passes.graph.bounds.editing import converted

Formula = Callable[..., SSAValue]
"""Takes a builder, then the operands."""


def _op(kind: type[GraphOp], on_booleans: type[GraphOp] | None = None) -> Formula:
    return lambda b, *xs: b.add(on_booleans if on_booleans and spec_of(xs[0]).dtype == bool else kind, *xs)


def _like(b: GraphBuilder, number: float, x: SSAValue) -> SSAValue:
    return b.constant(number, spec_of(x).dtype)


def _test(b: GraphBuilder, kind: type[GraphOp], x: SSAValue, y: SSAValue | float) -> SSAValue:
    return b.add(kind, x, y if isinstance(y, SSAValue) else _like(b, y, x), element=bool)


def _select(b: GraphBuilder, condition: SSAValue, yes: SSAValue, no: SSAValue) -> SSAValue:
    return b.add(Select, condition, yes, no, element=spec_of(yes).dtype)


def _truth(b: GraphBuilder, x: SSAValue) -> SSAValue:
    return x if spec_of(x).dtype == bool else _test(b, logic.NotEqual, x, 0)


def _logical(kind: type[GraphOp]) -> Formula:
    return lambda b, *xs: b.add(kind, *(_truth(b, x) for x in xs))


def _rounding(name: str) -> Formula:
    return lambda b, x: b.add(LIBRARY[name], x) if spec_of(x).is_float else x


def _against_infinity(kind: type[GraphOp], for_integers: bool) -> Formula:
    def formula(b: GraphBuilder, x: SSAValue) -> SSAValue:
        if spec_of(x).is_float:
            return _test(b, kind, b.add(Abs, x), math.inf)
        return b.constant(np.full(spec_of(x).shape, for_integers))

    return formula


def _is_nan(b: GraphBuilder, x: SSAValue) -> SSAValue:
    return _test(b, logic.NotEqual, x, x)


def _ignoring_nan(name: str) -> Formula:
    def formula(b: GraphBuilder, x: SSAValue, y: SSAValue) -> SSAValue:
        if spec_of(x).is_float:
            x, y = _select(b, _is_nan(b, x), y, x), _select(b, _is_nan(b, y), x, y)
        return EXACT[name](b, x, y)

    return formula


def _heaviside(b: GraphBuilder, x: SSAValue, at_zero: SSAValue) -> SSAValue:
    step = b.add(functions.Maximum, b.add(functions.Sign, x), _like(b, 0, x))
    return _select(b, _test(b, logic.Equal, x, 0), at_zero, step)


def _bit_count(b: GraphBuilder, x: SSAValue) -> SSAValue:
    """Of the magnitude. Each round adds neighbouring fields, which doubles their width."""
    size = spec_of(x).dtype.itemsize
    x = converted(b, b.add(Abs, x), np.dtype(f"u{size}"))
    for width in (1, 2, 4, 8, 16, 32)[: 2 + size.bit_length()]:
        mask = _like(b, ((1 << 8 * size) - 1) // ((1 << width) + 1), x)
        upper = b.add(logic.ShiftRight, x, _like(b, width, x))
        x = b.add(Add, b.add(And, x, mask), b.add(And, upper, mask))
    return converted(b, x, np.dtype(np.uint8))


def _scaled(factor: float) -> Formula:
    return lambda b, x: b.add(Mul, x, _like(b, factor, x))


def _log_add_exp(exponential: str, unit: float) -> Formula:
    def formula(b: GraphBuilder, x: SSAValue, y: SSAValue) -> SSAValue:
        # Equal infinities would give NaN as their difference.
        gap = _select(b, _test(b, logic.Equal, x, y), _like(b, 0, x), b.add(Abs, b.add(Sub, x, y)))
        excess = b.add(LIBRARY["log1p"], b.add(LIBRARY[exponential], b.add(functions.Neg, gap)))
        return b.add(Add, b.add(functions.Maximum, x, y), _scaled(unit)(b, excess))

    return formula


def _ldexp(b: GraphBuilder, x: SSAValue, exponent: SSAValue) -> SSAValue:
    """In three steps, since the whole power of two may overflow where the result does not."""
    info = np.finfo(spec_of(x).dtype)
    most = _like(b, 2 * info.maxexp + info.nmant, x)
    left = converted(b, exponent, spec_of(x).dtype)
    left = b.add(functions.Maximum, b.add(functions.Minimum, left, most), b.add(functions.Neg, most))
    for share in (3, 2, 1):
        step = b.add(LIBRARY["trunc"], b.add(functions.Div, left, _like(b, share, x)))
        x, left = b.add(Mul, x, b.add(LIBRARY["exp2"], step)), b.add(Sub, left, step)
    return x


EXACT: dict[str, Formula] = {
    **{name: _op(LIBRARY[name]) for name in ("sqrt", "cbrt", "rint", "sin", "cos", "tan", "sinh", "cosh")},
    **{name: _op(LIBRARY[name]) for name in ("exp", "exp2", "expm1", "log", "log2", "log10", "log1p")},
    **{f"arc{name}": _op(LIBRARY[f"a{name}"]) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{name: _rounding(name) for name in ("floor", "ceil", "trunc")},
    "add": _op(Add, logic.Or),
    "subtract": _op(Sub),
    "multiply": _op(Mul, And),
    "divide": _op(functions.Div),
    "floor_divide": _op(functions.FloorDiv),
    "remainder": _op(functions.Mod),
    "fmod": _op(functions.Fmod),
    "power": _op(functions.Pow),
    "square": lambda b, x: b.add(Mul, x, x),
    "negative": _op(functions.Neg),
    "positive": lambda b, x: x,
    "conjugate": lambda b, x: x,
    "absolute": lambda b, x: x if spec_of(x).dtype.kind in "bu" else b.add(Abs, x),
    "fabs": _op(Abs),
    "sign": _op(functions.Sign),
    "minimum": _op(functions.Minimum, And),
    "maximum": _op(functions.Maximum, logic.Or),
    "fmin": _ignoring_nan("minimum"),
    "fmax": _ignoring_nan("maximum"),
    "tanh": _op(Tanh),
    "arctan2": _op(functions.Atan2),
    "hypot": _op(functions.Hypot),
    "copysign": _op(functions.CopySign),
    "heaviside": _heaviside,
    "equal": lambda b, x, y: _test(b, logic.Equal, x, y),
    "not_equal": lambda b, x, y: _test(b, logic.NotEqual, x, y),
    "less": lambda b, x, y: _test(b, logic.Less, x, y),
    "less_equal": lambda b, x, y: _test(b, logic.LessEqual, x, y),
    "greater": lambda b, x, y: _test(b, logic.Less, y, x),
    "greater_equal": lambda b, x, y: _test(b, logic.LessEqual, y, x),
    "isnan": _is_nan,
    "isinf": _against_infinity(logic.Equal, False),
    "isfinite": _against_infinity(logic.Less, True),
    "signbit": lambda b, x: _test(b, logic.Less, b.add(functions.CopySign, _like(b, 1, x), x), 0),
    "logical_and": _logical(And),
    "logical_or": _logical(logic.Or),
    "logical_xor": _logical(logic.Xor),
    "logical_not": _logical(logic.Not),
    "bitwise_and": _op(And),
    "bitwise_or": _op(logic.Or),
    "bitwise_xor": _op(logic.Xor),
    "invert": _op(logic.Not),
    "left_shift": _op(logic.ShiftLeft),
    "right_shift": _op(logic.ShiftRight),
}
"""Interpreting these gives what NumPy gives, to the last bit."""

STAND_INS: dict[str, Formula] = {
    **dict.fromkeys(("deg2rad", "radians"), _scaled(math.pi / 180)),
    **dict.fromkeys(("rad2deg", "degrees"), _scaled(180 / math.pi)),
    "bitwise_count": _bit_count,
    "float_power": _op(functions.Pow),
    "ldexp": _ldexp,
    "logaddexp": _log_add_exp("exp", 1),
    "logaddexp2": _log_add_exp("exp2", 1 / math.log(2)),
    "reciprocal": lambda b, x: b.add(functions.Div, _like(b, 1, x), x),
}
"""For use where no table is possible: they are long, or may round floats differently."""

ONLY_IN_TABLES = ("gcd", "lcm", "nextafter", "spacing")
