"""Ops that read or replace the elements at given indices. `domains` checks that they are in range."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from xdsl.ir import SSAValue

from irc_compiler.frontends.common.composite import reshape, whole_axis
from irc_compiler.frontends.common.refusals import refuse_unless
from irc_compiler.frontends.torch.core.call import Call, Operand
from irc_compiler.frontends.torch.core.overlay import overlay
from irc_compiler.frontends.torch.core.table import converter, expansion
from irc_compiler.frontends.torch.core.tensors import is_known, numpy_type
from irc_compiler.ir.graph.elementwise import Add
from irc_compiler.ir.graph.indexing import Broadcast, Gather, GatherElements
from irc_compiler.ir.graph.logic import Select

Indices = Sequence[Tensor | None]
_MOST_SCATTERED = 64
"""Each index along the axis costs a pass over the tensor."""


def _indices(c: Call, index: Tensor) -> SSAValue:
    return c.value(index, torch.int32 if is_known(index) else index.dtype)


@converter("index_select")
def _index_select(c: Call, x: Tensor, dim: int, index: Tensor) -> SSAValue:
    axis, shape = whole_axis(dim, x.dim()), x.shape or [1]
    picked = c.b.add(Gather, reshape(c.b, c.value(x), shape), _indices(c, index), axis=axis)
    return reshape(c.b, picked, c.shape)


@converter("embedding")
def _embedding(c: Call, weight: Tensor, indices: Tensor, padding_idx: int) -> SSAValue:
    """`padding_idx` bears only on the gradient."""
    return _index_select(c, weight, 0, indices)


@converter("gather")
def _gather(c: Call, x: Tensor, dim: int, index: Tensor) -> SSAValue:
    axis = whole_axis(dim, x.dim())
    return c.b.add(GatherElements, c.value(x), _indices(c, index), axis=axis)


@expansion("take")
def _take(x: Tensor, index: Tensor) -> Tensor:
    return x.flatten()[index]


@expansion("unfold")
def _unfold(x: Tensor, dimension: int, size: int, step: int) -> Tensor:
    axis = whole_axis(dimension, x.dim())
    windows = torch.arange(x.shape[axis]).unfold(0, size, step)
    return torch.unflatten(x.index_select(axis, windows.flatten()), axis, windows.shape).movedim(axis + 1, -1)


@expansion("index", "_unsafe_index")
def _index(x: Tensor, indices: Indices) -> Tensor:
    """The indexed axes become one. As in NumPy, it goes first unless they were neighbours."""
    given = {axis: index for axis, index in enumerate(indices) if index is not None}
    axes, extents = list(given), [x.shape[axis] for axis in given]
    terms = []
    for position, (index, extent) in enumerate(zip(given.values(), extents, strict=True)):
        index = index if len(axes) == 1 else torch.where(index < 0, index + extent, index)
        stride = math.prod(extents[position + 1 :])
        terms.append(index if stride == 1 else index * stride)
    flat, first = sum(terms[1:], terms[0]), axes[0]
    if axes != list(range(first, first + len(axes))):
        x, first = x.movedim(axes, list(range(len(axes)))), 0
    x = x.flatten(first, first + len(axes) - 1)
    return x.index_select(first, flat.flatten()).reshape(*x.shape[:first], *flat.shape, *x.shape[first + 1 :])


@converter("index_put")
def _index_put(c: Call, x: Tensor, indices: Indices, values: Tensor, accumulate: bool) -> SSAValue:
    if not all(map(is_known, indices)):
        return _put_under_mask(c, x, indices, values, accumulate)
    places = torch.ops.aten.index(torch.arange(x.numel()).reshape(x.shape), indices)
    if not places.numel():
        return c.value(x)
    update = reshape(c.b, c.value(values), values.shape[max(values.dim() - places.dim(), 0) :])
    update = c.b.add(Broadcast, update, shape=tuple(places.shape))
    sources = torch.full([x.numel()], -1).numpy()
    sources[places.flatten().numpy()] = range(places.numel())
    if not accumulate:
        return overlay(c.b, c.value(x), update, sources.reshape(c.shape))
    refuse_unless((sources >= 0).sum() == places.numel(), "accumulating at a repeated index is not supported")
    zeros = c.broadcast(c.value(0))
    return c.b.add(Add, c.value(x), overlay(c.b, zeros, update, sources.reshape(c.shape)))


def _put_under_mask(c: Call, x: Tensor, indices: Indices, values: Tensor, accumulate: bool) -> SSAValue:
    """`x[mask] = value`, where the value is the same wherever the mask holds."""
    *skipped, mask = indices
    lone_mask = mask is not None and mask.dtype == torch.bool and all(index is None for index in skipped)
    refuse_unless(lone_mask, "writing at indices that depend on the data is not supported")
    assert mask is not None
    trailing = x.dim() - len(skipped) - mask.dim()
    kept = values.shape[max(values.dim() - trailing, 0) :]
    refuse_unless(math.prod(kept) == values.numel(), "the number of values to write depends on the data")
    update = reshape(c.b, c.value(values), kept)
    update = c.b.add(Add, c.value(x), update) if accumulate else update
    condition = reshape(c.b, c.value(mask, torch.bool), [*mask.shape, *[1] * trailing])
    return c.b.add(Select, condition, update, c.value(x), element=numpy_type(c.dtype))


@expansion("slice_scatter")
def _slice_scatter(x: Tensor, src: Tensor, dim: int, start: Any, end: Any, step: int) -> Tensor:
    result = x.clone()
    torch.ops.aten.slice(result, dim, start, end, step).copy_(src)
    return result


@expansion("select_scatter")
def _select_scatter(x: Tensor, src: Tensor, dim: int, index: int) -> Tensor:
    result = x.clone()
    result.select(dim, index).copy_(src)
    return result


@expansion("scatter")
def _scatter(x: Tensor, dim: int, index: Tensor, src: Any = None, value: Operand | None = None) -> Tensor:
    axis = whole_axis(dim, x.dim())
    whole = all(index.shape[i] == x.shape[i] for i in range(x.dim()) if i != axis)
    refuse_unless(whole, "off the axis, the indices must have the input's shape")
    refuse_unless(index.shape[axis] <= _MOST_SCATTERED, f"it has over {_MOST_SCATTERED} indices on its axis")
    places = torch.arange(x.shape[axis]).reshape(-1, *[1] * (x.dim() - axis - 1))
    for i in range(index.shape[axis]):
        update: Any = value if src is None else src[tuple(map(slice, index.shape))].narrow(axis, i, 1)
        x = torch.where(index.narrow(axis, i, 1) == places, update, x)
    return x


@expansion("one_hot")
def _one_hot(x: Tensor, num_classes: int) -> Tensor:
    return x.unsqueeze(-1) == torch.arange(num_classes)
