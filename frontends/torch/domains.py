"""The data on which an ATen op raises an error. A compiled model reports it through its status."""

from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor

from irc_compiler.frontends.common.checks import check_divisor, check_indices
from irc_compiler.frontends.common.refusals import refuse_unless
from irc_compiler.frontends.torch.core.call import Call
from irc_compiler.frontends.torch.core.tensors import is_known


def _indices(c: Call, index: Tensor, extent: int, *, from_end: bool = False) -> None:
    if not is_known(index):
        check_indices(c.b, c.value(index, index.dtype), extent, from_end=from_end)
    elif index.numel():
        inside = (-extent if from_end else 0) <= int(index.min()) and int(index.max()) < extent
        refuse_unless(inside, f"an index is outside an axis of {extent}")


def _along_axis(c: Call, x: Tensor, dim: int, index: Tensor, *_: Any, **__: Any) -> None:
    _indices(c, index, x.shape[dim] if x.dim() else 1)


def _embedding(c: Call, weight: Tensor, indices: Tensor, *_: Any, **__: Any) -> None:
    _indices(c, indices, weight.shape[0])


def _index(c: Call, x: Tensor, indices: Sequence[Tensor | None]) -> None:
    for extent, index in zip(x.shape, indices, strict=False):
        if index is not None:
            _indices(c, index, extent, from_end=True)


def _take(c: Call, x: Tensor, index: Tensor) -> None:
    _indices(c, index, x.numel(), from_end=True)


def _one_hot(c: Call, x: Tensor, *_: Any, **__: Any) -> None:
    _indices(c, x, c.shape[-1])


def _division(c: Call, x: Any, divisor: Any, **_: Any) -> None:
    if not c.dtype.is_floating_point:
        check_divisor(c.b, c.operand(divisor))


DOMAINS: dict[str, Callable[..., None]] = {
    "_unsafe_index": _index,
    "div": _division,
    "embedding": _embedding,
    "floor_divide": _division,
    "fmod": _division,
    "gather": _along_axis,
    "index": _index,
    "index_select": _along_axis,
    "one_hot": _one_hot,
    "remainder": _division,
    "scatter": _along_axis,
    "take": _take,
}
"""By the op's name. Each takes the op's own arguments, and speaks for all that the op expands into."""
