"""Expands packed weights to int8, a word of codes at a time."""

from dataclasses import dataclass

import numpy as np

from irc_compiler.ir.core.types import Array
from irc_compiler.ir.loop.builder import FunctionBuilder, Routine
from irc_compiler.ir.loop.types import CONST_PTR, I32, INDEX, PTR, U8
from irc_compiler.ir.loop.values import Index, Pointer, Value
from irc_compiler.passes.codegen.kernel import Frame
from irc_compiler.passes.codegen.layer.packing import Codebook, pack_bits
from irc_compiler.passes.codegen.target import Target
from irc_compiler.passes.codegen.targets.thumb1.assembly import Assembly, native_form

_WORD = 4
_EACH_BYTE = 0x01010101
_SIGNS = -0x7F7F7F80
"""0x80 in each byte."""


@dataclass(frozen=True)
class _Expansion:
    """A uniform table holds its first value plus 128 in each byte, so that adding a code cannot carry."""

    bits: int
    uniform: bool

    def routine(self, target: Target) -> Routine:
        parameters = {"to": PTR, "codes": CONST_PTR, "table": CONST_PTR, "size": INDEX}
        return Routine("unpack_weights", parameters, self._portable, native_form(target, self._thumb1))

    def _portable(self, b: FunctionBuilder, to: Pointer, codes: Pointer, table: Pointer, size: Value) -> None:
        mask, per_byte = (1 << self.bits) - 1, 8 // self.bits
        first = table.load(0, type=I32)
        for at in b.loop(0, size, _WORD):
            out = to + at * per_byte
            if self.uniform:
                word = codes.load(at, type=I32)
                for field in range(per_byte):
                    four = (word >> field * self.bits) & mask * _EACH_BYTE
                    out.store(field * _WORD, (four + first) ^ _SIGNS)
                continue
            for i in range(_WORD):
                byte = (codes.view(U8) + at)[i].to(I32)
                for field in range(per_byte):
                    out[field * _WORD + i] = table[(byte >> field * self.bits) & mask]

    def _thumb1(self, asm: Assembly) -> None:
        """r12 is where the codes end, and r3 the mask."""
        mask, per_byte = (1 << self.bits) - 1, 8 // self.bits
        asm("adds r3, r1", "mov r12, r3")
        asm.constant("r3", mask * _EACH_BYTE if self.uniform else mask)
        if self.uniform:
            asm(
                "ldr r2, [r2]",
                "movs r7, r3",
                f"lsrs r4, r3, #{self.bits - 1}",
                "ands r7, r4",
                "lsls r7, r7, #7",
            )
        start = asm.here()
        if self.uniform:
            for field in range(0, per_byte, 2):
                asm("ldm r1!, {r4}" if field == 0 else f"lsrs r4, r6, #{2 * self.bits}")
                asm(*["movs r6, r4"] * (field + 2 < per_byte), f"lsrs r5, r4, #{self.bits}")
                for register in ("r4", "r5"):
                    asm(f"ands {register}, r3", f"adds {register}, r2", f"eors {register}, r7")
                asm("stm r0!, {r4, r5}")
        else:
            for i in range(_WORD):
                asm(f"ldrb r4, [r1, #{i}]")
                for field in reversed(range(per_byte)):
                    code = "r5" if field else "r4"
                    asm(*[f"lsrs r5, r4, #{field * self.bits}"] * (field > 0))
                    asm(*[f"ands {code}, r3"] * (field < per_byte - 1))
                    asm(f"ldrb r5, [r2, {code}]", f"strb r5, [r0, #{field * _WORD + i}]")
            asm(f"adds r1, #{_WORD}", f"adds r0, #{_WORD * per_byte}")
        asm("cmp r1, r12", f"bne {start}b")


@dataclass(frozen=True)
class PackedRows:
    """Rows of int8 weights, each of which can be unpacked on its own."""

    codebook: Codebook
    rows: Array

    @property
    def row_bytes(self) -> int:
        """Once unpacked, which gives whole words of codes."""
        return int(self.rows.shape[1] + -self.rows.shape[1] % (_WORD * 8 // self.codebook.bits))

    def unpack(self, frame: Frame, target: Target, row: Index, to: Pointer) -> None:
        """`to` is 4-aligned."""
        book = self.codebook
        packed = pack_bits(book.codes(self.rows), book.bits, _WORD)
        table = np.full(_WORD, book.values[0] + 128) if book.uniform else book.values
        codes, size = frame.constant("weights", packed), packed.shape[1]
        expand = _Expansion(book.bits, book.uniform).routine(target)
        frame.b.call(expand, to, codes + row * size, frame.constant("codebook", table.astype(np.uint8)), size)
