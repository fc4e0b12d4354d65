"""Canonical forms of slices, gathers and broadcasts."""

import numpy as np
from xdsl.ir import SSAValue

from irc_compiler.ir.core.types import spec_of
from irc_compiler.ir.graph.base import Elementwise, broadcast_shape, constant_of
from irc_compiler.ir.graph.elementwise import Table
from irc_compiler.ir.graph.indexing import Broadcast, Gather, Slice
from irc_compiler.passes.graph.rewriting import Rewrite, rule
from irc_compiler.passes.graph.tabulation import is_uniform


@rule(Slice)
def merge_slices(op: Slice, rewrite: Rewrite) -> SSAValue | None:
    """slice (slice %x {starts = [1], steps = [2]}) {starts = [3], steps = [-1]}   =>   slice %x [7], [-2]"""
    inner = op.operands[0].owner
    if not isinstance(inner, Slice):
        return None
    starts = [a + b * step for a, b, step in zip(inner.starts, op.starts, inner.steps, strict=True)]
    steps = [a * b if n > 1 else 1 for a, b, n in zip(inner.steps, op.steps, op.output.shape, strict=True)]
    return rewrite.rebuild(op, inner.operands, starts=starts, steps=steps)


@rule(Gather)
def gather_of_even_steps(op: Gather, rewrite: Rewrite) -> SSAValue | None:
    """gather %x, constant [1, 3, 5]   =>   slice %x {starts = [1], steps = [2]}, which may then vanish"""
    constant = constant_of(op.operands[1])
    if constant is None:
        return None
    indices = op.resolved(constant).reshape(-1)
    step = int(indices[1] - indices[0]) if len(indices) > 1 else 1
    if step == 0 or (np.diff(indices) != step).any():
        return None
    shape, starts, steps = list(op.input.shape), [0] * op.input.rank, [1] * op.input.rank
    shape[op.axis], starts[op.axis], steps[op.axis] = len(indices), int(indices[0]), step
    picked = rewrite.add(Slice, op.operands[0], shape=tuple(shape), starts=starts, steps=steps)
    return rewrite.reshaped(picked, op.output.shape)


@rule(Broadcast)
def simplify_broadcast(op: Broadcast, rewrite: Rewrite) -> SSAValue | None:
    """broadcast (broadcast %x)   =>   broadcast %x, and one that repeats nothing is a reshape"""
    if op.input.size == op.output.size:
        return rewrite.reshaped(op.operands[0], op.output.shape)
    inner = op.operands[0].owner
    return rewrite.rebuild(op, inner.operands) if isinstance(inner, Broadcast) else None


@rule(Elementwise)
def elementwise_of_broadcast(op: Elementwise, rewrite: Rewrite) -> SSAValue | None:
    """The op broadcasts by itself, or else can work on the smaller tensor.

    add %x, (broadcast %y)   =>   add %x, %y
    tanh (broadcast %y)      =>   broadcast (tanh %y)
    """
    count = 1 if isinstance(op, Table) else len(op.operands)
    read = list(op.operands[:count])
    sources = [x.owner.operands[0] if isinstance(x.owner, Broadcast) else x for x in read]
    if sources == read or not all(map(is_uniform, (*op.inputs, op.output))):
        return None
    shape = broadcast_shape(*(spec_of(source).shape for source in sources))
    value = rewrite.rebuild(op, [*sources, *op.operands[count:]], op.output.with_shape(shape))
    return value if shape == op.output.shape else rewrite.add(Broadcast, value, shape=op.output.shape)


RULES = (merge_slices, gather_of_even_steps, simplify_broadcast, elementwise_of_broadcast)
