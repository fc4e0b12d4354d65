"""From the many forms of a PyTorch user's sample inputs to one stream of samples."""

import copy
import inspect
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from irc_compiler.api.tensors import as_array, npz_bytes
from irc_compiler.ir.errors import IrcError
from irc_compiler.ir.progress import counted
from irc_compiler.ir.types import Array

Sample = list[Array]
"""One array for each input, with a batch axis of 1."""

_CHUNK_BYTES = 1 << 25


def _required_parameters(model: Any) -> list[str] | None:
    """None if `forward` takes any number."""
    parameters = inspect.signature(model.forward).parameters.values()
    if any(parameter.kind == parameter.VAR_POSITIONAL for parameter in parameters):
        return None
    return [p.name for p in parameters if p.default is p.empty and p.kind != p.VAR_KEYWORD]


def _arrays(item: Any, model: Any, index: int, count: int | None) -> list[Array]:
    if isinstance(item, Mapping):
        names = _required_parameters(model) or []
        if missing := [name for name in names if name not in item]:
            raise IrcError(f"item {index} of the inputset has no {missing[0]!r}")
        item = tuple(item[name] for name in names)
    is_group = isinstance(item, tuple) or (isinstance(item, list) and item and hasattr(item[0], "shape"))
    parts = list(item if is_group else [item])[:count]
    arrays = [as_array(part, f"item {index} of the inputset") for part in parts]
    return [array.astype(np.float32) if array.dtype.kind == "f" else array for array in arrays]


def _failure(model: Any, arrays: Sequence[Array]) -> Exception | None:
    import torch

    try:
        with torch.no_grad():
            model(*(torch.tensor(array) for array in arrays))
    except Exception as error:  # the user's code may raise anything
        return error
    return None


def _reading(model: Any, first: Any, batched: bool) -> tuple[int, bool]:
    """How many of an item's parts are inputs, and whether they have a batch axis. The model decides."""
    required = _required_parameters(model)
    parts = len(first) if isinstance(first, tuple | list) else 1
    # Parts that `forward` does not ask for are labels.
    count = len(required) if required else parts
    arrays = _arrays(first, model, 0, count)
    if len(arrays) < len(required or ()):
        raise IrcError(f"the model takes {count} inputs, but item 0 of the inputset has {len(arrays)}")
    trial, errors = copy.deepcopy(model).eval(), []
    for as_batch in (True,) if batched else (False, True):
        if as_batch and not all(array.ndim for array in arrays):
            continue
        errors.append(_failure(trial, [array[:1] if as_batch else array[None] for array in arrays]))
        if errors[-1] is None:
            return len(arrays), as_batch
    shapes = ", ".join(f"{array.dtype}{list(array.shape)}" for array in arrays)
    raise IrcError(f"the model does not take the inputset's first item ({shapes}): {next(iter(errors), '')}")


def samples_of(model: Any, inputset: Iterable[Any]) -> Iterator[Sample]:
    """Items have no batch axis, except from a DataLoader, or where only a batch fits the model."""
    stacks = inputset if isinstance(inputset, tuple) else ()
    if len(stacks) == len(_required_parameters(model) or ()) > 1 and all(hasattr(s, "shape") for s in stacks):
        inputset = zip(*stacks, strict=True)
    try:
        items = iter(inputset)
    except TypeError:
        raise IrcError(f"the inputset must be iterable, found {type(inputset).__name__}") from None
    if (first := next(items, None)) is None:
        raise IrcError("the inputset is empty")
    count, batched = _reading(model, first, getattr(inputset, "batch_sampler", None) is not None)
    expected = None
    for index, item in enumerate(itertools.chain([first], items)):
        arrays = [array if batched else array[None] for array in _arrays(item, model, index, count)]
        shapes = [list(array.shape[1:]) for array in arrays]
        if shapes != (expected := expected or shapes) or len({array.shape[:1] for array in arrays}) != 1:
            raise IrcError(
                f"item {index} of the inputset has samples of shape {shapes}, and item 0 {expected}"
            )
        if not all(np.isfinite(array).all() for array in arrays):
            raise IrcError(f"item {index} of the inputset holds NaN or infinity")
        for row in range(len(arrays[0])):
            yield [array[row : row + 1].copy() for array in arrays]  # a generator may reuse its buffer


def spool(samples: Iterable[Sample], names: Sequence[str], folder: Path) -> None:
    """Write the samples where passes can read them again and again, holding only a few at a time."""
    stream = counted(samples, "Reading samples", "samples", in_library=True)
    for number, first in enumerate(stream):
        room = _CHUNK_BYTES // sum(array.nbytes for array in first)
        columns = zip(first, *itertools.islice(stream, room), strict=True)
        stacks = {name: np.stack(column) for name, column in zip(names, columns, strict=True)}
        (folder / f"{number:08}.npz").write_bytes(npz_bytes(stacks))
