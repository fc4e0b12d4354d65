"""The types of a function's arguments and results, and how Python values map to the graph's tensors."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np

from irc_compiler.ir.core.types import ELEMENT_TYPES, Array, DType, Shape, Spec
from irc_compiler.ir.support.errors import IrcError

Form = Literal["array", "scalar", "python"]
"""An ndarray, a NumPy scalar, or a Python number, which is weak: it takes the other operand's type."""


def form_of(value: Any) -> Form:
    if type(value) in (bool, int, float):
        return "python"
    return "scalar" if isinstance(value, np.generic) else "array"


def in_form(array: Array, form: Form) -> Any:
    return array if form == "array" else array.item() if form == "python" else array[()]


def held_as(dtype: DType) -> DType:
    """The graph has no float16, and holds one as the float32 of the same value."""
    return np.dtype(np.float32 if dtype == np.float16 else dtype.name)


def is_supported(dtype: DType) -> bool:
    return dtype.kind in "biuf" and held_as(dtype) in ELEMENT_TYPES


def as_numbers(given: Any, what: str) -> Array:
    if isinstance(given, np.ndarray) and isinstance(given, np.ma.MaskedArray | np.matrix):
        raise IrcError(f"{what} must be a plain array, found {type(given).__name__}")
    try:
        array = np.asarray(given)
    except (TypeError, ValueError, RuntimeError) as error:
        raise IrcError(f"{what} is not an array: {error}") from None
    if not is_supported(array.dtype):
        raise IrcError(f"{what} must hold booleans, integers or floats of up to 64 bits, found {array.dtype}")
    return array


@dataclass(frozen=True)
class Slot:
    """One argument or result."""

    name: str
    shape: Shape
    dtype: DType
    form: Form

    @classmethod
    def like(cls, name: str, example: Any) -> Self:
        array = as_numbers(example, repr(name))
        if not array.size:
            raise IrcError(f"{name!r} is empty, and every array must have at least one element")
        return cls(name, array.shape, np.dtype(array.dtype.name), form_of(example))

    @property
    def spec(self) -> Spec:
        return Spec(self.shape, held_as(self.dtype))

    def zeros(self) -> Any:
        return in_form(np.zeros(self.shape, self.dtype), self.form)

    def to_tensor(self, given: Any) -> Array:
        """Floats convert between precisions. Anything else converts only if nothing is lost."""
        what = f"argument {self.name!r}"
        array = as_numbers(given, what)
        if array.shape != self.shape:
            raise IrcError(f"{what} must have shape {list(self.shape)}, found {list(array.shape)}")
        if array.dtype != self.dtype:
            if array.dtype.kind == "f" != self.dtype.kind:
                raise IrcError(f"{what} must be {self.dtype}, found {array.dtype}")
            original, array = array, array.astype(self.dtype)
            if original.dtype.kind != "f" and not np.array_equal(array, original):
                values = f"values from {original.min()} to {original.max()}"
                raise IrcError(f"{what} must be {self.dtype}, which cannot hold these {values}")
        return array.astype(np.float32) if self.dtype == np.float16 else array

    def from_tensor(self, array: Array) -> Any:
        array = array.astype(self.dtype, copy=False)
        return array if self.form == "array" else array[()]

    def __str__(self) -> str:
        text = f"{self.dtype}{list(self.shape)}"
        return f"{text} (a Python number)" if self.form == "python" else text


@dataclass(frozen=True)
class Signature:
    parameters: tuple[Slot, ...]
    results: tuple[Slot, ...]
    returns_tuple: bool

    def tensors(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Array]:
        if kwargs or len(args) != len(self.parameters):
            names = [slot.name for slot in self.parameters]
            if len(args) > len(names) or kwargs.keys() != set(names[len(args) :]):
                found = f"{len(args)} by position" + "".join(f", {name}=" for name in kwargs)
                raise IrcError(f"the function takes the arguments ({', '.join(names)}), but got {found}")
            args = [*args, *(kwargs[name] for name in names[len(args) :])]
        return [slot.to_tensor(given) for slot, given in zip(self.parameters, args, strict=True)]

    def returned(self, tensors: Sequence[Array]) -> Any:
        values = [slot.from_tensor(array) for slot, array in zip(self.results, tensors, strict=True)]
        return tuple(values) if self.returns_tuple else values[0]


def parameter_names(function: Callable[..., Any], count: int) -> list[str]:
    """Of the first `count` positional arguments."""
    if not callable(function):
        raise IrcError(f"expected a function, found {type(function).__name__}")
    try:
        signature = inspect.signature(function)
    except ValueError:  # some built-in functions have none
        return [f"input{index}" for index in range(count)]
    try:
        bound = signature.bind(*range(count))
    except TypeError as error:
        advice = "a sample for several arguments is a tuple, and a sample for one is not"
        raise IrcError(f"the function {signature} cannot take {count} arguments: {error}; {advice}") from None
    names = []
    for name, taken in bound.arguments.items():
        names += [f"{name}{index}" for index in taken] if isinstance(taken, tuple) else [name]
    return names
