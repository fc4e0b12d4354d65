"""Convolutions, and dense layers of several rows, as products of panels of four pixels."""

from functools import cached_property

import numpy as np

from irc_compiler.ir.graph.linear import Conv2D, Convolution, Dense, DepthwiseConv2D
from irc_compiler.ir.graph.window import Sweep
from irc_compiler.ir.loop.types import BOOL, I32, INDEX
from irc_compiler.ir.loop.values import Index, Pointer, Value
from irc_compiler.ir.types import Array
from irc_compiler.passes.kernels.base import Frame, RowKernel, Rows
from irc_compiler.passes.kernels.portable.layer import L, PortableKernel, in_blocks, within
from irc_compiler.passes.kernels.portable.panel import (
    PIXELS,
    PanelProduct,
    halves_hold,
    interleave,
    panel_bytes,
)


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
    def _run(self) -> int:
        return self.sweeps[1].taps * self._depth

    @property
    def _whole_runs(self) -> range:
        """The output columns whose runs lie in the input in one piece."""
        along = self.sweeps[1]
        return along.interior if along.span == along.taps else range(0)

    @property
    def _stages(self) -> bool:
        return len(self._whole_runs) < self.sweeps[1].outputs

    @cached_property
    def _even_filters(self) -> Array:
        """Taps go in twos, so an odd run ends with a weight of zero, over whatever the panel holds."""
        runs = self.filters.reshape(self.op.channels, -1, self._run)
        return np.pad(runs, [(0, 0), (0, 0), (0, self._run % 2)]).reshape(self.op.channels, -1)

    @property
    def _taps(self) -> int:
        return int(self._even_filters.shape[1])

    def fits(self) -> bool:
        return super().fits() and halves_hold(self._even_filters)

    def cost(self) -> float:
        down, along = self.sweeps
        pixels = down.outputs * along.outputs
        images = self.op.output.size // (pixels * self.op.channels)
        gathered = images * (pixels + -pixels % PIXELS) * self._taps
        return self.cycles(gathered * (self.op.channels + 2), 2.7)

    def scratch_bytes(self) -> int:
        return panel_bytes(self._taps) + 2 * self._run * self._stages

    def emit_rows(self, frame: Frame, source: Rows, result: Rows, first: Index, end: Index) -> None:
        b, (down, along), channels = frame.b, self.sweeps, self.op.channels
        panel = frame.scratch
        weights = frame.constant("weights", in_blocks(self._even_filters).astype(np.int8))
        records = frame.constant("records", self.records())
        product = PanelProduct(self._taps, channels, self.output_range).routine(self.target)
        row, column = b.var(b.coerce(first, INDEX), "row"), b.var(b.const(0, INDEX), "column")

        def next_pixel() -> tuple[Value, Value]:
            """The last pixel repeats to fill the last panel."""
            y, x = row.get().named("y"), column.get().named("x")
            with b.when(x < along.outputs - 1):
                column.set(x + 1)
            with b.otherwise(), b.when(y + 1 < end):
                column.set(0)
                row.set(y + 1)
            return y, x

        for _ in b.loop(0, (end - first) * along.outputs, PIXELS, name="done"):
            for pair in b.loop(2, name="pair"):
                pixels = [next_pixel(), next_pixel()]
                for lane, (y, x) in enumerate(pixels):
                    (panel.view(I32) + pair * 2)[lane] = (x * channels + result.offset(y)).to(I32)
                for i in b.loop(down.taps):
                    runs = [self._find_run(frame, source, *pixels[lane], i, lane) for lane in range(2)]
                    interleave(b, panel, pair, i * (self._taps // down.taps), runs, self._run)
            b.call(product, panel, weights, records, result.start)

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
            run.variable.set(found.address)
        return run.get()

    def _staged(self, frame: Frame, line: Pointer, x: Value, padding: Pointer, lane: int) -> Pointer:
        """A run where it lies in `line` in one piece, and otherwise a copy of it in the scratch."""
        b, along, depth = frame.b, self.sweeps[1], self._depth
        source_x = x * along.stride - along.before
        whole = b.coerce(within(x, self._whole_runs), BOOL)
        staging = frame.scratch + (panel_bytes(self._taps) + lane * self._run)
        with b.when(whole ^ True):
            for j in b.loop(along.taps, name="j"):
                under = source_x + j * along.dilation
                real = (under >= 0) & (under < along.extent)
                pixel = b.select(real, line + b.select(real, under * depth, 0), padding)
                _copy_pixel(frame, staging + j * depth, pixel, depth)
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
        ungrouped = self.op.groups == 1 if isinstance(self.op, Conv2D) else self._depth == 1
        return ungrouped and super().fits()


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
