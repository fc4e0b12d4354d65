"""Float ops that are functions of one tensor, element by element."""

from collections.abc import Mapping

import numpy as np
from xdsl.ir import SSAValue

from irc_compiler.ir.core.types import Array, spec_of
from irc_compiler.ir.graph.base import Elementwise, GraphOp
from irc_compiler.passes.graph.tabulation import evaluate_on
from irc_compiler.passes.quantize.float_graph import is_known, known_array


def varying_operands(op: GraphOp) -> list[SSAValue]:
    return list(dict.fromkeys(operand for operand in op.operands if not is_known(operand)))


def is_pointwise(op: GraphOp) -> bool:
    """Whether the op treats every element alike: each of its constants is one number."""
    if not isinstance(op, Elementwise):
        return False
    constants = (array for array in map(known_array, op.operands) if array is not None)
    whole = all(spec_of(operand).shape == op.output.shape for operand in varying_operands(op))
    return whole and all((array == array.flat[0]).all() for array in constants)


def apply_pointwise(op: GraphOp, arguments: Mapping[SSAValue, Array]) -> Array:
    """The op's results for vectors that stand for its varying operands."""

    def vector(operand: SSAValue) -> Array:
        constant = known_array(operand)
        values = arguments[operand] if constant is None else np.ravel(constant)[:1]
        with np.errstate(over="ignore"):
            return values.astype(spec_of(operand).dtype)

    return evaluate_on(op, [vector(operand) for operand in op.operands])
