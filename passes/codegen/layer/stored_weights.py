"""How a layer's constant weights are kept in flash: a byte or a code each, less an offset for the channel."""

from dataclasses import dataclass

import numpy as np

from irc_compiler.ir.core.types import Array
from irc_compiler.ir.graph.linear import Linear
from irc_compiler.passes.codegen.layer.packing import Codebook


def fits_int8(values: Array) -> bool:
    return bool(values.min() >= -128 and values.max() <= 127)


@dataclass(frozen=True)
class StoredWeights:
    """A weight less its zero point is an int8, less its channel's offset."""

    offsets: Array
    """Zeros, unless the zero points would push the weights beyond int8 or beyond their codebook."""
    codebook: Codebook | None
    """Of the int8 values, if they are packed."""

    @classmethod
    def of(cls, op: Linear) -> "StoredWeights":
        weights, codebook = op.constant_weights(), Codebook.of(op)
        assert weights is not None
        packs_as_is = codebook and codebook.bits == op.packed_bits and fits_int8(codebook.values)
        if packs_as_is or (op.packed_bits >= 8 and fits_int8(weights)):
            return cls(np.zeros(op.channels, np.int32), codebook)
        offsets = np.broadcast_to(op.weights.q.zero_points, op.channels).astype(np.int32)
        offsets -= 128 * (op.weights.dtype == np.uint8)
        if op.packed_bits >= 8:
            return cls(offsets, None)
        return cls(
            offsets, Codebook.holding(np.moveaxis(weights, op.channel_axis, -1) + offsets, op.packed_bits)
        )
