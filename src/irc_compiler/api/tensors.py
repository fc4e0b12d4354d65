"""A model's inputs and outputs, and the checks that an array passes before compiled code sees it."""

import io
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from irc_compiler.ir.core.types import Array, DType, Shape, Spec
from irc_compiler.ir.support.errors import IrcError


@dataclass(frozen=True)
class TensorInfo:
    """Where there is a scale, real = scale * (stored - zero_point)."""

    name: str
    shape: Shape
    dtype: DType
    scale: float | None = None
    zero_point: int = 0

    @classmethod
    def _of(cls, name: str, spec: Spec) -> Self:
        if spec.quant and spec.quant.axis is None:
            return cls(name, spec.shape, spec.dtype, spec.q.scale, spec.zero_point)
        return cls(name, spec.shape, spec.dtype)

    def __str__(self) -> str:
        quantiser = f", scale {self.scale:.6g}, zero point {self.zero_point}" if self.scale else ""
        return f"{self.dtype}{list(self.shape)}{quantiser}"


def as_array(given: Any, what: str) -> Array:
    if hasattr(given, "detach"):  # a PyTorch tensor, which may be part of a gradient's graph
        given = given.detach().cpu()
    try:
        array = np.asarray(given)
    except (TypeError, ValueError) as error:
        raise IrcError(f"{what} is not an array: {error}") from None
    if array.dtype.kind not in "biuf":
        raise IrcError(f"{what} must hold real numbers, found {array.dtype}")
    return array


def checked_input(given: Any, wanted: TensorInfo) -> Array:
    """Floats convert between precisions, as is usual. Anything else converts only if nothing is lost."""
    what = f"input {wanted.name!r}"
    array = as_array(given, what)
    if array.shape != wanted.shape:
        raise IrcError(f"{what} must have shape {list(wanted.shape)}, found {list(array.shape)}")
    if array.dtype == wanted.dtype:
        return array
    if array.dtype.kind == "f" and wanted.dtype.kind != "f":
        advice = "; quantise it with round(x / scale) + zero point" if wanted.scale else ""
        raise IrcError(f"{what} must be {wanted}, found {array.dtype}{advice}")
    with np.errstate(over="ignore", invalid="ignore"):
        converted = array.astype(wanted.dtype)
    if array.dtype.kind == "f" and (np.isinf(converted) & np.isfinite(array)).any():
        raise IrcError(f"{what} must be {wanted.dtype}, and holds {array.dtype} values beyond its range")
    if array.dtype.kind != "f" and not np.array_equal(converted, array):
        values = f"{array.dtype} values from {array.min()} to {array.max()}"
        raise IrcError(f"{what} must be {wanted.dtype}, which cannot hold these {values}")
    return converted


def npz_bytes(arrays: Mapping[str, Array]) -> bytes:
    """np.savez takes names as keywords, which a tensor called `file` would break."""
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        for name, array in arrays.items():
            entry = zipfile.ZipInfo(f"{name}.npy")
            entry.create_system = 3  # Unix, so that the bytes are the same on every system
            with archive.open(entry, "w", force_zip64=True) as member:
                np.save(member, array)
    return stream.getvalue()
