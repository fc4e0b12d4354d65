"""One vector times a matrix, eight output channels at a time and with no scratch."""

from dataclasses import dataclass

import numpy as np

from irc_compiler.ir.graph.linear import Conv2D, Dense, Linear
from irc_compiler.ir.loop.builder import FunctionBuilder, Routine
from irc_compiler.ir.loop.types import CONST_PTR, I32, PTR, U8
from irc_compiler.ir.loop.values import Pointer, Value
from irc_compiler.ir.targets import Target
from irc_compiler.passes.kernels.base import Frame
from irc_compiler.passes.kernels.portable.layer import (
    BLOCK,
    RECORD_WORDS,
    OutputRange,
    PortableKernel,
    in_blocks,
)
from irc_compiler.passes.kernels.portable.thumb1 import Assembly, native_form

_WEIGHT_OFFSET = 128
"""Weights are stored unsigned, since Thumb-1 has an immediate offset only on its unsigned loads."""
_UNROLLED_TAPS = 4
"""As far as that offset reaches."""


@dataclass(frozen=True)
class BlockProduct:
    """Computes and stores one block's channels. Each sum begins at `start`, which undoes the offset."""

    depth: int
    channels: int
    output: OutputRange

    def routine(self, target: Target) -> Routine:
        pointers = {"input": CONST_PTR, "weights": CONST_PTR, "records": CONST_PTR, "output": PTR}
        native = native_form(target, self._thumb1)
        return Routine("block_product", {**pointers, "start": I32}, self._portable, native)

    def _portable(
        self, b: FunctionBuilder, x: Pointer, weights: Pointer, records: Pointer, y: Pointer, start: Value
    ) -> None:
        sums = [b.var(start) for _ in range(self.channels)]
        for tap in b.loop(self.depth, name="tap"):
            value, under = x[tap].to(I32), weights.view(U8) + tap * BLOCK
            for channel, total in enumerate(sums):
                total.add(value * under[channel].to(I32))
        totals = b.stack(I32, self.channels, "totals")
        for channel, total in enumerate(sums):
            totals[channel] = total.get()
        for i in b.loop(self.channels):
            record = records.view(I32) + i * RECORD_WORDS
            y[i] = self.output.requantize(totals[i] + record[0], record)

    def _thumb1(self, asm: Assembly) -> None:
        """The sums are in r4 to r11, and r12 is where the unrolled loop ends."""
        rounds, single = divmod(self.depth, _UNROLLED_TAPS)
        asm("ldr r4, [sp, #36]", *(f"mov r{i}, r4" for i in range(5, 12)), "push {r2, r3}")
        if rounds:
            asm.constant("r2", rounds * _UNROLLED_TAPS)
            asm("adds r2, r0", "mov r12, r2")
            start = asm.here()
            self._sum_taps(asm, _UNROLLED_TAPS)
            asm(f"adds r0, #{_UNROLLED_TAPS}", f"adds r1, #{_UNROLLED_TAPS * BLOCK}", "cmp r0, r12")
            asm(f"bne {start}b")
        self._sum_taps(asm, single)

        asm(*(f"mov r{i}, r{i + 8}" for i in range(4)), "push {r0-r3}", "push {r4-r7}")
        asm("ldr r6, [sp, #32]", "ldr r7, [sp, #36]", f"movs r0, #{self.channels}", "adds r0, r7")
        asm("mov r12, r0")
        channel = asm.here()
        asm("pop {r4}", "ldm r6!, {r0-r3}", "adds r0, r4")
        asm.requantize(self.output, "r0", ("r1", "r2", "r3"), ("r4", "r5"))
        asm("strb r0, [r7]", "adds r7, #1", "cmp r7, r12", f"bne {channel}b")
        asm(f"add sp, #{4 * (BLOCK - self.channels) + 8}")

    def _sum_taps(self, asm: Assembly, taps: int) -> None:
        for tap in range(taps):
            asm(f"ldrb r2, [r0, #{tap}]", "sxtb r2, r2")
            for channel in range(self.channels):
                asm(f"ldrb r3, [r1, #{tap * BLOCK + channel}]", "muls r3, r2", f"add r{4 + channel}, r3")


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

    def cost(self) -> float:
        return self.cycles(self.op.macs(), 4.7)

    def emit(self, frame: Frame) -> None:
        b, (channels, depth) = frame.b, self.filters.shape
        source, result = frame.input, frame.output
        weights = frame.constant("weights", (in_blocks(self.filters) + _WEIGHT_OFFSET).astype(np.uint8))
        records = frame.constant("records", self.records())
        whole = channels - channels % BLOCK
        for row in b.loop(self.op.input.size // depth, name="row"):
            x, y = source + row * depth, result + row * channels
            total = b.var(b.const(0, I32), "total")
            for tap in b.loop(depth, name="tap"):
                total.add(x[tap].to(I32))
            start = total.get() * -_WEIGHT_OFFSET
            for first, end, width in ((0, whole, BLOCK), (whole, channels, channels - whole)):
                for channel in b.loop(first, end, BLOCK, name="channel"):
                    product = BlockProduct(depth, width, self.output_range).routine(self.target)
                    record = records + channel * RECORD_WORDS
                    b.call(product, x, weights + channel * depth, record, y + channel, start)
