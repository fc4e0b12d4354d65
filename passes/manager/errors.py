"""What can go wrong while building or running a pipeline."""

import difflib
from collections.abc import Iterable
from dataclasses import dataclass

from irc_compiler.ir.support.errors import IrcError

_SHOWN_EACH_SIDE = 200


@dataclass(frozen=True)
class Position:
    """A place in the text of a pipeline."""

    text: str
    offset: int

    def underlined(self) -> str:
        start = max(self.text.rfind("\n", 0, self.offset) + 1, self.offset - _SHOWN_EACH_SIDE)
        line = self.text[start : self.offset + _SHOWN_EACH_SIDE].partition("\n")[0].replace("\t", " ")
        return f"  {line}\n  {' ' * (self.offset - start)}^"


class PipelineError(IrcError):
    """A pipeline with bad syntax, an unknown pass or a bad option."""

    def __init__(self, reason: str, position: Position | None = None) -> None:
        super().__init__(f"{reason}\n{position.underlined()}" if position else reason)
        self.reason = reason
        self.position = position


class PassFailure(IrcError):
    """Stands for one of xdsl's diagnostics, or for any exception from a pass of xdsl or of a plugin."""


def suggestion(word: str, choices: Iterable[str]) -> str:
    """`; did you mean 'x'?` to append to a message, or nothing if no choice is close."""
    candidates = sorted(choices)
    close = difflib.get_close_matches(word.lower(), candidates, n=1)
    close = close or [choice for choice in candidates if len(word) > 2 and word in choice]
    return f"; did you mean '{close[0]}'?" if close else ""
