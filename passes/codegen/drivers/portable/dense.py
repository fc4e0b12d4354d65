"""One vector times a matrix, eight output channels at a time and with no scratch."""

from dataclasses import dataclass

import numpy as np

from irc_compiler.ir.graph.linear import Conv2D, Dense, Linear
from irc_compiler.ir.loop.builder import FunctionBuilder, Routine
from irc_compiler.ir.loop.types import CONST_PTR, I32, PTR, U8
from irc_compiler.ir.loop.values import Pointer, Value
from irc_compiler.passes.codegen.cost import Work
from irc_compiler.passes.codegen.drivers.portable.layer import (
    BLOCK,
    OutputRange,
    PortableKernel,
    in_blocks,
    record_words,
    store_sum,
)
from irc_compiler.passes.codegen.kernel import Frame
from irc_compiler.passes.codegen.layer.packing import pack_bits
from irc_compiler.passes.codegen.target import Target
from irc_compiler.passes.codegen.targets.thumb1.assembly import Assembly, native_form

_WEIGHT_OFFSET = 128
"""Weights are stored unsigned, since Thumb-1 has an immediate offset only on its unsigned loads."""
_UNROLLED_TAPS = 4
"""As far as that offset reaches."""
_SUMS = ("r4", "r5", "r6", "r7", "r8", "r10", "r11", "r12")


@dataclass(frozen=True)
class BlockProduct:
    """Computes and stores one block's channels. Each sum begins at `start`, which undoes the offset."""

    depth: int
    channels: int
    output: OutputRange | None
    bits: int = 8
    """Of a weight. Narrower ones are codes, and neighbouring channels share a byte."""
    looks_up: bool = False
    """Whether codes index a table of unsigned weights. Otherwise they are such weights."""

    def routine(self, target: Target) -> Routine:
        pointers = {"input": CONST_PTR, "weights": CONST_PTR, "records": CONST_PTR, "output": PTR}
        parameters = {**pointers, "start": I32, **({"table": CONST_PTR} if self.looks_up else {})}
        return Routine("block_product", parameters, self._portable, native_form(target, self._thumb1))

    @property
    def tap_bytes(self) -> int:
        return BLOCK * self.bits // 8

    def _portable(
        self,
        b: FunctionBuilder,
        x: Pointer,
        weights: Pointer,
        records: Pointer,
        y: Pointer,
        start: Value,
        table: Pointer | None = None,
    ) -> None:
        sums = [b.var(start) for _ in range(self.channels)]
        for tap in b.loop(self.depth, name="tap"):
            value, under = x[tap].to(I32), weights.view(U8) + tap * self.tap_bytes
            for channel, total in enumerate(sums):
                byte, shift = divmod(channel * self.bits, 8)
                code = under[byte].to(I32) >> shift
                if shift + self.bits < 8:
                    code &= (1 << self.bits) - 1
                total.add(value * (table.view(U8)[code].to(I32) if table else code))
        totals = b.stack(I32, self.channels, "totals")
        for channel, total in enumerate(sums):
            totals[channel] = total.get()
        for i in b.loop(self.channels):
            record = records.view(I32) + i * record_words(self.output)
            store_sum(self.output, totals[i] + record[0], record, y, i)

    def _thumb1(self, asm: Assembly) -> None:
        """lr is the table if there is one. The unrolled loop's end is in lr, or else on the stack."""
        rounds, single = divmod(self.depth, _UNROLLED_TAPS)
        asm(*["ldr r4, [sp, #36]", "mov lr, r4"] * self.looks_up)
        asm("ldr r4, [sp, #32]", *(f"mov {total}, r4" for total in _SUMS[1:]), "push {r2, r3}")
        if rounds:
            asm.constant("r2", rounds * _UNROLLED_TAPS)
            asm("adds r2, r0", "str r2, [sp, #44]" if self.looks_up else "mov lr, r2")
            start = asm.here()
            self._sum_taps(asm, _UNROLLED_TAPS)
            asm(f"adds r0, #{_UNROLLED_TAPS}", f"adds r1, #{_UNROLLED_TAPS * self.tap_bytes}")
            asm(*(["ldr r2, [sp, #44]", "cmp r0, r2"] if self.looks_up else ["cmp r0, lr"]))
            if self.bits == 8:
                asm(f"bne {start}b")
            else:
                asm.repeat_until_equal(start)
        self._sum_taps(asm, single)
        self._remove_upper_codes(asm)

        asm(*(f"mov r{i}, {total}" for i, total in enumerate(_SUMS[4:])), "push {r0-r3}", "push {r4-r7}")
        size = self.channels * (1 if self.output else I32.bytes)
        asm("ldr r6, [sp, #32]", "ldr r7, [sp, #36]", f"movs r0, #{size}", "adds r0, r7", "mov r12, r0")
        channel = asm.here()
        if self.output:
            asm("pop {r4}", "ldm r6!, {r0-r3}", "adds r0, r4")
            asm.requantize(self.output, "r0", ("r1", "r2", "r3"), ("r4", "r5"))
            asm("strb r0, [r7]", "adds r7, #1")
        else:
            asm("pop {r4}", "ldm r6!, {r0}", "adds r0, r4", "stm r7!, {r0}")
        asm("cmp r7, r12", f"bne {channel}b", f"add sp, #{4 * (BLOCK - self.channels) + 8}")

    def _sum_taps(self, asm: Assembly, taps: int) -> None:
        for tap in range(taps):
            asm(f"ldrb r2, [r0, #{tap}]", "sxtb r2, r2")
            for channel in range(self.channels):
                byte, shift = divmod(channel * self.bits, 8)
                asm(f"ldrb r3, [r1, #{tap * self.tap_bytes + byte}]")
                if self.looks_up and shift + self.bits < 8:
                    asm(f"lsls r3, r3, #{32 - shift - self.bits}", f"lsrs r3, r3, #{32 - self.bits}")
                elif shift:
                    asm(f"lsrs r3, r3, #{shift}")
                asm(
                    *["add r3, lr", "ldrb r3, [r3]"] * self.looks_up,
                    "muls r3, r2",
                    f"add {_SUMS[channel]}, r3",
                )

    def _remove_upper_codes(self, asm: Assembly) -> None:
        """Without a table no code is masked, so a sum includes the next channel's, shifted left."""
        for channel in range(0 if self.looks_up else self.channels - 1):
            if (channel + 1) * self.bits % 8:
                asm("ldr r2, [sp, #40]", f"mov r3, {_SUMS[channel + 1]}", "subs r2, r3")
                asm(f"lsls r2, r2, #{self.bits}", f"add {_SUMS[channel]}, r2")


class PortableDense(PortableKernel[Linear]):
    """Also takes a convolution whose one window is its whole input."""

    name = "portable_dense"
    implements = (Dense, Conv2D)

    def fits(self) -> bool:
        op = self.op
        if isinstance(op, Conv2D):
            covers = op.weights.shape[1:] == op.input.shape[1:] and not any(op.pads)
            return covers and op.groups == 1 and super().fits()
        return super().fits()

    def work(self) -> Work:
        return Work(self.cycles(self.op.macs(), 4.7))

    def emit(self, frame: Frame) -> None:
        b, (channels, depth) = frame.b, self.filters.shape
        source, result = frame.input, frame.output
        book, filters = self.stored.codebook, self.stored.values
        bits, offset, table = book.bits if book else 8, _WEIGHT_OFFSET, []
        if book and book.uniform:
            offset = -int(book.values[0])
        elif book:
            table = [frame.constant("codebook", (book.values + offset).astype(np.uint8))]
        codes = book.codes(filters) if book else filters + offset
        weights = frame.constant("weights", pack_bits(in_blocks(codes), bits))
        records = frame.constant("records", self.records())
        whole = channels - channels % BLOCK
        for row in b.loop(self.op.input.size // depth, name="row"):
            x, y = source + row * depth, result + row * channels
            total = b.var(b.const(0, I32), "total")
            for tap in b.loop(depth, name="tap"):
                total.add(x[tap].to(I32))
            start = total.get() * -offset
            for first, end, width in ((0, whole, BLOCK), (whole, channels, channels - whole)):
                for channel in b.loop(first, end, BLOCK, name="channel"):
                    product = BlockProduct(depth, width, self.output_range, bits, bool(table))
                    block = weights + channel // (8 // bits) * depth
                    record = records + channel * record_words(self.output_range)
                    to = y + channel if self.output_range else b.stack(I32, width, "sums")
                    b.call(product.routine(self.target), x, block, record, to, start, *table)
                    for i in b.loop(0 if self.output_range else width):
                        self.finish(frame, to[i], channel + i, y + (channel + i), row, total.get())
