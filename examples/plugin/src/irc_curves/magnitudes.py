"""An analysis: how large each value can be."""

import math

from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from irc_compiler.embed import properties_of

from .dialect import Polynomial


class Magnitudes:
    """`magnitudes[value]` bounds the size of a float value's elements. It is infinite if nothing is known."""

    def __init__(self, function: FuncOp) -> None:
        self._bounds: dict[SSAValue, float] = {}
        for op in function.walk():
            self._bounds.update(dict.fromkeys(op.results, self._bound_of(op)))

    def __getitem__(self, value: SSAValue) -> float:
        return self._bounds.get(value, math.inf)

    def terms(self, op: Polynomial) -> list[float]:
        """A bound on each term of the polynomial."""
        sizes, power = [], 1.0
        for coefficient in op.coefficients.get_values():
            sizes.append(abs(coefficient) * power if coefficient else 0.0)
            power *= self[op.input]
        return sizes

    def _bound_of(self, op: Operation) -> float:
        if isinstance(op, Polynomial):
            return sum(self.terms(op))
        if op.name in ("graph.tanh", "graph.logistic"):
            return 1.0
        if op.dialect_name() == "graph" and "clamp" in (properties := properties_of(op)):
            return float(max(map(abs, properties["clamp"])))
        return math.inf
