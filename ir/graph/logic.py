"""Comparisons, bitwise ops, selection and casts. They work on stored values, and know no scales."""

from collections.abc import Callable
from typing import ClassVar

import numpy as np

from irc_compiler.ir.core.op import require
from irc_compiler.ir.core.types import Array
from irc_compiler.ir.graph.base import Elementwise


class Plain(Elementwise):
    """Trait: a function of stored values whose operands broadcast. A subclass gives `compute`."""

    arity = (2, 2)
    compute: ClassVar[Callable[..., Array]]

    def evaluate(self, *operands: Array) -> Array:
        return type(self).compute(*operands)


class Compare(Plain):
    """For greater, swap the operands."""

    def check_types(self) -> None:
        x, y = self.inputs
        require(x.element == y.element, "the operands must have one element type")
        require(self.output.dtype == bool, "the result must be i1")


class Equal(Compare):
    name = "graph.equal"
    compute = np.equal


class NotEqual(Compare):
    name = "graph.not_equal"
    compute = np.not_equal


class Less(Compare):
    name = "graph.less"
    compute = np.less


class LessEqual(Compare):
    name = "graph.less_equal"
    compute = np.less_equal


class Bitwise(Plain):
    kinds: ClassVar[str] = "biu"

    def check_types(self) -> None:
        result = self.output
        require(all(spec.element == result.element for spec in self.inputs), "expected one element type")
        require(not result.quant and result.dtype.kind in self.kinds, f"not defined on {result.dtype}")


class And(Bitwise):
    name = "graph.and"
    compute = np.bitwise_and


class Or(Bitwise):
    name = "graph.or"
    compute = np.bitwise_or


class Xor(Bitwise):
    name = "graph.xor"
    compute = np.bitwise_xor


class Not(Bitwise):
    name = "graph.not"
    arity = (1, 1)
    compute = np.invert


class ShiftLeft(Bitwise):
    """A count that is negative, or the width or more, shifts every bit out."""

    name = "graph.shift_left"
    kinds = "iu"
    compute = np.left_shift


class ShiftRight(Bitwise):
    """Likewise. Signed values keep their sign."""

    name = "graph.shift_right"
    kinds = "iu"
    compute = np.right_shift


class Select(Plain):
    """Operands: a condition, the values where it holds, and the values elsewhere."""

    name = "graph.select"
    arity = (3, 3)
    compute = np.where

    def check_types(self) -> None:
        condition, *choices = self.inputs
        require(condition.dtype == bool, "the condition must be i1")
        require(all(spec.element == self.output.element for spec in choices), "expected one element type")


class Cast(Elementwise):
    """Converts stored values. Integers wrap. Floats truncate and then wrap; NaN, and what lies beyond
    64 bits, gives zero.
    """

    name = "graph.cast"

    def check_types(self) -> None:
        quant = self.output.quant
        full = not quant or quant.range == (np.iinfo(quant.storage).min, np.iinfo(quant.storage).max)
        require(full, "a quantised result must allow every value of its storage")

    def evaluate(self, *operands: Array) -> Array:
        (x,) = operands
        if self.input.is_float and self.output.dtype.kind in "iu":
            signed = np.where((x >= -(2.0**63)) & (x < 2.0**63), x, 0).astype(np.int64)
            unsigned = np.where((x >= 2.0**63) & (x < 2.0**64), x, 0).astype(np.uint64)
            x = signed | unsigned.astype(np.int64)
        return x.astype(self.output.dtype, copy=False)
