"""Float layers with random weights, many to a model so that one build checks them all."""

from dataclasses import dataclass, field

import numpy as np

from irc_compiler.ir.core.types import Spec
from irc_compiler.ir.graph.builder import ModelBuilder
from irc_compiler.ir.graph.linear import Conv2D, Dense, DepthwiseConv2D
from irc_compiler.ir.graph.products import ConvTranspose2D, MatMul


@dataclass(frozen=True)
class Layer:
    kind: type
    input: tuple
    weights: tuple
    properties: dict = field(default_factory=dict)
    constant: bool = True
    bias: bool = True


def _layer(kind, shape, weights, constant=True, bias=True, **properties):
    return Layer(kind, shape, weights, properties, constant, bias)


def convolution(shape, channels, window=(3, 3), kind=Conv2D, **settings):
    return _layer(kind, shape, (channels, *window, shape[3] // settings.get("groups", 1)), **settings)


def transposed(shape, channels, window, **settings):
    return convolution(shape, channels, window, ConvTranspose2D, **settings)


def depthwise(shape, window=(3, 3), multiplier=1, **settings):
    return _layer(DepthwiseConv2D, shape, (1, *window, shape[3] * multiplier), **settings)


def dense(shape, channels, **settings):
    return _layer(Dense, shape, (channels, shape[-1]), **settings)


def matmul(left, right, constant=False, **settings):
    return _layer(MatMul, left, right, constant, bias=False, **settings)


def model_of(layers, seed=0):
    """Each layer has inputs and an output of its own."""
    model, rng, outputs = ModelBuilder(), np.random.default_rng(seed), {}

    def operand(name, shape, constant):
        if constant:
            return model.constant(rng.standard_normal(shape, np.float32))
        return model.input(name, Spec.of(shape, np.float32))

    for index, layer in enumerate(layers):
        operands = [
            operand(f"x{index}", layer.input, False),
            operand(f"w{index}", layer.weights, layer.constant),
        ]
        if layer.bias:
            operands.append(operand(f"b{index}", (layer.weights[layer.kind.channel_axis],), layer.constant))
        outputs[f"y{index}"] = model.add(layer.kind, *operands, **layer.properties)
    return model.finish(outputs)
