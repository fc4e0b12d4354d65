"""Depthwise convolution: each output row is cut into tiles, with their own code at the borders."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby

from irc_compiler.ir.graph.linear import DepthwiseConv2D
from irc_compiler.ir.graph.window import Sweep
from irc_compiler.ir.loop.types import I32, INDEX
from irc_compiler.ir.loop.values import Index, Pointer, Value
from irc_compiler.passes.codegen.cost import Work
from irc_compiler.passes.codegen.epilogue.masks import clamp_mask
from irc_compiler.passes.codegen.kernel import Frame, RowKernel, Rows
from irc_compiler.passes.codegen.layer.numbers import is_byte_layer
from irc_compiler.passes.codegen.targets.dsp.depthwise_records import Records
from irc_compiler.passes.codegen.targets.dsp.depthwise_tile import MOST_OUTPUTS, MOST_TAPS, PADDING_ROW, Tile
from irc_compiler.passes.codegen.targets.dsp.epilogue import Channels
from irc_compiler.passes.codegen.targets.dsp.finish import CYCLES_PER_SUM, SUM_BYTES, Sums, finish

_MOST_SCRATCH_BYTES = 2048
"""A layer that would need more goes through each row in blocks of channels."""
_CYCLES_PER_INSTRUCTION_OF_CODE = 8
"""What one more instruction in flash must save in a run."""


@dataclass(frozen=True)
class _Stretch:
    """Neighbouring tiles that are alike."""

    tile: Tile
    starts: range
    """Each tile's first output."""


def section(along: Sweep, first: int, end: int) -> Sweep:
    """The sweep that makes only these outputs, over only the columns that they span."""
    start, stop = along.source(first, 0), along.source(end - 1, along.taps - 1) + 1
    before, after = max(-start, 0), max(stop - along.extent, 0)
    return replace(along, extent=stop - start - before - after, before=before, after=after)


class DspDepthwise(RowKernel[DepthwiseConv2D]):
    name = "dsp_depthwise"
    implements = DepthwiseConv2D

    @cached_property
    def channels(self) -> Channels:
        return Channels.of(self.op)

    @cached_property
    def records(self) -> Records:
        return Records(
            self.channels, self.op.multiplier, centred=self.centred, learns=self.channels.numbers.learns
        )

    @property
    def _sum_bytes_each(self) -> int:
        return 0 if self.channels.epilogue else SUM_BYTES * MOST_OUTPUTS

    @property
    def _scratch_bytes_each(self) -> int:
        """For one input channel: its sums, and its unpacked records."""
        return self._sum_bytes_each + self.records.is_packed * self.op.multiplier * self.records.bytes_each

    @property
    def block(self) -> int:
        """How many input channels go together."""
        depth = self.op.input.shape[3]
        most = max(_MOST_SCRATCH_BYTES // self._scratch_bytes_each, 1) if self._scratch_bytes_each else depth
        unit = 8 if depth % 8 == 0 and most >= 8 else 1  # whole bytes of a mask
        return unit * math.ceil(depth / unit / math.ceil(depth / unit / (most // unit)))

    def scratch_bytes(self) -> int:
        return self.block * self._scratch_bytes_each

    @property
    def centred(self) -> bool:
        """Skipping a tap on padding is right only if the inputs have lost their zero point."""
        return any(len(sweep.interior) < sweep.outputs for sweep in self.op.sweeps)

    @property
    def is_column(self) -> bool:
        """Whether the image is one pixel wide, so that it can be taken as one row."""
        along = self.op.sweeps[1]
        return along.extent == along.taps == along.outputs == 1

    def fits(self) -> bool:
        down, along = self.op.sweeps
        touches_input = all(sweep.real_taps(i) for sweep in (down, along) for i in range(sweep.outputs))
        return down.taps * along.taps <= MOST_TAPS and touches_input and is_byte_layer(self.op)

    def writes_side_results(self) -> bool:
        return clamp_mask(self.op) is not None

    def work(self) -> Work:
        down, along = self.op.sweeps[:: -1 if self.is_column else 1]
        unpacking = self.records.unpacking_cycles * (down.outputs if self._blocks > 1 else 1)
        finishing = 0 if self.channels.epilogue else CYCLES_PER_SUM * self.op.output.size
        image = self._cost(down, self._cut(down, along)) + unpacking
        return Work(self.op.input.shape[0] * image + finishing)

    def keeps_weights_packed(self) -> bool:
        return self.op.packed_bits < 8

    @property
    def _blocks(self) -> int:
        return math.ceil(self.op.input.shape[3] / self.block)

    def _cost(self, down: Sweep, stretches: list[_Stretch]) -> int:
        row = self.op.multiplier * sum(stretch.tile.cycles * len(stretch.starts) for stretch in stretches)
        code = sum(stretch.tile.instructions for stretch in stretches)
        return down.outputs * self._blocks * row + _CYCLES_PER_INSTRUCTION_OF_CODE * code

    def _cut(self, down: Sweep, along: Sweep) -> list[_Stretch]:
        """The cheapest way to cut a row."""
        ends = down.real_taps(0), down.real_taps(down.outputs - 1)
        always_real = tuple(all(i in taps for taps in ends) for i in range(down.taps))
        zero_point = self.op.input.zero_point if self.centred else 0
        shape = self.op.input.shape[3], self.block, self.op.input.dtype.kind == "u", self.op.multiplier

        def stretches(width: int) -> list[_Stretch]:
            found = []
            starts = range(0, along.outputs, width)
            for part, group in groupby(starts, lambda x: section(along, x, min(x + width, along.outputs))):
                alike = list(group)
                tile = Tile(part, always_real, *shape, zero_point, self.channels.epilogue)
                found.append(_Stretch(tile, range(alike[0], alike[-1] + 1, width)))
            return found

        widths = range(1, min(MOST_OUTPUTS, along.outputs) + 1)
        return min(map(stretches, widths), key=lambda cut: self._cost(down, cut))

    def emit_rows(self, frame: Frame, source: Rows, result: Rows, first: Index, end: Index) -> None:
        down, along = self.op.sweeps
        fixed = not isinstance(first, Value) and not isinstance(end, Value)
        if self.is_column and source.contiguous and result.contiguous and fixed:
            assert isinstance(first, int) and isinstance(end, int)
            if first < end:
                column = Rows(source.at(max(down.source(first, 0), 0)), 0)
                outputs = Rows(result.at(first), 0, first_row=result.first_row + first)
                self._emit(frame, along, section(down, first, end), column, outputs, 0, 1)
        else:
            self._emit(frame, down, along, source, result, first, end)

    def _emit(
        self, frame: Frame, down: Sweep, along: Sweep, source: Rows, result: Rows, first: Index, end: Index
    ) -> None:
        b, depth, block = frame.b, self.op.input.shape[3], self.block
        rows = b.stack(I32, down.taps, "rows")
        if self._blocks == 1:
            self._unpack(frame, 0)
        for y in b.loop(first, end, name="y"):
            for i in b.loop(down.taps, name="i"):
                row = b.coerce(y * down.stride + i * down.dilation - down.before, INDEX)
                offset = b.coerce(source.offset(row), INDEX)
                if len(down.interior) < down.outputs:
                    offset = b.select((row >= 0) & (row < down.extent), offset, PADDING_ROW)
                rows[i] = offset.to(I32)
            for start in b.loop(0, depth, block, name="block"):
                # The last block overlaps the one before it, so that one tile serves all.
                channel = b.minimum(start, depth - block) if depth % block else start
                if self._blocks > 1:
                    self._unpack(frame, channel)
                for stretch in self._cut(down, along):
                    tile, starts = stretch.tile, stretch.starts
                    for x in b.loop(starts.start, starts.stop, starts.step, name="x"):
                        column = x * along.stride + (tile.along.before - along.before)
                        columns = source.start + (column * depth + channel)
                        pixel = (result.first_row + y) * self.op.output.shape[2] + x
                        output = result.at(y) + x * self.op.channels
                        self._emit_tile(frame, tile, columns, rows, output, pixel, channel)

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

    def _emit_tile(
        self,
        frame: Frame,
        tile: Tile,
        columns: Pointer,
        rows: Pointer,
        result: Pointer,
        pixel: Index,
        channel: Index,
    ) -> None:
        b, multiplier = frame.b, self.op.multiplier
        for multiple in b.loop(multiplier, name="multiple"):
            records, first = self._records_at(frame, multiple, channel), channel * multiplier + multiple
            if tile.epilogue:
                tile(b, columns, rows, records, result + first)
            else:
                on_byte = tile.depth % 8 == tile.count % 8 == 0
                sums = Sums(frame.scratch, tile.along.outputs, tile.count, pixel, first, multiplier, on_byte)
                tile(b, columns, rows, records, sums.start)
                finish(frame, self.op, sums, result)
