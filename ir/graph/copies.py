"""Follows one tensor of a source model through the several constants that a frontend may make of it."""

import weakref
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np

from irc_compiler.ir.core.types import Array
from irc_compiler.ir.graph.base import Constant
from irc_compiler.ir.graph.channels_first import ChannelsFirst
from irc_compiler.ir.graph.convert import Dequantize
from irc_compiler.ir.graph.linear import Linear
from irc_compiler.ir.graph.parameters import COPY_OF, UNNAMED, Source, set_texts
from irc_compiler.ir.graph.products import MatMul


class Copies:
    """Constants are one tensor if they were made from the same memory. Equal values say nothing."""

    def __init__(self) -> None:
        self.sources: dict[Constant, Source] = {}
        self._made_from: dict[int, tuple[Callable[[], object], Constant]] = {}
        """By the id of an array or of a constant's bytes: a way to get it back, and a constant of it."""

    def note(self, op: Constant, array: Array) -> None:
        memory: Any = array
        while isinstance(memory, np.ndarray) and _size_of(memory.base) == array.nbytes:
            memory = memory.base
        recall, earlier = self._made_from.get(id(memory), (lambda: None, op))
        if recall() is memory:
            self.sources[op] = self.sources[earlier].viewed(earlier.output.shape, array)
        else:
            self.sources[op] = Source((f"{UNNAMED}{len(self.sources)}",))
            if array.flags.c_contiguous:
                recall = weakref.ref(memory) if isinstance(memory, np.ndarray) else lambda: memory
                self._made_from[id(memory)] = recall, op
        self._made_from[id(op.data)] = (lambda: op.data), op

    @property
    def named(self) -> dict[Constant, Source]:
        """The sources that the frontend has named, and their copies."""
        return {op: source for op, source in self.sources.items() if not source.names[0].startswith(UNNAMED)}

    def mark(self) -> None:
        """Only where training could tell: several copies are in use, and a layer reads one."""
        families: dict[tuple[str, ...], list[Constant]] = defaultdict(list)
        for op, source in self.sources.items():
            if op.parent and op.result.uses:
                families[source.names].append(op)
        for names, members in families.items():
            if len(members) > 1 and any(map(_may_be_parameter, members)):
                for op in members:
                    set_texts(op, COPY_OF, [names[0], self.sources[op].arrangement])


def _size_of(memory: object) -> int | None:
    if isinstance(memory, np.ndarray):
        return memory.nbytes
    return len(memory) if isinstance(memory, bytes) else None


def _may_be_parameter(op: Constant) -> bool:
    for use in op.result.uses:
        user = use.operation
        if isinstance(user, Dequantize) or (use.index and isinstance(user, Linear | ChannelsFirst | MatMul)):
            return True
        if use.index and isinstance(user.operands[0].owner, Linear | MatMul) and op.output.size > 1:
            return True  # a bias that is an op of its own
    return False
