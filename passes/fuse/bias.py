"""Added constants into the bias of the linear op before them."""

from dataclasses import dataclass

import numpy as np
from xdsl.ir import SSAValue

from irc_compiler.ir.graph.base import Constant, constant_of
from irc_compiler.ir.graph.elementwise import Add, Additive
from irc_compiler.ir.types import Array
from irc_compiler.passes.fuse.accumulator import raw_sum
from irc_compiler.passes.rewriting import Rewrite, RulePass, rule


@rule(Additive)
def constant_into_bias(op: Additive, rewrite: Rewrite) -> SSAValue | None:
    """add (conv2d %x, %w, %b), %c {clamp = c}   =>   conv2d %x, %w, constant(%b + %c) {clamp = c}

    Sums of int32 wrap, so their order does not matter. In float it may move the last bit.
    """
    a, b = op.operands
    if isinstance(op, Add) and isinstance(a.owner, Constant):
        a, b = b, a
    linear, term = raw_sum(a), constant_of(b)
    if linear is None or term is None or linear.output.shape != op.output.shape:
        return None
    bias, per_channel = linear.constant_bias(), _per_channel(term)
    if bias is None or per_channel is None:
        return None
    rewrite.layer = linear.layer or op.layer
    total = rewrite.constant(op.compute(bias, per_channel))
    return rewrite.rebuild(linear, [*linear.operands[:2], total], op.output, clamp=op.clamp)


def _per_channel(term: Array) -> Array | None:
    """The last axis of `term`, if it varies along no other."""
    rows = term.reshape(-1, term.shape[-1] if term.ndim else 1)
    return np.asarray(rows[0]) if (rows == rows[0]).all() else None


@dataclass(frozen=True)
class FuseBias(RulePass):
    """Fold a constant that is added to, or taken from, each channel of raw sums into their bias."""

    name = "fuse-bias"
    rules = (constant_into_bias,)
