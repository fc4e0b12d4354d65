"""What an elementwise op gives for every value that a narrow operand can hold.

Comparing such lists proves two computations equal, with no reasoning about rounding.
"""

from collections.abc import Sequence

import numpy as np

from irc_compiler.ir.core.types import Array, Spec
from irc_compiler.ir.graph.base import GraphOp
from irc_compiler.ir.graph.elementwise import Table
from irc_compiler.ir.graph.interpreter import evaluate
from irc_compiler.passes.graph.rewriting import trial_op


def is_uniform(spec: Spec) -> bool:
    """Whether a stored value means the same at every place in the tensor."""
    return spec.quant is None or spec.quant.axis is None


def is_enumerable(spec: Spec, most_bytes: int) -> bool:
    return spec.dtype.kind in "iu" and spec.dtype.itemsize <= most_bytes and is_uniform(spec)


def every_value(spec: Spec) -> Array:
    """One entry for each bit pattern, rising. Patterns that the type forbids repeat the nearest it allows."""
    storage = np.iinfo(spec.dtype)
    return np.asarray(np.clip(np.arange(storage.min, storage.max + 1), *spec.range), spec.dtype)


def evaluate_on(op: GraphOp, operands: Sequence[Array]) -> Array:
    """Interpret an elementwise op with uniform types on vectors, whatever its own shapes are."""
    inputs = [spec.with_shape(array.shape) for spec, array in zip(op.inputs, operands, strict=True)]
    length = len(operands[0]) if isinstance(op, Table) else max(map(len, operands))
    return evaluate(trial_op(type(op), inputs, op.output.with_shape([length]), **op.settings()), operands)


def clamp_between(arguments: Array, results: Array) -> tuple[int, int] | None:
    """The bounds of the clamp that maps `arguments` to `results`, if one does."""
    low, high = int(results.min()), int(results.max())
    return (low, high) if np.array_equal(np.clip(arguments.astype(np.int64), low, high), results) else None
