"""Chains of ops that only move elements, compared by what they do and not by how they are spelt."""

from collections.abc import Sequence

import numpy as np
from xdsl.ir import SSAValue

from irc_compiler.ir.core.types import Array
from irc_compiler.ir.graph.base import GraphOp
from irc_compiler.ir.graph.indexing import Broadcast, Slice
from irc_compiler.ir.graph.reduce import Sum
from irc_compiler.ir.graph.shape import Reshape, Transpose


def moves_before(value: SSAValue) -> list[GraphOp]:
    """The ops that give the value by moving elements, as a sum of one term does too, in running order."""
    moves: list[GraphOp] = []
    while isinstance(op := value.owner, Reshape | Transpose | Broadcast | Slice | Sum):
        if isinstance(op, Sum) and op.count > 1:
            break
        moves.append(op)
        value = op.operands[0]
    return moves[::-1]


def origins(moves: Sequence[GraphOp], size: int) -> Array:
    """For each element of the chain's result, in order, its index among the `size` that go in."""
    indices: Array = np.arange(size, dtype=np.int32)
    for op in moves:
        if isinstance(op, Transpose | Broadcast | Slice):
            indices = op.evaluate(indices.reshape(op.input.shape))
    return indices.reshape(-1)


def only_reshapes(moves: Sequence[GraphOp]) -> bool:
    """Whether a chain of one op or more keeps every element, in its order."""
    size = moves[0].input.size
    return moves[-1].output.size == size and is_in_order(origins(moves, size))


def is_in_order(indices: Array) -> bool:
    return np.array_equal(indices.reshape(-1), np.arange(indices.size))
