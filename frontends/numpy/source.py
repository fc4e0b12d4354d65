"""The line of the user's code that is being traced."""

import inspect
import linecache
import os

from irc_compiler.ir.support.errors import IrcError

_LIBRARIES = ("irc_compiler", "numpy")


def _user_line() -> tuple[str, int, str]:
    frame = inspect.currentframe()
    assert frame is not None
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in _LIBRARIES:
        frame = frame.f_back
    path, number = frame.f_code.co_filename, frame.f_lineno
    return path, number, linecache.getline(path, number, frame.f_globals).strip()


def current_layer() -> str:
    """`file.py:12: the source line`."""
    path, number, text = _user_line()
    return f"{os.path.basename(path)}:{number}: {text}".removesuffix(": ")


class TraceError(IrcError):
    """Something that the traced function did, and where."""

    def __init__(self, reason: str) -> None:
        path, number, text = _user_line()
        super().__init__(f"{path}:{number}: {reason}" + (f"\n    {text}" if text else ""))
