"""Converters for normalisation layers."""

import math
from functools import partial

import numpy as np
from onnx import TensorProto
from xdsl.ir import SSAValue

from irc_compiler.frontends.common import spatial
from irc_compiler.frontends.common.composite import like, reduce, reshape, shape_of
from irc_compiler.frontends.common.first_forms import wants_first_form
from irc_compiler.frontends.common.layers import normalized
from irc_compiler.frontends.common.refusals import refuse_unless
from irc_compiler.frontends.onnx.node import Converter, Node
from irc_compiler.frontends.onnx.reductions import norm
from irc_compiler.ir.graph.elementwise import Add, Mul, Sub
from irc_compiler.ir.graph.functions import LIBRARY, Div, Pow, Rsqrt
from irc_compiler.ir.graph.logic import Equal, Select
from irc_compiler.ir.graph.reduce import Mean
from irc_compiler.passes.graph.fuse.scales import LARGEST_SHIFT

_LEAST_DEVIATION = 1e-9
"""The standard's."""


def _per_channel(node: Node, index: int) -> SSAValue:
    """An operand whose axes start at the input's second."""
    shape, x = node.shape(index), node.shape()
    if len(x) == 1:
        x = (*x, 1)  # a batch of one channel
    fits = shape and shape == x[1 : 1 + len(shape)]
    refuse_unless(fits, f"input {index} has shape {list(shape)}, which does not fit {list(node.shape())}")
    return reshape(node.b, node.input(index), [*shape, *[1] * (len(x) - 1 - len(shape))])


def _batch_norm(node: Node) -> SSAValue:
    training = node.attribute("training_mode") or any(node.outputs[1:])
    refuse_unless(not training, "training mode is not supported; export the model for inference")
    node.irrelevant("momentum", "spatial")  # the shapes of the statistics say what `spatial` does
    scale, bias, mean, variance = (_per_channel(node, index) for index in range(1, 5))
    factor = node.add(Mul, scale, node.add(Rsqrt, node.add(Add, variance, node.attribute("epsilon"))))
    if _has_large_mean(node) and not wants_first_form():
        return node.add(Add, node.add(Mul, node.add(Sub, node.input(), mean), factor), bias)
    shift = node.add(Sub, bias, node.add(Mul, mean, factor))
    return node.add(Add, node.add(Mul, node.input(), factor), shift)


def _has_large_mean(node: Node) -> bool:
    """Whether digits could cancel if the input were scaled before it is centred."""
    scale, mean, variance = (node.known(index) for index in (1, 3, 4))
    if scale is None or mean is None or variance is None:
        return True
    with np.errstate(all="ignore"):
        return bool((abs(mean * scale) > LARGEST_SHIFT * np.sqrt(variance + node.attribute("epsilon"))).any())


def _mean_variance_norm(node: Node) -> SSAValue:
    """Its body in older opsets takes the variance as mean(x * x) - mean(x) ** 2, which cancels."""
    x = node.input()
    mean = partial(reduce, node.b, Mean, axes=node.attribute("axes") or None, keep_dims=True)
    for _ in range(2):  # the second turn takes away what rounding the mean left
        x = node.add(Sub, x, mean(x))
    deviation = node.add(LIBRARY["sqrt"], mean(node.add(Mul, x, x)))
    return node.add(Div, x, node.add(Add, deviation, node.attribute("epsilon", _LEAST_DEVIATION)))


def _check_precision(node: Node) -> None:
    """Statistics are taken in the input's type, which is at least float32."""
    wide_enough = [TensorProto.FLOAT]
    if node.dtype().itemsize == 8:
        wide_enough.append(TensorProto.DOUBLE)
    node.choice("stash_type", wide_enough)


def _instance_norm(node: Node) -> SSAValue:
    scale, shift = partial(_per_channel, node, 1), partial(_per_channel, node, 2)
    return normalized(node.b, node.input(), node.shape()[:2], node.attribute("epsilon"), scale, shift)


def _group_norm(node: Node) -> SSAValue:
    _check_precision(node)
    (batch, channels, *_), groups = node.shape(), node.attribute("num_groups")
    refuse_unless(
        groups >= 1 and channels % groups == 0, f"{groups} groups do not divide {channels} channels"
    )
    y = normalized(node.b, node.input(), (batch, groups), node.attribute("epsilon"))
    if node.opset < 21:  # then a scale and a bias were shared by each group
        scale, bias = (reshape(node.b, node.input(index), [groups, 1]) for index in (1, 2))
        y = reshape(node.b, y, [batch, groups, -1])
    else:
        scale, bias = _per_channel(node, 1), _per_channel(node, 2)
    return reshape(node.b, node.add(Add, node.add(Mul, y, scale), bias), node.shape())


def _trailing_mean(node: Node, x: SSAValue) -> SSAValue:
    return reduce(node.b, Mean, x, range(node.axis(), len(node.shape())), keep_dims=True)


def _inverse_rms(node: Node, x: SSAValue) -> SSAValue:
    return node.add(
        Rsqrt, node.add(Add, _trailing_mean(node, node.add(Mul, x, x)), node.attribute("epsilon"))
    )


def _layer_norm(node: Node) -> list[SSAValue]:
    _check_precision(node)
    scale, shift = partial(node.input, 1), partial(node.input, 2) if node.has(2) else None
    y = normalized(node.b, node.input(), node.shape()[: node.axis()], node.attribute("epsilon"), scale, shift)
    if not any(node.outputs[1:]):
        return [y]
    mean = _trailing_mean(node, node.input())
    return [y, mean, _inverse_rms(node, node.add(Sub, node.input(), mean))]


def _rms_norm(node: Node) -> SSAValue:
    _check_precision(node)
    x = node.input()
    return node.add(Mul, node.add(Mul, x, _inverse_rms(node, x)), node.input(1))


def _lp_norm(node: Node) -> SSAValue:
    x = node.input()
    length = norm(node.choice("p", (2, 1)), node, x, [node.axis()])
    divisor = node.add(Select, node.test(Equal, length, 0), like(node.b, 1, x), length, element=node.dtype())
    return node.add(Div, x, divisor)


def _local_response_norm(node: Node) -> SSAValue:
    """The mean of squares over neighbouring channels is a pool, with the channels as its rows."""
    x, size, (batch, channels, *pixels) = node.input(), node.attribute("size"), node.shape()
    squares = reshape(node.b, node.add(Mul, x, x), [batch, 1, channels, math.prod(pixels)])
    window = spatial.Window((size, 1), (1, 1), (1, 1), ((size - 1) // 2, 0), (size // 2, 0))
    means = reshape(node.b, spatial.average_pool(node.b, squares, window, count_pads=True), shape_of(x))
    base = node.add(Add, node.add(Mul, means, node.attribute("alpha")), node.attribute("bias"))
    return node.add(Div, x, node.add(Pow, base, node.attribute("beta")))


CONVERTERS: dict[str, Converter] = {
    "BatchNormalization": _batch_norm,
    "GroupNormalization": _group_norm,
    "InstanceNormalization": _instance_norm,
    "LRN": _local_response_norm,
    "LayerNormalization": _layer_norm,
    "LpNormalization": _lp_norm,
    "MeanVarianceNormalization": _mean_variance_norm,
    "RMSNormalization": _rms_norm,
}
