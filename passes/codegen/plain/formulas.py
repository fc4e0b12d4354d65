"""What each elementwise function computes, in loop ops on scalars or vectors. Booleans arrive as 0 or 1."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from irc_compiler.ir.graph import elementwise as basic
from irc_compiler.ir.graph import functions, logic
from irc_compiler.ir.graph.base import GraphOp
from irc_compiler.ir.loop.types import I64, U64
from irc_compiler.ir.loop.values import Value
from irc_compiler.passes.codegen.epilogue.requantize import clamp
from irc_compiler.passes.codegen.kernel import stored_type
from irc_compiler.passes.codegen.plain.elementary import coarse_erf, exp, tanh

Formula = Callable[..., Value]
"""Takes the op, then one value for each operand."""


def extreme(kind: str, x: Value, leader: Value, compares: bool = False) -> Value:
    """`min` or `max`, in which a NaN wins, unless it `compares` as an `Extreme` op may."""
    chosen = x.b.apply(kind, x, leader)
    return x.b.select(x.ne(x), x, chosen) if x.type.kind == "f" and not compares else chosen


def _truncated(x: Value, y: Value) -> tuple[Value, Value]:
    """Integer quotient and remainder, both 0 for a divisor of 0. The machine never sees 0 or -1."""
    b = x.b
    if x.type.kind == "u":
        divisor = y.max(1)
        return b.select(y.eq(0), 0, x / divisor), x % divisor
    awkward = y.eq(0) | y.eq(-1)
    divisor = b.select(awkward, 1, y)
    return b.select(awkward, x * y, x / divisor), x % divisor


def _floored(x: Value, y: Value) -> tuple[Value, Value]:
    """Python's divmod, with NumPy's results for a divisor of 0."""
    b, is_float = x.b, x.type.kind == "f"
    if is_float:
        remainder = b.apply("fmod", x, y)
        quotient = (x - remainder) / y
    else:
        quotient, remainder = _truncated(x, y)
    if x.type.kind != "u":
        overshot = remainder.ne(0) & ((remainder < 0) ^ (y < 0))
        quotient = b.select(overshot, quotient - 1, quotient)
        remainder = b.select(overshot, remainder + y, remainder)
    if is_float:
        below = b.apply("floor", quotient)
        quotient = b.select(y.eq(0), x / y, b.select(quotient - below > 0.5, below + 1, below))
    return quotient, remainder


def _power(op: GraphOp, x: Value, y: Value) -> Value:
    b = x.b
    if x.type.kind == "f":
        return b.apply("pow", x, y)
    result, square, bits = b.var(b.const(1, x.type), "power"), b.var(x, "square"), b.var(y.max(0), "bits")
    for _ in b.loop(x.type.bits):
        result.set(b.select((bits.get() & 1).ne(0), result.get() * square.get(), result.get()))
        square.set(square.get() * square.get())
        bits.set(bits.get() >> 1)
    return result.get()


def _shift(kind: str, x: Value, count: Value) -> Value:
    last = x.type.bits - 1
    emptied = x >> last if kind == "shr" and x.type.kind == "i" else 0
    return x.b.select((count & last).eq(count), x.b.apply(kind, x, count & last), emptied)


def _cast(op: GraphOp, x: Value) -> Value:
    b = x.b
    if op.output.dtype == bool:
        return x.ne(0)
    if x.type.kind != "f" or op.output.is_float:
        return x.to(stored_type(op.output))
    signed = b.select((x >= -(2.0**63)) & (x < 2.0**63), x, 0).to(I64)
    if op.output.dtype.itemsize < 8 and x.type.bits == 32:  # its floats from 2**63 on have no low bits
        return signed
    return signed | b.select((x >= 2.0**63) & (x < 2.0**64), x, 0).to(U64).to(I64)


def _gelu(op: functions.Gelu, x: Value) -> Value:
    if op.approximate:
        return x * 0.5 * (1 + tanh(op.TANH_FACTOR * (x + op.TANH_CUBIC * x * x * x)))
    return x * 0.5 * (1 + coarse_erf(x * math.sqrt(0.5)))


def _abs(op: GraphOp, x: Value) -> Value:
    return x.b.apply("fabs", x) if x.type.kind == "f" else x.b.select(x < 0, -x, x)


def _library(name: str) -> Formula:
    return lambda op, *operands: operands[0].b.apply(name, *operands)


_FORMULAS: dict[type[Any], Formula] = {
    **{kind: _library(name) for name, kind in functions.LIBRARY.items()},
    functions.LIBRARY["exp"]: lambda op, x: exp(x),
    basic.Add: lambda op, x, y: x + y,
    basic.Sub: lambda op, x, y: x - y,
    basic.Mul: lambda op, x, y: x * y,
    basic.Logistic: lambda op, x: 1 / (1 + exp(-x)),
    basic.Tanh: lambda op, x: tanh(x),
    basic.HardSwish: lambda op, x: x * clamp(x + 3, 0, 6) / 6,
    basic.LeakyRelu: lambda op, x: x.b.select(x > 0, x, x * op.alpha),
    functions.Neg: lambda op, x: -x,
    functions.Abs: _abs,
    functions.Sign: lambda op, x: x.b.select(x > 0, 1, x.b.select(x < 0, -1, x)),
    functions.Rsqrt: lambda op, x: 1 / x.b.apply("sqrt", x),
    functions.Silu: lambda op, x: x / (1 + exp(-x)),
    functions.Gelu: _gelu,
    functions.HardSigmoid: lambda op, x: clamp(x * op.alpha + op.beta, 0, 1),
    functions.Elu: lambda op, x: x.b.select(x > 0, x, x.b.apply("expm1", x) * op.alpha),
    functions.Softplus: lambda op, x: x.max(0) + x.b.apply("log1p", exp(-_abs(op, x))),
    functions.PRelu: lambda op, x, slope: x.b.select(x > 0, x, x * slope),
    functions.Div: lambda op, x, y: x / y if x.type.kind == "f" else _truncated(x, y)[0],
    functions.Fmod: lambda op, x, y: x.b.apply("fmod", x, y) if x.type.kind == "f" else _truncated(x, y)[1],
    functions.FloorDiv: lambda op, x, y: _floored(x, y)[0],
    functions.Mod: lambda op, x, y: _floored(x, y)[1],
    functions.Pow: _power,
    functions.Minimum: lambda op, x, y: extreme("min", x, y, op.compares),
    functions.Maximum: lambda op, x, y: extreme("max", x, y, op.compares),
    functions.Atan2: _library("atan2"),
    functions.Hypot: _library("hypot"),
    functions.CopySign: _library("copysign"),
    logic.Equal: lambda op, x, y: x.eq(y),
    logic.NotEqual: lambda op, x, y: x.ne(y),
    logic.Less: lambda op, x, y: x < y,
    logic.LessEqual: lambda op, x, y: x <= y,
    logic.And: lambda op, x, y: x & y,
    logic.Or: lambda op, x, y: x | y,
    logic.Xor: lambda op, x, y: x ^ y,
    logic.Not: lambda op, x: x ^ (1 if op.output.dtype == bool else -1),
    logic.ShiftLeft: lambda op, x, count: _shift("shl", x, count),
    logic.ShiftRight: lambda op, x, count: _shift("shr", x, count),
    logic.Select: lambda op, condition, x, y: x.b.select(condition.ne(0), x, y),
    logic.Cast: _cast,
}


def has_formula(op: GraphOp) -> bool:
    return type(op) in _FORMULAS


def formula(op: GraphOp, operands: Sequence[Value]) -> Value:
    return _FORMULAS[type(op)](op, *operands)
