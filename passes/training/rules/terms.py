"""Graph values with Python's operators, so that a derivative reads as its formula."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from irc_compiler.ir.core.types import Array, Shape, Spec, spec_of
from irc_compiler.ir.graph.base import GraphOp
from irc_compiler.ir.graph.builder import GraphBuilder
from irc_compiler.ir.graph.convert import Dequantize
from irc_compiler.ir.graph.elementwise import Add, Mul, Sub
from irc_compiler.ir.graph.functions import LIBRARY, Div, Neg
from irc_compiler.ir.graph.indexing import Broadcast, Gather, Slice
from irc_compiler.ir.graph.logic import And, Cast, Less, LessEqual, Select
from irc_compiler.ir.graph.reduce import Sum
from irc_compiler.ir.graph.shape import Pad, Reshape, Transpose


@dataclass(frozen=True, eq=False)
class Term:
    """Each method adds ops through `b`. Numbers and arrays become constants of this term's element type."""

    b: GraphBuilder
    value: SSAValue
    __array_ufunc__ = None  # so that `array * term` comes here

    @property
    def spec(self) -> Spec:
        return spec_of(self.value)

    @property
    def shape(self) -> Shape:
        return self.spec.shape

    def of(self, other: Operand) -> Term:
        if isinstance(other, Term):
            return other
        return Term(
            self.b, other if isinstance(other, SSAValue) else self.b.constant(other, self.spec.element)
        )

    def apply(self, kind: type[GraphOp], *others: Operand, **settings: Any) -> Term:
        operands = [self.of(other).value for other in others]
        return Term(self.b, self.b.add(kind, self.value, *operands, **settings))

    def call(self, function: str) -> Term:
        """A function of <math.h>."""
        return self.apply(LIBRARY[function])

    def __add__(self, other: Operand) -> Term:
        return self.apply(Add, other)

    def __sub__(self, other: Operand) -> Term:
        return self.apply(Sub, other)

    def __rsub__(self, other: Operand) -> Term:
        return self.of(other) - self

    def __mul__(self, other: Operand) -> Term:
        if isinstance(other, Term | SSAValue):
            return self.apply(Mul, other)
        return self if np.all(other == 1) else self.apply(Mul, other)

    __rmul__ = __mul__

    def __truediv__(self, other: Operand) -> Term:
        return self.apply(Div, other)

    def __rtruediv__(self, other: Operand) -> Term:
        return self.of(other) / self

    def __neg__(self) -> Term:
        return self.apply(Neg)

    def __lt__(self, other: Operand) -> Term:
        return self.apply(Less, other, element=bool)

    def __le__(self, other: Operand) -> Term:
        return self.apply(LessEqual, other, element=bool)

    def __gt__(self, other: Operand) -> Term:
        return self.of(other) < self

    def __ge__(self, other: Operand) -> Term:
        return self.of(other) <= self

    def __and__(self, other: Term) -> Term:
        return self.apply(And, other)

    def where(self, condition: Term, otherwise: Operand = 0) -> Term:
        return condition.apply(Select, self, self.of(otherwise), element=self.spec.element)

    def stored(self) -> Term:
        """The stored values as float32."""
        return self if self.spec.dtype == np.float32 else self.apply(Cast, element=np.float32)

    def real(self) -> Term:
        """The values that this stands for, as float32."""
        return self.apply(Dequantize, element=np.float32) if self.spec.quant else self.stored()

    def reshape(self, *shape: int) -> Term:
        return self if shape == self.shape else self.apply(Reshape, shape=shape)

    def transpose(self, *permutation: int) -> Term:
        return self.apply(Transpose, permutation=permutation)

    def broadcast(self, shape: Shape) -> Term:
        return self if shape == self.shape else self.apply(Broadcast, shape=shape)

    def take(self, indices: Term | Array, axis: int) -> Term:
        places = indices if isinstance(indices, Term) else self.b.constant(indices, np.int32)
        return self.apply(Gather, places, axis=axis)

    def crop(self, starts: Sequence[int], shape: Shape) -> Term:
        if shape == self.shape:
            return self
        return self.apply(Slice, shape=shape, starts=tuple(starts), steps=(1,) * len(shape))

    def pad(self, before: Sequence[int], after: Sequence[int]) -> Term:
        """With zeros. Negative widths crop."""
        shape = tuple(n + min(a, 0) + min(z, 0) for n, a, z in zip(self.shape, before, after, strict=True))
        inner = self.crop([max(-width, 0) for width in before], shape)
        first, last = (tuple(max(width, 0) for width in widths) for widths in (before, after))
        return inner.apply(Pad, before=first, after=last, value=0.0) if any(first + last) else inner

    def row_sums(self) -> Term:
        return self.apply(Sum, axes=(self.spec.rank - 1,), keep_dims=True)

    def sum_to(self, shape: Shape) -> Term:
        """The reverse of broadcasting from `shape`."""
        aligned = (1,) * (self.spec.rank - len(shape)) + shape
        axes = tuple(axis for axis, extent in enumerate(self.shape) if extent != aligned[axis])
        return (self.apply(Sum, axes=axes) if axes else self).reshape(*shape)


Operand = Term | SSAValue | Array | float


def scales_of(spec: Spec) -> Array:
    """What one stored step is worth, shaped to broadcast to the tensor."""
    return spec.q.broadcast(spec.rank)[0] if spec.quant else np.ones(())
