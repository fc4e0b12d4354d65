"""The QEMU board that stands in for each Cortex-M core."""

from dataclasses import dataclass

_KIB, _MIB = 1 << 10, 1 << 20
STACK_BYTES = 256 * _KIB


@dataclass(frozen=True)
class Memory:
    origin: int
    size: int


@dataclass(frozen=True)
class Board:
    machine: str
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


_MPS2_FLASH = Memory(_KIB, 4 * _MIB - _KIB)
_MPS2_RAM = Memory(0x21000000, 16 * _MIB)

BOARDS = {
    # QEMU's only Cortex-M0 board has 16 kB of RAM. A Cortex-M3 runs the same code.
    "cortex-m0": Board("mps2-an385", "-mfloat-abi=soft", _MPS2_FLASH, _MPS2_RAM),
    "cortex-m4": Board("mps2-an386", "-mfloat-abi=hard -mfpu=fpv4-sp-d16", _MPS2_FLASH, _MPS2_RAM),
    "cortex-m7": Board(
        "mps2-an500", "-mfloat-abi=hard -mfpu=fpv5-d16", _MPS2_FLASH, Memory(0x60000000, 16 * _MIB)
    ),
    # This core starts in the secure state, which sees the first memory at 0x10000000.
    "cortex-m33": Board(
        "mps2-an505",
        "-mfloat-abi=hard -mfpu=fpv5-sp-d16",
        Memory(0x10000000 + _KIB, 4 * _MIB - _KIB),
        Memory(0x80000000, 16 * _MIB),
        megahertz=20,
        vectors=0x10000000,
    ),
    "cortex-m55": Board(
        "mps3-an547",
        "-mfloat-abi=hard",
        Memory(0x60000000, 16 * _MIB),
        Memory(0x61000000, 16 * _MIB),
        megahertz=32,
    ),
}
