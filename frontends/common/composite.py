"""Layers that several frameworks have, written in graph ops. Axes may be negative, as in NumPy."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from irc_compiler.frontends.common.first_forms import wants_first_form
from irc_compiler.ir.core.types import DType, Shape, spec_of
from irc_compiler.ir.graph.base import GraphOp, constant_of
from irc_compiler.ir.graph.builder import GraphBuilder
from irc_compiler.ir.graph.channels_first import permuted
from irc_compiler.ir.graph.functions import Abs, Pow
from irc_compiler.ir.graph.indexing import Gather, Slice
from irc_compiler.ir.graph.linear import Dense
from irc_compiler.ir.graph.logic import And, Cast, Equal, Less, Select
from irc_compiler.ir.graph.products import MatMul
from irc_compiler.ir.graph.rowwise import CumSum, TopIndices
from irc_compiler.ir.graph.shape import Pad, Reshape, Transpose
from irc_compiler.ir.support.errors import IrcError


def shape_of(x: SSAValue) -> Shape:
    return spec_of(x).shape


def whole_axis(axis: int, rank: int) -> int:
    if not -max(rank, 1) <= axis < max(rank, 1):
        raise IrcError(f"axis {axis} is outside a tensor of rank {rank}")
    return axis % max(rank, 1)


def like(b: GraphBuilder, values: Any, x: SSAValue) -> SSAValue:
    """A constant of x's plain element type."""
    return b.constant(np.asarray(values).astype(spec_of(x).dtype))


def cast(b: GraphBuilder, x: SSAValue, dtype: DType) -> SSAValue:
    return x if spec_of(x).dtype == dtype and not spec_of(x).quant else b.add(Cast, x, element=dtype)


def reshape(b: GraphBuilder, x: SSAValue, shape: Sequence[int]) -> SSAValue:
    """One extent may be -1."""
    known = max(abs(math.prod(shape)), 1)
    resolved = tuple(spec_of(x).size // known if extent == -1 else int(extent) for extent in shape)
    return x if resolved == shape_of(x) else b.add(Reshape, x, shape=resolved)


def transpose(b: GraphBuilder, x: SSAValue, permutation: Sequence[int]) -> SSAValue:
    spec = spec_of(x)
    order = [whole_axis(axis, spec.rank) for axis in permutation]
    if sorted(order) != list(range(spec.rank)):
        raise IrcError(f"{list(permutation)} is no permutation of {spec.rank} axes")
    if order == sorted(order):
        return x
    return b.add(Transpose, x, element=permuted(spec, order).element, permutation=order)


def move_axis(b: GraphBuilder, x: SSAValue, source: int, destination: int) -> SSAValue:
    rank = spec_of(x).rank
    order = [axis for axis in range(rank) if axis != whole_axis(source, rank)]
    order.insert(whole_axis(destination, rank), whole_axis(source, rank))
    return transpose(b, x, order)


def along(b: GraphBuilder, x: SSAValue, axis: int, kind: type[GraphOp], **settings: Any) -> SSAValue:
    """Apply an op that works on the last axis, such as softmax, to another."""
    if not shape_of(x):
        return reshape(b, b.add(kind, reshape(b, x, [1]), **settings), [])
    return move_axis(b, b.add(kind, move_axis(b, x, axis, -1), **settings), -1, axis)


def reduce(
    b: GraphBuilder,
    kind: type[GraphOp],
    x: SSAValue,
    axes: Sequence[int] | None,
    keep_dims: bool,
    **more: Any,
) -> SSAValue:
    """None means every axis."""
    rank = spec_of(x).rank
    chosen = range(rank) if axes is None or not rank else sorted({whole_axis(axis, rank) for axis in axes})
    return b.add(kind, x, axes=tuple(chosen), keep_dims=keep_dims, **more)


def sliced(b: GraphBuilder, x: SSAValue, slices: dict[int, slice]) -> SSAValue:
    """Python's slices, by axis."""
    shape = shape_of(x)
    chosen = {whole_axis(axis, len(shape)): cut for axis, cut in slices.items()}
    ranges = [range(extent)[chosen.get(axis, slice(None))] for axis, extent in enumerate(shape)]
    if not all(ranges):
        raise IrcError("the slice is empty, and every tensor must have at least one element")
    if ranges == [range(extent) for extent in shape]:
        return x
    starts, steps = [r.start for r in ranges], [r.step if len(r) > 1 else 1 for r in ranges]
    return b.add(Slice, x, shape=tuple(map(len, ranges)), starts=starts, steps=steps)


def pad(
    b: GraphBuilder, x: SSAValue, before: Sequence[int], after: Sequence[int], mode: str, value: float = 0
) -> SSAValue:
    """`mode` is one of np.pad's constant, edge, reflect, symmetric and wrap. Negative widths crop."""
    widths = list(zip(before, after, strict=True))
    x = sliced(b, x, {i: slice(max(-lo, 0), hi if hi < 0 else None) for i, (lo, hi) in enumerate(widths)})
    widths = [(max(lo, 0), max(hi, 0)) for lo, hi in widths]
    if mode == "constant":
        return b.add(Pad, x, before=[w[0] for w in widths], after=[w[1] for w in widths], value=value)
    numpy_pad: Callable[..., Any] = np.pad
    for axis, width in enumerate(widths):
        if any(width):
            indices = numpy_pad(np.arange(shape_of(x)[axis], dtype=np.int32), width, mode)
            x = b.add(Gather, x, b.constant(indices), axis=axis)
    return x


def running_sum(b: GraphBuilder, x: SSAValue, axis: int, *, exclusive: bool, reverse: bool) -> SSAValue:
    """An exclusive sum leaves each element out of its own result."""
    rank = spec_of(x).rank
    axis = whole_axis(axis, rank)
    direction = {axis: slice(None, None, -1)} if reverse else {}
    y = along(b, sliced(b, x, direction), axis, CumSum)
    if exclusive:
        y = sliced(
            b, pad(b, y, [int(i == axis) for i in range(rank)], [0] * rank, "constant"), {axis: slice(-1)}
        )
    return sliced(b, y, direction)


def ranking(b: GraphBuilder, x: SSAValue, axis: int, count: int, *, largest: bool) -> SSAValue:
    """The first indices of a sort, in which NaN is above every number."""
    nans = "lose" if spec_of(x).is_float and not largest else "win"
    return along(b, x, axis, TopIndices, element=np.int64, count=count, largest=largest, nans=nans)


def power(b: GraphBuilder, x: SSAValue, exponent: SSAValue) -> SSAValue:
    """A negative power of an integer is truncated: it is 0, unless the base is 1 or -1."""
    known, dtype = constant_of(exponent), spec_of(x).dtype
    if dtype.kind != "i" or (known is not None and known.min() >= 0) or wants_first_form():
        return b.add(Pow, x, exponent)
    zero, one = like(b, 0, x), like(b, 1, x)
    is_unit = b.add(Equal, b.add(Abs, x), one, element=bool)
    truncated = b.add(Select, is_unit, b.add(Pow, x, b.add(And, exponent, one)), zero, element=dtype)
    is_negative = b.add(Less, exponent, zero, element=bool)
    return b.add(Select, is_negative, truncated, b.add(Pow, x, exponent), element=dtype)


def matmul(b: GraphBuilder, x: SSAValue, y: SSAValue, **settings: Any) -> SSAValue:
    """NumPy's `@`. A constant float matrix on the right makes it a dense layer."""
    left, right = shape_of(x), shape_of(y)
    if not left or not right:
        raise IrcError("a matrix product needs operands of rank 1 or more")
    y = y if len(right) > 1 else reshape(b, y, [*right, 1])
    x = x if len(left) > 1 else reshape(b, x, [1, *left])
    if len(right) <= 2 and spec_of(x).is_float and (weights := constant_of(y)) is not None:
        product = b.add(Dense, x, b.constant(weights.T), **settings)
    else:
        product = b.add(MatMul, x, y, **settings)
    *batch, rows, columns = shape_of(product)
    shape = [*batch]  # without the axis that made a vector into a matrix
    if len(left) > 1:
        shape.append(rows)
    if len(right) > 1:
        shape.append(columns)
    return reshape(b, product, shape)
