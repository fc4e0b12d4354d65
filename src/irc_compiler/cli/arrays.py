"""Tensors in .npy and .npz files."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from irc_compiler.api.tensors import TensorInfo, checked_input, npz_bytes
from irc_compiler.ir.array_files import read_arrays
from irc_compiler.ir.errors import IrcError
from irc_compiler.ir.files import write_files
from irc_compiler.ir.types import Array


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


def random_inputs(wanted: Sequence[TensorInfo], seed: int = 0) -> list[Array]:
    """Quantised inputs cover their range, floats lie in -1..1, and plain integers are 0 or 1."""
    rng, arrays = np.random.default_rng(seed), []
    for info in wanted:
        limits = np.iinfo(info.dtype) if info.scale or info.dtype == np.uint8 else None
        low, high = (limits.min, limits.max) if limits else (0, 1)
        floats = info.dtype.kind == "f"
        values = (
            rng.uniform(-1, 1, info.shape) if floats else rng.integers(low, high, info.shape, endpoint=True)
        )
        arrays.append(np.asarray(values, info.dtype))
    return arrays


def write_outputs(path: Path, arrays: Mapping[str, Array]) -> None:
    if path.suffix != ".npy":
        write_files({path: npz_bytes(arrays)})
        return
    if len(arrays) != 1:
        raise IrcError(f"{path}: a .npy file holds one array, and there are {len(arrays)}; use .npz")
    np.save(stream := io.BytesIO(), next(iter(arrays.values())))
    write_files({path: stream.getvalue()})
