"""Max and average pooling, on four channels at a time."""

from collections.abc import Iterator

import numpy as np

from irc_compiler.ir.graph.pool import AvgPool2D, Pool
from irc_compiler.ir.loop.builder import FunctionBuilder
from irc_compiler.ir.loop.types import I8, I32, INDEX
from irc_compiler.ir.loop.values import Index, Pointer, Value
from irc_compiler.passes.codegen.arm.intrinsics import ADD_BYTE, LARGER_BYTES, SMALLER_BYTES
from irc_compiler.passes.codegen.cost import Work
from irc_compiler.passes.codegen.epilogue.requantize import clamp_to
from irc_compiler.passes.codegen.kernel import Frame, RowKernel, Rows
from irc_compiler.passes.codegen.nests import real_taps

_LANES = 4
_CYCLES_PER_TAP = 2
_UNROLL = 4


def _in_each_byte(value: float) -> int:
    return (int(value) & 0xFF) * 0x01010101


class DspPool(RowKernel[Pool]):
    name = "dsp_pool"
    implements = Pool

    def fits(self) -> bool:
        return self.op.input.dtype == np.int8 and self.op.input.shape[3] >= _LANES

    def work(self) -> Work:
        return Work(_CYCLES_PER_TAP * self.op.output.size * self.op.window[0] * self.op.window[1])

    def emit_rows(self, frame: Frame, source: Rows, result: Rows, first: Index, end: Index) -> None:
        b, channels = frame.b, self.op.input.shape[3]
        for y in b.loop(first, end, name="y"):
            for x in b.loop(self.op.output.shape[2], name="x"):
                for start in b.loop(0, channels, _LANES, name="channel"):
                    # The last word overlaps the one before it, so that it stays inside the pixel.
                    channel = b.minimum(start, channels - _LANES) if channels % _LANES else start
                    words = self._window(b, source, y, x, channel)
                    output = result.at(y) + (x * channels + channel)
                    if isinstance(self.op, AvgPool2D):
                        self._average(b, words, self._real_count(b, y, x), output)
                    else:
                        self._maximum(b, words, output)

    def _window(
        self, b: FunctionBuilder, source: Rows, y: Index, x: Index, channel: Index
    ) -> Iterator[Value]:
        down, along = self.op.sweeps
        (top, *rows), (left, *columns) = real_taps(b, down, y), real_taps(b, along, x)
        fixed = not any(isinstance(bound, Value) for bound in columns)
        for i in b.loop(rows[0], rows[1], name="i"):
            row = source.at(top + i * down.dilation) + channel
            for j in b.loop(columns[0], columns[1], name="j", unroll=_UNROLL if fixed else 1):
                yield row.load((left + j * along.dilation) * self.op.input.shape[3], type=I32, unaligned=True)

    def _real_count(self, b: FunctionBuilder, y: Index, x: Index) -> Value:
        down, along = self.op.sweeps
        (_, top, bottom), (_, left, right) = real_taps(b, down, y), real_taps(b, along, x)
        return b.coerce((bottom - top) * (right - left), INDEX).to(I32)

    def _maximum(self, b: FunctionBuilder, words: Iterator[Value], output: Pointer) -> None:
        low, high = self.op.bounds
        best = b.var(b.const(_in_each_byte(low), I32), "best")
        for word in words:
            best.set(b.compute(LARGER_BYTES, best.get(), word))
        clamped = b.compute(SMALLER_BYTES, best.get(), _in_each_byte(high)) if high < 127 else best.get()
        output.store(0, clamped, unaligned=True)

    def _average(self, b: FunctionBuilder, words: Iterator[Value], real: Value, output: Pointer) -> None:
        op = self.op
        assert isinstance(op, AvgPool2D)
        count = b.const(op.window[0] * op.window[1], I32) if op.count_pads else real
        padding = (count - real) * op.input.zero_point if op.count_pads else b.const(0, I32)
        totals = [b.var(padding, "total") for _ in range(_LANES)]
        for word in words:
            for total, add_byte in zip(totals, ADD_BYTE, strict=True):
                total.set(b.compute(add_byte, total.get(), word))
        for lane, value in enumerate([total.get() for total in totals]):
            mean = b.select(value > 0, value + count // 2, value - count // 2) // count
            output[lane] = clamp_to(mean, op.output, op.bounds).to(I8)
