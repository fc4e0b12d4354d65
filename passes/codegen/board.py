"""How a core's code is built and run here: its compiler's flags, and the QEMU board that stands in for it."""

from dataclasses import dataclass

KIB, MIB = 1 << 10, 1 << 20
STACK_BYTES = 256 * KIB


@dataclass(frozen=True)
class Memory:
    origin: int
    size: int


@dataclass(frozen=True)
class Board:
    machine: str
    cpu_flags: str
    float_flags: str
    flash: Memory
    ram: Memory
    megahertz: int = 25
    vectors: int = 0

    @property
    def instructions_per_tick(self) -> float:
        """Under `-icount shift=0` an instruction takes one nanosecond."""
        return 1000 / self.megahertz

    @property
    def linker_symbols(self) -> dict[str, int]:
        """What cortex_m.ld needs to know."""
        return {
            "VECTORS_ORIGIN": self.vectors,
            "FLASH_ORIGIN": self.flash.origin,
            "FLASH_BYTES": self.flash.size,
            "RAM_ORIGIN": self.ram.origin,
            "RAM_BYTES": self.ram.size,
            "STACK_BYTES": STACK_BYTES,
        }


MPS2_FLASH = Memory(KIB, 4 * MIB - KIB)
MPS2_RAM = Memory(0x21000000, 16 * MIB)
