"""Where things go in the picture of the graph.

Each node has a row, in the order of running, and each tensor keeps a lane until its last reader, as in a
drawing of a version history. That takes linear time, keeps every label level and legible, and can be cut
into panels at any row. Its weakness: lanes are not chosen to avoid crossings.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from irc_compiler.ir.support.arithmetic import ceil_div
from irc_compiler.report.facts import Node

ROW = 26
_LANE, _NARROWEST_LANE, _USUAL_LANES_WIDTH = 15, 4, 105
_MARGIN, _LABELS_WIDTH = 12, 290
_PANELS_ABREAST, _SHORT_PANEL_ROWS, _MOST_ROWS = 3, 18, 36


@dataclass
class Panel:
    first: int
    nodes: list[tuple[Node, float, float]] = field(default_factory=list)
    """Each with its x and y."""
    edges: dict[int, str] = field(default_factory=dict)
    """The path that leaves each node, by its index."""

    @property
    def height(self) -> int:
        return len(self.nodes) * ROW


def lanes_of(nodes: Sequence[Node], last_reader: Sequence[int]) -> list[int]:
    """A node goes on in the lowest lane that ends at it, or else takes the lowest that is free."""
    lanes: list[int] = []
    busy_until: list[int] = []
    for row in range(len(nodes)):
        ending = [lanes[read] for read in nodes[row].reads if last_reader[read] == row]
        free = (lane for lane, until in enumerate(busy_until) if until < row)
        lane = min(ending) if ending else next(free, len(busy_until))
        busy_until[lane : lane + 1] = [last_reader[row]]
        lanes.append(lane)
    return lanes


class GraphPicture:
    def __init__(self, nodes: Sequence[Node]) -> None:
        self.nodes = nodes
        readers: list[list[int]] = [[] for _ in nodes]
        for row, node in enumerate(nodes):
            for read in node.reads:
                readers[read].append(row)
        self.lanes = lanes_of(nodes, [max(rows, default=row) for row, rows in enumerate(readers)])
        count = max(self.lanes, default=0) + 1
        self._pitch = min(max(_USUAL_LANES_WIDTH / count, _NARROWEST_LANE), _LANE)
        self.labels_x = 2 * _MARGIN + self._pitch * (count - 1)
        self.width = self.labels_x + _LABELS_WIDTH
        panels = min(ceil_div(len(nodes), _SHORT_PANEL_ROWS), _PANELS_ABREAST) or 1
        self._rows = min(ceil_div(len(nodes), panels), _MOST_ROWS) or 1
        self.panels = [Panel(first) for first in range(0, len(nodes), self._rows)]
        for row, node in enumerate(nodes):
            panel = self.panels[row // self._rows]
            panel.nodes.append((node, self._x(row), self._y(row, panel)))
            if readers[row]:
                for crossed in self.panels[row // self._rows : readers[row][-1] // self._rows + 1]:
                    crossed.edges[row] = self._path(row, readers[row], crossed)

    def _x(self, row: int) -> float:
        return round(_MARGIN + self._pitch * self.lanes[row], 1)

    def _y(self, row: int, panel: Panel) -> int:
        return (row - panel.first) * ROW + ROW // 2

    def _path(self, source: int, readers: Sequence[int], panel: Panel) -> str:
        """Down the source's lane, with a bend into each reader. The panel clips what lies outside it."""
        x, bend = self._x(source), ROW - 6
        parts = [f"M{x:g} {self._y(source, panel)}V{self._y(readers[-1], panel) - bend}"]
        for reader in readers:
            if panel.first <= reader <= panel.first + self._rows:
                to_x, y = self._x(reader), self._y(reader, panel)
                parts.append(f"M{x:g} {y - bend}C{x:g} {y - 5} {to_x:g} {y - 15} {to_x:g} {y}")
        return "".join(parts)
