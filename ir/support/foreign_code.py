"""Mistakes in code that is not ours, such as a plugin's, put so that its author can find them."""

import dataclasses
import inspect
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from irc_compiler.ir.support.errors import IrcError

_CALLERS = ("irc_compiler", "contextlib", "importlib", "pkgutil")


def class_problem(kind: object, base: type) -> str | None:
    """Why `kind` cannot serve as a named subclass of `base` whose fields are its options."""
    if isinstance(kind, base):
        return f"expected the class {type(kind).__name__}, found an object of it"
    if not (isinstance(kind, type) and issubclass(kind, base)):
        return f"expected a subclass of {base.__name__}, found {kind!r}"
    if not isinstance(getattr(kind, "name", None), str):
        return f"{kind.__name__} has no name"
    if missing := sorted(getattr(kind, "__abstractmethods__", ())):
        return f"{kind.__name__} does not define {', '.join(missing)}"
    if inspect.getmembers_static(kind, lambda member: isinstance(member, dataclasses.Field)):
        return f"{kind.__name__} has options, so it needs @dataclass(frozen=True)"
    return None


def describe_exception(error: BaseException) -> str:
    """With its last place in the first file that is not ours, as in `KeyError: 'x' (acme.py:12)`."""
    if isinstance(error, IrcError):
        return str(error)
    places = [
        (frame.f_code.co_filename, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__", "").partition(".")[0] not in _CALLERS
    ]
    text = f"{type(error).__name__}: {error}".removesuffix(": ")
    if not places:
        return text
    file = places[0][0]
    return f"{text} ({Path(file).name}:{dict(places)[file]})"


@contextmanager
def blaming(culprit: str) -> Iterator[None]:
    """An IrcError is meant for the user, and passes as it is."""
    try:
        yield
    except IrcError:
        raise
    except Exception as error:
        raise IrcError(f"{culprit} failed: {describe_exception(error)}") from error


def wraps_exception(error: BaseException) -> bool:
    """Whether an IrcError stands for another exception, whose traceback may be of use."""
    cause = error.__cause__
    return cause is not None and (not isinstance(cause, IrcError) or wraps_exception(cause))
