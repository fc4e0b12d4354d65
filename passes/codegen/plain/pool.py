"""Max and average pooling."""

from irc_compiler.ir.graph.pool import AvgPool2D, MaxPool2D, Pool
from irc_compiler.ir.loop.types import I32, INDEX
from irc_compiler.ir.loop.values import Index, Value
from irc_compiler.passes.codegen.epilogue.requantize import clamp_to
from irc_compiler.passes.codegen.kernel import Frame, RowKernel, Rows, stored_type
from irc_compiler.passes.codegen.nests import real_taps, strips
from irc_compiler.passes.codegen.plain.formulas import extreme
from irc_compiler.passes.codegen.summation import Summation


class PlainPool(RowKernel[Pool]):
    name = "pool"
    implements = Pool

    def emit_rows(self, frame: Frame, source: Rows, result: Rows, first: Index, end: Index) -> None:
        b, op = frame.b, self.op
        down, along = op.sweeps
        channels, element = op.input.shape[3], stored_type(op.input)
        averages = isinstance(op, AvgPool2D)
        wide = I32 if averages and not op.input.is_float else element
        start = op.first_leader(largest=True) if isinstance(op, MaxPool2D) else 0
        for y in b.loop(first, end, name="y"):
            top, first_row, end_row = real_taps(b, down, y)
            for x in b.loop(along.outputs, name="x"):
                left, first_column, end_column = real_taps(b, along, x)
                count = (end_row - first_row) * (end_column - first_column)
                for channel, lanes in strips(b, channels, self.target.lanes, "channel"):
                    total = b.var(b.const(start, wide.x(lanes)), "total")
                    taps = Summation([total], down.taps * along.taps if averages else 0)
                    for i in taps.loop(first_row, end_row, down.taps, each=along.taps, name="i"):
                        row = source.at(top + i * down.dilation)
                        for j in taps.loop(first_column, end_column, along.taps, name="j"):
                            value = row.load((left + j * along.dilation) * channels + channel, lanes).to(wide)
                            if isinstance(op, MaxPool2D):
                                total.set(extreme("max", value, total.get(), op.compares))
                            else:
                                total.add(value)
                    pooled = average(op, total.get(), count) if isinstance(op, AvgPool2D) else total.get()
                    stored = clamp_to(pooled, op.output, op.bounds).to(element)
                    result.at(y).store(x * channels + channel, stored)


def average(op: AvgPool2D, total: Value, real: Index) -> Value:
    b, count = total.b, real
    if op.count_pads:
        count = op.window[0] * op.window[1]
        if op.input.zero_point:
            total += b.coerce((count - real) * op.input.zero_point, INDEX).to(total.type.scalar)
    divisor = count.to(total.type.scalar) if isinstance(count, Value) else count
    if total.type.kind == "f":
        return total / divisor
    half = divisor // 2
    return b.select(total > 0, total + half, total - half) / divisor
