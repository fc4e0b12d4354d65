"""A rough model of what streaming costs in time and in code. It counts cycles of a Cortex-M4."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from irc_compiler.ir.core.types import Array
from irc_compiler.ir.graph.base import GraphOp
from irc_compiler.ir.graph.linear import Conv2D, DepthwiseConv2D, Linear
from irc_compiler.ir.schedule.rows import is_running_sum
from irc_compiler.passes.codegen.target import Target

_PER_MAC, _PER_DEPTHWISE_MAC, _PER_RESULT = 1.0, 2.0, 7
_PER_CALL = 70
_HOST_CALL_FACTOR = 40
"""Host kernels do that much more in a cycle, and work best on bands of many rows."""
_PIXEL_TILES = {True: (2, 0.4), False: (4, 1.0)}
"""With and without DSP: how many pixels a product takes at once, and what a missing one costs, in pixels."""
_PER_COLUMN_MAC = 5
"""An image one pixel wide has nothing to share between a row's outputs."""
_PER_UNPACKING = 1500
_PER_RUNNING_SUM = 3
CYCLES_PER_CODE_BYTE = 0.5
"""The rate at which flash is traded for time."""
_CODE_BYTES = 120
"""Of a streamed op's call. Its timetable takes one more for each tick."""


@dataclass(frozen=True)
class OpCost:
    whole: float
    """Of running the op in one call."""
    per_call: float
    tile: int
    per_missing_pixel: float
    once: float
    width: int

    @classmethod
    def of(cls, op: GraphOp, target: Target) -> Self:
        depthwise = isinstance(op, DepthwiseConv2D) and op.input.shape[3] > 1
        whole = op.macs() * (_PER_DEPTHWISE_MAC if depthwise else _PER_MAC)
        whole += _PER_RESULT * max(op.output.size, op.input.size if op.operands and not op.macs() else 0)
        per_call: float = _PER_CALL * (_HOST_CALL_FACTOR if target.backend == "llvm" else 1)
        if isinstance(op, Linear) and op.packed_bits < 8:
            per_call += _PER_UNPACKING + op.weights.size
        width = op.output.shape[2] if op.output.rank == 4 else 1
        tile, share = _PIXEL_TILES[target.has("dsp")]
        missing = share * op.weights.size if isinstance(op, Conv2D) else 0
        once = _PER_COLUMN_MAC * op.macs() if depthwise and width == 1 else 0
        once += _PER_RUNNING_SUM * op.input.size if is_running_sum(op) else 0
        return cls(whole, per_call, tile, missing, once, width)

    def extra(self, done: Array, rings: bool) -> float:
        """What the op costs beyond `whole`, given its column of a timetable. No tile spans rows of a ring."""
        rows = np.diff(done)
        missing = done[-1] * (-self.width % self.tile) if rings else (-rows * self.width % self.tile).sum()
        code = CYCLES_PER_CODE_BYTE * (_CODE_BYTES + len(done))
        return float(
            np.count_nonzero(rows) * self.per_call + missing * self.per_missing_pixel + self.once + code
        )
