"""Dense layers with too few outputs to fill a vector."""

import numpy as np

from irc_compiler.ir.graph.linear import Dense
from irc_compiler.passes.kernels.base import Frame
from irc_compiler.passes.kernels.vector.instructions import instruction_set
from irc_compiler.passes.kernels.vector.linear import Int8Linear

_REDUCTION_CYCLES = 8


class VectorDot(Int8Linear[Dense]):
    """Each output has a vector of partial sums, whose lanes run along the inputs."""

    name = "vector_dot"
    implements = Dense

    def fits(self) -> bool:
        return super().fits() and self.op.channels < instruction_set(self.target).lanes

    def cost(self) -> float:
        product = instruction_set(self.target).integer_product
        return self.op.macs() / product.factors.lanes + self.op.output.size * _REDUCTION_CYCLES

    def emit(self, frame: Frame) -> None:
        b, arithmetic = frame.b, self.arithmetic(self.weights)
        product, (channels, inputs) = arithmetic.product, self.weights.shape
        step, lanes = product.factors.lanes, product.sum.lanes
        # Zero weights cancel what the last step reads beyond the row.
        steps = np.pad(self.weights, [(0, 0), (0, -inputs % step)]).reshape(channels, -1, step)
        weights = frame.constant("weights", steps.swapaxes(0, 1).astype(arithmetic.narrow_weight.dtype))
        lane_channels = np.minimum(np.arange(lanes), channels - 1)
        table = frame.constant("scales", arithmetic.tables(lane_channels[None, None]))
        source, output = frame.input, frame.output
        for row in b.loop(self.op.output.size // channels, name="row"):
            sums = [b.var(b.const(0, product.sum)) for _ in range(channels)]
            for i in b.loop(0, inputs, step):
                x = source.load(row * inputs + i, step).to(product.factor)
                for channel, total in enumerate(sums):
                    w = (weights + i * channels).load(channel * step, step).to(product.factor)
                    total.set(product.multiply_add(total.get(), x, w))
            totals = b.const(0, product.sum)
            for channel, total in enumerate(sums):
                picks = [lanes if lane == channel else lane for lane in range(lanes)]
                totals = totals.shuffle(picks, total.get().reduce().splat(lanes))
            arithmetic.finish.store([[totals]], table, [output + row * channels], channels)
