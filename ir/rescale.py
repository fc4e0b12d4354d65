"""Requantisation: from an int32 accumulator to a stored value."""

from dataclasses import dataclass

import numpy as np

from irc_compiler.ir.fixed_point import multiply_by_quantized, quantize_multiplier, round_half_away, wrap32
from irc_compiler.ir.types import Array

ROUNDINGS = ("tflite", "half_even", "half_away")
"""`tflite` is TensorFlow Lite Micro's integer arithmetic. The others compute in float32 and round once."""


@dataclass(frozen=True)
class Rescale:
    """clamp(round(accumulator * multiplier) + zero_point), with one multiplier per channel."""

    multipliers: Array
    rounding: str
    zero_point: int
    low: int
    high: int
    split: tuple[Array, Array] | None = None
    """Mantissas and shifts, where the reference does not normalise them: that changes the rounding."""

    def fixed_point(self) -> tuple[Array, Array]:
        return self.split or quantize_multiplier(self.multipliers)

    def __call__(self, accumulators: Array) -> Array:
        """Channels are along the last axis. The result is int64."""
        if self.rounding == "tflite":
            scaled = wrap32(multiply_by_quantized(accumulators, *self.fixed_point()) + self.zero_point)
        else:
            product = accumulators.astype(np.float32) * self.multipliers.astype(np.float32)
            rounded = np.rint(product) if self.rounding == "half_even" else round_half_away(product)
            scaled = rounded.astype(np.float64) + self.zero_point
        return np.clip(scaled, self.low, self.high).astype(np.int64)
