"""The gradient of a bias: a float sum over all axes but the last few."""

from irc_compiler.ir.graph.reduce import Sum
from irc_compiler.ir.loop.types import F32
from irc_compiler.passes.codegen.cost import Work
from irc_compiler.passes.codegen.drivers.backward.sums import Machine, Sums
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
        b, machine, channels = frame.b, Machine.of(self.target), self.op.output.size
        for channel, width in strips(b, channels, machine.unit.most_sums * machine.unit.lanes, "channel"):
            sums = Sums(b, machine, 1, width)
            totals = list(sums.totals[0].values())
            for pixel in Summation(totals, self.op.count).count(self.op.count, name="pixel"):
                at = frame.input + (pixel * channels + channel)
                values = [sums.read(at, column) for column in sums.columns]
                for total, value in zip(totals, values, strict=True):
                    total.add(value)
            sums.store(frame.output + channel, 0)
