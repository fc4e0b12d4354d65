"""Weights of 2 or 4 bits: codes into a small table of values, packed several to a byte."""

from dataclasses import dataclass

import numpy as np

from irc_compiler.ir.core.types import Array
from irc_compiler.ir.graph.linear import Linear


@dataclass(frozen=True)
class Codebook:
    """The values that a layer's weights take, less their zero point."""

    bits: int
    values: Array
    """2**bits of int32, in rising order. Spare codes repeat the last value."""

    @classmethod
    def of(cls, op: Linear) -> "Codebook | None":
        """None unless the weights are constant and meant to be packed.

        Zero points that differ by channel can need more codes than `packed_bits` gives: 2 bits then
        become 4, and 4 bits become None.
        """
        weights = op.constant_weights() if op.packed_bits < 8 else None
        return None if weights is None else cls.holding(weights, op.packed_bits)

    @classmethod
    def holding(cls, weights: Array, fewest_bits: int) -> "Codebook | None":
        """A uniform one where that takes no more bits, and the two's complement range before any other."""
        used = np.unique(weights).astype(np.int32)
        for bits in range(fewest_bits, 5, 2):
            size = 1 << bits
            for first in (-size // 2, int(used[0])):
                if first <= used[0] and used[-1] < first + size:
                    return cls(bits, np.arange(first, first + size, dtype=np.int32))
            if used.size <= size:
                return cls(bits, np.pad(used, (0, size - used.size), "edge"))
        return None

    @property
    def uniform(self) -> bool:
        """Whether each value is its code plus `values[0]`."""
        return bool((np.diff(self.values) == 1).all())

    def codes(self, weights: Array) -> Array:
        """The uint8 index of each weight. A table may lack zero: padding then takes some other value."""
        return np.minimum(np.searchsorted(self.values, weights), self.values.size - 1).astype(np.uint8)


def pack_bits(codes: Array, bits: int, spread: int = 1) -> Array:
    """Packs the last axis into uint8, filling up with zeros. Earlier codes take the lower bits.

    The codes of one byte lie `spread` apart, so one shift and mask of `spread` bytes gives a run of codes.
    """
    per_byte, outer = 8 // bits, codes.shape[:-1]
    filled = np.pad(codes, [(0, 0)] * len(outer) + [(0, -codes.shape[-1] % (per_byte * spread))])
    fields = filled.astype(np.uint8).reshape(*outer, -1, per_byte, spread)
    shifts = np.arange(0, 8, bits, dtype=np.uint8)[:, None]
    return np.asarray(np.bitwise_or.reduce(fields << shifts, axis=-2)).reshape(*outer, -1)
