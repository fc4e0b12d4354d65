"""Gathers the layers that cannot be compiled, so that a user learns of them all at once."""

from collections import defaultdict

from irc_compiler.ir.support.errors import IrcError, OpError

MOST_LAYERS_NAMED = 20
"""For each cause."""


def refuse_unless(holds: object, reason: str) -> None:
    if not holds:
        raise IrcError(reason)


def reason_of(error: Exception) -> str:
    """Without the layer's name, which the report gives."""
    return error.reason if isinstance(error, OpError) else str(error)


class Refusals:
    def __init__(self) -> None:
        self._layers: dict[tuple[str, str], list[str]] = defaultdict(list)

    def add(self, kind: str, layer: str, reason: str = "") -> None:
        """Without a reason, the operator as a whole is not supported."""
        self._layers[kind, reason].append(layer)

    def raise_if_any(self) -> None:
        total = sum(map(len, self._layers.values()))
        lines = [f"{total} {'layer' if total == 1 else 'layers'} cannot be compiled:"]
        for (kind, reason), names in self._layers.items():
            where = ", ".join(map(repr, names[:MOST_LAYERS_NAMED]))
            if len(names) > MOST_LAYERS_NAMED:
                where += f" and {len(names) - MOST_LAYERS_NAMED} more"
            cause = f"{kind}: {reason}" if reason else f"{kind} is not supported"
            lines.append(f"  {cause} ({'layer' if len(names) == 1 else 'layers'} {where})")
        refuse_unless(not total, "\n".join(lines))
