"""Ops that treat each run along the last axis by itself. Other axes are reached through transposes."""

from collections.abc import Sequence

import numpy as np

from irc_compiler.ir.core.op import require
from irc_compiler.ir.core.properties import Choice, Flag, Float, Int
from irc_compiler.ir.core.types import Array, Shape, Spec
from irc_compiler.ir.graph.base import GraphOp, SeveralResults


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


class Ranking(GraphOp):
    """Trait: finds the `count` largest or smallest values along the last axis, best first.

    Of equal values the earlier wins, and a NaN beats every number, or with `nans = lose` none. With
    `nans = compare` it beats none, unless it is the row's first element, which nothing then displaces.
    """

    count = Int(1)
    largest = Flag(True)
    nans = Choice("win", "lose", "compare")

    def ranked_shape(self) -> Shape:
        require(self.input.rank >= 1, "the input must have rank 1 or more")
        *outer, length = self.input.shape
        require(1 <= self.count <= length, f"'count' must lie within 1..{length}")
        return (*outer, self.count)

    def check_indices(self, indices: Spec, role: str) -> None:
        require(not self.input.quant or self.input.q.axis is None, "expected quantisation per tensor")
        require(not indices.quant and indices.dtype in (np.int32, np.int64), f"{role} must be i32 or i64")

    def best_indices(self, x: Array) -> Array:
        keys = x
        if self.largest:
            keys = -x if self.input.is_float else ~x
        nan_ranks = np.where(x == x, 0, -1 if self.nans == "win" else 1)
        if self.nans == "compare":
            nan_ranks[..., 0] *= -1
        return np.lexsort((keys, nan_ranks), -1)[..., : self.count]


class TopIndices(Ranking, Rowwise):
    """Where the `count` largest or smallest values are, best first. With one, this is argmax or argmin."""

    name = "graph.top_indices"

    def infer_shape(self) -> Shape:
        return self.ranked_shape()

    def check_types(self) -> None:
        self.check_indices(self.output, "the result")

    def evaluate(self, *operands: Array) -> Array:
        return self.best_indices(operands[0])


class TopK(Ranking, SeveralResults):
    """The `count` largest or smallest values, best first, and then their indices."""

    name = "graph.top_k"

    def result_count(self) -> int:
        return 2

    def infer_shapes(self) -> list[Shape]:
        return [self.ranked_shape(), self.ranked_shape()]

    def check_types(self) -> None:
        values, indices = self.outputs
        require(values.element == self.input.element, "the values must have the operand's element type")
        self.check_indices(indices, "the indices")

    def evaluate_all(self, *operands: Array) -> Sequence[Array]:
        indices = self.best_indices(operands[0])
        return np.take_along_axis(operands[0], indices, -1), indices
