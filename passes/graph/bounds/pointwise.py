"""Ops that can be run on a list of every value that their operand may hold."""

from collections.abc import Sequence

import numpy as np
from xdsl.ir import SSAValue

from irc_compiler.ir.core.types import Array
from irc_compiler.ir.graph.base import Elementwise, GraphOp, constant_of
from irc_compiler.ir.graph.elementwise import Table
from irc_compiler.ir.graph.indexing import Gather


def pointwise_operands(op: object) -> list[SSAValue] | None:
    """The operands that are read element by element, if the op is such a function of plain values."""
    if not isinstance(op, Elementwise | Gather) or any(spec.quant for spec in (*op.inputs, op.output)):
        return None
    if not isinstance(op, Table | Gather):
        return list(op.operands)
    table, index = op.operands if isinstance(op, Gather) else reversed(op.operands)
    entries = constant_of(table)
    return [index] if entries is not None and entries.ndim == 1 else None


def run_pointwise(op: GraphOp, arrays: Sequence[Array]) -> Array:
    """With one array for each of `pointwise_operands`, in any shapes that broadcast."""
    if isinstance(op, Table | Gather):
        place = int(isinstance(op, Table))
        entries = constant_of(op.operands[place])
        assert entries is not None
        arrays = [*arrays[:place], entries, *arrays[place:]]
    with np.errstate(all="ignore"):
        return np.asarray(op.evaluate(*arrays)).astype(op.output.dtype)


def uniform_constant(value: SSAValue) -> Array | None:
    """The one element that a constant repeats. Zeros of different sign count as different."""
    array = constant_of(value)
    if array is None:
        return None
    bits = array.reshape(-1).view(f"u{array.itemsize}")
    return np.asarray(array.flat[0]) if (bits == bits[0]).all() else None
