"""Traced values that a function keeps outside itself, as state that its compiled form would not have."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from irc_compiler.frontends.numpy.tracer import tracers_in
from irc_compiler.ir.support.errors import IrcError

_DEEPEST = 3
"""As in `self.filters[0].last`."""
_MOST_MEMBERS = 1024
"""A longer container is data, and would be slow to search."""


@dataclass(frozen=True)
class _Place:
    name: str
    value: Any
    """Before the function ran."""
    read: Callable[[], Any]
    write: Callable[[Any], None]


def _members(owner: Any) -> dict[Any, Any]:
    """For reading only."""
    if isinstance(owner, list | tuple):
        return dict(enumerate(owner[:_MOST_MEMBERS]))
    if isinstance(owner, dict):
        return owner
    is_code = inspect.ismodule(owner) or inspect.isclass(owner)
    return {} if is_code else getattr(owner, "__dict__", {})


def _inside(name: str, owner: Any, depth: int = _DEEPEST) -> Iterator[_Place]:
    is_container = isinstance(owner, list | tuple | dict)
    for key, value in list(islice(_members(owner).items(), _MOST_MEMBERS)) if depth else ():
        full = f"{name}[{key!r}]" if is_container else f"{name}.{key}"
        if not isinstance(owner, tuple):
            store = owner if is_container else vars(owner)
            yield _entry(full, store, key)
        yield from _inside(full, value, depth - 1)


def _entry(name: str, store: Any, key: Any) -> _Place:
    read, write = (functools.partial(method, key) for method in (store.__getitem__, store.__setitem__))
    return _Place(name, store[key], read, write)


def _variables(function: Any) -> Iterator[_Place]:
    """Those of enclosing functions, and the globals that it names."""
    if not inspect.isfunction(function):
        return
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        read, write = (functools.partial(way, cell, "cell_contents") for way in (getattr, setattr))
        with contextlib.suppress(ValueError):  # it has no value yet
            yield _Place(name, cell.cell_contents, read, write)
    for name in function.__code__.co_names:
        if name in function.__globals__:
            yield _entry(name, function.__globals__, name)


def _places(function: Any) -> Iterator[_Place]:
    yield from _inside("self", getattr(function, "__self__", function))
    code = function if inspect.isroutine(function) else type(function).__call__
    for variable in _variables(getattr(code, "__func__", code)):
        yield variable
        yield from _inside(variable.name, variable.value)


def _holds_numbers(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_holds_numbers, value))
    return isinstance(value, np.ndarray | np.generic | int | float)


@contextlib.contextmanager
def refusing_state(function: Callable[..., Any]) -> Iterator[None]:
    """Around a traced call: numbers that it replaces with traced values are put back, and it is refused."""
    places = [place for place in _places(function) if _holds_numbers(place.value) or place.value is None]
    replaced = []
    try:
        yield
    finally:
        for place in places:
            with contextlib.suppress(LookupError, ValueError):  # it was deleted
                if (now := place.read()) is not place.value and tracers_in(now):
                    place.write(place.value)
                    replaced.append(place.name)
    if replaced:
        raise IrcError(
            f"the function keeps a traced value in {replaced[0]}, but a compiled function has no memory "
            "between calls; take the old value as an argument, and return the new one"
        )
