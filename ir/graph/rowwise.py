"""Ops that treat each run along the last axis by itself. Other axes are reached through transposes."""

import numpy as np

from irc_compiler.ir.core.op import require
from irc_compiler.ir.core.properties import Choice, Flag, Float, Int
from irc_compiler.ir.core.types import Array, Shape
from irc_compiler.ir.graph.base import GraphOp


class Rowwise(GraphOp):
    """Trait: each row of the result depends on the same row of the input alone."""

    def infer_shape(self) -> Shape:
        require(self.input.rank >= 1, "the input must have rank 1 or more")
        return self.input.shape


class FloatRowwise(Rowwise):
    def check_types(self) -> None:
        super().check_types()
        require(self.input.is_float, "expected a float type")


class LogSoftmax(FloatRowwise):
    name = "graph.log_softmax"

    def evaluate(self, *operands: Array) -> Array:
        shifted = operands[0] - operands[0].max(-1, keepdims=True)
        # The peak's own 1 is left out of the sum, or it would swallow what a confident row's others add.
        peaks = shifted == 0
        others = np.where(peaks, 0, np.exp(shifted)).sum(-1, np.float64, keepdims=True)
        return np.asarray(shifted - np.log1p(others + (peaks.sum(-1, keepdims=True) - 1)))


class Normalize(FloatRowwise):
    """(x - mean) / sqrt(variance + epsilon): layer normalisation, without its scale and shift."""

    name = "graph.normalize"
    epsilon = Float()

    def evaluate(self, *operands: Array) -> Array:
        x = operands[0].astype(np.float64)
        return np.asarray((x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + self.epsilon))


class CumSum(Rowwise):
    name = "graph.cumsum"

    def check_types(self) -> None:
        super().check_types()
        require(not self.input.quant and self.input.dtype != bool, "expected plain numbers")

    def evaluate(self, *operands: Array) -> Array:
        return operands[0].cumsum(-1, np.float64 if self.input.is_float else self.input.dtype)


class TopIndices(Rowwise):
    """Where the `count` largest or smallest values are, best first. With one, this is argmax or argmin.

    Of equal values the earlier wins, and a NaN beats every number, or with `nans = lose` none. With
    `nans = compare` it beats none, unless it is the row's first element, which nothing then displaces.
    """

    name = "graph.top_indices"
    count = Int(1)
    largest = Flag(True)
    nans = Choice("win", "lose", "compare")

    def infer_shape(self) -> Shape:
        *outer, length = super().infer_shape()
        require(1 <= self.count <= length, f"'count' must lie within 1..{length}")
        return (*outer, self.count)

    def check_types(self) -> None:
        require(not self.input.quant or self.input.q.axis is None, "expected quantisation per tensor")
        plain = not self.output.quant and self.output.dtype in (np.int32, np.int64)
        require(plain, "the result must be i32 or i64")

    def evaluate(self, *operands: Array) -> Array:
        (x,) = operands
        keys = (-x if self.input.is_float else ~x) if self.largest else x
        ranks = np.where(x == x, 0, -1 if self.nans == "win" else 1)
        if self.nans == "compare":
            ranks[..., 0] *= -1
        return np.lexsort((keys, ranks), -1)[..., : self.count]
