"""The files beside a graph: its parameters and its scales."""

import io
import math
import pickle
import pickletools
from collections import OrderedDict
from collections.abc import Sized
from pathlib import Path
from typing import Any

import numpy as np

from irc_compiler.frontends.common.refusals import refuse_unless
from irc_compiler.frontends.tte.graph import parameter_name, parse_json
from irc_compiler.ir.core.types import Array
from irc_compiler.ir.support.array_files import unpack_arrays
from irc_compiler.ir.support.errors import IrcError
from irc_compiler.ir.support.limits import MOST_FILE_BYTES, check_limit

_MOST_SHARING = 100
"""Numbers in a nested list, for each byte of the file."""


def read_bytes(path: Path) -> bytes:
    try:
        refuse_unless(not path.exists() or path.is_file() or path.is_fifo(), f"{path} is not a file")
        check_limit(path.stat().st_size, MOST_FILE_BYTES, f"bytes in {path}")
        return path.read_bytes()
    except OSError as error:
        raise IrcError(f"cannot read {path}: {error.strerror}") from None


class _PickledType:
    """Stands for `np.dtype`, whose own unpickling trusts flags that could make it hold pointers."""

    def __init__(self, code: str, *_: object) -> None:
        self.dtype = np.dtype(code)
        refuse_unless(self.dtype.kind in "biuf", f"it holds an array of {self.dtype}, and not of numbers")

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


class _PickledArray:
    """Stands for `np.ndarray`, so that an array can come from nothing but bytes in the file."""

    def __init__(self, *_: object) -> None:
        self.array: Array | None = None

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        shape, kind, fortran, data = state[-4:]
        self.array = _from_buffer(data, kind, shape, "F" if fortran else "C")


def _from_buffer(data: Any, kind: _PickledType, shape: Any = (), order: Any = "C", axes: Any = None) -> Array:
    flat = np.frombuffer(data.encode("latin1") if isinstance(data, str) else data, kind.dtype)
    return flat.reshape(shape, order=order) if axes is None else flat.reshape(shape).transpose(axes)


_ADMITTED: dict[tuple[str, str], Any] = {
    ("numpy", "ndarray"): _PickledArray,
    ("numpy", "dtype"): _PickledType,
    ("numpy.core.multiarray", "_reconstruct"): _PickledArray,
    ("numpy.core.multiarray", "scalar"): lambda kind, data: _from_buffer(data, kind),
    ("numpy.core.numeric", "_frombuffer"): _from_buffer,
    ("collections", "OrderedDict"): OrderedDict,
    ("_codecs", "encode"): lambda text, _: text.encode("latin1"),  # how protocols before 3 spell bytes
}


class _ArrayUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        found = _ADMITTED.get((module.replace("numpy._core", "numpy.core"), name))
        if found is None:
            raise IrcError(f"it names {module}.{name}; only NumPy arrays and plain containers are admitted")
        # A fresh function has nothing of ours for the file to alter.
        return found if found is OrderedDict else lambda *arguments: found(*arguments)


def _unpickle(data: bytes) -> Any:
    # The unpickler allocates for a length or a memo index before it checks it. Scanning checks the lengths.
    for count, (code, argument, _) in enumerate(pickletools.genops(data)):
        if code.name.endswith("PUT") and isinstance(argument, int) and argument > count:
            raise ValueError(f"the memo index {argument} is out of range")
    return _ArrayUnpickler(io.BytesIO(data), encoding="latin1").load()


def read_parameters(path: Path) -> dict[str, Array]:
    """From an .npz file or a pickle, whatever its name."""
    data = read_bytes(path)
    try:
        found = unpack_arrays(io.BytesIO(data)) if data.startswith(b"PK") else _unpickle(data)
        refuse_unless(isinstance(found, dict), "it must hold a dictionary of arrays")
        return {parameter_name(str(name)): _numbers(name, value, len(data)) for name, value in found.items()}
    except IrcError as error:
        raise IrcError(f"cannot read parameters from {path}: {error}") from None
    except Exception as error:  # a damaged pickle can raise nearly anything
        raise IrcError(
            f"cannot read parameters from {path}: it is no sound pickle or .npz ({error})"
        ) from None


def _check_nesting(name: str, value: Any, file_bytes: int) -> None:
    """Lists that share their parts, or hold themselves, can stand for far more than the file has."""
    pending, room = [value], _MOST_SHARING * file_bytes
    while pending:
        part = pending.pop()
        room -= part.size if isinstance(part, np.ndarray) else len(part) if isinstance(part, Sized) else 0
        refuse_unless(room >= 0, f"{name!r} repeats its parts far beyond the file's size")
        if isinstance(part, list | tuple):
            pending += part


def _numbers(name: str, value: Any, file_bytes: int) -> Array:
    if isinstance(value, list | tuple):
        _check_nesting(name, value, file_bytes)
    array = np.asarray(value.array if isinstance(value, _PickledArray) else value)
    refuse_unless(array.dtype.kind in "biuf", f"{name!r} is not an array of numbers")
    return array


def read_scales(path: Path) -> dict[str, float]:
    data = read_bytes(path)
    try:
        found = parse_json(data)
        refuse_unless(isinstance(found, dict), "it must hold an object of numbers")
        for name, scale in found.items():
            sound = isinstance(scale, int | float) and 0 < scale < math.inf
            refuse_unless(sound, f"{name!r} must be a number above zero, found {scale!r}")
    except IrcError as error:
        raise IrcError(f"cannot read scales from {path}: {error}") from None
    return {parameter_name(name): float(scale) for name, scale in found.items()}
