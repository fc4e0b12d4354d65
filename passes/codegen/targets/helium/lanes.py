"""Writes the Helium functions whose lanes are independent: depthwise, elementwise and pooling."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from irc_compiler.ir.loop.builder import Routine
from irc_compiler.ir.loop.types import Type
from irc_compiler.passes.codegen.targets.dsp.assembler import Assembler

GUARD = "defined(__ARM_FEATURE_MVE)"
FLOAT_GUARD = f"{GUARD} && (__ARM_FEATURE_MVE & 2)"
BYTE_OFFSETS = range(-127, 128)
"""What a vector load or store of bytes can add to its base register."""
_SAVED_CORE_BYTES, _SAVED_VECTOR_BYTES = 36, 64


class LaneAssembler(Assembler):
    """One leaf function. It may use q0 to q3, and with `all_vectors` q4 to q7 too, but not r9."""

    def __init__(self, *, all_vectors: bool = False) -> None:
        super().__init__()
        self._all_vectors = all_vectors
        if all_vectors:
            self("vpush", "{d8-d15}")

    def argument(self, index: int) -> str:
        """Where an argument after the first four is."""
        saved = _SAVED_CORE_BYTES + self._all_vectors * _SAVED_VECTOR_BYTES
        return self.slot(saved // 4 + index - 4)

    def splat(self, vector: str, value: int, bits: int = 32) -> None:
        """This overwrites r12."""
        self.constant("r12", value & (1 << bits) - 1)
        self(f"vdup.{bits}", vector, "r12")

    def masked(self, mnemonic: str, *arguments: str, partial: bool) -> None:
        """If the vector may be `partial`, act only on the lanes that the last `vctp` chose."""
        if partial:
            self("vpst")
            name, size = mnemonic.split(".")
            mnemonic = f"{name}t.{size}"
        self(mnemonic, *arguments)

    def count_down(self, left: str, count: int, lanes: int) -> None:
        """End a pass of `loop` over `count` elements, of which the register has those `left`."""
        self("subs", left, left, lanes)
        if count % lanes:
            self("cmn", left, -count % lanes)

    @contextmanager
    def repeat(self, count: str) -> Iterator[None]:
        """A low-overhead loop. The register `count` must hold at least 1."""
        label = self._label()
        self("dls", "lr", count)
        self.lines.append(f"{label}:")
        yield
        self("le", "lr", f"{label}b")

    @contextmanager
    def over_elements(self, count: str, bits: int) -> Iterator[None]:
        """A tail-predicated loop over `count` elements, at least 1, in lanes of this size."""
        label = self._label()
        self(f"dlstp.{bits}", "lr", count)
        self.lines.append(f"{label}:")
        yield
        self("letp", "lr", f"{label}b")

    def routine(self, name: str, parameters: Mapping[str, Type], portable: Callable[..., None]) -> Routine:
        if self._all_vectors:
            self("vpop", "{d8-d15}")
        text = super().routine(name, parameters, portable).properties["assembly"]
        assert "r9" not in text
        guard = FLOAT_GUARD if ".f32" in text else GUARD
        return Routine(name, parameters, portable, {"guard": guard, "assembly": text})
