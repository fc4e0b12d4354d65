"""From vectors of int32 to bytes in memory order."""

from collections.abc import Sequence

from irc_compiler.ir.loop.types import I32
from irc_compiler.ir.loop.values import Value
from irc_compiler.passes.codegen.targets.host.instructions import InstructionSet

VECTORS_PER_PACK = 4


def swapped_lanes(lanes: int) -> list[int]:
    """0, 2, 1, 3, 4, 6, 5, 7...: how one shuffle merges the products of even and of odd lanes."""
    return [start + i for start in range(0, lanes, 4) for i in (0, 2, 1, 3)]


def narrow(isa: InstructionSet, vectors: Sequence[Value], *, swapped: bool = False) -> Value:
    """One vector of int8 from up to four of int32, limited to -128..127. Spare bytes mean nothing.

    With `swapped`, the vectors' lanes are in the order of `swapped_lanes`.
    """
    b = vectors[0].b
    pairs = [vectors[start : start + 2] for start in range(0, len(vectors), 2)]
    words = [b.compute(isa.pack_words, pair[0], pair[-1]) for pair in pairs]
    packed = b.compute(isa.pack_bytes, words[0], words[-1])
    if swapped:
        packed = packed.shuffle(swapped_lanes(packed.type.lanes))
    # Each segment now holds four bytes of each vector.
    quads = [start + vector for vector in range(VECTORS_PER_PACK) for start in range(0, isa.lanes, 4)]
    return packed.bitcast(I32.x(isa.lanes)).shuffle(quads).bitcast(packed.type)
