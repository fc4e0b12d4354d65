"""The errors that users see."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from xdsl.ir import Operation

LAYER = "layer"
"""The attribute that holds an op's name in the source model."""


class IrcError(Exception):
    """Bad input or a missing tool. The command line prints it without a traceback."""


class OpError(IrcError):
    """An error about one op. It reads `layer 'name': graph.op: reason`."""

    def __init__(self, op: Operation, reason: str) -> None:
        layer = getattr(op.attributes.get(LAYER), "data", None)
        where = f"layer {layer!r}: " if layer else ""
        super().__init__(f"{where}{op.name}: {reason}")
        self.op = op
        self.reason = reason
        self.shown_in_graph = False
