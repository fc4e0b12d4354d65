"""The matrix product of four pixels, with two products in each multiplication.

A word holds the inputs of two pixels, a + (b << 16), so one multiplication by a weight serves both. Two
such products add without overflowing a half. The upper half is then summed on its own, and the whole word
is summed too; the lower pixel's sum is the difference.

A panel starts with the four pixels' offsets in the output. For each two taps, it then holds two words for
the first pair of pixels and two for the second.
"""

from dataclasses import dataclass

import numpy as np

from irc_compiler.ir.core.types import Array
from irc_compiler.ir.loop.builder import FunctionBuilder, Routine
from irc_compiler.ir.loop.types import CONST_PTR, I32, INDEX, PTR
from irc_compiler.ir.loop.values import Index, Pointer
from irc_compiler.passes.codegen.drivers.portable.layer import BLOCK, OutputRange, record_words, store_sum
from irc_compiler.passes.codegen.target import Target
from irc_compiler.passes.codegen.targets.thumb1.assembly import Assembly, native_form

PIXELS = 4
_UNROLLED_STEPS = 4


def panel_bytes(taps: int) -> int:
    return 4 * PIXELS + 2 * PIXELS * taps


def halves_hold(filters: Array) -> bool:
    """Whether every two products fit 16 bits, as they do unless both weights are -128."""
    return bool(np.abs(filters).reshape(-1, 2).sum(axis=1).max() < 256)


def interleave(
    b: FunctionBuilder, panel: Pointer, pair: Index, tap: Index, pixels: list[Pointer], taps: int
) -> None:
    """Put a run of taps of one pair of pixels in the panel, from an even `tap` on."""
    words = b.cursor(panel.view(I32) + PIXELS + (tap + pair) * 2, "words")
    first, second = (b.cursor(pixel, "pixel") for pixel in pixels)

    def put(count: int) -> None:
        to, low, high = words.get(), first.get(), second.get()
        for i in range(count):
            to[i // 2 * 4 + i % 2] = low[i].to(I32) + high[i].to(I32) * 65536

    # The last step does not advance, which would take the pointers beyond their buffers.
    steps, last = divmod(taps - 1, 8)
    for _ in b.loop(steps):
        put(8)
        words.advance(16)
        first.advance(8)
        second.advance(8)
    put(last + 1)


def clear_tap(panel: Pointer, pair: Index, tap: Index) -> None:
    """Zero the tap after an even `tap`, for one pair of pixels."""
    (panel.view(I32) + (tap + pair) * 2)[PIXELS + 1] = 0


def sum_inputs(b: FunctionBuilder, panel: Pointer, taps: int, to: Pointer) -> None:
    """Each of the four pixels' sum over all taps."""
    for pair in b.loop(2, name="pair"):
        whole, upper = (b.var(b.const(0, I32), name) for name in ("whole", "upper"))
        for tap in b.loop(0, taps, 2, name="tap"):
            words = panel.view(I32) + (tap + pair) * 2
            both = words[PIXELS] + words[PIXELS + 1]
            whole.add(both)
            upper.add((both + 0x8000) >> 16)
        to[pair * 2], to[pair * 2 + 1] = whole.get() - (upper.get() << 16), upper.get()


@dataclass(frozen=True)
class PanelProduct:
    """Computes and stores every channel of a panel's pixels. The weights are `in_blocks`."""

    taps: int
    """An even number."""
    channels: int
    output: OutputRange | None
    """With None, the output is int32 accumulators: for each channel, those of the four pixels."""

    def routine(self, target: Target) -> Routine:
        parameters = {"panel": CONST_PTR, "weights": CONST_PTR, "records": CONST_PTR, "output": PTR}
        return Routine("panel_product", parameters, self._portable, native_form(target, self._thumb1))

    def _portable(
        self, b: FunctionBuilder, panel: Pointer, weights: Pointer, records: Pointer, output: Pointer
    ) -> None:
        words = panel.view(I32)
        for channel in b.loop(self.channels, name="channel"):
            column = weights + (channel // BLOCK * (BLOCK * self.taps) + channel % BLOCK)
            wholes = [b.var(b.const(0, I32), "whole") for _ in range(2)]
            uppers = [b.var(b.const(0, I32), "upper") for _ in range(2)]
            for tap in b.loop(0, self.taps, 2, name="tap"):
                inputs, under = words + tap * 2 + PIXELS, column + tap * BLOCK
                even, odd = under[0].to(I32), under[BLOCK].to(I32)
                for pair in range(2):
                    products = inputs[2 * pair] * even + inputs[2 * pair + 1] * odd
                    wholes[pair].add(products)
                    uppers[pair].add((products + 0x8000) >> 16)
            record = records.view(I32) + channel * record_words(self.output)
            for pair in range(2):
                upper = uppers[pair].get()
                for lane, total in enumerate((wholes[pair].get() - (upper << 16), upper)):
                    pixel = 2 * pair + lane
                    at = words[pixel].to(INDEX) + channel if self.output else channel * PIXELS + pixel
                    store_sum(self.output, total + record[0], record, output, at)

    def _thumb1(self, asm: Assembly) -> None:
        """r6 and r7 sum the upper halves, and r8 and r11 the whole words. r10 is the panel's end, and r12
        the channel. The stack holds four output pointers, the panel, the channel count and the record.

        `ldrsb` needs an index register, and none is free. But the panel pointer moves 8 bytes for each
        tap, just as the blocked weights do, so it is the index, and lr holds the distance between them.
        """
        asm("ldm r0!, {r4-r7}")
        asm(*[f"adds r{i}, r3" for i in range(4, 8)] if self.output else ["movs r4, r3"])
        asm("subs r1, r0", "mov lr, r1")
        asm.constant("r1", self.channels)
        asm("push {r0-r2}", "push {r4-r7}")
        asm.constant("r1", BLOCK * self.taps)
        asm("adds r1, r0", "mov r10, r1", "movs r0, #0", "mov r12, r0")

        channel = asm.here()
        asm("ldr r0, [sp, #24]", "ldr r6, [r0]", "movs r7, r6", "lsls r0, r6, #16", "adds r0, r6")
        asm("mov r8, r0", "mov r11, r0", "ldr r0, [sp, #16]", "mov r1, lr")
        self._sum_taps(asm)

        self._store_channel(asm)

        same_block = asm.label()
        asm("movs r0, #1", "add r12, r0", "mov r1, r12", "lsls r2, r1, #29", f"bne {same_block}f")
        asm.constant("r0", BLOCK * (self.taps - 1) + 1)
        asm(f"{same_block}:", "add lr, r0", "ldr r0, [sp, #20]", "cmp r0, r1")
        asm.repeat_until_equal(channel)
        asm("add sp, #28")

    def _store_channel(self, asm: Assembly) -> None:
        record = "{r0-r3}" if self.output else "{r0}"
        asm("ldr r4, [sp, #24]", f"ldm r4!, {record}", "str r4, [sp, #24]")
        if not self.output:
            asm("ldr r1, [sp]")
        for pair, (whole, upper) in enumerate((("r8", "r6"), ("r11", "r7"))):
            lower = [f"lsls r4, {upper}, #16", f"mov r0, {whole}", "subs r0, r4"]
            if not self.output:
                asm(*lower, f"stm r1!, {{r0, {upper}}}", "str r1, [sp]")
                continue
            for lane, fetch in enumerate((lower, [f"movs r0, {upper}"])):
                asm(*fetch)
                asm.requantize(self.output, "r0", ("r1", "r2", "r3"), ("r4", "r5"))
                asm(f"ldr r4, [sp, #{8 * pair + 4 * lane}]", "add r4, r12", "strb r0, [r4]")

    def _sum_taps(self, asm: Assembly) -> None:
        def pair(whole: str, upper: str) -> list[str]:
            products = ["muls r4, r2", "muls r5, r3", "adds r4, r5"]
            return [*products, f"add {whole}, r4", "asrs r4, r4, #16", f"adcs {upper}, r4"]

        step = ["ldrsb r2, [r1, r0]", "ldm r0!, {r4, r5}", "ldrsb r3, [r1, r0]", *pair("r8", "r6")]
        step += ["ldm r0!, {r4, r5}", *pair("r11", "r7")]
        rounds, single = divmod(self.taps // 2, _UNROLLED_STEPS)
        if single:
            asm(f".rept {single}", *step, ".endr")
        if rounds:
            start = asm.here()
            asm(f".rept {_UNROLLED_STEPS}", *step, ".endr", *["cmp r0, r10", f"bne {start}b"] * (rounds > 1))
