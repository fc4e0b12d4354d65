"""Ops that move elements without changing them."""

import math
from dataclasses import replace
from itertools import accumulate

import numpy as np

from irc_compiler.ir.core.op import require
from irc_compiler.ir.core.properties import Int, Ints, Number
from irc_compiler.ir.core.types import Array, Shape
from irc_compiler.ir.graph.base import GraphOp, View


class Movement(GraphOp):
    """Trait: result elements are copies, and every tensor has one element type."""

    def check_types(self) -> None:
        same = all(spec.element == self.output.element for spec in self.inputs)
        require(same, "operands and result must have one element type")
        require(not self.output.quant or self.output.q.axis is None, "expected quantisation per tensor")


class Reshape(View):
    """The same elements in the result type's shape. A quantised axis must survive whole."""

    name = "graph.reshape"

    def infer_shape(self) -> Shape:
        have, want = self.input.size, self.output.size
        require(have == want, f"cannot reshape {have} elements into {want}")
        return self.output.shape

    def check_types(self) -> None:
        x, y = self.input, self.output
        if x.quant and y.quant and x.q.axis is not None and y.q.axis is not None:
            whole = math.prod(x.shape[: x.q.axis]) == math.prod(y.shape[: y.q.axis])
            require(whole and x.q.with_axis(y.q.axis) == y.q, "each element must keep its scale")
        else:
            super().check_types()

    def evaluate(self, *operands: Array) -> Array:
        return operands[0].reshape(self.output.shape)


class Transpose(Movement):
    """Axis i of the result is axis permutation[i] of the input."""

    name = "graph.transpose"
    permutation = Ints()

    def infer_shape(self) -> Shape:
        shape = self.input.shape
        complete = sorted(self.permutation) == list(range(len(shape)))
        require(complete, f"'permutation' must name each of the {len(shape)} axes once")
        return tuple(shape[axis] for axis in self.permutation)

    def check_types(self) -> None:
        quant = self.input.quant
        if quant and quant.axis is not None:
            moved = quant.with_axis(self.permutation.index(quant.axis))
            require(self.output.quant == moved, "the quantised axis must move with the permutation")
        else:
            super().check_types()

    def evaluate(self, *operands: Array) -> Array:
        return operands[0].transpose(self.permutation)


class Pad(Movement):
    """Surrounds the input with `value`, which is a stored value."""

    name = "graph.pad"
    before = Ints()
    after = Ints()
    value = Number()

    def infer_shape(self) -> Shape:
        rank = self.input.rank
        require(len(self.before) == len(self.after) == rank, f"'before' and 'after' take {rank} integers")
        require(all(width >= 0 for width in self.before + self.after), "padding must not be negative")
        return tuple(map(sum, zip(self.before, self.input.shape, self.after, strict=True)))

    def check_types(self) -> None:
        super().check_types()
        low, high = self.output.range
        fits = self.output.is_float or (float(self.value).is_integer() and low <= self.value <= high)
        require(fits, f"'value' must be a whole number within {low}..{high}")

    def evaluate(self, *operands: Array) -> Array:
        (x,) = operands
        padded = np.full(self.output.shape, self.value, x.dtype)
        padded[tuple(slice(start, start + n) for start, n in zip(self.before, x.shape, strict=True))] = x
        return padded


class Concat(Movement):
    name = "graph.concat"
    arity = (1, math.inf)
    axis = Int()

    def infer_shape(self) -> Shape:
        axis, first = self.axis, self.input
        require(0 <= axis < first.rank, f"axis {axis} is outside a tensor of rank {first.rank}")
        outer, inner = first.shape[:axis], first.shape[axis + 1 :]
        for spec in self.inputs:
            agree = spec.rank == first.rank and (spec.shape[:axis], spec.shape[axis + 1 :]) == (outer, inner)
            require(agree, f"shapes {list(first.shape)} and {list(spec.shape)} differ off axis {axis}")
        return (*outer, sum(spec.shape[axis] for spec in self.inputs), *inner)

    def check_types(self) -> None:
        """Weights that are trained in part may be quantised per axis. Each element keeps its scale."""
        quant, start = self.output.quant, 0
        if not quant or quant.axis is None:
            super().check_types()
            return
        for spec in self.inputs:
            part = slice(start, start + spec.shape[self.axis]) if quant.axis == self.axis else slice(None)
            wanted = replace(quant, scales=quant.scales[part], zero_points=quant.zero_points[part])
            require(spec.quant == wanted, "each element must keep its scale")
            start += spec.shape[self.axis]

    def byte_offsets(self) -> list[int] | None:
        """Where each operand starts in the result, if each lies there in one piece."""
        if math.prod(self.output.shape[: self.axis]) > 1:
            return None
        return list(accumulate((spec.bytes for spec in self.inputs[:-1]), initial=0))

    def evaluate(self, *operands: Array) -> Array:
        return np.concatenate(operands, self.axis)


class ResizeNearest(Movement):
    """Output pixel (i, j) of an NHWC tensor is input pixel (rows[i], columns[j]).

    Frameworks disagree on which pixel is nearest, so each frontend works out the indices.
    """

    name = "graph.resize_nearest"
    rows = Ints()
    columns = Ints()

    def infer_shape(self) -> Shape:
        require(self.input.rank == 4, f"the input must have rank 4, found {self.input.rank}")
        batch, height, width, channels = self.input.shape
        for name, indices, extent in (("rows", self.rows, height), ("columns", self.columns, width)):
            require(
                all(0 <= index < extent for index in indices), f"'{name}' must lie within 0..{extent - 1}"
            )
        return batch, len(self.rows), len(self.columns), channels

    def evaluate(self, *operands: Array) -> Array:
        return operands[0][:, np.array(self.rows)[:, None], np.array(self.columns)]
