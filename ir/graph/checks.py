"""The op that watches values while the model runs."""

import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from irc_compiler.ir.core.op import require
from irc_compiler.ir.core.properties import Choice
from irc_compiler.ir.core.status import FAULTS
from irc_compiler.ir.core.types import Array, Shape
from irc_compiler.ir.graph.base import Effect, broadcast_shape


class Check(Effect):
    """Whether all of the first operand lies between the second and the third, which broadcast to it.

    If it does not, and no check has failed earlier in this run, the model's status becomes `fault`. The run
    goes on. NaN lies nowhere.
    """

    name = "graph.check"
    arity = (3, 3)
    fault = Choice(*FAULTS, required=True)

    def infer_shape(self) -> Shape:
        fits = broadcast_shape(*(spec.shape for spec in self.inputs)) == self.input.shape
        require(fits, "the bounds must broadcast to the shape of what is checked")
        return ()

    def check_types(self) -> None:
        alike = all(spec.dtype == self.input.dtype and not spec.quant for spec in self.inputs)
        require(alike, "the operands must be plain numbers of one type")
        require(self.output.dtype == bool, "the result must be an i1")

    def evaluate(self, *operands: Array) -> Array:
        x, low, high = operands
        return np.asarray(((low <= x) & (x <= high)).all())


def checking_ops(function: FuncOp) -> set[Operation]:
    """The checks whose results go unused, and the ops that serve only them."""
    found: set[Operation] = set()
    for op in reversed(function.body.ops):
        users = {use.operation for result in op.results for use in result.uses}
        if users <= found and (users or isinstance(op, Check)):
            found.add(op)
    return found
