"""The backward pass of convolutions, and the update of what learns.

Gradients are float32. Weights and saved activations are read as they are stored, with no scale applied.
"""

import math

import numpy as np

from irc_compiler.ir.core.op import require
from irc_compiler.ir.core.properties import Choice, Flag, Int, Ints
from irc_compiler.ir.core.types import Array, Shape
from irc_compiler.ir.graph.base import GraphOp
from irc_compiler.ir.graph.state import Writes
from irc_compiler.ir.graph.window import Sweep


class Backward(GraphOp):
    """Trait: has the geometry of a forward convolution. A dense layer is one with a window of one pixel."""

    strides = Ints((1, 1))
    dilations = Ints((1, 1))
    pads = Ints((0, 0, 0, 0))
    groups = Int(1)
    depthwise = Flag(False)
    """Whether the weights are 1HWO, as in `depthwise_conv2d`. Otherwise they are OHWI."""

    def sweeps_of(self, x: Shape, w: Shape, gradient: Shape) -> tuple[Sweep, Sweep]:
        require(len(x) == len(w) == len(gradient) == 4, "activations, weights and gradient must have rank 4")
        sound = min(*self.strides, *self.dilations, self.groups) >= 1 and min(self.pads) >= 0
        require(sound, "strides, dilations and groups must be at least 1, and pads not negative")
        down, along = (
            Sweep(x[1 + i], w[1 + i], self.strides[i], self.dilations[i], self.pads[i], self.pads[2 + i])
            for i in (0, 1)
        )
        require(gradient[:3] == (x[0], down.outputs, along.outputs), "the gradient does not fit the window")
        return down, along

    def tap_views(self, padded: Array, sweeps: tuple[Sweep, Sweep]) -> list[tuple[int, int, Array]]:
        down, along = sweeps
        rows = [padded[:, i * down.dilation :: down.stride][:, : down.outputs] for i in range(down.taps)]
        return [
            (i, j, row[:, :, j * along.dilation :: along.stride][:, :, : along.outputs])
            for i, row in enumerate(rows)
            for j in range(along.taps)
        ]

    @property
    def widths(self) -> list[tuple[int, int]]:
        top, left, bottom, right = self.pads
        return [(0, 0), (top, bottom), (left, right), (0, 0)]


class InputGradient(Backward):
    """Operands: the gradient of the convolution's result, and its weights. The result has its input's shape.

    The weights may come in several parts, which stand for their concatenation along the last axis.
    """

    name = "graph.input_gradient"
    arity = (2, math.inf)

    @property
    def weights_shape(self) -> Shape:
        first, *_ = parts = [part.shape for part in self.inputs[1:]]
        alike = all(len(part) == 4 and part[:3] == first[:3] for part in parts)
        require(alike, "the weights must have rank 4, and their parts may differ only in the last axis")
        return (*first[:3], sum(part[3] for part in parts))

    @property
    def multiplier(self) -> int:
        """How many channels of a depthwise convolution's result read each channel of its input."""
        return self.input.shape[3] // self.output.shape[3] if self.depthwise else 1

    @property
    def sweeps(self) -> tuple[Sweep, Sweep]:
        return self.sweeps_of(self.output.shape, self.weights_shape, self.input.shape)

    def infer_shape(self) -> Shape:
        _ = self.sweeps
        channels, w, depth = self.input.shape[3], self.weights_shape, self.output.shape[3]
        if self.depthwise:
            fits = (w[0], w[3], channels % depth) == (1, channels, 0)
            fits = fits and not any(part.shape[3] % self.multiplier for part in self.inputs[1:])
        else:
            fits = (w[0], w[3] * self.groups, channels % self.groups) == (channels, depth, 0)
        require(fits, "the weights do not fit the channels")
        return self.output.shape

    def check_types(self) -> None:
        require(self.input.dtype == self.output.dtype == np.float32, "gradients must be float32")

    def macs(self) -> int:
        return self.input.size // self.input.shape[3] * math.prod(self.weights_shape)

    def evaluate(self, *operands: Array) -> Array:
        g, w = operands[0].astype(np.float64), np.concatenate(operands[1:], 3, dtype=np.float64)
        padded = np.pad(np.zeros(self.output.shape), self.widths)
        for i, j, under in self.tap_views(padded, self.sweeps):
            if self.depthwise:
                under += (g * w[0, i, j]).reshape(*under.shape, -1).sum(-1)
            else:
                grouped = g.reshape(-1, self.groups, g.shape[3] // self.groups).transpose(1, 0, 2)
                shares = grouped @ w[:, i, j].reshape(self.groups, -1, w.shape[3])
                under += shares.transpose(1, 0, 2).reshape(under.shape)
        _, height, width, _ = self.output.shape
        return padded[:, self.pads[0] : self.pads[0] + height, self.pads[1] : self.pads[1] + width]


class WeightSums(Backward):
    """Trait: sums the gradient times (input - `zero_point`) over all pixels, for each weight.

    The weights may cover only the first channels: of the input for OHWI with one group, or of both for 1HWO.
    """

    zero_point = Int(0)
    gradient_index = 0
    """Of the operand that is the gradient. The forward input follows it."""

    @property
    def weights_shape(self) -> Shape:
        return self.output.shape

    @property
    def sweeps(self) -> tuple[Sweep, Sweep]:
        gradient, x = self.inputs[self.gradient_index :][:2]
        return self.sweeps_of(x.shape, self.weights_shape, gradient.shape)

    def infer_shape(self) -> Shape:
        _ = self.sweeps
        gradient, x = self.inputs[self.gradient_index :][:2]
        channels, w, depth = gradient.shape[3], self.weights_shape, x.shape[3]
        if self.depthwise:
            fits = w[0] == 1 and w[3] <= channels and channels % depth == 0
        else:
            covered = w[3] <= depth if self.groups == 1 else w[3] * self.groups == depth
            fits = w[0] == channels and covered and channels % self.groups == 0
        require(fits, "the weights do not fit the channels")
        require(gradient.dtype == np.float32, "the gradient must be float32")
        return self.output.shape

    def macs(self) -> int:
        gradient = self.inputs[self.gradient_index]
        return gradient.size // gradient.shape[3] * self.output.size

    def sums(self, gradient: Array, x: Array) -> Array:
        g, result = gradient.astype(np.float64).reshape(-1, gradient.shape[3]), np.zeros(self.weights_shape)
        last = result.shape[3]
        for i, j, under in self.tap_views(
            np.pad(x.astype(np.float64) - self.zero_point, self.widths), self.sweeps
        ):
            pixels = under.reshape(len(g), -1)
            if self.depthwise:
                result[0, i, j] = (g * pixels.repeat(g.shape[1] // pixels.shape[1], 1)).sum(0)[:last]
            else:
                inputs = pixels[:, : last * self.groups].reshape(len(g), self.groups, last).transpose(1, 0, 2)
                result[:, i, j] = (g.T.reshape(self.groups, -1, len(g)) @ inputs).reshape(-1, last)
        return result.astype(np.float32).reshape(self.output.shape)


class WeightGradient(WeightSums):
    """Operands: the gradient of the convolution's result, and its input."""

    name = "graph.weight_gradient"
    arity = (2, 2)

    def check_types(self) -> None:
        require(self.output.dtype == np.float32, "the result must be float32")

    def evaluate(self, *operands: Array) -> Array:
        return self.sums(*operands)


class Descending(Writes):
    """Trait: state - step * gradient. The last operands are the float32 steps, which broadcast, and a seed.

    A NaN changes nothing, and integers saturate. `stochastic` subtracts floor(step * gradient + u), where u
    is `dither`, so it has no bias. `truncate` is TinyEngine's rule: 8-bit values are truncated after the
    subtraction, and for wider ones the change is truncated.
    """

    rounding = Choice("stochastic", "nearest", "truncate")
    MIX = (0x9E3779B1, 0x85EBCA6B)
    MOST_CHANGE = 2.0**30

    def check_types(self) -> None:
        steps, seed = self.inputs[-2:]
        spread = len(steps.shape) <= self.input.rank and all(
            a in (1, b) for a, b in zip(steps.shape[::-1], self.input.shape[::-1], strict=False)
        )
        require(steps.dtype == np.float32 and spread, "the steps must be float32 and broadcast to the state")
        require(seed.dtype == np.uint32 and seed.size == 1, "the seed must be one ui32")
        require(
            self.input.dtype in (np.int8, np.int32, np.float32), "the state must be int8, int32 or float32"
        )

    def dither(self, seed: Array) -> Array:
        """For each element, one of 2**16 evenly spread floats in 0..1, from its index and the seed."""
        first, second = map(np.uint32, self.MIX)
        mixed: Array = (np.arange(self.input.size, dtype=np.uint32) + seed.reshape(1) * second) * first
        mixed = (mixed ^ mixed >> 15) * second
        return np.asarray(((mixed >> 16).astype(np.float32) + 0.5) / 65536).reshape(self.input.shape)

    def descend(self, state: Array, gradient: Array, steps: Array, seed: Array) -> Array:
        change = gradient * steps
        if self.input.is_float:
            return np.where(np.isnan(change), state, state - change)
        change = np.clip(np.where(np.isnan(change), 0, change), -self.MOST_CHANGE, self.MOST_CHANGE)
        if self.rounding == "truncate" and state.itemsize == 1:
            return np.asarray(np.clip(np.trunc(state.astype(np.float32) - change), *self.input.range))
        if self.rounding == "stochastic":
            change = np.floor(change + self.dither(seed))
        whole = np.rint(change) if self.rounding == "nearest" else np.trunc(change)
        return np.asarray(np.clip(state.astype(np.int64) - whole.astype(np.int64), *self.input.range))


class Descend(Descending):
    """Operands: the state, its gradient, the steps and the seed."""

    name = "graph.descend"
    arity = (4, 4)

    def infer_shape(self) -> Shape:
        gradient = self.inputs[1]
        require(
            gradient.shape == self.input.shape and gradient.dtype == np.float32, "expected a float32 gradient"
        )
        return self.input.shape

    def evaluate(self, *operands: Array) -> Array:
        return self.descend(*operands)


class DescendWeights(Descending, WeightSums):
    """`descend` on a `weight_gradient` that is never stored. Operands: state, gradient, input, steps, seed.

    A state of rank 2, as a dense layer has, stands for weights with a window of one pixel.
    """

    name = "graph.descend_weights"
    arity = (5, 5)
    gradient_index = 1

    @staticmethod
    def as_weights(shape: Shape) -> Shape:
        return (shape[0], 1, 1, shape[1]) if len(shape) == 2 else shape

    @property
    def weights_shape(self) -> Shape:
        return self.as_weights(self.output.shape)

    def evaluate(self, *operands: Array) -> Array:
        state, gradient, x, steps, seed = operands
        return self.descend(state, self.sums(gradient, x), steps, seed)
