"""Where things go in the picture of the arena: time runs to the right, and addresses run up."""

import math
from dataclasses import dataclass
from itertools import accumulate

from irc_compiler.report.drawing.words import op_numbers, size, what_block
from irc_compiler.report.facts import Arena, Block, EntryPoint

_LEFT, _RIGHT, _TOP, _HEIGHT = 66, 8, 44, 330
_USUAL_WIDTH, _NARROWEST_COLUMN = 1020, 1
_LOAD_GAP, _LOAD_HEIGHT = 10, 44
_CHARACTER, _LINE = 6.6, 13
"""The room that text takes."""
_HEADROOM = 1.35
"""A budget up to this many times the arena is drawn. A larger one would squash the picture."""

Point = tuple[float, float]


@dataclass(frozen=True)
class Box:
    x: float
    y: float
    width: float
    height: float

    @property
    def middle(self) -> float:
        return self.x + self.width / 2


@dataclass(frozen=True)
class Text:
    x: float
    y: float
    text: str


@dataclass(frozen=True)
class Shape:
    block: Block
    box: Box
    outline: list[Point]
    """Of the bytes that it has written, if it takes them over from another block bit by bit."""
    labels: list[Text]
    pale: bool
    """Two shades tell neighbours apart."""


class ArenaPicture:
    """Each op has a column. A stream is as wide as its ops together, and within it time counts turns."""

    def __init__(self, entry: EntryPoint, arena_bytes: int, room_bytes: int | None) -> None:
        """`room_bytes` is what the budget leaves for the arena."""
        self.arena: Arena = entry.arena
        self._kinds = {op.number: op.kind for op in entry.ops}
        self._overwritten = {index for block in self.arena.blocks for index in block.written_over}
        columns = [len(step.ops) or 1 for step in self.arena.steps]
        self._column = max(_USUAL_WIDTH / sum(columns), _NARROWEST_COLUMN)
        self._edges = [_LEFT + self._column * edge for edge in accumulate(columns, initial=0)]
        shown = room_bytes is not None and 0 < room_bytes <= arena_bytes * _HEADROOM
        self.room_bytes = room_bytes if shown else None
        self._highest = max(arena_bytes, self.room_bytes or 1)
        self.plot = Box(_LEFT, _TOP, self._edges[-1] - _LEFT, _HEIGHT)
        self.load = Box(_LEFT, _TOP + _HEIGHT + _LOAD_GAP, self.plot.width, _LOAD_HEIGHT)
        self.width, self.height = self._edges[-1] + _RIGHT, self.load.y + _LOAD_HEIGHT + 42

    def y(self, address: float) -> float:
        return _TOP + _HEIGHT * (1 - address / self._highest)

    def span(self, step: int) -> Box:
        left, right = self._edges[step : step + 2]
        return Box(left, _TOP, right - left, self.load.y + _LOAD_HEIGHT - _TOP)

    def shapes(self) -> list[Shape]:
        """In the order of painting, so that a block covers what it overwrites."""
        ordered = sorted(enumerate(self.arena.blocks), key=lambda pair: pair[1].first_step)
        shapes: dict[int, Shape] = {}
        for index, block in ordered:
            pale = not shapes[block.written_over[0]].pale if block.written_over else bool((block.op or 0) % 2)
            shapes[index] = self._shape(index, block, pale)
        return list(shapes.values())

    def state_label(self) -> Text | None:
        """One for all the states, which lie together at the start."""
        end = max((block.end for block in self.arena.blocks if block.role == "state"), default=0)
        fits = self.y(0) - self.y(end) >= _LINE
        return Text(self.plot.middle, self.y(end / 2), f"state, {size(end)}") if fits else None

    def _shape(self, index: int, block: Block, pale: bool) -> Shape:
        left, right = self._edges[block.first_step], self._edges[block.last_step + 1]
        height = max(self.y(block.offset) - self.y(block.end), 1)
        box = Box(left, self.y(block.offset) - height, right - left, height)
        # A label stays out of the half of a step in which the block has few of its bytes.
        if block.filling_bytes:
            left = self.span(block.first_step).middle
        if index in self._overwritten:
            right = self.span(block.last_step).middle
        labels = [] if block.role == "state" else self._labels(block, Box(left, box.y, right - left, height))
        return Shape(block, box, self._outline(block, box), labels, pale)

    def _outline(self, block: Block, box: Box) -> list[Point]:
        if not block.filling_bytes:
            return []
        start, direction = (block.end, -1) if block.fills_from_end else (block.offset, 1)
        turn = self.span(block.first_step).width / (len(block.filling_bytes) - 1)
        front = [
            (box.x + turn * tick, self.y(start + direction * written))
            for tick, written in enumerate(block.filling_bytes)
        ]
        return [*front, (box.x + box.width, front[-1][1]), (box.x + box.width, self.y(start))]

    def _labels(self, block: Block, box: Box) -> list[Text]:
        name = f"#{block.op}" if block.role == "tensor" else block.role
        fuller = (
            f"{name} {self._kinds.get(block.op or 0, '')}" if block.role == "tensor" else what_block(block)
        )
        amount = size(block.bytes)
        choices = [[f"{fuller}, {amount}"], [fuller, amount], [name, amount], [f"{name}, {amount}"], [name]]
        for lines in choices:
            half = max(map(len, lines)) * _CHARACTER / 2 + 2
            if 2 * half <= box.width and len(lines) * _LINE <= box.height + 1:
                top = box.y + (box.height - (len(lines) - 1) * _LINE) / 2
                return [Text(box.middle, top + row * _LINE, line) for row, line in enumerate(lines)]
        return []

    def address_ticks(self) -> list[Text]:
        interval = 1 << max(math.ceil(math.log2(self._highest / 8)), 0)
        return [Text(_LEFT - 6, self.y(at), size(at)) for at in range(0, self._highest + 1, interval)]

    def op_ticks(self) -> list[Text]:
        """A stream has one, since its ops take turns."""
        ticks: list[Text] = []
        free_from, last = 0.0, len(self.arena.steps) - 1
        for time, step in enumerate(self.arena.steps):
            text = op_numbers(step.ops) or ("out" if time == last else "in")
            x, half = self.span(time).middle, len(text) * _CHARACTER / 2 + 7
            if free_from <= x - half and x + half <= self.width:
                ticks.append(Text(x, self.load.y + _LOAD_HEIGHT + 14, text))
                free_from = x + half
        return ticks

    def streams(self) -> list[tuple[Box, str]]:
        """Each with the longest caption that fits."""
        found = []
        for time, step in enumerate(self.arena.steps):
            if step.rows_per_turn:
                box = self.span(time)
                captions = [f"stream of {len(step.ops)} ops", "stream"] if step.ops[1:] else ["by rows"]
                found.append((box, next((c for c in captions if len(c) * _CHARACTER < box.width), "")))
        return found

    def load_outline(self) -> list[Point]:
        floor = self.load.y + _LOAD_HEIGHT
        heights = (_LOAD_HEIGHT * step.live_bytes / (self.arena.peak_bytes or 1) for step in self.arena.steps)
        tops = [
            (x, floor - height) for time, height in enumerate(heights) for x in self._edges[time : time + 2]
        ]
        return [(self._edges[0], floor), *tops, (self._edges[-1], floor)]

    def peak_label(self) -> Text:
        text = f"peak: {self.arena.peak_bytes:,} bytes"
        half = len(text) * _CHARACTER * 0.6
        return Text(
            min(max(self.span(self.arena.peak_step).middle, _LEFT + half), self.width - half), 9, text
        )
