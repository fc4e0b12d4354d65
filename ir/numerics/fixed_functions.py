"""Transcendental functions in the fixed-point arithmetic of gemmlowp, which TensorFlow Lite uses.

Values are int32 held in int64 arrays. Qn has n integer bits and 31 - n fractional bits.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from irc_compiler.ir.core.types import Array
from irc_compiler.ir.numerics.fixed_point import doubling_high_mul, rounding_shift_right, wrap32

ONE = (1 << 31) - 1
"""As near to 1 as Q0 gets."""
RECIPROCAL_GUESS = round(48 / 17 * 2**29), round(-32 / 17 * 2**29)
"""Intercept and slope, in Q2, of the line nearest to 1 / d for d in [1/2, 1]."""
NEWTON_STEPS = 3


def _q0(real: float) -> int:
    return round(real * 2**31)


def saturating_shift_left(x: ArrayLike, count: int, bits: int = 32) -> Array:
    limit = 1 << bits - 1
    return np.asarray(np.clip(np.asarray(x, np.int64) << min(count, bits - 1), -limit, limit - 1))


def input_radius(integer_bits: int, shift: int) -> int:
    """The largest input that, shifted left by `shift`, is sure to fit Q`integer_bits`."""
    return math.floor(math.ldexp((1 << integer_bits) - 1, 31 - integer_bits - shift))


def _exp_of_last_quarter(a: Array) -> Array:
    """exp on [-1/4, 0), Q0 to Q0: four terms of the Taylor series around -1/8."""
    x = a + (1 << 28)
    square = doubling_high_mul(x, x)
    cube, fourth = doubling_high_mul(square, x), doubling_high_mul(square, square)
    highest = doubling_high_mul(rounding_shift_right(fourth, 2) + cube, _q0(1 / 3))
    centre = _q0(math.exp(-1 / 8))
    return centre + doubling_high_mul(centre, x + rounding_shift_right(highest + square, 1))


def exp_of_negative(a: Array, integer_bits: int) -> Array:
    """exp(a) in Q0, for a <= 0 with at most five integer bits."""
    quarter = 1 << 29 - integer_bits
    fraction = (a & quarter - 1) - quarter
    result = _exp_of_last_quarter(saturating_shift_left(fraction, integer_bits))
    quarters = (fraction - a) // quarter
    for bit in range(integer_bits + 2):  # each set bit of what remains is one constant factor
        scaled = doubling_high_mul(result, _q0(math.exp(-(2.0 ** (bit - 2)))))
        result = np.where(quarters >> bit & 1, scaled, result)
    return np.where(a == 0, ONE, result)


def _two_over_one_plus(a: Array) -> Array:
    """2 / (1 + a) in Q2, for a in [0, 1) in Q0, by Newton's method."""
    half = (a + ONE + 1) >> 1
    intercept, slope = RECIPROCAL_GUESS
    x = intercept + doubling_high_mul(half, slope)
    for _ in range(NEWTON_STEPS):
        error = (1 << 29) - doubling_high_mul(half, x)
        x = x + saturating_shift_left(doubling_high_mul(x, error), 2)
    return x


def one_over_one_plus(a: Array) -> Array:
    """1 / (1 + a) for a in [0, 1), Q0 to Q0."""
    return saturating_shift_left(_two_over_one_plus(a), 1)


def reciprocal(x: Array, integer_bits: int) -> tuple[Array, Array]:
    """(mantissa in Q0, exponent) with 1 / x = mantissa / 2**exponent. x is read as unsigned and not 0."""
    unsigned = x & 0xFFFFFFFF
    leading_zeros = 32 - np.frexp(unsigned.astype(np.float64))[1].astype(np.int64)
    return one_over_one_plus((unsigned << leading_zeros) - (1 << 31)), integer_bits - leading_zeros


def logistic(a: Array, integer_bits: int) -> Array:
    """1 / (1 + exp(-a)) in Q0."""
    upper = one_over_one_plus(exp_of_negative(-np.abs(a), integer_bits))
    return np.where(a == 0, 1 << 30, np.where(a > 0, upper, ONE - upper))


def tanh(a: Array, integer_bits: int) -> Array:
    """tanh(a) in Q0, as (1 - e) / (1 + e) with e = exp(-2|a|). One more integer bit doubles a."""
    e = exp_of_negative(-np.abs(a), integer_bits + 1)
    return wrap32(np.sign(a) * saturating_shift_left(_two_over_one_plus(e) - (1 << 29), 2))
