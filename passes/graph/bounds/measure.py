"""Bounds as seen over an inputset."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import BlockArgument, SSAValue
from xdsl.passes import ModulePass

from irc_compiler.ir.core.function import input_names, main_function
from irc_compiler.ir.core.status import FAULTS
from irc_compiler.ir.core.types import Array, spec_of
from irc_compiler.ir.graph.base import Constant, GraphOp
from irc_compiler.ir.graph.bounds import ASSUMED, CHECKED, MEASURED, write_bounds
from irc_compiler.ir.graph.checks import Check
from irc_compiler.ir.graph.interpreter import interpret
from irc_compiler.ir.numerics.interval import Interval
from irc_compiler.ir.support.array_files import read_arrays
from irc_compiler.ir.support.errors import IrcError, OpError
from irc_compiler.passes.graph.bounds.analysis import objection
from irc_compiler.passes.manager.base import option


def interpret_checked(module: ModuleOp, inputs: Sequence[Array]) -> list[Array]:
    """Interpret, and raise where a check fails, or an op that is marked as checked goes wrong."""
    seen: dict[SSAValue, Interval] = {}

    def observe(value: SSAValue, array: Array) -> None:
        seen[value], op = Interval.of_array(array), value.owner
        if isinstance(op, Check) and not array:
            raise OpError(op, FAULTS[op.fault].meaning)
        if not isinstance(op, GraphOp) or CHECKED not in op.attributes:
            return
        if reason := objection(op, [seen[x] for x in op.operands]):
            raise OpError(op, reason.replace("may be", "is"))

    return interpret(module, inputs, observe)


def measure_bounds(module: ModuleOp, samples: Iterable[Sequence[Array]]) -> int:
    """Mark each value with what it held, and assume that of integer inputs. Returns the count of samples."""
    seen: dict[SSAValue, Interval] = {}

    def observe(value: SSAValue, array: Array) -> None:
        if not isinstance(value.owner, Constant):
            bounds = Interval.of_array(array)
            seen[value] = bounds.union(seen.get(value, bounds))

    count = 0
    for sample in samples:
        interpret(module, sample, observe)
        count += 1
    if not count:
        raise IrcError("the inputset is empty")
    for value, bounds in seen.items():
        write_bounds(value, MEASURED, bounds)
        if isinstance(value, BlockArgument) and spec_of(value).dtype.kind in "iu":
            write_bounds(value, ASSUMED, bounds)
    return count


@dataclass(frozen=True)
class MeasureBounds(ModulePass):
    """Record each value's bounds over an inputset, and assume that integer inputs stay within theirs."""

    name = "measure-bounds"
    inputset: str = option("", "an .npz file with each input's samples along a new first axis, by name")

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        names, arrays = input_names(main_function(op)), self._read()
        if missing := [name for name in names if name not in arrays]:
            raise IrcError(f"{self.inputset}: no array is named {' or '.join(map(repr, missing))}")
        stacks = [arrays[name] for name in names]
        if any(not stack.ndim or len(stack) != len(stacks[0]) for stack in stacks):
            raise IrcError(f"{self.inputset}: every input needs as many samples, along its first axis")
        measure_bounds(op, (list(map(np.asarray, sample)) for sample in zip(*stacks, strict=True)))

    def _read(self) -> dict[str, Array]:
        if not self.inputset:
            raise IrcError("measure-bounds needs the option inputset=FILE.npz")
        return read_arrays(self.inputset)
