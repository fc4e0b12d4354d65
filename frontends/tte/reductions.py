"""Sums, maxima and the loss."""

from collections.abc import Sequence
from typing import Any

from xdsl.ir import SSAValue

from irc_compiler.frontends.common import composite
from irc_compiler.frontends.common.composite import shape_of, whole_axis
from irc_compiler.frontends.common.refusals import refuse_unless
from irc_compiler.frontends.tte.context import Context, converts
from irc_compiler.frontends.tte.graph import Node
from irc_compiler.ir.graph.base import GraphOp
from irc_compiler.ir.graph.channels_first import TO_CHANNELS_FIRST
from irc_compiler.ir.graph.elementwise import Mul
from irc_compiler.ir.graph.functions import Div
from irc_compiler.ir.graph.reduce import ReduceMax, Sum
from irc_compiler.ir.graph.rowwise import LogSoftmax


def reduced_axes(node: Node) -> list[int]:
    rank = node.inputs[0].spec.rank
    if node.attrs.get("axis") is None:
        return list(range(node.output.spec.size > 1, rank))  # TinyEngine's graphs may keep axis 0
    listed = {whole_axis(axis, rank) for axis in node.integers("axis")}
    return [axis for axis in range(rank) if (axis in listed) != bool(node.integer("exclude", 0))]


def reduce_along(
    c: Context, kind: type[GraphOp], x: SSAValue, axes: Sequence[int], keep_dims: bool, **settings: Any
) -> SSAValue:
    if len(shape_of(x)) != 4:
        return composite.reduce(c.b, kind, x, axes, keep_dims, **settings)
    moved = [TO_CHANNELS_FIRST[axis] for axis in axes]
    kept = [axis for axis in TO_CHANNELS_FIRST if keep_dims or axis not in moved]
    result = composite.reduce(c.b, kind, c.channels_last(x), moved, keep_dims, **settings)
    return c.permute(result, [sorted(kept).index(axis) for axis in kept])


@converts("sum", "max", inputs=1)
def _reduce(c: Context, node: Node) -> SSAValue:
    x, kind = c.operand(node.inputs[0], node.output.spec.dtype), Sum if node.type == "sum" else ReduceMax
    return reduce_along(c, kind, x, reduced_axes(node), bool(node.integer("keepdims", 0)))


@converts("collapse_sum_like", inputs=2)
def _collapse_sum_like(c: Context, node: Node) -> SSAValue:
    x, shape = c.operand(node.inputs[0]), node.inputs[1].spec.shape
    pairs = list(zip(shape_of(x), (1,) * (len(shape_of(x)) - len(shape)) + shape, strict=False))
    fits = all(wanted in (1, extent) for extent, wanted in pairs)
    refuse_unless(fits, f"{list(shape)} does not broadcast to {list(shape_of(x))}")
    axes = [axis for axis, (extent, wanted) in enumerate(pairs) if extent != wanted]
    return c.reshape(reduce_along(c, Sum, x, axes, keep_dims=False), shape)


@converts("nn.log_softmax", inputs=1)
def _log_softmax(c: Context, node: Node) -> SSAValue:
    return composite.along(c.b, c.operand(node.inputs[0]), node.integer("axis", -1), LogSoftmax)


@converts("nn.cross_entropy_with_logits", inputs=2)
def _cross_entropy(c: Context, node: Node) -> SSAValue:
    logs, label = (c.operand(tensor, node.output.spec.dtype) for tensor in node.inputs)
    total = composite.reduce(c.b, Sum, c.elementwise(Mul, logs, label), None, keep_dims=False)
    return c.b.add(Div, total, composite.like(c.b, -(*shape_of(logs), 1)[0], total))
