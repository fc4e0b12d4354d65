"""Counts on a Cortex-M, from QEMU's trace of every block that it executes."""

import re
from collections.abc import Iterable, Sequence

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Region
from xdsl.rewriter import InsertPoint, Rewriter

from irc_compiler.backends.profiling.cycle_model import TAKEN_BRANCH, straight_cycles
from irc_compiler.backends.profiling.layers import LayerCost, layer_calls
from irc_compiler.backends.runner import run_c
from irc_compiler.ir.core.types import Array
from irc_compiler.ir.loop.program import Program
from irc_compiler.ir.loop.structure import Call, Func

_MARK = "profile_mark_"
_LISTED = re.compile(r"0x([0-9a-f]+):  ([0-9a-f]{4})( [0-9a-f]{4})? +(\S+) *(.*)")
_FIRST_WIDE = 0xE800
"""A halfword from here up starts a 32-bit instruction."""


def _add_marks(module: ModuleOp, calls: Sequence[Call]) -> None:
    """Mark k is an empty function called before layer k. The last mark follows every layer."""
    for index in range(len(calls) + 1):
        code = f"bx lr @ {index}"  # the comment keeps a compiler from merging the marks
        mark = Func.build(regions=[Region(Block())], symbol=f"{_MARK}{index}", guard="1", assembly=code)
        Rewriter.insert_op(mark, InsertPoint.at_start(module.body.block))
    for index, call in enumerate(calls):
        Rewriter.insert_op(Call.build(symbol=f"{_MARK}{index}"), InsertPoint.before(call))
        Rewriter.insert_op(Call.build(symbol=f"{_MARK}{len(calls)}"), InsertPoint.after(call))


def _length(listing: Iterable[re.Match[str]]) -> int:
    """In instructions. QEMU's disassembler does not know Helium, and lists its instructions in pieces."""
    halfwords = (int(text, 16) for row in listing for text in row.group(2, 3) if text)
    count = 0
    for halfword in halfwords:
        count += 1
        if halfword >= _FIRST_WIDE:
            next(halfwords, None)
    return count


def _count(trace: Iterable[str], layers: int) -> tuple[list[int], list[int]]:
    instructions, cycles = [0] * (layers + 1), [0] * (layers + 1)
    blocks: dict[str, tuple[int, int, int, int, int | None]] = {}
    listing: list[re.Match[str]] = []
    layer, falls_to = layers, 0
    for line in trace:
        if not line.startswith("Trace"):
            if row := _LISTED.match(line):
                listing.append(row)
            continue
        key = line.split(" ", 3)[2]
        if listing:  # the block has just been translated
            end = int(listing[-1][1], 16) + (4 if listing[-1][3] else 2)
            cost, mark = straight_cycles((row[4], row[5]) for row in listing), line.partition(_MARK)[2]
            blocks[key] = int(listing[0][1], 16), end, _length(listing), cost, int(mark) if mark else None
            listing = []
        start, end, count, cost, marked = blocks[key]
        if marked is None:
            instructions[layer] += count
            cycles[layer] += cost + (TAKEN_BRANCH if start != falls_to else 0)
        else:
            layer = marked
        falls_to = end
    return instructions, cycles


def profile_emulated(lowered: ModuleOp, inputs: Sequence[Array]) -> list[LayerCost]:
    """Cycles are modelled for the Cortex-M4 alone. The few instructions between layers are left out."""
    module = lowered.clone()
    calls = layer_calls(module)
    _add_marks(module, calls)
    program, counts = Program.of(module), list[tuple[list[int], list[int]]]()
    trains = "train_step" in program.entry_points
    run_c(program, [inputs], train=trains, tracer=lambda trace: counts.append(_count(trace, len(calls))))
    (instructions, cycles), modelled = counts[0], program.model.target == "cortex-m4"
    return [
        LayerCost.of(call, instructions=instructions[index], cycles=cycles[index] if modelled else None)
        for index, call in enumerate(calls)
    ]
