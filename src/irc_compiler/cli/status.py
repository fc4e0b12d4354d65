"""How a command ends: a status and a message, never a traceback."""

import os
import sys
import warnings
from collections.abc import Callable

from irc_compiler.cli.streams import is_closed_pipe
from irc_compiler.ir.support.errors import IrcError
from irc_compiler.ir.support.foreign_code import wraps_exception

BAD_INPUT, BAD_USAGE, INTERRUPTED, CLOSED_PIPE = 1, 2, 130, 141


class UsageError(IrcError):
    """Arguments that make no sense, whatever the input."""


def fail(command: str, message: str, status: int) -> int:
    print(f"{command}: error: {message}", file=sys.stderr)
    return status


def _warn(command: str, message: Warning | str) -> None:
    print(f"{command}: warning: {message}", file=sys.stderr)


def guarded(command: str, work: Callable[[], int], *, traceback: bool = False) -> int:
    if sys.stdout is None:
        return fail(command, "standard output is closed", BAD_USAGE)
    try:
        try:
            with warnings.catch_warnings():
                warnings.showwarning = lambda message, *_, **__: _warn(command, message)
                return work()
        finally:
            sys.stdout.flush()
    except IrcError as error:
        if traceback and wraps_exception(error):
            raise
        return fail(command, str(error), BAD_USAGE if isinstance(error, UsageError) else BAD_INPUT)
    except KeyboardInterrupt:
        return INTERRUPTED
    except OSError as error:
        _discard_output()
        if is_closed_pipe(error):
            return CLOSED_PIPE
        return fail(command, f"cannot write the output: {error.strerror}", BAD_INPUT)
    except Exception as error:
        if traceback:
            raise
        return fail(command, _describe_bug(error), BAD_INPUT)


def _describe_bug(error: Exception) -> str:
    # The manager's note names the pass. xdsl's notes hold the whole module, weights included.
    where = "".join(f" {note}" for note in getattr(error, "__notes__", ()) if note.startswith("in pass "))
    return f"internal error{where}: {type(error).__name__}: {error}\n(--traceback shows where it arose)"


def _discard_output() -> None:
    """Python flushes again as it exits, and would report the same failure."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
