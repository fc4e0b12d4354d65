"""Depthwise convolution. The assembly computes every channel of one pixel.

r1 and r2 step through the channels of the input and the weights, and r3 is the sum. r8 is the table of taps,
r10 the distance from input to output, and r11 where r1 ends. For accumulators, r10 is the output.
The pointer to the record stays on the stack, where it came.
"""

from collections.abc import Sequence

from irc_compiler.ir.loop.types import I8
from irc_compiler.passes.codegen.drivers.int16.depthwise import Int16Depthwise
from irc_compiler.passes.codegen.drivers.portable.depthwise import PixelSums, PortableDepthwise
from irc_compiler.passes.codegen.drivers.portable.layer import record_words
from irc_compiler.passes.codegen.drivers.tiling import TileShape
from irc_compiler.passes.codegen.native import NativeForm
from irc_compiler.passes.codegen.targets.thumb1.assembly import Assembly

_LOAD = ("ldrsb r4, [r1, r4]", "ldrsb r5, [r2, r5]")
_ADD = ("muls r4, r5", "adds r3, r4")
_SECOND_TAP = ("ldrsb r6, [r1, r6]", "ldrsb r7, [r2, r7]", "muls r6, r7", "adds r3, r6")
_BORDER_TAP = ("ldm r0!, {r4, r5}", *_LOAD, "add r4, r12", *_ADD)
"""r12 is the negated zero point."""


class Thumb1Depthwise(PortableDepthwise):
    """The assembly takes int8 weights, one channel at a time, with every tap unrolled. Others get C."""

    def best_tile(self) -> TileShape:
        return TileShape(1, 1) if self.weight_type == I8 else super().best_tile()

    def unrollings(self) -> Sequence[int]:
        every = super().unrollings()
        return every[::-1] if self.weight_type == I8 else every


class Thumb1Int16Depthwise(Int16Depthwise):
    best_pixels = 2


def pixel_sums(pixel: PixelSums) -> NativeForm:
    if pixel.weight != I8 or pixel.tile_channels != 1 or pixel.unroll != pixel.taps:
        return {}
    asm = Assembly()
    asm("ldm r0!, {r5}", "mov r8, r0")
    if pixel.output:
        asm("subs r3, r1")
    asm("mov r10, r3")
    asm.constant("r4", pixel.channels)
    asm("adds r4, r1", "mov r11, r4")
    if pixel.border_zero_point is not None:
        # lr is the size of the code of as many taps as are missing.
        asm(f"movs r4, #{pixel.taps}", "subs r4, r5", f"movs r5, #{2 * len(_BORDER_TAP)}", "muls r4, r5")
        asm.constant("r5", -pixel.border_zero_point)
        asm("mov lr, r4", "mov r12, r5")
    channel = asm.here()
    _sum_taps(asm, pixel)
    _store(asm, pixel)
    asm("adds r1, #1", "adds r2, #1", "cmp r1, r11")
    asm.repeat_until_equal(channel)
    return asm.finish()


def _sum_taps(asm: Assembly, pixel: PixelSums) -> None:
    asm("mov r0, r8", "movs r3, #0")
    if pixel.border_zero_point is not None:
        asm("add pc, lr", "nop")  # The pc reads one instruction ahead.
        asm(f".rept {pixel.taps}", *_BORDER_TAP, ".endr")
        return
    asm(f".rept {pixel.taps // 2}", "ldm r0!, {r4-r7}", *_LOAD, *_ADD, *_SECOND_TAP, ".endr")
    if pixel.taps % 2:
        asm("ldm r0!, {r4, r5}", *_LOAD, *_ADD)


def _store(asm: Assembly, pixel: PixelSums) -> None:
    asm("ldr r0, [sp, #32]", "ldm r0!, {r4-r7}" if pixel.output else "ldm r0!, {r4}")
    if pixel.border_zero_point is not None:
        asm("ldm r0!, {r4}")
    elif pixel.record_words > record_words(pixel.output):
        asm("adds r0, #4")
    asm("str r0, [sp, #32]", "adds r3, r4")
    if pixel.output:
        asm.requantize(pixel.output, "r3", ("r5", "r6", "r7"), ("r0", "r4"))
        asm("mov r0, r10", "strb r3, [r0, r1]")
    else:
        asm("mov r0, r10", "stm r0!, {r3}", "mov r10, r0")
