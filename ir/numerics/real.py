"""Between stored values and the float32 values that they stand for."""

import numpy as np

from irc_compiler.ir.core.types import Array, Quant
from irc_compiler.ir.numerics.fixed_point import round_half_away


def dequantize(stored: Array, quant: Quant) -> Array:
    scales, zero_points = quant.broadcast(stored.ndim)
    return np.asarray((stored.astype(np.int64) - zero_points).astype(np.float32) * scales.astype(np.float32))


def quantize(real: Array, quant: Quant, rounding: str) -> Array:
    """Divide in float32, round and saturate, giving int64. NaN becomes the lowest value."""
    scales, zero_points = quant.broadcast(real.ndim)
    steps = real.astype(np.float32) / scales.astype(np.float32)
    rounded = np.rint(steps) if rounding == "half_even" else round_half_away(steps)
    low, high = quant.range
    return np.asarray(np.fmin(np.fmax(rounded.astype(np.float64) + zero_points, low), high), np.int64)
