"""A global average inside a stream: it takes some rows in each call, and keeps its sums in scratch."""

from irc_compiler.ir.graph.base import GraphOp
from irc_compiler.ir.graph.pool import AvgPool2D
from irc_compiler.ir.graph.reduce import Mean
from irc_compiler.ir.loop.types import I32
from irc_compiler.ir.loop.values import Value
from irc_compiler.ir.schedule.rows import is_running_sum
from irc_compiler.passes.codegen.drivers.pool import average
from irc_compiler.passes.codegen.epilogue.requantize import clamp_to, requantized
from irc_compiler.passes.codegen.kernel import Frame, Rows
from irc_compiler.passes.codegen.nests import strips
from irc_compiler.passes.codegen.summation import TERMS, Summation, compensated_add
from irc_compiler.passes.codegen.target import Target

_MOST_UNROLLED = 8


def _is_compensated(op: GraphOp) -> bool:
    """Rows come in separate calls, so they cannot be summed in blocks."""
    return op.input.is_float and op.input.shape[1] > TERMS.longest_plain


def running_sum_bytes(op: GraphOp) -> int:
    """A sum for each channel, and after them what each has lost if they are compensated."""
    if not is_running_sum(op):
        return 0
    numbers = op.input.shape[3] * (2 if _is_compensated(op) else 1)
    return numbers * max(I32.bytes, op.input.dtype.itemsize)


def emit_running_sum(
    frame: Frame, op: GraphOp, target: Target, source: Rows, first: Value, end: Value, upward: bool
) -> None:
    b, (_, height, width, channels) = frame.b, op.input.shape
    wide = source.start.element if op.input.is_float else I32
    sums, output = frame.scratch.view(wide), frame.output
    losses, unroll = sums + channels, min(width, _MOST_UNROLLED)
    is_long = op.input.is_float and height * width > TERMS.longest_plain  # then each row is summed apart
    at_top, at_bottom = first.eq(0), end.eq(height)
    starts, finishes = (at_bottom, at_top) if upward else (at_top, at_bottom)
    with b.when(starts):
        b.fill(sums, 0, running_sum_bytes(op) // wide.bytes)
    for y in b.loop(first, end, name="y"):
        row = source.at(y).named("row")
        for channel, lanes in strips(b, channels, target.lanes, "channel"):
            total = b.var(b.const(0, wide.x(lanes)) if is_long else sums.load(channel, lanes), "sum")
            for x in Summation([total], height * width).count(width, name="x", unroll=unroll):
                total.add(row.load(x * channels + channel, lanes).to(wide))
            result = total.get()
            if _is_compensated(op):
                result, lost = compensated_add(sums.load(channel, lanes), losses.load(channel, lanes), result)
                losses.store(channel, lost)
            elif is_long:
                result += sums.load(channel, lanes)
            sums.store(channel, result)
    with b.when(finishes):
        for channel in b.loop(channels, name="channel"):
            output[channel] = _mean(frame, op, sums[channel], height * width).to(output.element)


def _mean(frame: Frame, op: GraphOp, total: Value, count: int) -> Value:
    if isinstance(op, AvgPool2D):
        return clamp_to(average(op, total, count), op.output, op.bounds)
    assert isinstance(op, Mean)
    if op.input.is_float:
        return total / count
    return requantized(frame, op.rescale(), total - op.input.zero_point * count)
