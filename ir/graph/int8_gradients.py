"""Gradients that are kept in 8 bits."""

import numpy as np

from irc_compiler.ir.core.op import require
from irc_compiler.ir.core.properties import Choice, Float, Ints
from irc_compiler.ir.core.types import Array, Shape
from irc_compiler.ir.graph.base import GraphOp


class NormalizeGradient(GraphOp):
    """Scales x so that its largest magnitude along `axes`, the peak, becomes `limit`, and truncates to int8.

    Float32 rounds each `form` differently: `multiply_first` is x * limit / peak, `divide_first` is
    x / peak * limit, and `by_step` is x / (peak / limit). What is not finite gives zero.
    """

    name = "graph.normalize_gradient"
    axes = Ints()
    limit = Float(127.0)
    form = Choice("multiply_first", "divide_first", "by_step")

    def infer_shape(self) -> Shape:
        rising = list(self.axes) == sorted(set(self.axes) & set(range(self.input.rank)))
        require(rising, f"'axes' must rise within 0..{self.input.rank - 1}")
        return self.input.shape

    def check_types(self) -> None:
        require(self.input.dtype == np.float32, "the input must be float32")
        require(not self.output.quant and self.output.dtype == np.int8, "the result must be i8")
        require(1 <= self.limit <= 127, "'limit' must lie within 1..127")

    def evaluate(self, *operands: Array) -> Array:
        (x,), limit = operands, np.float32(self.limit)
        peak = np.abs(x).max(self.axes, keepdims=True)
        if self.form == "multiply_first":
            scaled = x * limit / peak
        else:
            scaled = x / peak * limit if self.form == "divide_first" else x / (peak / limit)
        return np.where(np.isfinite(scaled), scaled, 0).astype(np.int32)
