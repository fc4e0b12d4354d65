"""The text that `irc-opt` reads, and errors placed in it."""

from __future__ import annotations

import re
import sys
from dataclasses import dataclass
from pathlib import Path

from xdsl.dialects.builtin import FileLineColLoc
from xdsl.ir import Operation

from irc_compiler.ir.errors import IrcError, OpError, inert
from irc_compiler.ir.text import ParseFailure

SPLIT_MARKER = "// -----"
_SPLIT_LINE = re.compile(rf"^[ \t]*{SPLIT_MARKER}[ \t]*$", re.MULTILINE)
_CODE_LINE = re.compile(r"^[ \t]*(?!//)\S", re.MULTILINE)
_EXCERPT_WIDTH = 120


@dataclass(frozen=True)
class Diagnostic:
    message: str
    line: int | None = None
    column: int = 1


@dataclass(frozen=True)
class Source:
    name: str
    text: str

    @classmethod
    def read(cls, file: str) -> Source:
        name = "<stdin>" if file == "-" else file
        if file == "-" and sys.stdin is None:
            raise IrcError(f"cannot read {name}: it is closed")
        try:
            data = sys.stdin.buffer.read() if file == "-" else Path(file).read_bytes()
            text = data.decode("utf-8-sig").replace("\r\n", "\n")
        except OSError as error:
            raise IrcError(f"cannot read {name}: {error.strerror}") from None
        except UnicodeDecodeError:
            hint = "a model is read from a file with its usual suffix, such as .tflite"
            raise IrcError(f"cannot read {name}: it is not UTF-8 text; {hint}") from None
        if not text:  # often the sign of a failure earlier in a pipe
            raise IrcError(f"cannot read {name}: it is empty")
        return cls(name, text)

    def has_code(self) -> bool:
        """False for comments alone, such as the RUN lines before a file's first marker."""
        return bool(_CODE_LINE.search(self.text))

    def split(self) -> list[Source]:
        """The parts between markers. Each starts with blank lines, so its line numbers are the file's."""
        parts = []
        lines_before = 0
        for text in _SPLIT_LINE.split(self.text):
            parts.append(Source(self.name, "\n" * lines_before + text))
            lines_before += text.count("\n")
        return parts

    def locate(self, error: IrcError) -> Diagnostic:
        if isinstance(error, ParseFailure):
            return Diagnostic(error.reason, error.line, error.column)
        # An op that a pass built has no place in the text, but the op around it may.
        op: Operation | None = error.op if isinstance(error, OpError) else None
        while op is not None:
            location = op.location
            if isinstance(location, FileLineColLoc) and location.filename.data == self.name:
                return Diagnostic(str(error), location.line.data, location.column.data)
            op = op.parent_op()
        return Diagnostic(str(error).removeprefix(f"{self.name}: "))

    def render(self, diagnostic: Diagnostic) -> str:
        """`file:line:column: error: message`, with the line and a caret under it."""
        if diagnostic.line is None:
            return f"{self.name}: error: {diagnostic.message}"
        heading = f"{self.name}:{diagnostic.line}:{diagnostic.column}: error: {diagnostic.message}"
        lines = self.text.split("\n")
        if not 0 < diagnostic.line <= len(lines) or not lines[diagnostic.line - 1].strip():
            return heading
        return f"{heading}\n{_excerpt(lines[diagnostic.line - 1], diagnostic.column - 1)}"


def _excerpt(line: str, offset: int) -> str:
    """A window on the line, which may hold megabytes of weights."""
    start = 0 if offset < _EXCERPT_WIDTH else offset - _EXCERPT_WIDTH // 2
    end = start + _EXCERPT_WIDTH
    head = "..." if start else ""
    tail = "..." if end < len(line) else ""
    shown = inert(line[start:end].replace("\t", " ").rstrip("\r"))
    return f"{head}{shown}{tail}\n{' ' * (len(head) + offset - start)}^"
