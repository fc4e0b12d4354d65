"""The gradient of a bias: a float sum over all axes but the last few."""

from irc_compiler.ir.graph.reduce import Sum
from irc_compiler.ir.loop.types import F32
from irc_compiler.passes.codegen.cost import Work
from irc_compiler.passes.codegen.drivers.floats.tile import Block, LanewiseTile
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
            block = Block(width, frame.input + channel, step_stride=channels)
            tile = LanewiseTile(unit, block, pixels=1)
            for pixel in Summation(tile.sums[0], self.op.count).count(self.op.count, name="pixel"):
                at = block.weights + pixel * channels
                values = [tile.vector(at, start) for start in tile.starts]
                for total, value in zip(tile.sums[0], values, strict=True):
                    total.add(value)
            tile.store([frame.output + channel])
