"""Gradients of functions of two operands, and of matrix products."""

from collections.abc import Callable

from irc_compiler.ir.graph.base import GraphOp
from irc_compiler.ir.graph.elementwise import Add, Mul, Sub
from irc_compiler.ir.graph.fixed import FixedBinary
from irc_compiler.ir.graph.functions import Div, Maximum, Minimum, Pow, PRelu
from irc_compiler.ir.graph.logic import Select
from irc_compiler.ir.graph.products import MatMul
from irc_compiler.passes.training.rules.clamps import FLOAT_FORMS
from irc_compiler.passes.training.rules.table import gradient
from irc_compiler.passes.training.rules.terms import Term

Partial = Callable[[Term, Term, Term], Term]


def _if_less(g: Term, a: Term, b: Term) -> Term:
    """A tie shares the gradient equally, as in PyTorch."""
    return g.where(a < b, (g * 0.5).where(a <= b))


PARTIALS: dict[type[GraphOp], tuple[Partial, Partial]] = {
    Add: (lambda g, a, b: g, lambda g, a, b: g),
    Sub: (lambda g, a, b: g, lambda g, a, b: -g),
    Mul: (lambda g, a, b: g * b, lambda g, a, b: g * a),
    Div: (lambda g, a, b: g / b, lambda g, a, b: -(g * a / (b * b))),
    Minimum: (_if_less, lambda g, a, b: _if_less(g, b, a)),
    Maximum: (lambda g, a, b: _if_less(g, b, a), _if_less),
    PRelu: (lambda g, a, b: g.where(a > 0, g * b), lambda g, a, b: (g * a).where(a <= 0)),
    Pow: (
        lambda g, a, b: g * b * a.apply(Pow, b - 1),
        lambda g, a, b: (g * a.apply(Pow, b) * a.call("log")).where(a > 0),
    ),
}
"""The gradients of the first operand and of the second, from the result's and both real operands."""


@gradient(*PARTIALS, FixedBinary)
def binary(op: GraphOp, g: Term, index: int) -> Term:
    kind = FLOAT_FORMS[op.function] if isinstance(op, FixedBinary) else type(op)
    a, b = (g.of(operand).real() for operand in op.operands)
    return PARTIALS[kind][index](g, a, b)


@gradient(Select)
def select(op: Select, g: Term, index: int) -> Term:
    condition = g.of(op.operands[0])
    return g.where(condition) if index == 1 else g.of(0).where(condition, g)


def _swapped(matrices: Term) -> Term:
    *batch, rows, columns = range(matrices.spec.rank)
    return matrices.transpose(*batch, columns, rows)


@gradient(MatMul)
def matmul(op: MatMul, g: Term, index: int) -> Term:
    other = g.of(op.operands[1 - index]).real()
    if index == 0:
        return g.apply(MatMul, other, transposed=not op.transposed)
    return _swapped(g).apply(MatMul, other) if op.transposed else _swapped(other).apply(MatMul, g)
