"""Float computations on one small integer, as one table."""

from dataclasses import dataclass

import numpy as np
from xdsl.context import Context
from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from irc_compiler.ir.core.types import Array, Shape, Spec, spec_of
from irc_compiler.ir.graph.base import Constant, GraphOp, constant_of
from irc_compiler.ir.graph.elementwise import Add, Sub, Tanh
from irc_compiler.ir.graph.functions import LIBRARY, Atan2, Hypot, Pow
from irc_compiler.ir.graph.indexing import Broadcast, Gather, Slice
from irc_compiler.ir.graph.interpreter import evaluate
from irc_compiler.ir.graph.logic import Cast
from irc_compiler.ir.graph.shape import Reshape, Transpose
from irc_compiler.ir.graph.ufuncs import Ufunc
from irc_compiler.ir.numerics.interval import Interval
from irc_compiler.passes.graph.bounds.analysis import Analysis, graph_ops
from irc_compiler.passes.graph.bounds.editing import converted, inherit_bounds, rewrite_before
from irc_compiler.passes.graph.bounds.pointwise import pointwise_operands, run_pointwise, uniform_constant
from irc_compiler.passes.graph.graphs_only import StraightLinePass
from irc_compiler.passes.graph.rewriting import Rewrite, trial_op
from irc_compiler.passes.manager.base import option

_EXACT = ("sqrt", "floor", "ceil", "trunc", "rint")
_INEXACT: tuple[type[GraphOp], ...] = (
    Tanh,
    Pow,
    Atan2,
    Hypot,
    *(kind for name, kind in LIBRARY.items() if name not in _EXACT),
)
"""Functions whose last bit differs between libraries."""


@dataclass
class _Subgraph:
    source: SSAValue
    steps: list[GraphOp]
    """In order. The last gives the result."""
    moves: list[GraphOp]
    """The steps that only rearrange. All that varies passes through each of them."""


@dataclass(frozen=True)
class FuseTables(StraightLinePass):
    """Replace a float subgraph between one small integer and an integer result with a table look-up.

        %f = cast %x : f64
        %s = sin %f                       %t = constant [0, 8, 9, 1, ...]
        %m = mul %s, %ten           =>    %y = gather %t, %x
        %y = cast %m : i32

    The interpreter fills the table, so every target gives NumPy's result. Where constants differ from element
    to element, the table has a section for each combination. Float results are tabulated too where a target
    could only approximate them.
    """

    name = "fuse-tables"
    max_entries: int = option(1 << 16, "the longest table")
    max_float_entries: int = option(1 << 8, "the longest table of floats that other ops could compute")
    numpy_casts: bool = option(False, "cast NaN and floats out of range as NumPy does on this machine")

    def apply_to_function(self, ctx: Context, function: FuncOp) -> None:
        analysis, ops = Analysis(function), graph_ops(function)
        # Integer results go forwards, since a table tightens later bounds. Floats go largest subgraph first.
        ends = [op for op in ops if _ends_float_work(op)] + [op for op in ops[::-1] if op.output.is_float]
        for op in ends:
            subgraph = _find_subgraph(op, analysis, self.max_entries) if op.parent else None
            if subgraph is not None:
                self._fuse(subgraph, analysis[subgraph.source])

    def _longest_table(self, steps: list[GraphOp]) -> int:
        if not steps[-1].output.is_float or any(isinstance(step, Ufunc) for step in steps):
            return self.max_entries
        inexact = any(isinstance(step, _INEXACT) and step.output.is_float for step in steps)
        return min(self.max_float_entries, self.max_entries) if inexact else 0

    def _fuse(self, subgraph: _Subgraph, bounds: Interval) -> None:
        op, longest = subgraph.steps[-1], self._longest_table(subgraph.steps)
        if bounds.count > longest:
            return
        constants, sections = _distinct_constants(subgraph)
        if bounds.count * (int(sections.max()) + 1) > longest:
            return
        arguments = bounds.values(spec_of(subgraph.source).dtype)
        known = {subgraph.source: arguments[:, None]}
        for step in subgraph.steps:
            if step in subgraph.moves:
                known[step.result] = known[step.operands[0]]
            else:
                operands = pointwise_operands(step) or ()
                arrays = [known[x] if x in known else constants[step, x] for x in operands]
                known[step.result] = self._run(step, arrays)
        table = known[op.result].T
        rewrite = rewrite_before(op)
        value = _look_up(rewrite, _moved_source(rewrite, subgraph), bounds, table, sections)
        value = _broadcast(rewrite, value, op.output.shape)
        inherit_bounds(value, op)
        rewrite.replace(op, value)

    def _run(self, op: GraphOp, arrays: list[Array]) -> Array:
        if self.numpy_casts and isinstance(op, Cast):
            with np.errstate(all="ignore"):
                return arrays[0].astype(op.output.dtype)
        return run_pointwise(op, arrays)


def _ends_float_work(op: GraphOp) -> bool:
    return not op.output.is_float and (isinstance(op, Ufunc) or any(spec.is_float for spec in op.inputs))


def _is_move(op: GraphOp) -> bool:
    if isinstance(op, Gather):
        return constant_of(op.operands[1]) is not None and not op.output.quant
    return isinstance(op, Reshape | Transpose | Slice | Broadcast) and not op.output.quant


def _find_subgraph(last: GraphOp, analysis: Analysis, most_values: int) -> _Subgraph | None:
    """Walk backwards until all that is still needed is one small integer."""
    needed, steps, moves = {last.result}, [], []
    op = last
    while True:
        if op.result in needed:
            operands = pointwise_operands(op)
            if _is_move(op) and len(needed) == 1 and op is not last:
                operands = [op.operands[0]]
                moves.append(op)
            if operands is None or analysis.doubt(op):
                return None
            steps.append(op)
            needed.remove(op.result)
            needed.update(operand for operand in operands if not isinstance(operand.owner, Constant))
            if len(needed) == 1:
                (source,) = needed
                if not spec_of(source).is_float and analysis[source].count <= most_values:
                    return _Subgraph(source, steps[::-1], moves[::-1])
        if not isinstance(op.prev_op, GraphOp):
            return None
        op = op.prev_op


def _distinct_constants(subgraph: _Subgraph) -> tuple[dict[tuple[GraphOp, SSAValue], Array], Array]:
    """Each constant's value in each section of the table, and each result element's section."""
    uniform: dict[tuple[GraphOp, SSAValue], Array] = {}
    varying: dict[tuple[GraphOp, SSAValue], Array] = {}
    for step in subgraph.steps:
        if step in subgraph.moves:
            varying = {key: _move(step, array) for key, array in varying.items()}
            continue
        for operand in pointwise_operands(step) or ():
            if (element := uniform_constant(operand)) is not None:
                uniform[step, operand] = element
            elif (array := constant_of(operand)) is not None:
                varying[step, operand] = array
    if not varying:
        return uniform, np.zeros((), np.int32)
    spread = np.broadcast_arrays(*varying.values())
    patterns = np.stack([array.view(f"u{array.itemsize}").ravel() for array in spread])
    _, firsts, sections = np.unique(patterns, return_index=True, return_inverse=True, axis=1)
    columns = {key: array.ravel()[firsts] for key, array in zip(varying, spread, strict=True)}
    return uniform | columns, sections.reshape(spread[0].shape)


def _move(move: GraphOp, array: Array) -> Array:
    """The same rearrangement, of a constant of any type."""
    inputs = [Spec(move.input.shape, array.dtype), *move.inputs[1:]]
    twin = trial_op(type(move), inputs, Spec(move.output.shape, array.dtype), **move.settings())
    indices = [np.asarray(constant_of(operand)) for operand in move.operands[1:]]
    return evaluate(twin, [np.broadcast_to(array, move.input.shape), *indices])


def _broadcast(rewrite: Rewrite, x: SSAValue, shape: Shape) -> SSAValue:
    return x if spec_of(x).shape == shape else rewrite.add(Broadcast, x, shape=shape)


def _moved_source(rewrite: Rewrite, subgraph: _Subgraph) -> SSAValue:
    x = subgraph.source
    for move in subgraph.moves:
        operands = _broadcast(rewrite, x, move.input.shape), *move.operands[1:]
        x = rewrite.add(type(move), *operands, shape=move.output.shape, **move.settings())
    return x


def _look_up(rewrite: Rewrite, x: SSAValue, bounds: Interval, table: Array, sections: Array) -> SSAValue:
    """Row s of the table is section s, and its columns go with the values in `bounds`."""
    if spec_of(x).dtype == bool:
        x = converted(rewrite, x, np.dtype(np.uint8))
    first = bounds.low
    if not bounds.low <= 0 <= bounds.high:
        x, first = rewrite.add(Sub, x, rewrite.constant(bounds.low, spec_of(x).dtype)), 0
    if len(table) > 1:
        starts = rewrite.constant(sections * bounds.count - first, np.int32)
        x, first = rewrite.add(Add, converted(rewrite, x, np.dtype(np.int32)), starts), 0
    # Negative indices count from the end, so their entries go there.
    return rewrite.add(Gather, rewrite.constant(np.roll(table.ravel(), first)), x, axis=0)
