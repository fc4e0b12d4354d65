"""Exponentials on float32 vectors, where libm would be called once for each lane. Other types call libm."""

import math
from collections.abc import Sequence

from irc_compiler.ir.loop.types import F32, I32
from irc_compiler.ir.loop.values import Value
from irc_compiler.passes.codegen.epilogue.requantize import clamp

_ROUNDER = 1.5 * 2**23
_LN2_HIGH = 0.693359375
"""Has few bits, so that its product with a whole exponent is exact."""
# Abramowitz and Stegun 7.1.26, which is within 1.5e-7 of erf.
_ERF_P, _ERF_SERIES = 0.3275911, (0.254829592, -0.284496736, 1.421413741, -1.453152027, 1.061405429)


def _is_float32_vector(x: Value) -> bool:
    return x.type.scalar == F32 and x.type.lanes > 1


def _polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    total = x.b.const(coefficients[-1], x.type)
    for coefficient in reversed(coefficients[:-1]):
        total = x.b.apply("muladd", total, x, coefficient)
    return total


def exp(x: Value) -> Value:
    """2**n * exp(r) with |r| <= ln(2) / 2, by Taylor's series."""
    if not _is_float32_vector(x):
        return x.b.apply("exp", x)
    x = clamp(x, -104, 89)
    shifted = x * (1 / math.log(2)) + _ROUNDER
    whole = shifted - _ROUNDER
    rest = x - whole * _LN2_HIGH - whole * (math.log(2) - _LN2_HIGH)
    result = _polynomial(rest, [1 / math.factorial(k) for k in range(8)])
    power = shifted.bitcast(I32.x(x.type.lanes)) - x.b.const(_ROUNDER, F32).bitcast(I32)
    for half in (power >> 1, power - (power >> 1)):  # in two steps, to reach zero and infinity rightly
        result *= ((half + 127) << 23).bitcast(x.type)
    return result


def tanh(x: Value) -> Value:
    b = x.b
    if not _is_float32_vector(x):
        return b.apply("tanh", x)
    size = b.apply("fabs", x)
    near_zero = x * _polynomial(x * x, [1, -1 / 3, 2 / 15, -17 / 315, 62 / 2835])
    return b.select(size < 0.25, near_zero, b.apply("copysign", 1 - 2 / (exp(size * 2) + 1), x))


def coarse_erf(x: Value) -> Value:
    """Its error is small beside 1, but not beside erf(x) near zero."""
    b = x.b
    if not _is_float32_vector(x):
        return b.apply("erf", x)
    t = 1 / (1 + b.apply("fabs", x) * _ERF_P)
    return b.apply("copysign", 1 - t * _polynomial(t, _ERF_SERIES) * exp(-x * x), x)
