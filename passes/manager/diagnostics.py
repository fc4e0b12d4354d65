"""Errors, warnings and remarks as objects, and the way from a pass to whoever runs it."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Literal

from xdsl.dialects.builtin import FileLineColLoc, StringAttr
from xdsl.ir import Operation

from irc_compiler.ir.support.errors import LAYER, IrcError, OpError
from irc_compiler.ir.text import ParseFailure

Severity = Literal["error", "warning", "remark"]


@dataclass(frozen=True)
class Diagnostic:
    """What is not known is None. It prints as `file:line:column: severity: layer 'name': op: message`."""

    severity: Severity
    message: str
    op: Operation | None = field(default=None, kw_only=True, repr=False)
    """A later pass may change or erase it. The other fields stay as they were."""
    layer: str | None = field(default=None, kw_only=True)
    file: str | None = field(default=None, kw_only=True)
    line: int | None = field(default=None, kw_only=True)
    column: int | None = field(default=None, kw_only=True)
    pass_name: str | None = field(default=None, kw_only=True)

    @staticmethod
    def from_error(error: Exception) -> Diagnostic:
        """For an error from outside a manager, such as that of `parse_module` or `verify_module`."""
        if isinstance(error, OpError):
            return _about(error.op, "error", error.reason)
        if isinstance(error, ParseFailure):
            return Diagnostic("error", error.reason, file=error.file, line=error.line, column=error.column)
        kind = "" if isinstance(error, IrcError) else f"{type(error).__name__}: "
        return Diagnostic("error", f"{kind}{error}")

    def __str__(self) -> str:
        return f"{_place(self)}{self.severity}: {describe(self)}"


DiagnosticHandler = Callable[[Diagnostic], object]


class PassWarning(UserWarning):
    """A pass's warning that no handler took."""

    def __init__(self, diagnostic: Diagnostic) -> None:
        super().__init__(diagnostic)
        self.diagnostic = diagnostic

    def __str__(self) -> str:
        return _place(self.diagnostic) + describe(self.diagnostic)


def describe(diagnostic: Diagnostic) -> str:
    """The message after its layer and op, as an OpError has it."""
    layer = f"layer {diagnostic.layer!r}: " if diagnostic.layer else ""
    op = f"{diagnostic.op.name}: " if diagnostic.op else ""
    return str(IrcError(f"{layer}{op}{diagnostic.message}"))  # made fit to print


def _place(diagnostic: Diagnostic) -> str:
    parts = [part for part in (diagnostic.file, diagnostic.line, diagnostic.column) if part is not None]
    return f"{IrcError(':'.join(map(str, parts)))}: " if parts else ""


def _about(op: Operation, severity: Severity, message: str) -> Diagnostic:
    layer = op.attributes.get(LAYER)
    found = Diagnostic(severity, message, op=op, layer=layer.data if isinstance(layer, StringAttr) else None)
    # An op that a pass built has no place in the text, but the op around it may.
    placed: Operation | None = op
    while placed is not None:
        if isinstance(at := placed.location, FileLineColLoc):
            return replace(found, file=at.filename.data, line=at.line.data, column=at.column.data)
        placed = placed.parent_op()
    return found


@dataclass
class Reporter:
    """Where the diagnostics of one run go."""

    handler: DiagnosticHandler | None = None
    pass_name: str | None = None

    def report(self, diagnostic: Diagnostic) -> None:
        diagnostic = replace(diagnostic, pass_name=self.pass_name)
        if self.handler is not None:
            self.handler(diagnostic)
        elif diagnostic.severity == "warning":
            warnings.warn(PassWarning(diagnostic), stacklevel=3)  # the line that called `emit_warning`


_reporter: ContextVar[Reporter | None] = ContextVar("diagnostics", default=None)


def emit_warning(op: Operation, message: str) -> None:
    """Tell the running manager's handler. With none, this is a PassWarning in Python's `warnings`."""
    (_reporter.get() or Reporter()).report(_about(op, "warning", message))


def emit_remark(op: Operation, message: str) -> None:
    """Tell the running manager's handler. With none, this does nothing."""
    (_reporter.get() or Reporter()).report(_about(op, "remark", message))


@contextmanager
def reporting_to(handler: DiagnosticHandler | None) -> Iterator[Reporter]:
    """Take the diagnostics of this block of this thread. An error is reported, and still raised."""
    reporter = Reporter(handler)
    token = _reporter.set(reporter)
    try:
        yield reporter
    except Exception as error:
        reporter.report(Diagnostic.from_error(error))
        raise
    finally:
        _reporter.reset(token)
