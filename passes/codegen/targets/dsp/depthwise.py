"""Depthwise convolution: each output row is cut into tiles, with their own code at the borders."""

from collections.abc import Sequence
from functools import cached_property

from irc_compiler.ir.graph.linear import DepthwiseConv2D
from irc_compiler.ir.graph.window import Sweep
from irc_compiler.ir.loop.values import Index, Pointer
from irc_compiler.ir.support.arithmetic import ceil_div
from irc_compiler.passes.codegen.cost import Work
from irc_compiler.passes.codegen.drivers.rows import OutputRow, RowWalker, Stretch, cut_row
from irc_compiler.passes.codegen.drivers.tiling import TileShape
from irc_compiler.passes.codegen.epilogue.masks import clamp_mask
from irc_compiler.passes.codegen.kernel import Frame
from irc_compiler.passes.codegen.layer.numbers import is_byte_layer
from irc_compiler.passes.codegen.nests import overlapping_strips
from irc_compiler.passes.codegen.targets.dsp.depthwise_records import Records
from irc_compiler.passes.codegen.targets.dsp.depthwise_tile import MOST_OUTPUTS, MOST_TAPS, ChannelTile
from irc_compiler.passes.codegen.targets.dsp.epilogue import Channels
from irc_compiler.passes.codegen.targets.dsp.finish import CYCLES_PER_SUM, SUM_BYTES, Sums, finish

_MOST_SCRATCH_BYTES = 2048
"""A layer that would need more goes through each row in blocks of channels."""
_CYCLES_PER_INSTRUCTION_OF_CODE = 8
"""What one more instruction in flash must save in a run."""


class DspDepthwise(RowWalker[DepthwiseConv2D]):
    name = "dsp_depthwise"
    implements = DepthwiseConv2D
    turns_columns = True

    @cached_property
    def channels(self) -> Channels:
        return Channels.of(self.op)

    @cached_property
    def records(self) -> Records:
        return Records(self.channels, self.op.multiplier, centred=self.has_border)

    @property
    def _sum_bytes_each(self) -> int:
        return 0 if self.channels.epilogue else SUM_BYTES * MOST_OUTPUTS

    @property
    def _scratch_bytes_each(self) -> int:
        """For one input channel: its sums, and its unpacked records."""
        unpacked = self.op.multiplier * self.records.bytes_each if self.records.is_packed else 0
        return self._sum_bytes_each + unpacked

    @cached_property
    def block(self) -> int:
        """How many input channels go together."""
        depth = self.op.input.shape[3]
        most = max(_MOST_SCRATCH_BYTES // self._scratch_bytes_each, 1) if self._scratch_bytes_each else depth
        unit = 8 if depth % 8 == 0 and most >= 8 else 1  # whole bytes of a mask
        blocks = ceil_div(depth // unit, most // unit)
        return unit * ceil_div(depth // unit, blocks)

    def scratch_bytes(self) -> int:
        return self.block * self._scratch_bytes_each

    def fits(self) -> bool:
        return self._taps <= MOST_TAPS and not self.has_empty_window and is_byte_layer(self.op)

    def writes_side_results(self) -> bool:
        return clamp_mask(self.op) is not None

    def work(self) -> Work:
        down, _ = self._sweeps
        unpacking = self.records.unpacking_cycles * (down.outputs if self._blocks > 1 else 1)
        finishing = 0 if self.channels.epilogue else CYCLES_PER_SUM * self.op.output.size
        image = self._cycles_by_tile[self.best_tile()] + unpacking
        return Work(self.op.input.shape[0] * image + finishing)

    def keeps_weights_packed(self) -> bool:
        return self.op.packed_bits < 8

    @cached_property
    def _blocks(self) -> int:
        return ceil_div(self.op.input.shape[3], self.block)

    @cached_property
    def _taps(self) -> int:
        return self.op.weights.size // self.op.channels

    @cached_property
    def _sweeps(self) -> tuple[Sweep, Sweep]:
        """As the walker takes the whole image."""
        down, along = self.op.sweeps
        return (along, down) if self.is_turned else (down, along)

    def tiles(self) -> Sequence[TileShape]:
        return [TileShape(pixels, 1) for pixels in range(1, MOST_OUTPUTS + 1)]

    def best_tile(self) -> TileShape:
        return min(self._cycles_by_tile, key=lambda tile: self._cycles_by_tile[tile])

    @cached_property
    def _cycles_by_tile(self) -> dict[TileShape, int]:
        return {tile: self._cycles(tile) for tile in self.tiles()[: self._sweeps[1].outputs]}

    def unrollings(self) -> Sequence[int]:
        return [self._taps]

    def _cycles(self, shape: TileShape) -> int:
        """Of one image, with a charge for the size of the code."""
        down, along = self._sweeps
        cycles = 0
        for stretch in cut_row(along, shape.pixels):
            tile = self._micro_kernel(down, stretch)
            calls = down.outputs * self._blocks * self.op.multiplier * len(stretch.starts)
            cycles += calls * tile.cycles + _CYCLES_PER_INSTRUCTION_OF_CODE * tile.instructions
        return cycles

    def _micro_kernel(self, down: Sweep, stretch: Stretch) -> ChannelTile:
        top, bottom = down.real_taps(0), down.real_taps(down.outputs - 1)
        return ChannelTile(
            stretch.along,
            always_real=tuple(i in top and i in bottom for i in range(down.taps)),
            depth=self.op.input.shape[3],
            count=self.block,
            unsigned=self.op.input.dtype.kind == "u",
            multiplier=self.op.multiplier,
            zero_point=self.op.input.zero_point if self.has_border else 0,
            epilogue=self.channels.epilogue,
        )

    def prepare(self, frame: Frame) -> None:
        if self._blocks == 1:
            self._unpack(frame, 0)

    def emit_row(self, frame: Frame, row: OutputRow) -> None:
        rows = row.all_rows()
        for channel in overlapping_strips(frame.b, self.op.input.shape[3], self.block, "block"):
            if self._blocks > 1:
                self._unpack(frame, channel)
            for stretch in cut_row(row.along, self.tile.pixels):
                self._emit_stretch(frame, row, rows, stretch, channel)

    def _emit_stretch(
        self, frame: Frame, row: OutputRow, rows: Pointer, stretch: Stretch, channel: Index
    ) -> None:
        b, multiplier, tile = frame.b, self.op.multiplier, self._micro_kernel(row.down, stretch)
        on_byte = tile.depth % 8 == tile.count % 8 == 0
        for x in row.tiles(stretch):
            columns, output = row.source.start + (row.tile_offset(stretch, x) + channel), row.output(x)
            for multiple in b.loop(multiplier, name="multiple"):
                records, first = self._records_at(frame, multiple, channel), channel * multiplier + multiple
                if tile.epilogue:
                    tile(b, columns, rows, records, output + first)
                    continue
                pixel = row.pixel_number(x)
                sums = Sums(frame.scratch, tile.along.outputs, tile.count, pixel, first, multiplier, on_byte)
                tile(b, columns, rows, records, sums.start)
                finish(frame, self.op, sums, output)

    def _unpack(self, frame: Frame, channel: Index) -> None:
        """Make the records of the block that starts at this input channel ready."""
        if self.records.is_packed:
            for multiple in frame.b.loop(self.op.multiplier, name="multiple"):
                first = multiple * self.op.input.shape[3] + channel
                self.records.unpack(frame, first, self.block, self._records_at(frame, multiple, channel))

    def _records_at(self, frame: Frame, multiple: Index, channel: Index) -> Pointer:
        size = self.records.bytes_each
        if self.records.is_packed:
            return frame.scratch + self.block * self._sum_bytes_each + multiple * (self.block * size)
        return self.records.in_flash(frame) + (multiple * (self.op.input.shape[3] * size) + channel * size)
