"""Gradients of pooling, of reductions, and of ops that normalise rows."""

import functools

import numpy as np

from irc_compiler.ir.core.types import Shape
from irc_compiler.ir.graph.base import GraphOp
from irc_compiler.ir.graph.fixed import FixedLogSoftmax, FixedNormalize, FixedSum
from irc_compiler.ir.graph.functions import Rsqrt
from irc_compiler.ir.graph.gradients import InputGradient
from irc_compiler.ir.graph.logic import Cast, Equal
from irc_compiler.ir.graph.pool import AvgPool2D, MaxPool2D
from irc_compiler.ir.graph.reduce import Mean, ReduceMax, ReduceMin, Reduction, Softmax, Sum
from irc_compiler.ir.graph.rowwise import LogSoftmax, Normalize, TopIndices
from irc_compiler.passes.training.rules.movement import readers_by_turn
from irc_compiler.passes.training.rules.table import gradient
from irc_compiler.passes.training.rules.terms import Term


@gradient(AvgPool2D)
def average_pool(op: AvgPool2D, g: Term, index: int) -> Term:
    """It is a depthwise convolution with weights of one, and a division."""
    counts, shape = op.counts()[..., None], op.input.shape
    shares = g * (1 / (counts if np.ptp(counts) else counts.flat[0]))
    ones = g.b.constant(np.ones((1, *op.window, shape[3]), np.int8))
    geometry = {"strides": op.strides, "dilations": op.dilations, "pads": op.pads}
    return shares.apply(InputGradient, ones, shape=shape, depthwise=True, **geometry)


@gradient(MaxPool2D)
def max_pool(op: MaxPool2D, g: Term, index: int) -> Term:
    """Each window's first largest value takes its gradient. Only the number of that tap is saved."""
    (batch, height, width, channels), (down, along) = op.input.shape, op.sweeps
    windows = [
        [
            down.source(y, i) * width + along.source(x, j)
            for i in down.real_taps(y)
            for j in along.real_taps(x)
        ]
        for y, x in np.ndindex(down.outputs, along.outputs)
    ]
    taps = max(map(len, windows))
    filled = np.array([np.resize(pixels, taps) for pixels in windows])  # a repeat never comes first
    candidates = g.of(op.operands[0]).reshape(batch, height * width, channels).take(filled, 1)
    winners = candidates.transpose(0, 1, 3, 2).apply(TopIndices, element=np.int32)
    winners = winners.apply(Cast, element=np.min_scalar_type(-taps)).reshape(batch, len(windows), channels)

    g = g.reshape(*winners.shape)
    reads = [(n, pixel, tap + 1) for n, pixels in enumerate(windows) for tap, pixel in enumerate(pixels)]
    shares = (
        g.take(places, 1).where(winners.take(places, 1).apply(Equal, numbers[:, None] - 1, element=bool))
        for places, numbers in readers_by_turn(reads, height * width)
    )
    return functools.reduce(Term.__add__, shares).reshape(*op.input.shape)


def _kept_shape(op: Reduction) -> Shape:
    return tuple(1 if axis in op.axes else extent for axis, extent in enumerate(op.input.shape))


@gradient(Sum, FixedSum)
def total(op: Reduction, g: Term, index: int) -> Term:
    return g.reshape(*_kept_shape(op)).broadcast(op.input.shape)


@gradient(Mean)
def mean(op: Mean, g: Term, index: int) -> Term:
    return total(op, g * (1 / op.count), index)


@gradient(ReduceMax, ReduceMin)
def extreme(op: Reduction, g: Term, index: int) -> Term:
    """Ties share the gradient equally, as in `torch.amax`."""
    kept = _kept_shape(op)
    wins = g.of(op.operands[0]).apply(Equal, g.of(op.result).reshape(*kept), element=bool)
    return (g.reshape(*kept) / wins.stored().sum_to(kept)).where(wins)


@gradient(Softmax)
def softmax(op: Softmax, g: Term, index: int) -> Term:
    y = g.of(op.operands[0]).real().apply(Softmax, beta=op.beta)
    return y * (g - (g * y).row_sums()) * op.beta


@gradient(LogSoftmax, FixedLogSoftmax)
def log_softmax(op: GraphOp, g: Term, index: int) -> Term:
    return g - g.of(op.operands[0]).real().apply(Softmax) * g.row_sums()


@gradient(Normalize, FixedNormalize)
def normalize(op: Normalize | FixedNormalize, g: Term, index: int) -> Term:
    def row_means(term: Term) -> Term:
        return term.row_sums() * (1 / term.shape[-1])

    x = g.of(op.operands[0]).real()
    centred = x - row_means(x)
    inverse_deviation = (row_means(centred * centred) + op.epsilon).apply(Rsqrt)
    y = centred * inverse_deviation
    return (g - row_means(g) - y * row_means(g * y)) * inverse_deviation
