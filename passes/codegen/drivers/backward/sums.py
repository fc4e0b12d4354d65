"""A register tile of float sums, one of whose factors is stored in any type and converted as it is read."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache

from irc_compiler.ir.loop.builder import Routine
from irc_compiler.ir.loop.types import F32, I32
from irc_compiler.ir.loop.values import Builder, Pointer, Value
from irc_compiler.passes.codegen.drivers.floats.tile import load_some, store_some
from irc_compiler.passes.codegen.float_unit import Unit
from irc_compiler.passes.codegen.target import Target

FPU_GUARD = "defined(__arm__) && defined(__ARM_FP)"
_CONVERSION_LOADS = 2
"""What reading a stored factor costs, in loads."""

_LONE_MULTIPLY = Routine(
    "lone_multiply",
    {"x": F32, "y": F32},
    lambda b, x, y: x * y,
    {"inline": True, "guard": FPU_GUARD, "instruction": "vmul.f32 %0, %1, %2"},
)
"""A product that C cannot fuse with its addition: on a Cortex-M4 the pair takes 2 cycles, and vfma 3."""


@dataclass(frozen=True)
class Machine:
    unit: Unit
    fuses: bool

    @classmethod
    def of(cls, target: Target, vectors: bool = True) -> "Machine":
        unit = target.float_unit
        if unit.in_software:  # a conversion is a call, so sharing one is worth a spill
            unit = replace(unit, registers=8, most_sums=4)
        return cls(unit if vectors else replace(unit, lanes=1), not target.slow_fma)

    def tile_for(self, rows: int, channels: int) -> tuple[int, int]:
        """The rows and channels of the tile that covers so many in the fewest cycles."""
        unit, vectors = self.unit, self.unit.vectors(channels)

        def cycles(tile: tuple[int, int]) -> float:
            return sum(
                down * across * unit.step_cycles(height * width, height + _CONVERSION_LOADS * width)
                for down, height in _pieces(rows, tile[0])
                for across, width in _pieces(vectors, tile[1])
            )

        widths = range(1, min(vectors, unit.most_sums, unit.registers - 2) + 1)
        tiles = [(h, w) for w in widths for h in range(1, min(rows, unit.most_pixels(w), 8) + 1)]
        height, width = min(tiles, key=cycles)
        return height, width * unit.lanes


def _pieces(count: int, size: int) -> list[tuple[int, int]]:
    """(how many, of what size) for the whole pieces and for the rest."""
    return [(count // size, size), (int(count % size > 0), count % size)]


class Sums:
    """`height` rows of `width` neighbouring channels. A column is the channels of one vector."""

    def __init__(self, b: Builder, machine: Machine, height: int, width: int) -> None:
        self.b, self.machine, self.width, self.lanes = b, machine, width, machine.unit.lanes
        self.columns = range(0, width, self.lanes)
        zero = b.const(0, F32.x(self.lanes))
        self.totals = [{column: b.var(zero, "sum") for column in self.columns} for _ in range(height)]

    def read(self, at: Pointer, column: int, zero_point: int = 0) -> Value:
        """One column of the channels that start `at`, as floats."""
        value = load_some(at + column, self.width - column, self.lanes)
        if value.type.is_integer:
            return (value.to(I32) - zero_point).to(F32)
        return value.to(F32) - zero_point if zero_point else value.to(F32)

    def add(self, row: int, column: int, x: Value, y: Value) -> None:
        total = self.totals[row][column]
        if self.machine.fuses:
            total.set(self.b.apply("muladd", x, y, total.get()))
        else:
            total.add(self.b.compute(_LONE_MULTIPLY, x, y))

    def add_outer_product(self, rows: Mapping[int, Pointer], stored: Pointer, zero_point: int = 0) -> None:
        """Add each row's one gradient times the stored channels."""
        of_row = cache(lambda row: rows[row][0].splat(self.lanes))
        of_column = cache(lambda column: self.read(stored, column, zero_point))
        pairs = [(row, column) for row in rows for column in self.columns]
        if len(self.columns) > len(self.totals):  # the shorter side's factors stay in registers
            pairs.sort(key=lambda pair: pair[1])
        for row, column in pairs:
            self.add(row, column, of_row(row), of_column(column))

    def store(self, first: Pointer, row_stride: int) -> None:
        for row, totals in enumerate(self.totals):
            for column, total in totals.items():
                store_some(first + (row * row_stride + column), self.width - column, total.get())
