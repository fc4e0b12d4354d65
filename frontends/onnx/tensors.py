"""ONNX's element types and stored tensors, as NumPy's."""

import math
from pathlib import Path

import numpy as np
import onnx
from onnx import SparseTensorProto, TensorProto, helper, numpy_helper

from irc_compiler.frontends.common.refusals import refuse_unless
from irc_compiler.ir.core.types import ELEMENT_TYPES, Array, DType, Shape
from irc_compiler.ir.support.errors import IrcError
from irc_compiler.ir.support.limits import MOST_TENSOR_BYTES


class Unrepresentable(IrcError):
    """A tensor that NumPy can hold and the IR cannot. While it is constant it may still be folded away."""


def dtype_of(number: int) -> DType:
    refuse_unless(number in helper.get_all_tensor_dtypes(), f"element type {number} is not known")
    return np.dtype(helper.tensor_dtype_to_np_dtype(number))


def supported(dtype: DType) -> DType:
    if dtype not in ELEMENT_TYPES:
        raise Unrepresentable(f"the type {'string' if dtype.kind == 'O' else dtype} is not supported")
    return dtype


def check_size(shape: Shape | list[int]) -> None:
    """For arrays that are made while importing, which a few bytes of a file could make huge."""
    refuse_unless(all(extent >= 0 for extent in shape), f"{list(shape)} is not a valid shape")
    refuse_unless(
        8 * math.prod(shape) <= MOST_TENSOR_BYTES, f"a constant of shape {list(shape)} is too large"
    )


def array_of(tensor: TensorProto | SparseTensorProto, folder: Path | None) -> Array:
    if isinstance(tensor, SparseTensorProto):
        return _densified(tensor, folder)
    dtype_of(tensor.data_type)
    try:
        if tensor.data_location == TensorProto.EXTERNAL:
            return numpy_helper.to_array(tensor, str(_checked_folder(tensor, folder)))
        return numpy_helper.to_array(tensor)
    except (ValueError, TypeError, OverflowError, OSError, onnx.checker.ValidationError) as error:
        raise IrcError(f"cannot read tensor {tensor.name!r}: {error}") from None


def _checked_folder(tensor: TensorProto, folder: Path | None) -> Path:
    location = {entry.key: entry.value for entry in tensor.external_data}.get("location", "")
    where = f"tensor {tensor.name!r} keeps its data in {location!r}"
    if folder is None:
        raise IrcError(f"{where}; give the model's path, or load it with its external data")
    folder = folder.resolve()
    file = (folder / location).resolve()
    refuse_unless(file.is_relative_to(folder), f"{where}, which is outside the model's folder")
    refuse_unless(file.is_file(), f"{where}, and the model's folder has no such file")
    return folder


def _densified(tensor: SparseTensorProto, folder: Path | None) -> Array:
    values, indices = array_of(tensor.values, folder), array_of(tensor.indices, folder)
    check_size(list(tensor.dims))
    dense = np.zeros(tensor.dims, values.dtype)
    try:
        dense.flat[indices if indices.ndim == 1 else np.ravel_multi_index(tuple(indices.T), dense.shape)] = (
            values
        )
    except (ValueError, TypeError, IndexError) as error:
        raise IrcError(f"cannot read tensor {tensor.values.name!r}: {error}") from None
    return dense
