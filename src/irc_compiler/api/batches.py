"""Batches for a model that takes one sample at a time."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from irc_compiler.api.tensors import TensorInfo, as_array
from irc_compiler.ir.core.types import Array
from irc_compiler.ir.support.errors import IrcError


def one_or_tuple(arrays: Sequence[Array]) -> Any:
    return arrays[0] if len(arrays) == 1 else tuple(arrays)


def as_batch(given: Any, info: TensorInfo) -> Array:
    """Shaped [samples, *info.shape]. The model's own leading axes of 1 give way to the batch axis."""
    array = as_array(given, f"input {info.name!r}")
    ones = next((axis for axis, extent in enumerate(info.shape) if extent != 1), len(info.shape))
    if not array.ndim or all(array.shape[1:] != info.shape[start:] for start in range(ones + 1)):
        wanted = ", ".join(["N", *map(str, info.shape[min(ones, 1) :])])
        raise IrcError(f"input {info.name!r} must be a batch of shape [{wanted}], found {list(array.shape)}")
    return array.reshape(len(array), *info.shape)


def sample_count(batches: Sequence[Array]) -> int:
    if len({len(batch) for batch in batches}) > 1:
        raise IrcError(f"the batches differ in size: {[len(batch) for batch in batches]}")
    return len(batches[0]) if batches else 0


def runs_of(batches: Sequence[Array]) -> list[tuple[Array, ...]]:
    sample_count(batches)
    return list(zip(*batches, strict=True))


def merged(batch: Array) -> Array:
    """The reverse of `as_batch`: the model's own leading axis of 1 gives way to the batch axis."""
    return batch[:, 0] if batch.shape[1:2] == (1,) else batch


def joined(results: Sequence[Sequence[Array]], infos: Sequence[TensorInfo]) -> Any:
    """Each run's outputs as one batch for each output."""
    batches = []
    for index, info in enumerate(infos):
        batch = np.array([each[index] for each in results], info.dtype)
        batches.append(merged(batch.reshape(len(results), *info.shape)))
    return one_or_tuple(batches)
