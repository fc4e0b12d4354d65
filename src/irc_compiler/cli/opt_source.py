"""The text that `irc-opt` reads, and diagnostics placed in it."""

from __future__ import annotations

import re
import sys
from dataclasses import dataclass, replace
from pathlib import Path

from irc_compiler.ir.support.errors import IrcError, inert
from irc_compiler.passes.manager.diagnostics import Diagnostic

SPLIT_MARKER = "// -----"
_SPLIT_LINE = re.compile(rf"^[ \t]*{SPLIT_MARKER}[ \t]*$", re.MULTILINE)
_CODE_LINE = re.compile(r"^[ \t]*(?!//)\S", re.MULTILINE)
_EXCERPT_WIDTH = 120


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

    def render(self, diagnostic: Diagnostic) -> str:
        """`file:line:column: severity: message`, with the line and a caret under it."""
        heading = str(replace(diagnostic, file=diagnostic.file or self.name))
        if diagnostic.line is None or diagnostic.file not in (None, self.name):
            return heading
        lines = self.text.split("\n")
        if not 0 < diagnostic.line <= len(lines) or not lines[diagnostic.line - 1].strip():
            return heading
        return f"{heading}\n{_excerpt(lines[diagnostic.line - 1], (diagnostic.column or 1) - 1)}"


def _excerpt(line: str, offset: int) -> str:
    """A window on the line, which may hold megabytes of weights."""
    start = 0 if offset < _EXCERPT_WIDTH else offset - _EXCERPT_WIDTH // 2
    end = start + _EXCERPT_WIDTH
    head = "..." if start else ""
    tail = "..." if end < len(line) else ""
    shown = inert(line[start:end].replace("\t", " ").rstrip("\r"))
    return f"{head}{shown}{tail}\n{' ' * (len(head) + offset - start)}^"
