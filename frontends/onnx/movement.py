"""Converters for operators that move elements in a fixed pattern."""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from xdsl.ir import SSAValue

from irc_compiler.frontends.common.composite import pad, reshape, shape_of, sliced, transpose, whole_axis
from irc_compiler.frontends.common.layers import depth_to_space, space_to_depth
from irc_compiler.frontends.common.refusals import refuse_unless
from irc_compiler.frontends.onnx.node import Converter, Node, Value
from irc_compiler.ir.core.types import spec_of
from irc_compiler.ir.graph.indexing import Broadcast
from irc_compiler.ir.graph.logic import Select
from irc_compiler.ir.graph.shape import Concat, Pad
from irc_compiler.ir.support.arithmetic import ceil_div


def distinct_axes(axes: Sequence[int], rank: int) -> list[int]:
    whole = [whole_axis(axis, rank) for axis in axes]
    refuse_unless(len(set(whole)) == len(whole), f"the axes {list(axes)} repeat")
    return whole


def _reshaped(node: Node, shape: Sequence[int]) -> Value:
    x, size = node.operand(), math.prod(node.shape())
    refuse_unless(math.prod(shape) == size, f"cannot reshape {list(node.shape())} into {list(shape)}")
    return x.reshape(shape) if isinstance(x, np.ndarray) else reshape(node.b, node.stored(), shape)


def _reshape(node: Node) -> Value:
    given, source = node.integers(1, "the new shape"), node.shape()
    copies_zeros = not node.attribute("allowzero")
    shape = [source[i] if copies_zeros and not n and i < len(source) else n for i, n in enumerate(given)]
    fixed = math.prod(extent for extent in shape if extent != -1)
    valid = min(shape, default=0) >= -1 and shape.count(-1) <= (fixed > 0)
    refuse_unless(valid, f"{given} is not a valid shape")
    return _reshaped(node, [math.prod(source) // fixed if extent == -1 else extent for extent in shape])


def _flatten(node: Node) -> Value:
    shape, axis = node.shape(), node.attribute("axis")
    refuse_unless(abs(axis) <= len(shape), f"axis {axis} is outside a tensor of rank {len(shape)}")
    return _reshaped(node, [math.prod(shape[:axis]), math.prod(shape[axis:])])


def _squeeze(node: Node) -> Value:
    shape, given = node.shape(), node.setting("axes", 1)
    axes = distinct_axes(given, len(shape)) if given else [i for i, n in enumerate(shape) if n == 1]
    return _reshaped(node, [extent for axis, extent in enumerate(shape) if axis not in axes])


def _unsqueeze(node: Node) -> Value:
    shape, given = list(node.shape()), node.setting("axes", 1) or []
    for axis in sorted(distinct_axes(given, len(shape) + len(given))):
        shape.insert(axis, 1)
    return _reshaped(node, shape)


def _transpose(node: Node) -> SSAValue:
    return transpose(node.b, node.stored(), node.attribute("perm", range(len(node.shape()))[::-1]))


def concatenate(node: Node) -> Value:
    axis = node.axis()
    filled = [index for index in range(len(node.operands)) if node.shape(index)[axis]]
    if len(filled) <= 1:
        return node.operand(filled[0] if filled else 0)
    parts = [node.stored(index) for index in filled]
    if len({spec_of(part).element for part in parts}) > 1:
        parts = [node.input(index) for index in filled]
    return node.add(Concat, *parts, axis=axis)


def _cut(node: Node, slices: dict[int, slice]) -> Value:
    shape = [len(range(extent)[slices.get(axis, slice(None))]) for axis, extent in enumerate(node.shape())]
    return sliced(node.b, node.stored(), slices) if all(shape) else np.zeros(shape, node.dtype())


def _slice(node: Node) -> Value:
    shape, starts, ends = node.shape(), node.setting("starts", 1) or [], node.setting("ends", 2) or []
    axes = distinct_axes(node.setting("axes", 3) or range(len(starts)), len(shape))
    steps = node.setting("steps", 4) or [1] * len(starts)
    refuse_unless(len(starts) == len(ends) == len(axes) == len(steps), "expected bounds for each axis")
    refuse_unless(all(steps), "a step must not be 0")
    # Going backwards from before the first element gives that element, where Python gives nothing.
    cuts = zip(axes, starts, ends, steps, strict=True)
    return _cut(node, {axis: slice(max(start, -shape[axis]), end, step) for axis, start, end, step in cuts})


def _split(node: Node) -> list[Value]:
    axis, count = node.axis(), len(node.outputs)
    extent, sizes = node.shape()[axis], node.setting("split", 1)
    refuse_unless(node.attribute("num_outputs", count) == count, "num_outputs must count the outputs")
    if not sizes:
        even = extent % count == 0 or node.opset >= 18
        refuse_unless(even, f"{extent} elements do not split evenly into {count}")
        most = ceil_div(extent, count)
        sizes = [min(most, max(extent - index * most, 0)) for index in range(count)]
    fits = sum(sizes) == extent and len(sizes) == count and min(sizes) >= 0
    refuse_unless(fits, f"{sizes} does not split {extent} elements into {count} parts")
    bounds = itertools.pairwise(itertools.accumulate(sizes, initial=0))
    return [_cut(node, {axis: slice(start, end)}) for start, end in bounds]


def _broadcast(node: Node, x: SSAValue, shape: Sequence[int]) -> SSAValue:
    return x if shape_of(x) == tuple(shape) else node.add(Broadcast, x, shape=tuple(shape))


def _expand(node: Node) -> Value:
    shape = np.broadcast_shapes(node.shape(), node.integers(1, "the shape"))
    return _broadcast(node, node.stored(), shape) if all(shape) else np.zeros(shape, node.dtype())


def _tile(node: Node) -> Value:
    shape, repeats = node.shape(), node.integers(1, "the repeats")
    refuse_unless(
        len(repeats) == len(shape) and min(repeats, default=0) >= 0, "expected a count for each axis"
    )
    pairs = list(zip(repeats, shape, strict=True))
    tiled = [count * extent for count, extent in pairs]
    if not all(tiled):
        return np.zeros(tiled, node.dtype())
    spread = reshape(node.b, node.stored(), [n for extent in shape for n in (1, extent)])
    return reshape(node.b, _broadcast(node, spread, [n for pair in pairs for n in pair]), tiled)


def _pad(node: Node) -> SSAValue:
    rank, widths = len(node.shape()), node.setting("pads", 1) or []
    axes = distinct_axes(node.setting("axes", 3) or range(rank), rank)
    refuse_unless(len(widths) == 2 * len(axes), f"expected {2 * len(axes)} pads, found {len(widths)}")
    before, after = [0] * rank, [0] * rank
    for index, axis in enumerate(axes):
        before[axis], after[axis] = widths[index], widths[len(axes) + index]
    mode, value = node.choice("mode", ("constant", "reflect", "edge", "wrap")), node.attribute("value", 0)
    if mode != "constant" or not node.has(2) or not math.prod(node.shape(2)):
        return pad(node.b, node.stored(), before, after, mode, value)
    if node.known(2) is not None and float(value := node.scalar(2, "the padding value")) == value:
        return pad(node.b, node.stored(), before, after, mode, value)
    padded = pad(node.b, node.input(), before, after, mode)
    before, after = ([max(width, 0) for width in side] for side in (before, after))
    kept = tuple(n - low - high for n, low, high in zip(shape_of(padded), before, after, strict=True))
    inside = node.add(Pad, _broadcast(node, node.b.constant(True), kept), before=before, after=after, value=0)
    return node.add(Select, inside, padded, reshape(node.b, node.input(2), []), element=node.dtype())


def _move_blocks(move: Callable[..., SSAValue], node: Node) -> SSAValue:
    size = node.attribute("blocksize")
    refuse_unless(len(node.shape()) == 4 and size >= 1, "expected rank 4 and a block size of 1 or more")
    depth = "yxc" if node.choice("mode", ("DCR", "CRD")) == "DCR" else "cyx"
    return move(node.b, node.stored(), size, "nchw", depth)


CONVERTERS: dict[str, Converter] = {
    "Concat": concatenate,
    "DepthToSpace": partial(_move_blocks, depth_to_space),
    "Expand": _expand,
    "Flatten": _flatten,
    "Pad": _pad,
    "Reshape": _reshape,
    "Slice": _slice,
    "SpaceToDepth": partial(_move_blocks, space_to_depth),
    "Split": _split,
    "Squeeze": _squeeze,
    "Tile": _tile,
    "Transpose": _transpose,
    "Unsqueeze": _unsqueeze,
}
