"""Clamps into the ops before them."""

from dataclasses import dataclass

from xdsl.ir import SSAValue

from irc_compiler.ir.graph.base import Clamped, GraphOp
from irc_compiler.ir.graph.elementwise import Clamp
from irc_compiler.passes.graph.clamps import clamp_in_turn
from irc_compiler.passes.graph.rewriting import Rearrangement, Rewrite, RulePass, private_producer, rule


@rule(Clamp)
def clamp_into_producer(op: Clamp, rewrite: Rewrite) -> SSAValue | None:
    """clamp (reshape (dense %x, %w)) {clamp = [0, 6]}   =>   reshape (dense %x, %w {clamp = [0, 6]})"""
    between: list[GraphOp] = []
    producer = private_producer(op.operands[0], GraphOp)
    while isinstance(producer, Rearrangement):
        between.append(producer)
        producer = private_producer(producer.operands[0], GraphOp)
    if not isinstance(producer, Clamped):
        return None
    value = rewrite.rebuild(producer, clamp=clamp_in_turn(producer.bounds, op.bounds))
    for move in reversed(between):
        value = rewrite.rebuild(move, [value])
    return value


@dataclass(frozen=True)
class FuseActivation(RulePass):
    """Fold a clamp, such as a ReLU, into a producer that ends by clamping."""

    name = "fuse-activation"
    rules = (clamp_into_producer,)
