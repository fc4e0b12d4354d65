"""Converters whose results are known when compiling: constants, shapes and ranges."""

import math

import numpy as np

from irc_compiler.frontends.common.refusals import refuse_unless
from irc_compiler.frontends.onnx.node import Converter, Node, Value
from irc_compiler.frontends.onnx.tensors import check_size, dtype_of
from irc_compiler.ir.core.types import Array
from irc_compiler.ir.support.arithmetic import ceil_div

_SPELLINGS = {
    "value": None,
    "sparse_value": None,
    "value_float": np.float32,
    "value_floats": np.float32,
    "value_int": np.int64,
    "value_ints": np.int64,
}


def _constant(node: Node) -> Array:
    given = [name for name in _SPELLINGS if name in node.attributes]
    refuse_unless(len(given) == 1, "expected one numeric value")
    return np.asarray(node.attribute(given[0]), _SPELLINGS[given[0]])


def _constant_of_shape(node: Node) -> Array:
    shape, value = node.integers(0, "the shape"), node.attribute("value", np.zeros(1, np.float32))
    check_size(shape)
    return np.full(shape, value.reshape(()), value.dtype)


def _shape(node: Node) -> Array:
    return np.array(node.shape()[node.attribute("start") : node.attribute("end")], np.int64)


def _range(node: Node) -> Array:
    start, limit, delta = (node.constant(index, "the range").reshape(()) for index in range(3))
    refuse_unless(delta, "the step must not be 0")
    node.irrelevant("stash_type")  # it concerns 16-bit floats
    span = limit - start
    count = max(math.ceil(span / delta) if span.dtype.kind == "f" else ceil_div(int(span), int(delta)), 0)
    check_size([count])
    return np.asarray(start + np.arange(count) * delta, start.dtype)


def _eye_like(node: Node) -> Array:
    refuse_unless(len(node.shape()) == 2, "the input must have rank 2")
    (rows, columns), number = node.shape(), node.attribute("dtype")
    return np.eye(rows, columns, node.attribute("k"), node.dtype() if number is None else dtype_of(number))


def _non_zero(node: Node) -> Value:
    """Old exporters spell a range this way."""
    return np.array(np.nonzero(node.constant(0, "the input, which decides the result's shape,")), np.int64)


CONVERTERS: dict[str, Converter] = {
    "Constant": _constant,
    "ConstantOfShape": _constant_of_shape,
    "EyeLike": _eye_like,
    "NonZero": _non_zero,
    "Range": _range,
    "Shape": _shape,
    "Size": lambda node: np.array(math.prod(node.shape()), np.int64),
}
