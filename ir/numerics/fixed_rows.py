"""TensorFlow Lite's fixed-point inverse square root and logarithm, which are needed once for each row.

They have no branches, and use only operators and the `select` that they are given. So one definition serves
int64 arrays, with `np.where`, and int64 values of the loop IR. Qn has n integer bits and 31 - n others.
"""

import math
from collections.abc import Callable
from typing import Any

from irc_compiler.ir.numerics.fixed_functions import NEWTON_STEPS, ONE, RECIPROCAL_GUESS

Wide = Any
"""An int64 array or loop value that holds an int32."""
Select = Callable[..., Wide]

_ROOT_STEPS = 5
_FOURTH_ROOT_OF_TWO = 2**0.25


def _q0(real: float) -> int:
    return round(real * 2**31)


def _times(a: Wide, b: Wide) -> Wide:
    return (a * b + (1 << 30)) >> 31


def _saturated(x: Wide, select: Select) -> Wide:
    return select(x > ONE, ONE, x)


def _normalized(x: Wide, bits: int, steps: tuple[int, ...], select: Select) -> tuple[Wide, Wide]:
    """x shifted left by each of `steps` that keeps it under 2**bits, and by how much in all."""
    count = x * 0
    for step in steps:
        fits = x < 1 << bits - step
        x, count = select(fits, x << step, x), select(fits, count + step, count)
    return x, count


def inverse_square_root(x: Wide, select: Select) -> tuple[Wide, Wide]:
    """(mantissa in Q0, exponent) with 1 / sqrt(x) = mantissa / 2**exponent. 0 counts as 1."""
    large = x >= 1 << 29
    scaled, raised = _normalized(select(large, x >> 2, x), 29, (16, 8, 4, 2), select)
    exponent = select(large, raised + 12, 11 - (raised >> 1))
    half, estimate = ((scaled >> 1) + 1) >> 1, x * 0 + (1 << 28)
    for _ in range(_ROOT_STEPS):  # Newton's method in Q3
        cube = _saturated(_times(_times(estimate, estimate), estimate) << 6, select)
        estimate = _saturated((_times(estimate, 3 << 27) - _times(half, cube)) << 3, select)
    mantissa = _times(estimate, _q0(math.sqrt(0.5))) << select(exponent < 0, -exponent, 0)
    return select(x <= 1, ONE, mantissa), select(exponent < 0, 0, exponent)


def _one_over_one_plus(a: Wide, select: Select) -> Wide:
    half, (intercept, slope) = (a + (ONE + 1)) >> 1, RECIPROCAL_GUESS
    estimate = _times(half, slope) + intercept
    for _ in range(NEWTON_STEPS):
        estimate = estimate + (_times(estimate, (1 << 29) - _times(half, estimate)) << 2)
    return _saturated(estimate << 1, select)


def logarithm(x: Wide, select: Select) -> Wide:
    """log(x) in Q5, for x >= 1 in Q12: a power of sqrt(2) is taken out, and the rest is a ratio of cubics."""
    root_half, centre, steps = _q0(math.sqrt(0.5)), _q0(1 / _FOURTH_ROOT_OF_TWO), (16, 8, 4, 2, 1)
    full, headroom = _normalized(x, 31, steps, select)
    _, lowered_headroom = _normalized(_times(x, root_half), 31, steps, select)
    first, second = _times(full, root_half) << 1, x << lowered_headroom
    rest = _saturated(select(first < second, first, second), select)
    # In Q6.
    power, other = ((11 - headroom) << 25) + (1 << 23), ((12 - lowered_headroom) << 25) - (1 << 23)
    power = select(power > other, power, other)

    middle, offset = (rest + (centre + 1)) >> 1, (rest - centre) << 1
    square = _times(offset, offset)
    above = _times(offset, rest) + _times(_times(offset, square), _q0(11 / 240 * _FOURTH_ROOT_OF_TWO))
    factor = offset + _times(square, _q0(_FOURTH_ROOT_OF_TWO / 20))
    factor = factor + _q0(2 / _FOURTH_ROOT_OF_TWO - _FOURTH_ROOT_OF_TWO)
    below = _times(middle, factor) + _times(offset, _q0(_FOURTH_ROOT_OF_TWO / 4))
    above = (above + 32 + (above >> 63)) >> 6
    return (_times(power, _q0(math.log(2))) + _times(above, _one_over_one_plus(below, select))) << 1
