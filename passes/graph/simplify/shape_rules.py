"""Canonical forms of ops that move elements."""

from operator import add

from xdsl.ir import SSAValue

from irc_compiler.ir.graph.base import GraphOp
from irc_compiler.ir.graph.indexing import ResizeLinear, Slice
from irc_compiler.ir.graph.reduce import Mean
from irc_compiler.ir.graph.shape import Concat, Pad, Reshape, ResizeNearest, Transpose
from irc_compiler.passes.graph.rewriting import Rewrite, private_producer, rule


@rule(GraphOp)
def drop_identity_move(op: GraphOp, rewrite: Rewrite) -> SSAValue | None:
    """%y = reshape %x : the type of %x   =>   %x, and likewise where other ops move nothing."""
    match op:
        case Reshape() | Pad() | Concat():
            moves = False
        case Transpose():
            moves = op.permutation != tuple(range(op.input.rank))
        case Slice():
            moves = any(op.starts)
        case ResizeNearest() | ResizeLinear():
            moves = any(indices != tuple(range(len(indices))) for indices in (op.rows, op.columns))
        case _:
            return None
    return None if moves or op.input != op.output else op.operands[0]


@rule(Reshape)
def merge_reshapes(op: Reshape, rewrite: Rewrite) -> SSAValue | None:
    """reshape (reshape %x)   =>   reshape %x"""
    inner = op.operands[0].owner
    return rewrite.rebuild(op, inner.operands) if isinstance(inner, Reshape) else None


@rule(Transpose)
def merge_transposes(op: Transpose, rewrite: Rewrite) -> SSAValue | None:
    """transpose (transpose %x [1, 2, 0]) [1, 2, 0]   =>   transpose %x [2, 0, 1]"""
    inner = op.operands[0].owner
    if not isinstance(inner, Transpose):
        return None
    return rewrite.rebuild(op, inner.operands, permutation=[inner.permutation[i] for i in op.permutation])


@rule(Transpose)
def transpose_of_unit_axes(op: Transpose, rewrite: Rewrite) -> SSAValue | None:
    """transpose %x [0, 3, 1, 2] : 1x1x1x8 -> 1x8x1x1   =>   reshape %x : 1x8x1x1"""
    x = op.input
    channel_axis = x.quant.axis if x.quant else None  # a reshape cannot move it, even with one channel
    moved = [axis for axis in op.permutation if x.shape[axis] > 1 or axis == channel_axis]
    if moved != sorted(moved):
        return None
    return rewrite.add(Reshape, op.operands[0], element=op.output.element, shape=op.output.shape)


@rule(Pad)
def merge_pads(op: Pad, rewrite: Rewrite) -> SSAValue | None:
    """pad (pad %x {before = [1], value = v}) {before = [2], value = v}   =>   pad %x {before = [3]}"""
    inner = private_producer(op.operands[0], Pad)
    if inner is None or inner.value != op.value:
        return None
    before, after = tuple(map(add, inner.before, op.before)), tuple(map(add, inner.after, op.after))
    return rewrite.rebuild(op, inner.operands, before=before, after=after)


@rule(Mean)
def mean_of_transpose(op: Mean, rewrite: Rewrite) -> SSAValue | None:
    """mean (transpose %x [0, 3, 1, 2]) {axes = [2, 3]}   =>   transpose (mean %x {axes = [1, 2]}) [0, 1]

    Each sum has the same terms. The transpose that remains is of the small result, and usually vanishes.
    """
    transpose = private_producer(op.operands[0], Transpose)
    if transpose is None:
        return None
    axes = sorted(transpose.permutation[axis] for axis in op.axes)
    kept = [axis for axis in transpose.permutation if op.keep_dims or axis not in axes]
    shape = [1 if axis in axes else transpose.input.shape[axis] for axis in sorted(kept)]
    mean = rewrite.rebuild(op, transpose.operands, op.output.with_shape(shape), axes=axes)
    return rewrite.add(Transpose, mean, permutation=[sorted(kept).index(axis) for axis in kept])


RULES = (
    drop_identity_move,
    merge_reshapes,
    merge_transposes,
    transpose_of_unit_axes,
    merge_pads,
    mean_of_transpose,
)
