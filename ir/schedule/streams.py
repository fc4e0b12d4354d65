"""Streams: neighbouring ops that take turns, a few rows each, and keep in rings only the rows still needed.

    %a = graph.conv2d %x, %w {irc.stream = 0, irc.pace = 1, irc.ring = 3}
    %b = graph.depthwise_conv2d %a, %v {irc.stream = 0}

Time goes in ticks. In each, every op of the stream in turn computes the rows that it can, up to its share.
The first op's `irc.pace` is its rows per tick, and its `irc.upward` makes all start from the bottom. Row y of
a ring is in slot y % ring. A stream of one op exists so that its result can overwrite finished input rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import groupby

import numpy as np
from xdsl.dialects.builtin import IntegerAttr, UnitAttr, i64
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from irc_compiler.ir.core.types import Array, spec_of
from irc_compiler.ir.graph.base import GraphOp, Literal, SideResult, View, viewed
from irc_compiler.ir.schedule.rows import Reach, is_running_sum, reaches, row_bytes, step_count
from irc_compiler.ir.support.arithmetic import ceil_div
from irc_compiler.ir.support.errors import OpError

STREAM, PACE, RING, UPWARD = "irc.stream", "irc.pace", "irc.ring", "irc.upward"


def _count(op: Operation, name: str, least: int) -> int | None:
    stored = op.attributes.get(name)
    if stored is not None and not (isinstance(stored, IntegerAttr) and stored.value.data >= least):
        raise OpError(op, f"{name} must be an integer of {least} or more")
    return None if stored is None else int(stored.value.data)


def ring_rows(value: SSAValue) -> int | None:
    op = value.owner
    if not isinstance(op, Operation) or (rows := _count(op, RING, 1)) is None:
        return None
    if STREAM not in op.attributes or spec_of(value).rank != 4:
        raise OpError(op, "a ring holds rows of an image in a stream")
    return rows


def stored_bytes(value: SSAValue) -> int:
    spec, rows = spec_of(value), ring_rows(value)
    return spec.bytes if rows is None else rows * row_bytes(spec)


@dataclass(frozen=True)
class Member:
    """What a timetable needs to know of one op. Rows count from the end at which the stream starts."""

    op: GraphOp
    steps: int
    reads: tuple[tuple[SSAValue, Reach | None], ...]

    @classmethod
    def of(cls, op: GraphOp, upward: bool = False) -> "Member | None":
        if (found := reaches(op)) is None:
            return None
        if upward:
            found = [r and r.mirrored(spec.shape[1]) for r, spec in zip(found, op.inputs, strict=True)]
        return cls(op, step_count(op), tuple(zip(op.operands, found, strict=True)))


def _lasting(done: Array, ticks: int) -> Array:
    """With its last entry repeated, up to `ticks`."""
    return done if len(done) >= ticks else done.take(np.arange(ticks), mode="clip")


class Timetable:
    """How many steps each op has done before the first tick, and after each. Ops may be added one by one."""

    def __init__(self, first: Member, pace: int) -> None:
        self._ticks = ceil_div(first.steps, pace)
        self.members: dict[SSAValue, Member] = {}
        self.done: dict[SSAValue, Array] = {}
        self._readers: dict[SSAValue, list[tuple[SSAValue, SSAValue, Reach | None]]] = {}
        self.add(first)

    def accepts(self, member: Member) -> bool:
        """An op of the stream can hand on only rows, under its own shape."""
        return all(
            viewed(operand) not in self.members
            or (reach and operand in self.members and not is_running_sum(self.members[operand].op))
            for operand, reach in member.reads
        )

    def add(self, member: Member) -> None:
        steps, result = member.steps, member.op.result
        inner = [
            (self.done[operand], reach) for operand, reach in member.reads if operand in self.done and reach
        ]
        if inner:
            rate = ceil_div(steps, self._ticks)
            ticks = max(len(done) for done, _ in inner) + ceil_div(steps, rate)
            by_operand = [_lasting(reach.end.searchsorted(d, "right"), ticks) for d, reach in inner]
            possible = reduce(np.minimum, by_operand)
            possible[0] = 0
            allowance = rate * np.arange(ticks)
            done = np.minimum.accumulate(possible - allowance) + allowance
            self.done[result] = done[: done.searchsorted(steps) + 1]
        else:
            self.done[result] = ceil_div(steps * np.arange(self._ticks + 1), self._ticks)
        self.members[result] = member
        for operand, reach in member.reads:
            self._readers.setdefault(viewed(operand), []).append((result, operand, reach))

    def table(self) -> Array:
        """A row for each tick and one before, and a column for each op."""
        ticks = max(map(len, self.done.values()))
        return np.stack([_lasting(done, ticks) for done in self.done.values()], axis=1)

    def _finished_bytes(self, source: SSAValue, writer: SSAValue) -> Array:
        """For each of the writer's ticks, the leading bytes of `source` that no op will read again."""
        ticks, finished, order = len(self.done[writer]), [], list(self.done)
        for reader, operand, reach in self._readers[source]:
            if reach is None:
                return np.zeros(ticks - 1, int)
            done, spec = _lasting(self.done[reader], ticks), spec_of(operand)
            so_far = done[1:ticks] if order.index(reader) < order.index(writer) else done[: ticks - 1]
            finished.append(np.concatenate([reach.first, spec.shape[1:2]])[so_far] * row_bytes(spec))
        return np.asarray(reduce(np.minimum, finished))

    def ring(self, value: SSAValue) -> int:
        """The rows of a result that must be kept for the ops of the stream."""
        done = self.done[value]
        kept_from = self._finished_bytes(value, value) // row_bytes(spec_of(value))
        return int((done[1:] - np.minimum(kept_from, done[:-1])).max())

    def lead(self, result: SSAValue, source: SSAValue) -> int:
        """The bytes by which a result must start ahead of a source, to write only behind its readers."""
        written = self.done[result][1:] * row_bytes(spec_of(result))
        return max(int((written - self._finished_bytes(source, result)).max()), 0)


@dataclass(frozen=True)
class Stream:
    ops: tuple[GraphOp, ...]

    @property
    def upward(self) -> bool:
        return UPWARD in self.ops[0].attributes

    def turn(self, upward: bool) -> None:
        self.ops[0].attributes.pop(UPWARD, None)
        if upward:
            self.ops[0].attributes[UPWARD] = UnitAttr()

    def timetable(self, upward: bool | None = None) -> Timetable:
        table = None
        for op in self.ops:
            member = Member.of(op, self.upward if upward is None else upward)
            if member is None or (table and not table.accepts(member)):
                raise OpError(op, "this op cannot be part of this stream")
            if table:
                table.add(member)
            table = table or Timetable(member, _count(op, PACE, 1) or 1)
        assert table is not None
        return table


def computing_ops(function: FuncOp) -> list[GraphOp]:
    """The ops that run code of their own."""
    ops = (op for op in function.body.ops if isinstance(op, GraphOp))
    return [op for op in ops if not isinstance(op, Literal | View | SideResult)]


def streams_of(function: FuncOp) -> dict[GraphOp, Stream]:
    """Each streamed op's stream."""
    runs = groupby(computing_ops(function), lambda op: _count(op, STREAM, 0))
    streams = [Stream(tuple(ops)) for number, ops in runs if number is not None]
    return {op: stream for stream in streams for op in stream.ops}


def mark_stream(ops: Sequence[GraphOp], number: int, pace: int) -> Stream:
    for op in ops:
        op.attributes[STREAM] = IntegerAttr(number, i64)
    ops[0].attributes[PACE] = IntegerAttr(pace, i64)
    return Stream(tuple(ops))


def set_ring(op: GraphOp, rows: int) -> None:
    op.attributes[RING] = IntegerAttr(rows, i64)


def clear_streams(function: FuncOp) -> None:
    for op in function.body.ops:
        for name in (STREAM, PACE, RING, UPWARD):
            op.attributes.pop(name, None)
