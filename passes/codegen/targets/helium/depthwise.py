"""Depthwise convolution. Taps on padding are skipped: rows when it runs, and columns by border tiles."""

from functools import cached_property
from itertools import groupby

import numpy as np

from irc_compiler.ir.graph.linear import DepthwiseConv2D
from irc_compiler.ir.loop.types import I32, INDEX
from irc_compiler.ir.loop.values import Index
from irc_compiler.ir.support.arithmetic import ceil_div
from irc_compiler.passes.codegen.cost import Work
from irc_compiler.passes.codegen.epilogue.scaling import tflite_numbers
from irc_compiler.passes.codegen.kernel import Frame, RowKernel, Rows
from irc_compiler.passes.codegen.layer.numbers import LayerNumbers, layer_numbers
from irc_compiler.passes.codegen.nests import real_taps
from irc_compiler.passes.codegen.targets.dsp.depthwise import section
from irc_compiler.passes.codegen.targets.helium.depthwise_tile import (
    LANES,
    MOST_PIXELS,
    Tile,
    in_groups,
    pack_constants,
    tile_routine,
)

_MOST_COLUMNS = 32
"""A kernel row is unrolled, and must stay within the reach of a low-overhead loop."""
_CYCLES_PER_TAP, _CYCLES_PER_RESULT = 7, 20
"""For one group of channels."""


class HeliumDepthwise(RowKernel[DepthwiseConv2D]):
    name = "helium_depthwise"
    implements = DepthwiseConv2D

    @cached_property
    def channels(self) -> LayerNumbers:
        return layer_numbers(self.op).tamed

    def fits(self) -> bool:
        op = self.op
        if not (op.input.dtype == op.output.dtype == op.weights.dtype == np.int8 and op.multiplier == 1):
            return False
        down, along = op.sweeps
        touches_input = all(down.real_taps(y) for y in range(down.outputs))
        touches_input &= all(along.real_taps(x) for x in range(along.outputs))
        numbers = tflite_numbers(op)
        plain = numbers is not None and numbers.bits == 8 and not numbers.weight_zero_points.any()
        return plain and touches_input and along.taps <= _MOST_COLUMNS

    def work(self) -> Work:
        batch, height, width, depth = self.op.output.shape
        rows, columns = (sum(len(s.real_taps(i)) for i in range(s.outputs)) for s in self.op.sweeps)
        group = _CYCLES_PER_TAP * rows * columns + _CYCLES_PER_RESULT * height * width
        return Work(batch * ceil_div(depth, LANES) * group)

    def emit_rows(self, frame: Frame, source: Rows, result: Rows, first: Index, end: Index) -> None:
        b, op, channels = frame.b, self.op, self.channels
        (down, along), depth = op.sweeps, op.channels
        # Skipping a tap on padding is right only if the inputs have lost their zero point.
        centred = any(len(sweep.interior) < sweep.outputs for sweep in op.sweeps)
        subtracted = op.input.zero_point if centred else 0
        bias = channels.folded_bias(-subtracted)
        weights = frame.constant("weights", in_groups(channels.filters.T).astype(np.int8))
        constants = frame.constant("constants", pack_constants(bias, channels.mantissas, channels.shifts))
        rescale, shifts_left = op.rescale(), bool(channels.shifts.max() > 0)
        numbers = subtracted, rescale.zero_point, rescale.low, rescale.high

        def tile_at(x: int) -> Tile:
            part = section(along, x, min(x + MOST_PIXELS, along.outputs))
            return Tile(part, down.taps, depth, *numbers, shifts_left)

        rows = b.stack(I32, down.taps, "rows")
        for y in b.loop(first, end, name="y"):
            top, first_tap, end_tap = real_taps(b, down, y)
            for i in b.loop(first_tap, end_tap, name="i"):
                rows[i] = b.coerce(source.offset(top + i * down.dilation), INDEX).to(I32)
            for tile, alike in groupby(range(0, along.outputs, MOST_PIXELS), tile_at):
                starts = list(alike)
                inputs = source.start + max(along.source(starts[0], 0), 0) * depth
                taps, outputs = weights + first_tap * tile.row_bytes, result.at(y) + starts[0] * depth
                real_rows = end_tap - first_tap, rows + first_tap
                b.call(tile_routine(tile), len(starts), inputs, taps, outputs, constants, *real_rows)
