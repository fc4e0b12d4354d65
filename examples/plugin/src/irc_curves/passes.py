"""The passes of the `curves` dialect."""

import math
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.func import FuncOp
from xdsl.rewriter import Rewriter

from irc_compiler.embed import (
    FunctionPass,
    GraphBuilder,
    OpError,
    emit_remark,
    emit_warning,
    get_analysis,
    option,
    tensor_type,
)

from .dialect import Polynomial
from .magnitudes import Magnitudes


def _polynomials(function: FuncOp) -> list[Polynomial]:
    return [op for op in function.walk() if isinstance(op, Polynomial)]


@dataclass(frozen=True)
class CheckCurves(FunctionPass):
    """Warn of polynomials that may overflow."""

    name = "check-curves"
    preserves = "all"  # it changes nothing, so the next pass finds Magnitudes in the cache

    def apply_to_function(self, ctx: Context, function: FuncOp) -> None:
        magnitudes = get_analysis(Magnitudes, function)
        for op in _polynomials(function):
            if math.isinf(magnitudes[op.input]):
                emit_warning(op, "nothing bounds the input, so this may overflow")


@dataclass(frozen=True)
class LowerCurves(FunctionPass):
    """Turn polynomials into graph ops, by Horner's rule.

    polynomial %x [a, b, c]   =>   add (mul (add (mul %x, c), b), %x), a
    """

    name = "lower-curves"
    tolerance: float = option(0.0, "drop the highest terms while together they stay below this")
    max_degree: int | None = option(None, "refuse a polynomial that is still of a higher degree")

    def apply_to_function(self, ctx: Context, function: FuncOp) -> None:
        magnitudes = get_analysis(Magnitudes, function)
        # The analysis describes the function as it is now, so decide everything before changing anything.
        degrees = {op: self._degree(op, magnitudes.terms(op)) for op in _polynomials(function)}
        for op, degree in degrees.items():
            _lower(op, degree)

    def _degree(self, op: Polynomial, terms: list[float]) -> int:
        degree = written = len(terms) - 1
        while degree > 1 and sum(terms[degree:]) < self.tolerance:
            degree -= 1
        if degree < written:
            emit_remark(op, f"degree {written} became {degree}")
        if self.max_degree is not None and degree > self.max_degree:
            raise OpError(op, f"degree {degree} is above the limit of {self.max_degree}")
        return degree


def _lower(op: Polynomial, degree: int) -> None:
    graph = GraphBuilder(before=op)
    first, *middle, last = (
        graph.constant(coefficient, tensor_type([]))
        for coefficient in op.coefficients.get_values()[: degree + 1]
    )
    total = graph.op("graph.mul", op.input, last)
    for coefficient in reversed(middle):
        total = graph.op("graph.mul", graph.op("graph.add", total, coefficient), op.input)
    Rewriter.replace_op(op, [], [graph.op("graph.add", total, first)])
