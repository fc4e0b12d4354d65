"""Plain Python views of attributes, each worked out once."""

from collections.abc import Callable
from functools import wraps
from typing import TypeVar

from xdsl.ir import Attribute

T = TypeVar("T")


def once_per_attribute(view: Callable[[Attribute], T]) -> Callable[[Attribute], T]:
    """Keeps the result on the attribute, which never changes, as `functools.cached_property` would.

    `functools.cache` would hash the whole attribute at each call, and keep it alive.
    """
    name = f"{view.__module__}.{view.__name__}"

    @wraps(view)
    def remembered(attribute: Attribute) -> T:
        kept: dict[str, T] = attribute.__dict__
        if name not in kept:
            kept[name] = view(attribute)
        return kept[name]

    return remembered
