"""The arena's tenants: how many bytes each needs, and from when to when.

Time 0 is the function's entry, step i runs at time i + 1, and the return follows the last step.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from xdsl.ir import Operation, SSAValue

from irc_compiler.passes.memory.dataflow import Buffer, Dataflow

SCRATCH_ALIGNMENT = 8
"""Enough for any element that a kernel may keep there."""

ChooseOverwritten = Callable[[Sequence[Buffer]], Buffer | None]
"""Picks the buffer that a result replaces, from one or more that could be."""


@dataclass(frozen=True, eq=False)
class Lifetime:
    size: int
    alignment: int
    first: int
    last: int
    """Inclusive."""
    values: Sequence[SSAValue] = ()
    scratch_of: Operation | None = None


Slot = list[Lifetime]
"""Lifetimes that start at one offset: a tensor, then each result computed in place over the one before."""


def slots_of(flow: Dataflow, choose: ChooseOverwritten) -> list[Slot]:
    """Every slot, in order of first use."""
    end = len(flow.steps) + 1

    def lifetime(buffer: Buffer, first: int) -> Lifetime:
        last = end if buffer.returned else buffer.readers[-1] + 1 if buffer.readers else first
        return Lifetime(buffer.size, buffer.alignment, first, last, buffer.values)

    slot_of = {buffer: [lifetime(buffer, 0)] for buffer in flow.initial}
    slots = list(slot_of.values())
    for time, step in enumerate(flow.steps, start=1):
        dying = [read for read in step.may_overwrite if not read.returned and read.readers[-1] + 1 == time]
        if dying and (overwritten := choose(dying)):
            slot_of[step.writes] = slot_of[overwritten]
        else:
            slot_of[step.writes] = []
            slots.append(slot_of[step.writes])
        slot_of[step.writes].append(lifetime(step.writes, time))
        for buffer in step.also_writes:
            slot_of[buffer] = [lifetime(buffer, time)]
            slots.append(slot_of[buffer])
        if step.scratch:
            slots.append([Lifetime(step.scratch, SCRATCH_ALIGNMENT, time, time, scratch_of=step.op)])
    return slots
