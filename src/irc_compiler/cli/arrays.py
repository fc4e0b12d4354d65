"""Tensors in .npy and .npz files."""

import io
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from irc_compiler.api.compiled import CompiledModel
from irc_compiler.api.tensors import TensorInfo, checked_input, npz_bytes
from irc_compiler.backends.runner import RunResult
from irc_compiler.ir.core.status import explain
from irc_compiler.ir.core.types import Array
from irc_compiler.ir.support.array_files import read_arrays
from irc_compiler.ir.support.errors import IrcError
from irc_compiler.ir.support.outputs import write_outputs


def read_inputs(path: Path, wanted: Sequence[TensorInfo]) -> list[Array]:
    """Arrays go by name, except that a lone array serves a lone input."""
    arrays, names = read_arrays(path), [info.name for info in wanted]
    if len(arrays) == len(wanted) == 1:
        arrays = {names[0]: next(iter(arrays.values()))}
    elif missing := [name for name in names if name not in arrays]:
        found = f"it holds {', '.join(map(repr, arrays)) or 'nothing'}" if "" not in arrays else "use .npz"
        raise IrcError(f"{path}: no array is named {' or '.join(map(repr, missing))}; {found}")
    try:
        return [checked_input(arrays[info.name], info) for info in wanted]
    except IrcError as error:
        raise IrcError(f"{path}: {error}") from None


def _full_range(info: TensorInfo) -> tuple[int, int]:
    """Quantised inputs and bytes cover their range, floats lie in -1..1, and plain integers are 0 or 1."""
    if info.dtype.kind == "f":
        return -1, 1
    limits = np.iinfo(info.dtype) if info.scale or info.dtype == np.uint8 else None
    return (limits.min, limits.max) if limits else (0, 1)


def _zero(info: TensorInfo) -> tuple[int, int]:
    return info.zero_point, info.zero_point


def _positive(info: TensorInfo) -> tuple[int, int]:
    if info.dtype.kind in "fb":
        return 0, 1
    highest = _full_range(info)[1]
    return min(info.zero_point + 1, highest), highest


def _small(info: TensorInfo) -> tuple[int, int]:
    return info.zero_point, _positive(info)[0] if info.dtype.kind in "iu" else 1


def _first_index(info: TensorInfo) -> tuple[int, int]:
    return _zero(info) if info.dtype.kind in "iu" and not info.scale else _full_range(info)


_RANGES = (_full_range, _first_index, _positive, _small, _zero)
"""The later ones are for models whose inputs are indices, divisors or roots."""


def random_inputs(
    wanted: Sequence[TensorInfo],
    seed: int = 0,
    range_of: Callable[[TensorInfo], tuple[int, int]] = _full_range,
) -> list[Array]:
    rng, arrays = np.random.default_rng(seed), []
    for info in wanted:
        draw = rng.uniform if info.dtype.kind == "f" else partial(rng.integers, endpoint=True)
        arrays.append(np.asarray(draw(*range_of(info), info.shape), info.dtype))
    return arrays


def run_on_random_inputs(model: CompiledModel, count: int) -> tuple[list[list[Array]], RunResult]:
    """`count` runs, on inputs from the first of the ranges in which none of the model's checks fails."""
    for range_of in _RANGES:
        inputs = [random_inputs(model.inputs, seed, range_of) for seed in range(count)]
        result = model._run_regardless(inputs)
        if not any(result.statuses):
            return inputs, result
        model.reset()
    cause = explain(next(filter(None, result.statuses)), model._subjects)
    raise IrcError(f"random inputs do not suit this model ({cause}); give some with --input")


def write_arrays(path: Path, arrays: Mapping[str, Array]) -> None:
    if path.suffix != ".npy":
        write_outputs({path: npz_bytes(arrays)})
        return
    if len(arrays) != 1:
        raise IrcError(f"{path}: a .npy file holds one array, and there are {len(arrays)}; use .npz")
    np.save(stream := io.BytesIO(), next(iter(arrays.values())))
    write_outputs({path: stream.getvalue()})
