"""Each target's register tile for products of int16 inputs and int8 weights, and its inner loop.

Weights of 4 bits stay packed. Two steps share each byte, and a mask leaves 16 times a step's weight.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from irc_compiler.ir.core.types import Array
from irc_compiler.ir.loop.builder import FunctionBuilder, Routine
from irc_compiler.ir.loop.types import CONST_PTR, I8, I16, I32, INDEX, PTR, Type
from irc_compiler.ir.loop.values import Index, Pointer, Value, Variable
from irc_compiler.passes.codegen.arm.intrinsics import EVEN_BYTES, MULTIPLY_PAIRS, ODD_BYTES
from irc_compiler.passes.codegen.target import Target
from irc_compiler.passes.codegen.targets.helium.assembler import HeliumAssembler
from irc_compiler.passes.codegen.targets.host.instructions import InstructionSet, instruction_set

Sums = Sequence[Sequence[Variable]]
"""For each pixel, for each register of channels."""
NIBBLE_BITS = 4
_Weights = Callable[[int, Type], Value]
"""Loads some bytes of one step's weights, from an offset."""
_HELIUM_LANES = 8
_HELIUM_SUMS = ("r4", "r6", "r8", "r10")


def _scalar_step(b: FunctionBuilder, sums: Sums, inputs: Sequence[Pointer], weights: _Weights) -> None:
    factors = [weights(i, I8).to(I32) for i in range(len(sums[0]))]
    for totals, source in zip(sums, inputs, strict=True):
        x = source[0].to(I32)
        for total, factor in zip(totals, factors, strict=True):
            total.add(x * factor)


def _dsp_step(b: FunctionBuilder, sums: Sums, inputs: Sequence[Pointer], weights: _Weights) -> None:
    words = [weights(4 * i, I32) for i in range(len(sums[0]))]
    for at, widen in ((0, EVEN_BYTES), (2, ODD_BYTES)):
        pairs = [source.load(at, type=I32, unaligned=True) for source in inputs]
        for i, word in enumerate(words):
            factors = b.compute(widen, word)
            for totals, pair in zip(sums, pairs, strict=True):
                totals[i].set(b.compute(MULTIPLY_PAIRS, pair, factors, totals[i].get()))


def _vector_step(
    isa: InstructionSet, b: FunctionBuilder, sums: Sums, inputs: Sequence[Pointer], weights: _Weights
) -> None:
    product, lanes = isa.integer_product, isa.lanes
    factors = [weights(2 * lanes * i, I8.x(2 * lanes)).to(I16) for i in range(len(sums[0]))]
    for totals, source in zip(sums, inputs, strict=True):
        pairs = source.load(0, type=I32, unaligned=True).splat(lanes).bitcast(product.factors)
        for total, factor in zip(totals, factors, strict=True):
            total.set(product.multiply_add(total.get(), pairs, factor))


@dataclass(frozen=True)
class Tile:
    pixels: int
    registers: int
    """Of sums, for each pixel."""
    order: tuple[int, ...]
    """The inputs that one step takes, in the order in which a channel's weights are stored."""
    step: Callable[[FunctionBuilder, Sums, Sequence[Pointer], _Weights], None] = _scalar_step
    packed: bool = False
    lanes: int = 1
    unroll: int = 1

    @property
    def channels(self) -> int:
        return self.registers * self.lanes

    @property
    def weights_in_byte(self) -> int:
        return 2 if self.packed else 1

    @property
    def stride(self) -> int:
        """The inputs that one pass of the inner loop takes."""
        return len(self.order) * self.weights_in_byte

    def pack(self, filters: Array) -> Array:
        """The bytes in order of use. The filters fill whole tiles and whole passes."""
        blocks = filters.reshape(-1, self.channels, filters.shape[-1] // len(self.order), len(self.order))
        steps = blocks[..., self.order].swapaxes(1, 2)
        if self.packed:
            steps = steps[:, ::2] << NIBBLE_BITS | steps[:, 1::2] & 15
        return steps.astype(np.int8)

    def accumulate(
        self,
        b: FunctionBuilder,
        sums: Sums,
        inputs: Sequence[Pointer],
        weights: Pointer,
        first: Index,
        end: Index,
    ) -> None:
        """Add the products of inputs first..end, which are whole passes."""
        cursor = b.cursor(weights + first * self.channels // self.weights_in_byte, "weights")
        for k in b.loop(first, end, self.stride, name="k", unroll=self.unroll):
            at = cursor.get()
            for step in range(self.weights_in_byte):
                sources = [source + k + step * len(self.order) for source in inputs]
                self.step(b, sums, sources, partial(self._load, at, step))
            cursor.advance(len(self.order) * self.channels)

    def _load(self, weights: Pointer, step: int, offset: int, type: Type) -> Value:
        stored = weights.load(offset, type=type)
        if not self.packed:
            return stored
        return (stored << NIBBLE_BITS * step) & int.from_bytes(b"\xf0" * type.scalar.bytes, signed=True)


class _HeliumTile(Tile):
    """One pixel. The whole inner loop is assembly."""

    def accumulate(
        self,
        b: FunctionBuilder,
        sums: Sums,
        inputs: Sequence[Pointer],
        weights: Pointer,
        first: Index,
        end: Index,
    ) -> None:
        totals, passes = b.stack(I32, self.channels, "sums"), b.maximum(end - first, 0) // self.stride
        b.call(
            _helium_sums(self.channels), inputs[0] + first, weights + first * self.channels, passes, totals
        )
        for channel, total in enumerate(sums[0]):
            total.add(totals[channel])


@cache
def _helium_sums(channels: int) -> Routine:
    def portable(b: FunctionBuilder, inputs: Pointer, weights: Pointer, passes: Value, sums: Pointer) -> None:
        for channel in b.loop(channels, name="channel"):
            total = b.var(b.const(0, I32), "sum")
            for k in b.loop(0, passes * _HELIUM_LANES, _HELIUM_LANES, name="k"):
                own = weights + (k * channels + channel * _HELIUM_LANES)
                for lane in b.loop(_HELIUM_LANES, name="lane"):
                    total.add(inputs.view(I16)[k + lane].to(I32) * own[lane].to(I32))
            sums.view(I32)[channel] = total.get()

    registers = _HELIUM_SUMS[:channels]
    asm = HeliumAssembler(registers)
    for register in registers:
        asm("mov", register, 0)
    asm("cmp", "r2", 0)
    with asm.skipped_if("eq"), asm.hardware_loop("r2"):
        asm("vldrh.s16", "q0", "[r0]", _HELIUM_LANES * I16.bytes)
        for register in registers:
            asm("vldrb.s16", "q1", "[r1]", _HELIUM_LANES)
            asm("vmladava.s16", register, "q0", "q1")
    asm("stm", "r3", f"{{{', '.join(registers)}}}")
    parameters = {"inputs": CONST_PTR, "weights": CONST_PTR, "passes": INDEX, "sums": PTR}
    return asm.routine("helium_int16_sums", parameters, portable)


def tile_for(target: Target, pixels: int, channels: int, *, packed: bool) -> Tile:
    """For a layer with this many pixels side by side, and this many channels in a group."""
    if target.backend == "llvm":
        isa = instruction_set(target)
        return Tile(
            5, 2 if channels > isa.lanes else 1, (0, 1), partial(_vector_step, isa), packed, isa.lanes
        )
    if target.has("thumb1"):
        return Tile(1, min(channels, 2), (0,), _scalar_step, packed, unroll=4)
    if target.has("mve") and not packed:
        registers = min(channels, len(_HELIUM_SUMS))
        return _HeliumTile(1, registers, tuple(range(_HELIUM_LANES)))
    pixels = min(pixels, 2)
    registers = min(channels, 4 // pixels)
    if target.has("dsp"):
        return Tile(pixels, registers, (0, 2, 1, 3), _dsp_step, packed)
    return Tile(pixels, registers, (0,), _scalar_step, packed)
