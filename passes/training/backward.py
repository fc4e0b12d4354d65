"""Reverse-mode differentiation of one function."""

from collections.abc import Iterator

from xdsl.ir import SSAValue

from irc_compiler.ir.graph.base import GraphOp
from irc_compiler.ir.graph.rowwise import TopIndices
from irc_compiler.ir.types import spec_of
from irc_compiler.passes.training.losses import Objective
from irc_compiler.passes.training.parameters import Parameter
from irc_compiler.passes.training.rules import rule_for
from irc_compiler.passes.training.rules.clamps import through_clamp
from irc_compiler.passes.training.rules.linear import parameter_gradient
from irc_compiler.passes.training.terms import Term


def _carries_gradient(op: GraphOp) -> bool:
    return op.output.dtype != bool and not isinstance(op, TopIndices)


def reaching(ops: list[GraphOp], value: SSAValue) -> list[GraphOp]:
    """The ops that a gradient of `value` can flow back to."""
    reached = {value}
    for op in reversed(ops):
        if op.result in reached and _carries_gradient(op):
            reached.update(op.operands)
    return [op for op in ops if op.result in reached]


def backward(
    ops: list[GraphOp], objective: Objective, parameters: list[Parameter]
) -> Iterator[tuple[Parameter, Term]]:
    """Emit gradients from the last op to the first, only for tensors that depend on a parameter.

    A layer's `parameter_gradient`s come after its input's gradient, so the caller may update at once.
    """
    learning = {parameter.op for parameter in parameters}
    varying: set[SSAValue] = set()
    for op in ops:
        if op in learning or (_carries_gradient(op) and varying.intersection(op.operands)):
            varying.add(op.result)

    gradients = {objective.source: objective.gradient}
    for op in reversed(ops):
        if op.result not in varying or (g := gradients.pop(op.result, None)) is None:
            continue
        g.b.layer = op.layer
        rule, g = rule_for(op), through_clamp(op, g)
        for index, operand in enumerate(op.operands):
            if operand in varying:
                share = rule(op, g, index).sum_to(spec_of(operand).shape)
                gradients[operand] = gradients[operand] + share if operand in gradients else share
        for parameter in parameters:
            if parameter.op is op:
                shape = spec_of(parameter.state).shape
                yield parameter, parameter_gradient(parameter.op, g, parameter.index, shape)
