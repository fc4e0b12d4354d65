"""The migration of saved states across changes to a converter.

A state names its model by a hash of the imported graph. So where a converter now builds other ops than it did
when version 1 was released, it keeps its first form too, for that hash alone. No code is made from it.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_wanted = ContextVar("first_forms", default=False)


def wants_first_form() -> bool:
    return _wanted.get()


@contextmanager
def first_forms() -> Iterator[None]:
    token = _wanted.set(True)
    try:
        yield
    finally:
        _wanted.reset(token)
