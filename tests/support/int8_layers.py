"""Single int8 layers with random constants, scaled so that their results spread over the whole range."""

import numpy as np

from irc_compiler.ir.core.types import Quant, Spec
from irc_compiler.ir.graph.builder import ModelBuilder
from irc_compiler.ir.graph.linear import Conv2D, Dense, DepthwiseConv2D


def int8(scale=1.0, zero_point=0):
    return Quant.per_tensor(scale, zero_point)


def linear_layer(
    kind, input_shape, weights, *, multipliers=None, bias=None, zero_points=None, seed=0, **properties
):
    """`weights` is an array, or the shape of a random one. `zero_points` are the input's and the result's."""
    rng = np.random.default_rng(seed)
    if isinstance(weights, tuple):
        weights = rng.integers(-128, 127, weights, np.int8, endpoint=True)
    channels = weights.shape[kind.channel_axis]
    spread = 7000 * np.sqrt(weights.size / channels)
    if multipliers is None:
        multipliers = rng.uniform(30, 90, channels) / spread
    if bias is None:
        bias = rng.normal(0, spread / 2, channels)
    input_zero, output_zero = zero_points or (int(rng.integers(-60, 60)), int(rng.choice([-128, -9])))
    model = ModelBuilder()
    x = model.input("x", Spec.of(input_shape, int8(1.0, input_zero)))
    w = model.constant(weights, Quant.per_axis(multipliers, kind.channel_axis))
    b = model.constant(np.asarray(bias).astype(np.int32))
    return model.finish({"y": model.add(kind, x, w, b, element=int8(1.0, output_zero), **properties)})


def convolution(shape, channels, window=(1, 1), **settings):
    return linear_layer(Conv2D, shape, (channels, *window, shape[3]), **settings)


def depthwise(shape, window=(3, 3), multiplier=1, **settings):
    return linear_layer(DepthwiseConv2D, shape, (1, *window, shape[3] * multiplier), **settings)


def dense(shape, channels, **settings):
    return linear_layer(Dense, shape, (channels, shape[-1]), **settings)


def pool(kind, shape, window, **properties):
    model = ModelBuilder()
    x = model.input("x", Spec.of(shape, int8(0.1, -37)))
    return model.finish({"y": model.add(kind, x, window=window, **properties)})
