"""The gradient of a bias: a float sum over all axes but the last few."""

from irc_compiler.ir.graph.reduce import Sum
from irc_compiler.ir.loop.types import F32
from irc_compiler.passes.codegen.cost import Work
from irc_compiler.passes.codegen.drivers.floats.tile import load_some, store_some
from irc_compiler.passes.codegen.kernel import Frame, Kernel, stored_type
from irc_compiler.passes.codegen.nests import strips
from irc_compiler.passes.codegen.plain.reduce import LONGEST_FLOAT32_SUM
from irc_compiler.passes.codegen.summation import Summation


class ColumnSumKernel(Kernel[Sum]):
    """Adds in the plain kernel's order, but several channels at a time."""

    name = "column_sum"
    implements = Sum

    def fits(self) -> bool:
        op = self.op
        summed = [axis in op.axes for axis, extent in enumerate(op.input.shape) if extent > 1]
        leading = summed == sorted(summed, reverse=True)
        return (
            stored_type(op.input) == F32
            and leading
            and op.output.size > 1
            and op.count <= LONGEST_FLOAT32_SUM
        )

    def work(self) -> Work:
        return Work(self.op.input.size)

    def emit(self, frame: Frame) -> None:
        b, channels = frame.b, self.op.output.size
        unit = self.target.gradient_unit or self.target.float_unit
        for channel, width in strips(b, channels, unit.most_sums * unit.lanes, "channel"):
            totals = {
                start: b.var(b.const(0, F32.x(unit.lanes)), "sum") for start in range(0, width, unit.lanes)
            }
            for pixel in Summation(list(totals.values()), self.op.count).count(self.op.count, name="pixel"):
                at = frame.input + (pixel * channels + channel)
                values = {start: load_some(at + start, width - start, unit.lanes) for start in totals}
                for start, total in totals.items():
                    total.add(values[start])
            for start, total in totals.items():
                store_some(frame.output + channel + start, width - start, total.get())
