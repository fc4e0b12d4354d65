"""Losses, with PyTorch's default of a mean."""

from dataclasses import dataclass
from typing import Literal

from xdsl.ir import SSAValue

from irc_compiler.ir.errors import IrcError
from irc_compiler.ir.graph.base import GraphOp
from irc_compiler.ir.graph.convert import Dequantize, Quantize, Requantize
from irc_compiler.ir.graph.fixed import FixedLogSoftmax
from irc_compiler.ir.graph.reduce import Softmax
from irc_compiler.ir.graph.rowwise import LogSoftmax
from irc_compiler.ir.graph.shape import Reshape, Transpose
from irc_compiler.passes.training.rules import rule_for
from irc_compiler.passes.training.terms import Term

Loss = Literal["auto", "cross-entropy", "squared-error"]


@dataclass(frozen=True)
class Objective:
    loss: Term
    source: SSAValue
    """The model's tensor that the loss reads."""
    gradient: Term
    """With respect to the source's real values."""


def objective(loss: Loss, output: Term, label: Term) -> Objective:
    """`auto` is cross-entropy for a model that ends in a softmax, and squared error for any other."""
    after: list[GraphOp] = []
    value = output.value
    while isinstance(op := value.owner, Reshape | Transpose | Quantize | Dequantize | Requantize):
        after.append(op)
        value = op.operands[0]
    if loss != "squared-error" and isinstance(op, Softmax | LogSoftmax | FixedLogSoftmax):
        for move in after:  # the label travels back as a gradient would
            label = rule_for(move)(move, label, 0)
        return _cross_entropy(output.of(op.operands[0]), label, op.beta if isinstance(op, Softmax) else 1)
    if loss != "cross-entropy":
        error = output.real() - label
        share = 1 / error.spec.size
        return Objective((error * error).sum_to(()) * share, output.value, error * (2 * share))
    # The classes are the last axis that is not a leftover of pooling, as in [1, 10, 1, 1].
    classes = next((extent for extent in reversed(output.shape[1:] or output.shape) if extent > 1), None)
    if classes is None:
        raise IrcError(f"cross-entropy needs two or more classes, but the output is {output.spec}")
    return _cross_entropy(output, label.reshape(label.spec.size // classes, classes), 1)


def _cross_entropy(logits: Term, label: Term, beta: float) -> Objective:
    logarithms = (logits.real().reshape(*label.shape) * beta).apply(LogSoftmax)
    share = label.shape[-1] / label.spec.size
    gradient = (logarithms.call("exp") * label.row_sums() - label) * (beta * share)
    return Objective((logarithms * label).sum_to(()) * -share, logits.value, gradient.reshape(*logits.shape))
