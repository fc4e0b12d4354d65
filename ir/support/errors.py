"""The errors that users see."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from xdsl.ir import Operation

LAYER = "layer"
"""The attribute that holds an op's name in the source model."""
_LONGEST_LINE = 2000


def inert(text: str) -> str:
    """With an escape for each character that a terminal would obey or could not encode."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def _shortened(line: str) -> str:
    half = _LONGEST_LINE // 2
    return line if len(line) <= _LONGEST_LINE else f"{line[: half - 5]} ... {line[-half:]}"


class IrcError(Exception):
    """Bad input or a missing tool. The command line prints it without a traceback."""

    def __str__(self) -> str:
        """A message may quote the input, which must neither drive the terminal nor flood it."""
        return "\n".join(inert(_shortened(line.expandtabs(1))) for line in super().__str__().split("\n"))


class OpError(IrcError):
    """An error about one op. It reads `layer 'name': graph.op: reason`."""

    def __init__(self, op: Operation, reason: str) -> None:
        layer = getattr(op.attributes.get(LAYER), "data", None)
        where = f"layer {layer!r}: " if layer else ""
        super().__init__(f"{where}{op.name}: {reason}")
        self.op = op
        self.reason = reason
        self.shown_in_graph = False
