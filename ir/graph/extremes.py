"""What the ops that pick a largest or smallest value make of NaN."""

import numpy as np

from irc_compiler.ir.core.properties import Choice
from irc_compiler.ir.core.types import Array
from irc_compiler.ir.graph.base import GraphOp


class Extreme(GraphOp):
    """Trait: picks the largest or the smallest value. A NaN wins, as in NumPy and PyTorch.

    With `nans = compare`, as in TensorFlow Lite, a value takes the lead only by comparing better than the
    leader, so a NaN neither takes nor loses it. The lead starts with the worst finite number, unless the op
    says otherwise.
    """

    nans = Choice("win", "compare")

    @property
    def compares(self) -> bool:
        return self.nans == "compare" and self.input.is_float

    def first_leader(self, largest: bool) -> float:
        low, high = self.input.range
        if self.compares:
            high = float(np.finfo(self.input.dtype).max)
            low = -high
        return low if largest else high

    def contenders(self, x: Array, largest: bool) -> Array:
        """x, with the first leader in place of the values that cannot beat it."""
        return (np.fmax if largest else np.fmin)(x, self.first_leader(largest)) if self.compares else x
