"""Loop values with Python's operators, so that a kernel generator reads like the code that it makes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar, overload

from numpy.typing import ArrayLike
from xdsl.ir import Operation, SSAValue

from irc_compiler.ir.loop import ops
from irc_compiler.ir.loop.structure import Call
from irc_compiler.ir.loop.types import INDEX, Type

O = TypeVar("O", bound=Operation)  # noqa: E741


class Builder(Protocol):
    """The function that a value belongs to. `FunctionBuilder` is the one kind, and describes these."""

    def insert(self, op: O) -> O: ...
    def effect(self, kind: type[ops.LoopOp], type: Type, *operands: Value, **properties: Any) -> Value: ...
    def pure(self, kind: type[ops.LoopOp], type: Type, *operands: Value, **properties: Any) -> Value: ...
    def const(self, values: ArrayLike, type: Type) -> Value: ...
    def coerce(self, value: Operand, type: Type) -> Value: ...
    def apply(self, kind: str, *operands: Operand) -> Value: ...
    def minimum(self, a: Index, b: Index) -> Index: ...
    def maximum(self, a: Index, b: Index) -> Index: ...
    @overload
    def select(self, condition: Value, yes: Pointer, no: Pointer) -> Pointer: ...
    @overload
    def select(self, condition: Value, yes: Operand, no: Operand) -> Value: ...
    def var(self, first: Value, name: str = ...) -> Variable: ...
    def stack(self, element: Type, count: int, name: str = ...) -> Pointer: ...
    def call(self, callee: Any, *arguments: Operand | Pointer, note: str = ...) -> Call: ...
    def compute(self, routine: Any, *arguments: Operand | Pointer) -> Value: ...
    def loop(
        self, start: Index, stop: Index | None = ..., step: int = ..., *, name: str = ..., unroll: int = ...
    ) -> Iterator[Index]: ...
    def when(self, condition: Value | bool) -> AbstractContextManager[None]: ...
    def otherwise(self) -> AbstractContextManager[None]: ...


@dataclass(eq=False, slots=True)  # not frozen, which would make each three times slower to create
class Value:
    """Python numbers take the other operand's type, and scalars spread over its lanes."""

    b: Builder
    ssa: SSAValue
    type: Type

    def __add__(self, other: Operand) -> Value:
        return self.b.apply("add", self, other)

    def __radd__(self, other: float) -> Value:
        return self.b.apply("add", self, other)

    def __sub__(self, other: Operand) -> Value:
        return self.b.apply("sub", self, other)

    def __rsub__(self, other: float) -> Value:
        return self.b.apply("sub", other, self)

    def __mul__(self, other: Operand) -> Value:
        return self.b.apply("mul", self, other)

    def __rmul__(self, other: float) -> Value:
        return self.b.apply("mul", self, other)

    def __truediv__(self, other: Operand) -> Value:
        return self.b.apply("div", self, other)

    def __rtruediv__(self, other: float) -> Value:
        return self.b.apply("div", other, self)

    def __floordiv__(self, other: Operand) -> Value:
        """Truncates, so it agrees with Python only where neither side is negative. So does `%`."""
        return self.b.apply("div", self, other)

    def __mod__(self, other: Operand) -> Value:
        return self.b.apply("rem", self, other)

    def __lshift__(self, other: Operand) -> Value:
        return self.b.apply("shl", self, other)

    def __rshift__(self, other: Operand) -> Value:
        return self.b.apply("shr", self, other)

    def __and__(self, other: Operand) -> Value:
        return self.b.apply("and", self, other)

    def __or__(self, other: Operand) -> Value:
        return self.b.apply("or", self, other)

    def __xor__(self, other: Operand) -> Value:
        return self.b.apply("xor", self, other)

    def __neg__(self) -> Value:
        return self.b.apply("neg", self)

    def __lt__(self, other: Operand) -> Value:
        return self.b.apply("lt", self, other)

    def __le__(self, other: Operand) -> Value:
        return self.b.apply("le", self, other)

    def __gt__(self, other: Operand) -> Value:
        return self.b.apply("gt", self, other)

    def __ge__(self, other: Operand) -> Value:
        return self.b.apply("ge", self, other)

    def __bool__(self) -> bool:
        raise TypeError("a loop value is not known while compiling; use `when` or `select`")

    def eq(self, other: Operand) -> Value:
        return self.b.apply("eq", self, other)

    def ne(self, other: Operand) -> Value:
        return self.b.apply("ne", self, other)

    def min(self, other: Operand) -> Value:
        return self.b.apply("min", self, other)

    def max(self, other: Operand) -> Value:
        return self.b.apply("max", self, other)

    def to(self, element: Type) -> Value:
        """Convert each lane."""
        type = element.x(self.type.lanes)
        return self if type == self.type else self.b.pure(ops.Cast, type, self)

    def bitcast(self, type: Type) -> Value:
        return self if type == self.type else self.b.pure(ops.Bitcast, type, self)

    def shuffle(self, picks: Sequence[int], other: Value | None = None) -> Value:
        """Lanes of this value, and after them of `other`."""
        if list(picks) == list(range(self.type.lanes)):
            return self
        second = self if other is None else other
        return self.b.pure(ops.Shuffle, self.type.x(len(picks)), self, second, picks=tuple(map(int, picks)))

    def splat(self, lanes: int) -> Value:
        return self.shuffle([0] * lanes)

    def lane(self, index: int) -> Value:
        return self.shuffle([index])

    def concat(self, other: Value) -> Value:
        return self.shuffle(range(2 * self.type.lanes), other)

    def reduce(self, kind: str = "add") -> Value:
        """Combine the lanes, whose number is a power of two."""
        assert self.type.lanes.bit_count() == 1
        half = self.type.lanes // 2
        if not half:
            return self
        return self.b.apply(kind, self.shuffle(range(half)), self.shuffle(range(half, 2 * half))).reduce(kind)

    def named(self, name: str) -> Value:
        """Ask for this name in the IR and in C."""
        self.ssa.name_hint = self.ssa.name_hint or name
        return self


Operand = Value | int | float
Index = Value | int


@dataclass(eq=False, slots=True)
class Pointer:
    """An address that counts in elements. Constant steps cost no op until the address is needed."""

    base: Value
    element: Type
    displacement: int = 0
    """In bytes."""

    def view(self, element: Type) -> Pointer:
        return Pointer(self.base, element, self.displacement)

    def __add__(self, count: Index) -> Pointer:
        if not isinstance(count, Value):
            return Pointer(self.base, self.element, self.displacement + int(count) * self.element.bytes)
        return Pointer(self._moved(self._bytes(count)), self.element)

    @property
    def address(self) -> Value:
        return self._moved(self._bytes(0)) if self.displacement else self.base

    def named(self, name: str) -> Pointer:
        return Pointer(self.address.named(name), self.element)

    def __getitem__(self, index: Index) -> Value:
        return self.load(index)

    def __setitem__(self, index: Index, value: Operand) -> None:
        self.store(index, self.base.b.coerce(value, self.element) if not isinstance(value, Value) else value)

    def load(
        self, index: Index = 0, lanes: int = 1, *, type: Type | None = None, unaligned: bool = False
    ) -> Value:
        """Read `lanes` elements, or one value of another `type`, at an element's index."""
        loaded = type or self.element.x(lanes)
        return self.base.b.effect(ops.Load, loaded, self.base, self._bytes(index), unaligned=unaligned)

    def store(self, index: Index, value: Value, *, unaligned: bool = False) -> None:
        """Write a value of any type at an element's index."""
        operands = [value.ssa, self.base.ssa, self._bytes(index).ssa]
        self.base.b.insert(ops.Store.build(operands, unaligned=unaligned))

    def _bytes(self, index: Index) -> Value:
        count = index.to(INDEX) if isinstance(index, Value) else int(index)
        return self.base.b.coerce(count * self.element.bytes + self.displacement, INDEX)

    def _moved(self, offset: Value) -> Value:
        return self.base.b.pure(ops.Offset, self.base.type, self.base, offset)


@dataclass(frozen=True, eq=False)
class Variable:
    b: Builder
    ssa: SSAValue
    type: Type

    def get(self) -> Value:
        return Value(self.b, self.b.insert(ops.Get.build([self.ssa], self.type.attribute)).result, self.type)

    def set(self, value: Operand) -> None:
        self.b.insert(ops.Set.build([self.ssa, self.b.coerce(value, self.type).ssa]))

    def add(self, value: Operand) -> None:
        self.set(self.get() + value)


@dataclass(frozen=True, eq=False)
class Cursor:
    """A variable that holds a pointer."""

    variable: Variable
    element: Type

    def get(self) -> Pointer:
        return Pointer(self.variable.get(), self.element)

    def advance(self, count: Index) -> None:
        self.variable.set((self.get() + count).address)
