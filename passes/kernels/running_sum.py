"""A global average inside a stream: it takes some rows in each call, and keeps its sums in scratch."""

from irc_compiler.ir.graph.base import GraphOp
from irc_compiler.ir.graph.pool import AvgPool2D
from irc_compiler.ir.graph.reduce import Mean
from irc_compiler.ir.loop.types import I32
from irc_compiler.ir.loop.values import Value
from irc_compiler.ir.targets import Target
from irc_compiler.passes.kernels.base import Frame, Rows
from irc_compiler.passes.kernels.nests import strips, vector_lanes
from irc_compiler.passes.kernels.plain.pool import average
from irc_compiler.passes.kernels.requantize import Requantizer, clamp_to

_MOST_UNROLLED = 8


def emit_running_sum(
    frame: Frame, op: GraphOp, target: Target, source: Rows, first: Value, end: Value, upward: bool
) -> None:
    b, (_, height, width, channels) = frame.b, op.input.shape
    wide = source.start.element if op.input.is_float else I32
    sums, output = frame.scratch.view(wide), frame.output
    starts, finishes = (first.eq(0), end.eq(height))[:: -1 if upward else 1]
    with b.when(starts):
        b.fill(sums, 0, channels)
    for y in b.loop(first, end, name="y"):
        row = source.at(y).named("row")
        for channel, lanes in strips(b, channels, vector_lanes(target), "channel"):
            total = b.var(sums.load(channel, lanes), "sum")
            for x in b.loop(width, name="x", unroll=min(width, _MOST_UNROLLED)):
                total.add(row.load(x * channels + channel, lanes).to(wide))
            sums.store(channel, total.get())
    with b.when(finishes):
        for channel in b.loop(channels, name="channel"):
            output[channel] = _mean(frame, op, sums[channel], height * width).to(output.element)


def _mean(frame: Frame, op: GraphOp, total: Value, count: int) -> Value:
    if isinstance(op, AvgPool2D):
        return clamp_to(average(op, total, count), op.output, op.bounds)
    assert isinstance(op, Mean)
    if op.input.is_float:
        return total / count
    return Requantizer(frame, op.rescale())(total - op.input.zero_point * count)
