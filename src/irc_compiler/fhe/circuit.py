"""A whole circuit, and the width that each of its wires gets."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import networkx as nx

from irc_compiler.fhe.wires import Wire
from irc_compiler.ir.core.types import Spec
from irc_compiler.ir.numerics.interval import Interval


@dataclass(frozen=True)
class Encoding:
    bits: int
    signed: bool

    @classmethod
    def holding(cls, bounds: Interval) -> Self:
        return cls(bounds.bits, bounds.low < 0)

    def __str__(self) -> str:
        return f"!FHE.esint<{self.bits}>" if self.signed else f"!FHE.eint<{self.bits}>"


def clear_bits(wire: Wire) -> int:
    """Signed, and never at the type's lowest value, which Concrete fails to negate or to allow noise for."""
    return max(int(wire.bounds.magnitude).bit_length(), 1) + 1


@dataclass(frozen=True)
class Port:
    name: str
    spec: Spec
    wire: Wire


@dataclass(frozen=True)
class Circuit:
    inputs: list[Port]
    outputs: list[Port]

    @cached_property
    def wires(self) -> list[Wire]:
        """The inputs and what the outputs need, each after its operands."""
        pending = [port.wire for port in (*self.inputs, *self.outputs)]
        needs = nx.DiGraph(("ports", wire) for wire in pending)
        while pending:
            if not needs.out_degree(wire := pending.pop()):
                needs.add_edges_from((wire, operand) for operand in wire.operands)
                pending += wire.operands
        return list(nx.dfs_postorder_nodes(needs, "ports"))[:-1]

    @cached_property
    def encodings(self) -> dict[Wire, Encoding]:
        """Only a look-up changes a width. All that other ops join shares one, which holds every bound."""
        encrypted = [wire for wire in self.wires if wire.encrypted]
        groups = nx.utils.UnionFind(encrypted)
        for wire in encrypted:
            if wire.kind != "lookup":
                groups.union(wire, *(operand for operand in wire.operands if operand.encrypted))
        encodings: dict[Wire, Encoding] = {}
        for group in groups.to_sets():
            needed = Encoding.holding(Interval.union(*(wire.bounds for wire in group)))
            # A clear operand may have one bit more than the ciphertext beside it.
            clear = [clear_bits(x) - 1 for wire in group for x in wire.operands if not x.encrypted]
            encodings |= dict.fromkeys(group, replace(needed, bits=max([needed.bits, *clear])))
        return encodings
