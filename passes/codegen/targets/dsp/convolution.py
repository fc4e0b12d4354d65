"""The DSP micro-kernel for bytes: two pixels, widened to int16, by four channels at a time."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property

from irc_compiler.ir.core.types import Array
from irc_compiler.ir.loop.values import Index, Pointer
from irc_compiler.passes.codegen.drivers.im2col.micro_kernel import Block, MicroKernel, Pixels
from irc_compiler.passes.codegen.drivers.tiling import CHANNELS_OUTER, PIXELS_OUTER, TileShape
from irc_compiler.passes.codegen.kernel import Frame
from irc_compiler.passes.codegen.layer.numbers import is_byte_layer
from irc_compiler.passes.codegen.targets.dsp.codings import GROUP, Bytes
from irc_compiler.passes.codegen.targets.dsp.epilogue import Channels
from irc_compiler.passes.codegen.targets.dsp.finish import CYCLES_PER_SUM, SUM_BYTES, Sums, finish
from irc_compiler.passes.codegen.targets.dsp.layout import Widened
from irc_compiler.passes.codegen.targets.dsp.product import Product, pack, unrolling
from irc_compiler.passes.codegen.targets.dsp.repacking import block_bytes, block_channels, repack
from irc_compiler.passes.codegen.targets.dsp.weights import Weights

_LEAST_SINGLE_UNROLL = 16
"""A step for one pixel is so short that even a small layer feels the loop around it."""


class DspBytes(MicroKernel):
    """Its scratch holds the weights' table and the int32 sums, each only if it is needed."""

    name = "dsp_i8"
    input_types = ("int8", "uint8")
    unrolls = range(2, 33)
    spans_rows = True
    missing_pixel = 0.4
    writes_masks = True
    staging_cycles = 6

    @cached_property
    def channels(self) -> Channels:
        return Channels.of(self.op)

    @property
    def learns(self) -> bool:
        return self.channels.numbers.learns

    @cached_property
    def weights(self) -> Weights:
        weights = Weights.of(self.channels.numbers, self.windows.groups)
        return replace(weights, coding=Bytes(merged=False)) if self.learns else weights

    def fits(self) -> bool:
        is_plain = self.op.channel_axis == 0 and self.windows.groups == 1
        return is_byte_layer(self.op) and (is_plain or not self.learns)

    def keeps_weights_packed(self) -> bool:
        return self.op.packed_bits < 8

    def tiles(self) -> Sequence[TileShape]:
        return [TileShape(pixels, GROUP) for pixels in (2, 1) if pixels <= self.windows.pixels]

    def blocks(self) -> Sequence[int]:
        if self.learns:
            return [block_channels(self.op.channels, self.windows.length), *super().blocks()]
        return super().blocks()

    def best_order(self) -> str:
        return CHANNELS_OUTER if self.learns else PIXELS_OUTER

    def best_unroll(self) -> int:
        return max(unrolling(self.op.macs()), _LEAST_SINGLE_UNROLL if self.tile.pixels == 1 else 0)

    @cached_property
    def layout(self) -> Widened:
        return Widened(self.windows, self.tile.pixels, self.windows.length)

    def reads_in_place(self, pixels: Index) -> bool:
        return pixels == 1

    def _product(self, pixels: int, channels: int, *, in_place: bool = False) -> Product:
        return Product(
            depth=self.windows.length,
            channels=channels,
            pixels=pixels,
            pitch=None if in_place else self.tile.pixels,
            unsigned=self.op.input.dtype.kind == "u",
            coding=self.weights.coding,
            has_offsets=bool(self.weights.offsets.any()),
            epilogue=self.channels.epilogue,
            output_pitch=self.op.channels if self.channels.epilogue else channels,
            # A pixel that is left over from the pairs is rare, so its code is kept small.
            unroll=self.unroll if pixels == self.tile.pixels else unrolling(0),
        )

    def cycles(self, channels: int) -> float:
        product = self._product(self.tile.pixels, channels, in_place=self.in_place)
        return product.cycles / product.pixels + (0 if product.epilogue else CYCLES_PER_SUM * channels)

    def scratch_bytes(self) -> int:
        sums = 0 if self.channels.epilogue else SUM_BYTES * self.block * self.tile.pixels
        return self.weights.table_scratch_bytes + sums

    def pack(self, channels: slice) -> Iterable[Array]:
        return pack(self.channels, self.weights, self.layout.order(), channels)

    def staged_bytes(self) -> int:
        return block_bytes(self._product(1, self.block)) if self.learns else 0

    def stage(self, frame: Frame, group: Index, first: Index, count: int, to: Pointer) -> None:
        repack(frame, self.op, self._product(1, count), self.layout, first, to)

    def table(self, frame: Frame) -> Pointer | None:
        return self.weights.pair_table(frame)

    def multiply(self, frame: Frame, pixels: Pixels, block: Block) -> None:
        assert isinstance(pixels.count, int)
        product = self._product(pixels.count, block.count, in_place=pixels.in_place)
        if product.epilogue:
            product(frame.b, pixels.inputs, block.weights, pixels.output + block.first, block.table)
            return
        start = frame.scratch + self.weights.table_scratch_bytes
        product(frame.b, pixels.inputs, block.weights, start, block.table)
        on_byte = self.block % 8 == 0 and self.group_channels % 8 == 0
        sums = Sums(start, pixels.count, block.count, pixels.number, block.first, on_byte=on_byte)
        finish(frame, self.op, sums, pixels.output)
