"""The cost model. Its one unit is an estimated cycle of the target.

A kernel describes its `Work`, the target has `Prices`, and `Cost` is the one times the other. Kernel
selection, streaming, threads and the report all read a `Cost`.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from irc_compiler.ir.core.types import Array
from irc_compiler.ir.graph.base import GraphOp
from irc_compiler.ir.graph.convert import Quantize
from irc_compiler.ir.graph.linear import DepthwiseConv2D, Linear
from irc_compiler.ir.schedule.rows import is_running_sum


@dataclass(frozen=True, kw_only=True)
class Prices:
    """Cycles for one of each. The defaults are a Cortex-M4's, with newlib and no wait states."""

    mac: float = 1
    depthwise_mac: float = 2
    element: float = 7
    """Loading, finishing and storing one."""
    reduced_element: float = 7
    """Loading one that has no result of its own, as in a pool or a sum."""
    quantized_element: float = 37
    """That takes a division."""
    copy: float = 60
    copied_byte: float = 1.125
    call: float = 70
    """Entering a kernel, and setting up its loops."""
    unpacking: float = 1500
    """Building the tables that unpack weights of under 8 bits."""
    unpacked_weight: float = 1
    column_mac: float = 5
    """Extra, in a depthwise layer one pixel wide: the outputs of a row have nothing to share."""
    running_sum: float = 3
    """Extra, for an element that is added to a sum in memory."""


@dataclass(frozen=True)
class Work:
    """What a kernel does to compute the whole of its op in one call."""

    loop_cycles: float = 0
    """Of the loops that a tuned kernel has counted from its own instructions. They need no price."""
    macs: int = 0
    depthwise_macs: int = 0
    elements: int = 0
    reduced_elements: int = 0
    quantized_elements: int = 0
    copies: int = 0
    copied_bytes: int = 0
    tile_pixels: int = 1
    """How many pixels the micro-kernel takes at once. A call may end in a tile that is not full."""
    missing_pixel: float = 1
    """What a pixel that is missing from a tile costs, as a share of a real one."""

    @classmethod
    def by_size(cls, op: GraphOp) -> Self:
        """For a kernel that has not counted anything."""
        if isinstance(op, Quantize):
            return cls(quantized_elements=op.output.size)
        if _is_depthwise(op):
            return cls(depthwise_macs=op.macs(), elements=op.output.size)
        if op.macs() or not op.operands:
            return cls(macs=op.macs(), elements=op.output.size)
        return cls(elements=op.output.size, reduced_elements=max(op.input.size - op.output.size, 0))

    def cycles(self, prices: Prices) -> float:
        return (
            self.loop_cycles
            + self.macs * prices.mac
            + self.depthwise_macs * prices.depthwise_mac
            + self.elements * prices.element
            + self.reduced_elements * prices.reduced_element
            + self.quantized_elements * prices.quantized_element
            + self.copies * prices.copy
            + self.copied_bytes * prices.copied_byte
        )


@dataclass(frozen=True)
class Cost:
    whole: float
    """Of computing the op in one call."""
    per_call: float
    per_missing_pixel: float
    once_if_split: float
    tile_pixels: int
    row_pixels: int

    @classmethod
    def of(cls, op: GraphOp, work: Work, prices: Prices) -> Self:
        whole, per_call, once = work.cycles(prices), prices.call, 0.0
        if isinstance(op, Linear) and op.packed_bits < 8:
            per_call += prices.unpacking + op.weights.size * prices.unpacked_weight
        images, rows, row_pixels = op.output.shape[:3] if op.output.rank == 4 else (1, 1, 1)
        if _is_depthwise(op) and row_pixels == 1:
            once += op.macs() * prices.column_mac
        if is_running_sum(op):
            once += op.input.size * prices.running_sum
        per_pixel = whole / max(images * rows * row_pixels, 1)
        return cls(whole, per_call, per_pixel * work.missing_pixel, once, work.tile_pixels, row_pixels)

    def extra(self, rows_per_call: Array, *, rings: bool) -> float:
        """The cycles beyond `whole` when the op is computed in several calls. A call of no rows is free.

        With `rings`, rows do not follow one another in memory, so each ends in a tile of its own:

            tiles of 2 pixels, rows of 3      contiguous   [a a][a b][b b]
                                              in a ring    [a a][a -][b b][b -]
        """
        if self.row_pixels % self.tile_pixels == 0:
            missing = 0
        elif rings:
            missing = rows_per_call.sum() * (-self.row_pixels % self.tile_pixels)
        else:
            missing = (-rows_per_call * self.row_pixels % self.tile_pixels).sum()
        calls = np.count_nonzero(rows_per_call)
        return float(calls * self.per_call + missing * self.per_missing_pixel + self.once_if_split)


def _is_depthwise(op: GraphOp) -> bool:
    """With one input channel it is computed as an ordinary convolution."""
    return isinstance(op, DepthwiseConv2D) and op.input.shape[3] > 1
