"""The types that an option may have, and how their values are read and spelt."""

from collections.abc import Sequence
from enum import Enum
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

from irc_compiler.passes.manager.syntax import Word, quote

_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}


def read_value(annotation: Any, words: Sequence[Word]) -> object:
    """Read `words` as a value of the annotated type, or raise ValueError."""
    for member in sorted(_members(annotation), key=_leniency):
        try:
            if get_origin(member) is tuple:
                return _read_tuple(get_args(member), words)
            if len(words) == 1:
                return _read_scalar(member, words[0])
        except ValueError:
            continue
    raise ValueError(f"not a {describe_type(annotation)}")


def format_value(value: object) -> str:
    match value:
        case None | bool():
            return str(value).lower()
        case Enum():
            return format_value(value.value)
        case tuple():
            return "{" + ",".join(map(format_value, value)) + "}"
        case _:
            return quote(str(value))


def describe_type(annotation: Any) -> str:
    """The type as help and errors show it: `int`, `speed|ram`, `int,...`."""
    return "|".join(map(_describe_member, _members(annotation)))


def choices(annotation: Any) -> dict[str, object]:
    """The values of any Literal or Enum in the annotation, by their spelling."""
    found: dict[str, object] = {}
    for member in _members(annotation):
        if get_origin(member) is Literal:
            found |= {_spelling(value): value for value in get_args(member)}
        elif isinstance(member, type) and issubclass(member, Enum):
            found |= {_spelling(value): value for value in member}
    return found


def is_spellable(annotation: Any) -> bool:
    """Whether text can give any value of this type other than None."""
    return bool(choices(annotation)) or any(
        member in (bool, int, float, str) or get_origin(member) is tuple for member in _members(annotation)
    )


def takes_list(annotation: Any) -> bool:
    return any(get_origin(member) is tuple for member in _members(annotation))


def takes_flag(annotation: Any) -> bool:
    return bool in _members(annotation)


def takes_none(annotation: Any) -> bool:
    return NoneType in _members(annotation)


def _members(annotation: Any) -> tuple[Any, ...]:
    return get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)


def _leniency(member: Any) -> int:
    """In a union the strictest type goes first, so that `3` is an int for `str | float | int`."""
    order = (NoneType, int, float, bool, str)
    if member in order:
        return 1 + order.index(member)
    return 1 + len(order) if get_origin(member) is tuple else 0


def _spelling(value: object) -> str:
    if isinstance(value, Enum):
        return _spelling(value.value)
    return value if isinstance(value, str) else format_value(value)


def _read_tuple(elements: tuple[Any, ...], words: Sequence[Word]) -> tuple[object, ...]:
    if elements[-1:] == (...,):
        elements = elements[:1] * len(words)
    return tuple(read_value(element, [word]) for element, word in zip(elements, words, strict=True))


def _read_scalar(member: Any, word: Word) -> object:
    text = word.text
    if member is str:
        return text
    if member is int:
        return int(text, 16 if "x" in text.lower() else 10)
    if member is float:
        return float(text)
    if member is bool and text.lower() in _BOOLEANS:
        return _BOOLEANS[text.lower()]
    if member is NoneType and text.lower() == "none" and not word.quoted:
        return None
    if text in choices(member):
        return choices(member)[text]
    raise ValueError(text)


def _describe_member(member: Any) -> str:
    if member is NoneType:
        return "none"
    if get_origin(member) is tuple:
        return ",".join("..." if element is ... else describe_type(element) for element in get_args(member))
    return "|".join(choices(member)) or getattr(member, "__name__", str(member))
