"""Losses, with PyTorch's default of a mean."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from xdsl.dialects.builtin import UnitAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from irc_compiler.ir.core.types import Array, Shape
from irc_compiler.ir.graph.base import GraphOp
from irc_compiler.ir.graph.convert import Dequantize, Quantize, Requantize
from irc_compiler.ir.graph.fixed import FixedLogSoftmax
from irc_compiler.ir.graph.parameters import set_class_axis
from irc_compiler.ir.graph.reduce import Softmax
from irc_compiler.ir.graph.rowwise import LogSoftmax
from irc_compiler.ir.graph.shape import Reshape, Transpose
from irc_compiler.ir.support.errors import IrcError
from irc_compiler.passes.training.rules import rule_for
from irc_compiler.passes.training.rules.terms import Term

Loss = Literal["auto", "cross-entropy", "squared-error"]
PRESUMED_LOSS = "irc.presumed_loss"
"""On a training step, for `Objective.is_presumed`."""


@dataclass(frozen=True)
class Objective:
    loss: Term
    source: SSAValue
    """The model's tensor that the loss reads."""
    gradient: Term
    """With respect to the source's real values."""
    class_axis: int | None = None
    """Of the label, if one axis holds the classes."""
    is_presumed: bool = False
    """Whether this is squared error that nobody asked for, on an output that could be classes."""

    def describe(self, train_step: FuncOp) -> None:
        if self.class_axis is not None:
            set_class_axis(train_step, self.class_axis)
        if self.is_presumed:
            train_step.attributes[PRESUMED_LOSS] = UnitAttr()


def objective(loss: Loss, output: Term, label: Term, axis: int | None) -> Objective:
    """`auto` is cross-entropy for a model that ends in a softmax, and squared error for any other.

    `axis` is where the source framework takes logits to have their classes. None stands for the last.
    """
    after: list[GraphOp] = []
    value = output.value
    while isinstance(op := value.owner, Reshape | Transpose | Quantize | Dequantize | Requantize):
        after.append(op)
        value = op.operands[0]
    if loss != "squared-error" and isinstance(op, Softmax | LogSoftmax | FixedLogSoftmax):
        for move in after:  # the label travels back as a gradient would
            label = rule_for(move)(move, label, 0)
        found = _cross_entropy(output.of(op.operands[0]), label, op.beta if isinstance(op, Softmax) else 1)
        return replace(found, class_axis=_last_axis_after(op, after[::-1]))
    if loss != "cross-entropy":
        error = output.real() - label
        share = 1 / error.spec.size
        presumed = loss == "auto" and error.spec.size > 1
        return Objective(
            (error * error).sum_to(()) * share, output.value, error * (2 * share), None, presumed
        )
    axis = _class_axis(output.shape, axis)
    if math.prod(output.shape[axis + 1 :]) == 1:
        rows = label.reshape(label.spec.size // output.shape[axis], output.shape[axis])
        return replace(_cross_entropy(output, rows, 1), class_axis=axis)
    order = [*(other for other in range(output.spec.rank) if other != axis), axis]
    found = _cross_entropy(output.real().transpose(*order), label.transpose(*order), 1)
    return Objective(found.loss, output.value, found.gradient.transpose(*np.argsort(order).tolist()), axis)


def _class_axis(shape: Shape, stated: int | None) -> int:
    """An axis of 1 is a leftover of pooling, as in [1, 10, 1, 1], so the classes are on another."""
    if stated is not None and stated < len(shape) and shape[stated] > 1:
        return stated
    long = [axis for axis, extent in enumerate(shape) if extent > 1 and (axis or len(shape) == 1)]
    if not long or (stated is not None and len(long) > 1):
        raise IrcError(f"cross-entropy needs two or more classes, but the output has shape {list(shape)}")
    return long[-1]


def _last_axis_after(op: GraphOp, moves: list[GraphOp]) -> int | None:
    """Where the moves take the last axis of the op's result, if it stays whole and alone."""
    count = op.output.shape[-1]
    classes: Array = np.broadcast_to(np.arange(count), op.output.shape)
    for move in moves:
        classes = move.evaluate(classes) if isinstance(move, Reshape | Transpose) else classes
    for axis, extent in enumerate(classes.shape):
        if extent == count and (np.moveaxis(classes, axis, -1) == np.arange(count)).all():
            return axis
    return None


def _cross_entropy(logits: Term, label: Term, beta: float) -> Objective:
    logarithms = (logits.real().reshape(*label.shape) * beta).apply(LogSoftmax)
    share = label.shape[-1] / label.spec.size
    gradient = (logarithms.call("exp") * label.row_sums() - label) * (beta * share)
    return Objective((logarithms * label).sum_to(()) * -share, logits.value, gradient.reshape(*logits.shape))
