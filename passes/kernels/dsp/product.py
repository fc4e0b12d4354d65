"""The matrix product under convolutions and dense layers: one or two pixels against every channel.

Channels go in groups of four. A step multiplies two inputs of each pixel by two weights of each channel.
A group's data is its steps, each channel's constants, and four shifts. A step has one word for every two
channels a and b, whose bytes are a0 b0 a1 b1.

Where the weights are `merged`, each half of that word is the int16 a + 256 * b. `smlad` takes the word as it
is, `sxtb16` then leaves a's weights, and the difference of the two sums is 256 times b's. That saves one
instruction in four, and the register that lets the four loads of a step be neighbours.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from irc_compiler.ir.loop.builder import FunctionBuilder, Routine
from irc_compiler.ir.loop.types import CONST_PTR, I16, I32, INDEX, PTR
from irc_compiler.ir.loop.values import Index, Pointer, Value
from irc_compiler.ir.types import Array
from irc_compiler.passes.kernels.dsp.assembler import REGISTERS, Assembler, Base
from irc_compiler.passes.kernels.dsp.epilogue import CONSTANT_BYTES, Channels, Epilogue, sum_bounds

GROUP = 4

_INPUT_SLOT, _OUTPUT_SLOT, _OUTPUT_END_SLOT, _LOOP_END_SLOT = map(Assembler.slot, range(4))


def can_merge(weights: Array) -> bool:
    """Whether a + 256 * b fits an int16, and 256 times b's sum an int32."""
    upper = weights[1::2]
    reach = np.abs(np.stack(sum_bounds(upper, -128, 127))).max(initial=0)
    return bool(reach < 1 << 23 and not ((upper == -128) & (weights[::2][: len(upper)] < 0)).any())


def unrolling(macs: int) -> int:
    """Steps between branches. This many balance a layer's loop overhead against its code."""
    return min(max(math.isqrt(macs // 1200), 4), 32)


def pack(channels: Channels, order: Array, merged: bool) -> Array:
    """`order` lists the weights' columns in the order that the inputs arrive."""
    count, depth = channels.weights.shape
    weights = np.pad(channels.weights[:, order], ((0, count % 2), (0, depth % 2)))
    if merged:
        weights[1::2] -= weights[::2] < 0
    constants, shifts = channels.constants(centred=False), np.pad(channels.right_shifts, (0, -count % GROUP))
    parts = []
    for first in range(0, count, GROUP):
        group = slice(first, first + GROUP)
        steps = weights[group].reshape(-1, 2, weights.shape[1] // 2, 2).transpose(2, 0, 3, 1)
        parts += [steps.astype(np.int8), constants[group], shifts[group].astype(np.int8)]
    return np.frombuffer(b"".join(part.tobytes() for part in parts), np.int8)


@dataclass(frozen=True)
class Product:
    """Stands for the function (inputs, packed, output), which writes all channels of each pixel in turn."""

    depth: int
    channels: int
    pixels: int
    pitch: int | None
    """Words from one step's inputs to the next. A word is two int16 of one pixel.

    None means that one pixel is read as int8, straight from its tensor.
    """
    merged: bool
    epilogue: Epilogue
    unroll: int

    @property
    def steps(self) -> int:
        return (self.depth + 1) // 2

    @property
    def cycles(self) -> int:
        return _assembled(self).cycles

    def __call__(self, b: FunctionBuilder, inputs: Pointer, packed: Pointer, output: Pointer) -> None:
        b.call(_routine(self), inputs, packed, output)


@lru_cache
def _routine(product: Product) -> Routine:
    def portable(b: FunctionBuilder, inputs: Pointer, packed: Pointer, output: Pointer) -> None:
        _portable(b, product, inputs, packed, output)

    parameters = {"inputs": CONST_PTR, "packed": CONST_PTR, "output": PTR}
    return _assembled(product).routine("dsp_product", parameters, portable)


def _portable(b: FunctionBuilder, product: Product, inputs: Pointer, packed: Pointer, out: Pointer) -> None:
    def input_at(pixel: Index, k: Value) -> Value:
        if product.pitch is not None:
            return inputs.view(I16)[(k // 2 * product.pitch + pixel) * 2 + k % 2]
        swapped = k // 4 * 4 + k % 2 * 2 + k // 2 % 2
        return inputs[b.select(k < product.depth // 4 * 4, swapped, k)]

    for index in b.loop(product.channels, name="channel"):
        channel = b.coerce(index, INDEX)
        member = channel % GROUP
        members = (product.channels - (channel - member)).min(GROUP)
        step_bytes = (members + 1) // 2 * 4
        group = packed + channel // GROUP * (8 * product.steps + GROUP * CONSTANT_BYTES + GROUP)
        constants = group + step_bytes * product.steps
        bias, multiplier, extra = ((constants + member * CONSTANT_BYTES).view(I32)[i] for i in range(3))
        shift = constants[members * CONSTANT_BYTES + member].to(I32)
        for pixel in b.loop(product.pixels, name="pixel"):
            total = b.var(b.const(0, I32), "total")
            for step in b.loop(product.depth, name="k"):
                k = b.coerce(step, INDEX)
                both = group + (k // 2 * step_bytes + member // 2 * 4 + k % 2 * 2)
                weight = both[member % 2].to(I32)
                if product.merged:
                    weight -= (both[0].to(I32) >> 7) * (member % 2).to(I32)
                total.add(weight * input_at(pixel, k).to(I32))
            acc = bias + (total.get() << product.epilogue.doublings)
            out[pixel * product.channels + channel] = product.epilogue.portable(acc, multiplier, extra, shift)


@lru_cache
def _assembled(product: Product) -> Assembler:
    asm = Assembler(words=4)
    groups, rest = divmod(product.channels, GROUP)
    asm("str", "r0", _INPUT_SLOT)
    asm("str", "r2", _OUTPUT_SLOT)
    if groups:
        asm.add("r2", "r2", groups * GROUP)
        asm("str", "r2", _OUTPUT_END_SLOT)
        with asm.loop(groups):
            output = _Group(asm, product, GROUP).assemble()
            output.advance(GROUP)
            output.settle()
            asm("str", "r0", _OUTPUT_SLOT)
            asm("mov", "r2", "r0")
            asm("ldr", "r3", _OUTPUT_END_SLOT)
            asm("ldr", "r0", _INPUT_SLOT)
            asm("cmp", "r2", "r3")
    if rest:
        _Group(asm, product, rest).assemble()
    return asm


class _Group:
    """The code for one group of channels. r0 walks the inputs, and r1 the packed data."""

    def __init__(self, asm: Assembler, product: Product, channels: int) -> None:
        self.asm = asm
        self.product = product
        self.channels = channels
        self.words = (channels + 1) // 2
        self.inputs, self.packed = Base(asm, "r0"), Base(asm, "r1")
        sums = REGISTERS[-GROUP * product.pixels :]
        self.sums = [sums[GROUP * pixel : GROUP * (pixel + 1)] for pixel in range(product.pixels)]
        self.started: set[str] = set()

    def assemble(self) -> Base:
        """Returns the output pointer, which is left in r0."""
        product = self.product
        if product.pitch is not None:
            self._repeat(self._widened_step, product.steps, steps_each=1)
        else:
            self._repeat(self._two_direct_steps, product.depth // 4, steps_each=2)
            for left in range(product.depth % 4, 0, -2):
                self._bytewise_step(min(left, 2))
        return self._finish()

    def _repeat(self, body: Callable[[], None], count: int, steps_each: int) -> None:
        """The first pass stands before the loop, since it starts the sums."""
        asm, most = self.asm, self.product.unroll // steps_each
        length = count
        if count > 2 * most:
            length = min(range(most, most // 2, -1), key=lambda length: (count - 1) % length)
        passes = (count - 1) // length if count else 0
        for _ in range(count - passes * length):
            body()
        if not passes:
            return
        self.inputs.settle()
        self.packed.settle()
        asm.add("r2", "r1", passes * length * steps_each * self.words * 4)
        asm("str", "r2", _LOOP_END_SLOT)
        with asm.loop(passes):
            for _ in range(length):
                body()
            self.inputs.settle()
            self.packed.settle()
            asm("ldr", "r2", _LOOP_END_SLOT)
            asm("cmp", "r1", "r2")

    def _load_weights(self, *registers: str) -> None:
        for register in registers:
            self.asm("ldr", register, self.packed.at(0))
            self.packed.advance(4)

    def _widened_step(self) -> None:
        pairs = ("r2", "r3")[: self.product.pixels]
        for pixel, pair in enumerate(pairs):
            self.asm("ldr", pair, self.inputs.at(4 * pixel))
        self.inputs.advance(4 * (self.product.pitch or 0))
        self._step(*pairs)

    def _bytewise_step(self, count: int) -> None:
        """After an odd last input, the pair's other half meets weights of zero."""
        self.asm("ldrsb", "r2", self.inputs.at(0))
        if count == 2:
            self.asm("ldrsb", "r3", self.inputs.at(1))
            self.asm("pkhbt", "r2", "r2", "r3", "lsl #16")
        self.inputs.advance(count)
        self._step("r2")

    def _step(self, *pairs: str) -> None:
        weights = ("r4", "r5")[: self.words] if self.product.merged else ("r4",) * self.words
        if self.product.merged:
            self._load_weights(*weights)
        for word, register in enumerate(weights):
            if not self.product.merged:
                self._load_weights(register)
            self._multiply(word, register, pairs, spare="r5")

    def _two_direct_steps(self) -> None:
        weights = REGISTERS[4 : 4 + 2 * self.words]
        self.asm("ldr", "r3", self.inputs.at(0))
        self.inputs.advance(4)
        self._load_weights(*weights)
        self.asm("sxtb16", "r2", "r3")
        self.asm("sxtb16", "r3", "r3", "ror #8")
        for index, register in enumerate(weights):
            step, word = divmod(index, self.words)
            self._multiply(word, register, (("r2", "r3")[step],), spare="r8")

    def _multiply(self, word: int, weights: str, pairs: tuple[str, ...], spare: str) -> None:
        if 2 * word + 1 < self.channels:
            if not self.product.merged:
                self.asm("sxtb16", spare, weights, "ror #8")
            self._accumulate(2 * word + 1, weights if self.product.merged else spare, pairs)
        self.asm("sxtb16", weights, weights)
        self._accumulate(2 * word, weights, pairs)

    def _accumulate(self, channel: int, weights: str, pairs: tuple[str, ...]) -> None:
        for sums, pair in zip(self.sums, pairs, strict=True):
            if sums[channel] in self.started:
                self.asm("smlad", sums[channel], pair, weights, sums[channel])
            else:
                self.asm("smuad", sums[channel], pair, weights)
                self.started.add(sums[channel])

    def _finish(self) -> Base:
        asm, product, epilogue = self.asm, self.product, self.product.epilogue
        scaled = range(1, self.channels, 2) if product.merged else ()
        for channel in scaled:
            for sums in self.sums:
                asm("sub", sums[channel], sums[channel], sums[channel - 1])
        output = Base(asm, "r0")
        asm("ldr", "r0", _OUTPUT_SLOT)
        bias, multiplier, extra, shift = REGISTERS[2:6]
        for channel in range(self.channels):
            for index, register in enumerate((bias, multiplier, extra)):
                asm("ldr", register, self.packed.at(channel * CONSTANT_BYTES + 4 * index))
            asm("ldrb", shift, self.packed.at(self.channels * CONSTANT_BYTES + channel))
            aligned = f"asr #{8 - epilogue.doublings}" if channel in scaled else f"lsl #{epilogue.doublings}"
            for sums in self.sums:
                asm("add", sums[channel], bias, sums[channel], aligned)
            for pixel, sums in enumerate(self.sums):
                epilogue.assemble(asm, sums[channel], multiplier, extra, shift, spare=bias)
                asm("strb", sums[channel], output.at(pixel * product.channels + channel))
        self.packed.advance(self.channels * CONSTANT_BYTES + GROUP)
        self.packed.settle()
        return output
