"""The floating-point units: one row each, from which the register tiles and their costs follow."""

from dataclasses import dataclass

from irc_compiler.ir.targets import Target


@dataclass(frozen=True)
class Unit:
    lanes: int
    registers: int
    """That a tile may fill with sums and factors, leaving the compiler what it needs for temporaries."""
    most_sums: int
    multiply_cycles: float
    load_cycles: float
    latency: float = 0
    """Between two additions to one sum. Zero means a core that does one thing at a time."""
    unroll: int = 1
    cached: bool = True

    def vectors(self, channels: int) -> int:
        return -(-channels // self.lanes)

    def most_pixels(self, columns: int) -> int:
        """The height of a tile of sums. Its shorter side's factors stay in registers and the others pass."""
        heights = range(1, self.most_sums // columns + 1)
        return max(p for p in heights if p * columns + min(p, columns) + 1 <= self.registers)

    def step_cycles(self, multiplies: float, loads: float) -> float:
        busy = multiplies * self.multiply_cycles, loads * self.load_cycles
        if not self.latency:
            return sum(busy) + 4  # for the loop
        return max(*busy, self.latency) + sum(busy) / 16


AVX2 = Unit(8, registers=16, most_sums=12, multiply_cycles=0.5, load_cycles=0.5, latency=4.5, unroll=4)
AVX512 = Unit(16, registers=32, most_sums=24, multiply_cycles=0.5, load_cycles=0.5, latency=4.5, unroll=4)
NEON = Unit(4, registers=30, most_sums=24, multiply_cycles=0.5, load_cycles=0.5, latency=4, unroll=2)
VECTORS = Unit(4, registers=15, most_sums=12, multiply_cycles=0.5, load_cycles=0.5, latency=4, unroll=2)
C_VECTORS = Unit(4, registers=13, most_sums=8, multiply_cycles=0.5, load_cycles=0.5, latency=4)
SCALARS = Unit(1, registers=24, most_sums=16, multiply_cycles=2, load_cycles=2, cached=False)
SOFT_FLOAT = Unit(1, registers=3, most_sums=1, multiply_cycles=150, load_cycles=2, cached=False)

_HOST_UNITS = ((("avx512bw",), AVX512), (("avx2", "fma"), AVX2), (("neon",), NEON), ((), VECTORS))
"""The best comes first."""


def unit_of(target: Target) -> Unit:
    if target.backend == "llvm":
        return next(unit for features, unit in _HOST_UNITS if target.has(*features))
    if not target.microcontroller:
        return C_VECTORS
    return SOFT_FLOAT if target.has("thumb1") else SCALARS
