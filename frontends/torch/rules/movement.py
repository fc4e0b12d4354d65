"""Ops that change a tensor's shape, order or type."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor
from xdsl.ir import SSAValue

from irc_compiler.frontends.common import composite
from irc_compiler.frontends.common.refusals import refuse_unless
from irc_compiler.frontends.torch.core.call import Call, Operand
from irc_compiler.frontends.torch.core.overlay import take
from irc_compiler.frontends.torch.core.table import converter, expansion
from irc_compiler.frontends.torch.core.tensors import places_of, sources_in
from irc_compiler.ir.graph.shape import Concat


@converter("alias", "clone", "contiguous", "detach", "lift_fresh", "lift_fresh_copy", "to", "_to_copy")
def _convert(c: Call, x: Tensor, dtype: Any = None, other: Any = None) -> SSAValue:
    """The result's type says what `dtype` or `other` asked for."""
    return c.value(x)


@converter("dropout", "feature_dropout", "alpha_dropout", "feature_alpha_dropout", "native_dropout")
def _dropout(c: Call, x: Tensor, p: float, train: bool | None) -> SSAValue:
    refuse_unless(train is False or p == 0, "with training=True it draws random numbers")
    return c.value(x)


@converter("reshape", "view", "flatten", "unflatten", "squeeze", "unsqueeze")
def _reshape(
    c: Call,
    x: Tensor,
    shape: Any = None,
    sizes: Any = None,
    dim: Any = None,
    start_dim: Any = None,
    end_dim: Any = None,
) -> SSAValue:
    """The result's shape says what the arguments asked for."""
    return composite.reshape(c.b, c.value(x), c.shape)


@converter("expand")
def _expand(c: Call, x: Tensor, size: Any) -> SSAValue:
    return c.broadcast(c.value(x))


@converter("copy")
def _copy(c: Call, x: Tensor, src: Operand) -> SSAValue:
    if isinstance(src, Tensor) and src.dim() > x.dim():
        return c.broadcast(composite.reshape(c.b, c.value(src), src.shape[src.dim() - x.dim() :]))
    return c.broadcast(c.operand(src))


@converter("fill", "zero")
def _fill(c: Call, x: Tensor, value: Operand = 0) -> SSAValue:
    return c.broadcast(c.value(value))


@converter("permute")
def _permute(c: Call, x: Tensor, dims: Sequence[int]) -> SSAValue:
    return composite.transpose(c.b, c.value(x), dims)


@converter("transpose", "t")
def _transpose(c: Call, x: Tensor, dim0: int = 0, dim1: int = -1) -> SSAValue:
    order = list(range(x.dim()))
    if order:
        order[dim0], order[dim1] = order[dim1], order[dim0]
    return composite.transpose(c.b, c.value(x), order)


@converter("slice")
def _slice(c: Call, x: Tensor, dim: int, start: int | None, end: int | None, step: int) -> SSAValue:
    return composite.sliced(c.b, c.value(x), {dim: slice(start, end, step)})


@converter("select")
def _select(c: Call, x: Tensor, dim: int, index: int) -> SSAValue:
    one = composite.sliced(c.b, c.value(x), {dim: slice(index, index + 1 or None)})
    return composite.reshape(c.b, one, c.shape)


@expansion("unbind")
def _unbind(x: Tensor, dim: int) -> list[Tensor]:
    return [x.select(dim, index) for index in range(x.shape[dim])]


@converter("split", "split_with_sizes", "chunk", "unsafe_split", "unsafe_split_with_sizes", "unsafe_chunk")
def _split(
    c: Call, x: Tensor, dim: int, split_size: Any = None, split_sizes: Any = None, chunks: Any = None
) -> list[SSAValue | None]:
    """The results' shapes say where the cuts are."""
    sizes = [part.shape[dim] for part in c.results]
    return [
        composite.sliced(c.b, c.value(x), {dim: slice(end - size, end)}) if size else None
        for size, end in zip(sizes, accumulate(sizes), strict=True)
    ]


@converter("flip")
def _flip(c: Call, x: Tensor, dims: Sequence[int]) -> SSAValue:
    return composite.sliced(c.b, c.value(x), dict.fromkeys(dims if x.dim() else (), slice(None, None, -1)))


@converter("as_strided", "diagonal")
def _strided_view(
    c: Call,
    x: Tensor,
    size: Any = None,
    stride: Any = None,
    storage_offset: Any = None,
    offset: Any = None,
    dim1: Any = None,
    dim2: Any = None,
) -> SSAValue:
    """The result's strides say which elements the arguments asked for."""
    sources = sources_in(x, places_of(c.results[0]))
    refuse_unless(sources.min() >= 0, "it reads storage outside its input")
    return take(c.b, c.value(x), sources)


@converter("cat")
def _cat(c: Call, tensors: Sequence[Tensor], dim: int) -> SSAValue:
    parts = [c.value(x) for x in tensors if x.numel()]
    return c.b.add(Concat, *parts, axis=dim % len(c.shape)) if len(parts) > 1 else parts[0]


@expansion("stack")
def _stack(tensors: Sequence[Tensor], dim: int) -> Tensor:
    return torch.cat([x.unsqueeze(dim) for x in tensors], dim)


@expansion("repeat")
def _repeat(x: Tensor, repeats: Sequence[int]) -> Tensor:
    x = x.reshape([1] * (len(repeats) - x.dim()) + list(x.shape))
    for axis, count in enumerate(repeats):
        if count > 1:
            x = x.unsqueeze(axis).expand(*x.shape[:axis], count, *x.shape[axis:]).flatten(axis, axis + 1)
    return x


@converter("pad", "constant_pad_nd")
def _pad(c: Call, x: Tensor, pad: Sequence[int], mode: str = "constant", value: Any = None) -> SSAValue:
    """torch lists the last axis first."""
    before, after = ([0] * (x.dim() - len(pad) // 2) + list(pad[side::2])[::-1] for side in (0, 1))
    if mode == "constant":
        given = torch.tensor(value or 0, dtype=torch.int64 if isinstance(value, int) else torch.float64)
        fill = given.to(c.dtype).item()
        return composite.pad(c.b, c.value(x), before, after, mode, fill)
    if mode == "circular":
        return composite.pad(c.b, c.value(x), before, after, "wrap")
    # These modes reflect or repeat the whole input, and crop afterwards.
    lows, highs = ([max(width, 0) for width in side] for side in (before, after))
    grown = composite.pad(c.b, c.value(x), lows, highs, "edge" if mode == "replicate" else mode)
    cuts = [slice(max(-low, 0), high if high < 0 else None) for low, high in zip(before, after, strict=True)]
    return composite.sliced(c.b, grown, dict(enumerate(cuts)))


@converter(*(f"{kind}_pad{rank}d" for kind in ("reflection", "replication") for rank in (1, 2, 3)))
def _pad_from_edges(c: Call, x: Tensor, padding: Sequence[int]) -> SSAValue:
    return _pad(c, x, padding, "reflect" if c.name.startswith("reflection") else "replicate")
