"""Writes Helium functions that save only the registers they name."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from irc_compiler.ir.loop.builder import Routine
from irc_compiler.ir.loop.types import Type
from irc_compiler.passes.codegen.targets.dsp.assembler import Assembler

GUARD = "defined(__ARM_FEATURE_MVE) && !defined(__ARM_BIG_ENDIAN)"
VECTOR_BYTES = 16
_BYTE_REACH = 127
"""How far a load or a store of bytes can move its pointer."""


def vector_offsets(length: int) -> list[int]:
    """Where the vectors start that cover some bytes. The last overlaps its neighbour, to stay inside."""
    return [*range(0, length - VECTOR_BYTES, VECTOR_BYTES), max(length - VECTOR_BYTES, 0)]


class Listing(Assembler):
    """One leaf function. `saved` are the core registers to push, beside lr. It must leave r9 alone."""

    def __init__(self, *saved: str) -> None:
        super().__init__()
        self._saved = saved
        self.lines = [f"push {{{', '.join([*saved, 'lr'])}}}"]

    def walk(self, mnemonic: str, vector: str, pointer: str, amount: int) -> None:
        """Load or store bytes, then move the pointer by any amount."""
        if 0 < abs(amount) <= _BYTE_REACH:
            self(mnemonic, vector, f"[{pointer}]", amount)
        else:
            self(mnemonic, vector, f"[{pointer}]")
            self.add(pointer, pointer, amount)

    def predicate(self, lanes: int, bits: int, spare: str) -> None:
        """Let predicated instructions touch only the first lanes."""
        self.constant(spare, lanes)
        self(f"vctp.{bits}", spare)

    @contextmanager
    def _repeated(self, *closing: str) -> Iterator[None]:
        label = self._label()
        self.lines.append(f"{label}:")
        yield
        self.lines += [line.format(start=f"{label}b") for line in closing]

    @contextmanager
    def hardware_loop(self, count: str) -> Iterator[None]:
        """A low-overhead loop of at least one pass. It takes lr, so these cannot nest."""
        self("dls", "lr", count)
        with self._repeated("le lr, {start}"):
            yield

    @contextmanager
    def byte_loop(self, count: str) -> Iterator[None]:
        """A low-overhead loop over at least one byte, whose last pass is predicated."""
        self("dlstp.8", "lr", count)
        with self._repeated("letp lr, {start}"):
            yield

    @contextmanager
    def counted_loop(self, counter: str) -> Iterator[None]:
        """Counts a register down to zero."""
        with self._repeated(f"subs {counter}, #1", "bne {start}"):
            yield

    def routine(self, name: str, parameters: Mapping[str, Type], portable: Callable[..., None]) -> Routine:
        text = "\n".join([*self.lines, f"pop {{{', '.join([*self._saved, 'pc'])}}}"])
        assert "r9" not in text
        return Routine(name, parameters, portable, {"guard": GUARD, "assembly": text})
