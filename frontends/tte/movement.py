"""Operators that move elements."""

from xdsl.ir import SSAValue

from irc_compiler.frontends.common import composite
from irc_compiler.frontends.common.composite import shape_of, whole_axis
from irc_compiler.frontends.common.refusals import refuse_unless
from irc_compiler.frontends.tte.context import Context, converts
from irc_compiler.frontends.tte.graph import Node
from irc_compiler.ir.graph.channels_first import TO_CHANNELS_FIRST
from irc_compiler.ir.graph.indexing import Broadcast


@converts("reshape", inputs=1)
def _reshape(c: Context, node: Node) -> SSAValue:
    x, wanted = c.operand(node.inputs[0]), node.integers("newshape")
    refuse_unless(min(wanted, default=0) >= -1, f"'newshape' may hold 0 and -1, found {list(wanted)}")
    refuse_unless(all(wanted[len(shape_of(x)) :]), "a 0 in 'newshape' lies beyond the input's rank")
    return c.reshape(x, [extent or shape_of(x)[axis] for axis, extent in enumerate(wanted)])


@converts("reshape_like", inputs=2)
def _reshape_like(c: Context, node: Node) -> SSAValue:
    return c.reshape(c.operand(node.inputs[0]), node.inputs[1].spec.shape)


@converts("nn.batch_flatten", inputs=1)
def _batch_flatten(c: Context, node: Node) -> SSAValue:
    x = c.operand(node.inputs[0])
    return c.reshape(x, [*shape_of(x)[:1], -1])


@converts("squeeze", inputs=1)
def _squeeze(c: Context, node: Node) -> SSAValue:
    x = c.operand(node.inputs[0])
    shape = shape_of(x)
    units = tuple(axis for axis, extent in enumerate(shape) if extent == 1)
    dropped = {whole_axis(axis, len(shape)) for axis in node.integers("axis", units)}
    return c.reshape(x, [extent for axis, extent in enumerate(shape) if axis not in dropped])


@converts("transpose", inputs=1)
def _transpose(c: Context, node: Node) -> SSAValue:
    x = c.operand(node.inputs[0])
    rank = len(shape_of(x))
    order = [whole_axis(axis, rank) for axis in node.integers("axes", ()) or reversed(range(rank))]
    refuse_unless(sorted(order) == list(range(rank)), f"{order} is no permutation of {rank} axes")
    return c.permute(x, order)


@converts("tile", inputs=1)
def _tile(c: Context, node: Node) -> SSAValue:
    x, repeats = c.operand(node.inputs[0]), node.integers("reps")
    rank = max(len(repeats), len(shape_of(x)))
    pairs = list(zip(*((1,) * (rank - len(given)) + given for given in (repeats, shape_of(x))), strict=True))
    spread = c.reshape(x, [n for _, extent in pairs for n in (1, extent)])
    copies = c.b.add(Broadcast, spread, shape=tuple(n for pair in pairs for n in pair))
    return c.reshape(copies, [count * extent for count, extent in pairs])


@converts("strided_slice", inputs=1)
def _strided_slice(c: Context, node: Node) -> SSAValue:
    x, starts, ends = c.operand(node.inputs[0]), node.integers("begin"), node.integers("end")
    rank, mode = len(shape_of(x)), node.attrs.get("slice_mode") or "end"
    axes = [whole_axis(axis, rank) for axis in node.integers("axes", tuple(range(len(starts))))]
    steps = node.integers("strides", ()) + (1,) * len(axes)
    refuse_unless(mode == "end", f"'slice_mode' must be end, found {mode}")
    refuse_unless(len(starts) == len(ends) == len(axes), "'begin', 'end' and 'axes' must have one length")
    refuse_unless(all(steps), "a stride is zero")
    cuts = dict(zip(axes, map(slice, starts, ends, steps), strict=True))
    if rank != 4:
        return composite.sliced(c.b, x, cuts)
    moved = {TO_CHANNELS_FIRST[axis]: cut for axis, cut in cuts.items()}
    return c.channels_first(composite.sliced(c.b, c.channels_last(x), moved))
