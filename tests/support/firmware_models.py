"""Small models that between them reach the usual kernels of each Cortex-M."""

import numpy as np

from irc_compiler.ir.core.types import Quant, Spec
from irc_compiler.ir.graph.builder import ModelBuilder
from irc_compiler.ir.graph.elementwise import Add
from irc_compiler.ir.graph.linear import Conv2D, Dense, DepthwiseConv2D
from irc_compiler.ir.graph.pool import AvgPool2D, MaxPool2D
from irc_compiler.ir.graph.shape import Reshape


def int8_model():
    rng, b = np.random.default_rng(0), ModelBuilder()
    rectified, signed = Quant.per_tensor(0.03, -128), Quant.per_tensor(0.04, 3)

    def linear(kind, x, shape, element, **settings):
        axis = kind.channel_axis
        scales = rng.uniform(5e-3, 1e-2, shape[axis]) / np.sqrt(np.prod(shape) / shape[axis])
        weights = b.constant(rng.integers(-127, 128, shape), Quant.per_axis(scales, axis))
        bias = b.constant(rng.integers(-999, 999, shape[axis]), np.int32)
        return b.add(kind, x, weights, bias, element=element, **settings)

    x = b.input("x", Spec.of([1, 8, 8, 8], signed))
    skip = linear(Conv2D, x, (16, 3, 3, 8), rectified, pads=(1,) * 4)
    x = linear(DepthwiseConv2D, skip, (1, 3, 3, 16), signed, pads=(1,) * 4)
    x = b.add(Add, x, skip, element=Quant.per_tensor(0.05, 1))
    x = b.add(Reshape, b.add(AvgPool2D, x, window=(2, 2), strides=(2, 2)), shape=(1, 256))
    return b.finish({"y": linear(Dense, x, (24, 256), signed)})


def float_model():
    rng, b = np.random.default_rng(0), ModelBuilder()

    def linear(kind, x, shape, **settings):
        weights = b.constant(rng.normal(0, 0.3, shape), np.float32)
        bias = b.constant(rng.normal(size=shape[kind.channel_axis]), np.float32)
        return b.add(kind, x, weights, bias, **settings)

    x = b.input("x", Spec.of([1, 8, 8, 4], np.float32))
    x = linear(Conv2D, x, (8, 3, 3, 4), clamp=(0, 6))
    x = linear(DepthwiseConv2D, x, (1, 3, 3, 8))
    x = b.add(Reshape, b.add(MaxPool2D, x, window=(2, 2), strides=(2, 2)), shape=(1, 32))
    return b.finish({"y": linear(Dense, x, (8, 32))})
