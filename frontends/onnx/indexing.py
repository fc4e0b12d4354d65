"""Converters for operators that pick or place elements by index."""

from functools import partial

import numpy as np
from xdsl.ir import SSAValue

from irc_compiler.frontends.common.checks import check_indices
from irc_compiler.frontends.common.composite import cast, like, reshape, shape_of, sliced, whole_axis
from irc_compiler.frontends.common.layers import gather_nd
from irc_compiler.frontends.common.refusals import refuse_unless
from irc_compiler.frontends.onnx.node import Converter, Node
from irc_compiler.frontends.onnx.tensors import check_size
from irc_compiler.ir.core.types import Array, Shape
from irc_compiler.ir.graph.base import GraphOp
from irc_compiler.ir.graph.elementwise import Add, Mul
from irc_compiler.ir.graph.functions import Maximum, Minimum
from irc_compiler.ir.graph.indexing import Gather, GatherElements
from irc_compiler.ir.graph.logic import Equal, Less, LessEqual, Select
from irc_compiler.ir.graph.shape import Concat

INT64 = np.dtype(np.int64)
_COMBINERS: dict[str, type[GraphOp] | None] = {
    "none": None,
    "add": Add,
    "mul": Mul,
    "max": Maximum,
    "min": Minimum,
}
_MOST_UPDATES_OF_ONE_ELEMENT = 64


def _check_indices(indices: Array, extents: int | Shape) -> None:
    inside = (-np.array(extents) <= indices) & (indices < np.array(extents))
    refuse_unless(inside.all(), f"index {indices[~inside][:1].tolist()} is outside {extents} elements")


def _check_second_input(node: Node, extents: int | Shape) -> None:
    """Now if the indices are known, and otherwise when the model runs."""
    if (known := node.known(1)) is not None:
        _check_indices(known, extents)
    else:
        check_indices(node.b, node.input(1), extents, from_end=True)


def _gather(node: Node) -> SSAValue:
    axis, shape, known = node.axis(), node.shape(), node.known(1)
    _check_second_input(node, shape[axis])
    if known is None or known.size != 1:
        return node.add(Gather, node.stored(), node.input(1), axis=axis)
    index = int(known.item()) % shape[axis]
    picked = sliced(node.b, node.stored(), {axis: slice(index, index + 1)})
    return reshape(node.b, picked, [*shape[:axis], *known.shape, *shape[axis + 1 :]])


def _gather_elements(node: Node) -> SSAValue:
    _check_second_input(node, node.shape()[node.axis()])
    return node.add(GatherElements, node.stored(), node.input(1), axis=node.axis())


def _from_start(node: Node, indices: SSAValue, extents: int | Shape) -> SSAValue:
    """Negative indices count from the end."""
    wrapped = node.add(Add, indices, like(node.b, extents, indices))
    return node.add(Select, node.test(Less, indices, 0), wrapped, indices, element=INT64)


def _gather_nd(node: Node) -> SSAValue:
    shape, (*places, depth), shared = node.shape(), node.shape(1), node.attribute("batch_dims", 0)
    fits = (
        0 <= shared <= len(places) and shared + depth <= len(shape) and shape[:shared] == (*places[:shared],)
    )
    refuse_unless(fits, f"indices of shape {list(node.shape(1))} do not fit {list(shape)}")
    extents = shape[shared : shared + depth]
    _check_second_input(node, extents)
    indices = _from_start(node, cast(node.b, node.input(1), INT64), extents)
    return gather_nd(node.b, node.stored, shape, indices, shared)


def _scattered(node: Node, targets: Array, block: Shape) -> SSAValue:
    """Block i of the updates goes to block targets[i] of the data. With fixed targets that is a gather."""
    combiner = _COMBINERS[node.choice("reduction", list(_COMBINERS))]
    x, updates = (reshape(node.b, node.input(index), [-1, *block]) for index in (0, 2))
    targets, count = targets.reshape(-1), shape_of(x)[0]
    refuse_unless(shape_of(updates)[0] == len(targets), "the updates do not fit the indices")
    if combiner is None:
        sources = np.arange(count, dtype=np.int32)
        sources[targets] = count + np.arange(len(targets))
        x = node.add(Gather, node.add(Concat, x, updates, axis=0), node.b.constant(sources), axis=0)
        return reshape(node.b, x, node.shape())
    repeats = np.bincount(targets).max()
    refuse_unless(repeats <= _MOST_UPDATES_OF_ONE_ELEMENT, f"{repeats} updates of one element are too many")
    pending = np.arange(len(targets))
    while len(pending):  # each round takes one update for each target
        places, first = np.unique(targets[pending], return_index=True)
        sources, touched = np.zeros(count, np.int32), np.zeros((count, *[1] * len(block)), bool)
        sources[places], touched[places] = pending[first], True
        combined = node.add(combiner, x, node.add(Gather, updates, node.b.constant(sources), axis=0))
        x = node.add(Select, node.b.constant(touched), combined, x, element=node.dtype())
        pending = np.delete(pending, first)
    return reshape(node.b, x, node.shape())


def _scatter_nd(node: Node) -> SSAValue:
    indices, shape = node.constant(1, "the indices"), node.shape()
    extents = shape[: indices.shape[-1]]
    _check_indices(indices, extents)
    targets = np.ravel_multi_index(tuple(np.moveaxis(indices, -1, 0)), extents, "wrap")
    return _scattered(node, np.asarray(targets), shape[len(extents) :])


def _scatter_elements(node: Node) -> SSAValue:
    indices, shape, axis = node.constant(1, "the indices"), node.shape(), node.axis()
    _check_indices(indices, shape[axis])
    places = np.indices(indices.shape)
    places[axis] = indices % shape[axis]
    return _scattered(node, np.asarray(np.ravel_multi_index(tuple(places), shape)), ())


def _compress(node: Node) -> SSAValue:
    (kept,) = np.nonzero(node.constant(1, "the condition, which decides the result's shape,"))
    refuse_unless(len(kept), "an empty result is not supported")
    flat = node.attribute("axis") is None
    x, axis = (reshape(node.b, node.stored(), [-1]), 0) if flat else (node.stored(), node.axis())
    _check_indices(kept, shape_of(x)[axis])
    return node.add(Gather, x, node.b.constant(kept.astype(np.int32)), axis=axis)


def positions(node: Node, extent: int, axis: int, rank: int) -> SSAValue:
    """0, 1, ... along one axis, shaped to broadcast."""
    check_size([extent])
    return node.b.constant(np.arange(extent, dtype=INT64).reshape(-1, *[1] * (rank - axis - 1)))


def _one_hot(node: Node) -> SSAValue:
    depth, shape = int(node.scalar(1, "the depth")), node.shape()
    axis = whole_axis(node.attribute("axis"), len(shape) + 1)
    indices = reshape(node.b, cast(node.b, node.input(), INT64), [*shape[:axis], 1, *shape[axis:]])
    hot = node.test(Equal, _from_start(node, indices, depth), positions(node, depth, axis, len(shape) + 1))
    refuse_unless(node.shape(2) == (2,), "expected an off value and an on value")
    off, on = map(partial(sliced, node.b, node.input(2)), ({0: slice(0, 1)}, {0: slice(1, 2)}))
    return node.add(Select, hot, on, off, element=node.dtype(2))


def _trilu(node: Node) -> SSAValue:
    x, (*_, rows, columns) = node.input(), node.shape()
    diagonal = positions(node, rows, 0, 2)
    if node.has(1):
        diagonal = node.add(Add, diagonal, reshape(node.b, node.input(1), []))
    pair = (diagonal, positions(node, columns, 1, 2))
    kept = node.test(LessEqual, *(pair if node.attribute("upper") else pair[::-1]))
    return node.add(Select, kept, x, like(node.b, 0, x), element=node.dtype())


CONVERTERS: dict[str, Converter] = {
    "Compress": _compress,
    "Gather": _gather,
    "GatherElements": _gather_elements,
    "GatherND": _gather_nd,
    "OneHot": _one_hot,
    "Scatter": _scatter_elements,
    "ScatterElements": _scatter_elements,
    "ScatterND": _scatter_nd,
    "Trilu": _trilu,
}
