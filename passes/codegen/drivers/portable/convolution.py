"""Convolutions, and dense layers of several rows, as products of panels of four pixels."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from irc_compiler.ir.core.types import Array
from irc_compiler.ir.graph.linear import Conv2D, Convolution, Dense, DepthwiseConv2D
from irc_compiler.ir.graph.window import Sweep
from irc_compiler.ir.loop.types import BOOL, I32, INDEX
from irc_compiler.ir.loop.values import Index, Pointer, Value
from irc_compiler.ir.support.arithmetic import ceil_div
from irc_compiler.passes.codegen.cost import Work
from irc_compiler.passes.codegen.drivers.portable.layer import (
    BLOCK,
    L,
    PortableKernel,
    in_blocks,
    record_words,
    within,
)
from irc_compiler.passes.codegen.drivers.portable.panel import (
    PIXELS,
    PanelProduct,
    clear_tap,
    halves_hold,
    interleave,
    panel_bytes,
    sum_inputs,
)
from irc_compiler.passes.codegen.drivers.portable.unpack import PackedRows
from irc_compiler.passes.codegen.epilogue.masks import clamp_mask
from irc_compiler.passes.codegen.kernel import Frame, RowKernel, Rows


class PanelKernel(PortableKernel[L]):
    """Gathers each window a run at a time, a run being the inputs under one row of the kernel.

    Padding is gathered as the zero point, so the product knows no border.
    """

    @property
    def sweeps(self) -> tuple[Sweep, Sweep]:
        raise NotImplementedError

    @property
    def _depth(self) -> int:
        return self.op.input.shape[-1]

    @property
    def _groups(self) -> int:
        return self.op.groups if isinstance(self.op, Conv2D) else 1

    @property
    def _group_channels(self) -> int:
        return self.op.channels // self._groups

    @property
    def _run(self) -> int:
        return self.sweeps[1].taps * self._depth // self._groups

    @property
    def _whole_runs(self) -> range:
        """The output columns whose runs lie in the input in one piece."""
        along = self.sweeps[1]
        return (
            along.interior
            if along.taps == 1 or (along.span == along.taps and self._groups == 1)
            else range(0)
        )

    @property
    def _stages(self) -> bool:
        return len(self._whole_runs) < self.sweeps[1].outputs

    @cached_property
    def _even_filters(self) -> Array:
        """Taps go in twos, so an odd run ends with a weight of zero, over whatever the panel holds."""
        runs = self.stored.values.reshape(self.op.channels, -1, self._run)
        return np.pad(runs, [(0, 0), (0, 0), (0, self._run % 2)]).reshape(self.op.channels, -1)

    @property
    def _taps(self) -> int:
        return int(self._even_filters.shape[1])

    @cached_property
    def _blocks(self) -> Array:
        """A row of weights for each block of each group."""
        groups = [in_blocks(filters) for filters in np.split(self._even_filters, self._groups)]
        return np.concatenate(groups).reshape(-1, BLOCK * self._taps)

    @cached_property
    def _packed(self) -> PackedRows | None:
        return PackedRows(self.stored.codebook, self._blocks) if self.stored.codebook else None

    @property
    def _panels(self) -> int:
        """How many share one unpacking of a block. A table takes longer to unpack."""
        return 2 if self._packed and not self._packed.codebook.uniform else 1

    @property
    def _unpacked_bytes(self) -> int:
        return self._packed.row_bytes if self._packed else 0

    @property
    def _staging_offset(self) -> int:
        """The scratch holds the panels, an unpacked block, and then two staged runs."""
        return self._panels * panel_bytes(self._taps) + self._unpacked_bytes

    def fits(self) -> bool:
        return super().fits() and halves_hold(self._even_filters)

    def work(self) -> Work:
        down, along = self.sweeps
        pixels = down.outputs * along.outputs
        images = self.op.output.size // (pixels * self.op.channels)
        gathered = images * (pixels + -pixels % PIXELS) * self._taps
        return Work(self.cycles(gathered * (self.op.channels + 2 * self._groups), 2.7), tile_pixels=PIXELS)

    def scratch_bytes(self) -> int:
        return self._staging_offset + 2 * self._run * self._stages

    def emit_rows(self, frame: Frame, source: Rows, result: Rows, first: Index, end: Index) -> None:
        b, (down, along), channels = frame.b, self.sweeps, self.op.channels
        row, column = b.var(b.coerce(first, INDEX), "row"), b.var(b.const(0, INDEX), "column")
        # A mask goes by each pixel's number, which its place in a ring does not tell.
        numbers = b.stack(I32, PIXELS * self._panels, "numbers") if clamp_mask(self.op) else None

        def next_pixel() -> tuple[Value, Value]:
            """The last pixel repeats to fill the last panel."""
            y, x = row.get().named("y"), column.get().named("x")
            with b.when(x < along.outputs - 1):
                column.set(x + 1)
            with b.otherwise(), b.when(y + 1 < end):
                column.set(0)
                row.set(y + 1)
            return y, x

        def gather(index: Index, group: Index) -> None:
            panel = frame.scratch + index * panel_bytes(self._taps)
            inputs = replace(source, start=source.start + group * (self._depth // self._groups))
            for pair in b.loop(2, name="pair"):
                pixels = [next_pixel(), next_pixel()]
                for lane, (y, x) in enumerate(pixels):
                    (panel.view(I32) + pair * 2)[lane] = (x * channels + result.offset(y)).to(I32)
                    if numbers:
                        number = (y + result.first_row) * along.outputs + x
                        numbers[index * PIXELS + pair * 2 + lane] = number.to(I32)
                for i in b.loop(down.taps):
                    runs = [self._find_run(frame, inputs, *pixels[lane], i, lane) for lane in range(2)]
                    tap = i * (self._taps // down.taps)
                    interleave(b, panel, pair, tap, runs, self._run)
                    # A codebook may lack the weight zero, and the sum of the inputs must not count this tap.
                    if self._run % 2 and (self._packed or self.offsets.any()):
                        clear_tap(panel, pair, tap + (self._run - 1))

        total = (end - first) * along.outputs
        for done in b.loop(0, total, PIXELS * self._panels, name="done"):
            panels = (
                1 if self._panels == 1 else b.minimum((total - done + (PIXELS - 1)) // PIXELS, self._panels)
            )
            start = row.get(), column.get()
            for group in b.loop(self._groups, name="group"):
                if self._groups > 1:
                    row.set(start[0])
                    column.set(start[1])
                for panel in b.loop(panels, name="panel"):
                    gather(panel, group)
                self._multiply(frame, panels, group, result.start, numbers)

    def _multiply(
        self, frame: Frame, panels: Index, group: Index, output: Pointer, numbers: Pointer | None
    ) -> None:
        """One group's channels: in one call, or a block at a time if there is more to do for each."""
        b, size, channels = frame.b, panel_bytes(self._taps), self._group_channels
        records = frame.constant("records", self.records())
        step = channels if self.output_range and not self._packed else BLOCK
        input_sums = b.stack(I32, PIXELS * self._panels, "input_sums")
        for panel in b.loop(panels if self.offsets.any() else 0, name="panel"):
            sum_inputs(b, frame.scratch + panel * size, self._taps, input_sums + panel * PIXELS)
        whole = channels - channels % step
        for start, stop, width in ((0, whole, step), (whole, channels, channels - whole)):
            for own in b.loop(start, stop, step, name="channel"):
                channel = own + group * channels
                weights = self._weights(frame, own // BLOCK + group * ceil_div(channels, BLOCK))
                product = PanelProduct(self._taps, width, self.output_range).routine(self.target)
                record = records + channel * record_words(self.output_range)
                for index in b.loop(panels, name="panel"):
                    panel_start = frame.scratch + index * size
                    if self.output_range:
                        b.call(product, panel_start, weights, record, output + channel)
                        continue
                    sums = b.stack(I32, PIXELS * width, "sums")
                    b.call(product, panel_start, weights, record, sums)
                    for i in b.loop(width):
                        for pixel in b.loop(PIXELS, name="pixel"):
                            to = output + panel_start.view(I32)[pixel] + (channel + i)
                            input_sum = input_sums[index * PIXELS + pixel]
                            number = numbers[index * PIXELS + pixel].to(INDEX) if numbers else 0
                            self.finish(frame, sums[i * PIXELS + pixel], channel + i, to, number, input_sum)

    def _weights(self, frame: Frame, block: Index) -> Pointer:
        if not self._packed:
            return frame.constant("weights", self._blocks.astype(np.int8)) + block * (BLOCK * self._taps)
        unpacked = frame.scratch + self._panels * panel_bytes(self._taps)
        self._packed.unpack(frame, self.target, block, unpacked)
        return unpacked

    def _find_run(self, frame: Frame, source: Rows, y: Value, x: Value, i: Index, lane: int) -> Pointer:
        """The inputs of output pixel (y, x) under row `i` of the kernel."""
        b, (down, along), depth = frame.b, self.sweeps, self._depth
        source_y = y * down.stride + i * down.dilation - down.before
        source_x = x * along.stride - along.before
        if not self._stages and len(down.interior) == down.outputs:
            return source.at(source_y) + source_x * depth
        padding = frame.constant("padding", np.full(self._run, self.op.input.zero_point, np.int8))
        run = b.cursor(padding, "run")
        with b.when(len(down.interior) == down.outputs or within(source_y, range(down.extent))):
            line = source.at(source_y)
            found = self._staged(frame, line, x, padding, lane) if self._stages else line + source_x * depth
            if found.base.type != padding.base.type:  # a ring is writable, and only a choice drops that
                found = b.select(b.const(True, BOOL), found, padding)
            run.variable.set(found.address)
        return run.get()

    def _staged(self, frame: Frame, line: Pointer, x: Value, padding: Pointer, lane: int) -> Pointer:
        """A run where it lies in `line` in one piece, and otherwise a copy of it in the scratch."""
        b, along, depth = frame.b, self.sweeps[1], self._depth
        source_x = x * along.stride - along.before
        whole = b.coerce(within(x, self._whole_runs), BOOL)
        staging = frame.scratch + (self._staging_offset + lane * self._run)
        with b.when(whole ^ True):
            for j in b.loop(along.taps, name="j"):
                under = source_x + j * along.dilation
                real = (under >= 0) & (under < along.extent)
                pixel = b.select(real, line + b.select(real, under * depth, 0), padding)
                _copy_pixel(frame, staging + j * (depth // self._groups), pixel, depth // self._groups)
        return b.select(whole, line + b.select(whole, source_x * depth, 0), staging)


def _copy_pixel(frame: Frame, to: Pointer, pixel: Pointer, depth: int) -> None:
    if depth > 4:  # below this, calling memmove costs more than the copy
        frame.b.copy(to, pixel, depth)
        return
    for channel in range(depth):
        to[channel] = pixel[channel]


class PortableConv(PanelKernel[Convolution], RowKernel[Convolution]):
    """A depthwise convolution of one input channel is an ordinary one."""

    name = "portable_conv"
    implements = (Conv2D, DepthwiseConv2D)

    @property
    def sweeps(self) -> tuple[Sweep, Sweep]:
        return self.op.sweeps

    def fits(self) -> bool:
        return (isinstance(self.op, Conv2D) or self._depth == 1) and super().fits()


class PortableMatmul(PanelKernel[Dense]):
    """The input's rows are the pixels of an image one row high."""

    name = "portable_matmul"
    implements = Dense

    @property
    def sweeps(self) -> tuple[Sweep, Sweep]:
        return Sweep(1, 1), Sweep(self.op.input.size // self._depth, 1)

    def emit(self, frame: Frame) -> None:
        source, result = Rows(frame.input, self.op.input.size), Rows(frame.output, self.op.output.size)
        self.emit_rows(frame, source, result, 0, 1)
