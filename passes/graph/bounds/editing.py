"""Replacing ops one by one, in an order of the pass's own choosing."""

from xdsl.ir import SSAValue
from xdsl.pattern_rewriter import PatternRewriter

from irc_compiler.ir.core.types import DType, spec_of
from irc_compiler.ir.graph.base import GraphOp
from irc_compiler.ir.graph.bounds import MEASURED, PROVED
from irc_compiler.ir.graph.builder import GraphBuilder
from irc_compiler.ir.graph.logic import Cast
from irc_compiler.passes.graph.rewriting import Rewrite


def rewrite_before(op: GraphOp) -> Rewrite:
    return Rewrite(PatternRewriter(op), op)


def converted(b: GraphBuilder, x: SSAValue, dtype: DType) -> SSAValue:
    return x if spec_of(x).dtype == dtype else b.add(Cast, x, element=dtype)


def inherit_bounds(value: SSAValue, op: GraphOp) -> None:
    """`value` holds the same numbers as the op's result, so it takes over what is known of them."""
    if isinstance(value.owner, GraphOp):
        for name in op.attributes.keys() & {MEASURED, PROVED}:
            value.owner.attributes.setdefault(name, op.attributes[name])
