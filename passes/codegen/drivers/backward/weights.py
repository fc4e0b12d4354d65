"""The gradient of a convolution's weights, stored or applied a tile at a time."""

from collections.abc import Iterator
from dataclasses import replace

from irc_compiler.ir.graph.gradients import DescendWeights, WeightSums
from irc_compiler.ir.graph.window import Sweep
from irc_compiler.ir.loop.builder import FunctionBuilder
from irc_compiler.ir.loop.types import F32
from irc_compiler.ir.loop.values import Index, Pointer
from irc_compiler.passes.codegen.drivers.backward.descent import Descent
from irc_compiler.passes.codegen.drivers.backward.reach import flattened
from irc_compiler.passes.codegen.drivers.backward.sums import Machine, Sums
from irc_compiler.passes.codegen.drivers.floats.tile import moved
from irc_compiler.passes.codegen.kernel import Frame, Kernel
from irc_compiler.passes.codegen.nests import real_taps, strides_of, strips
from irc_compiler.passes.codegen.target import Target

Place = tuple[Index, Index, Index, Index]
"""Of a weight, along each of the four axes."""


class WeightGradientKernel(Kernel[WeightSums]):
    """A tile is a few filters by a few channels of one tap, and each pixel is a step."""

    name = "weight_gradient"
    implements = WeightSums

    def __init__(self, op: WeightSums, target: Target) -> None:
        super().__init__(op, target)
        gradient, x = op.inputs[op.gradient_index :][:2]
        self.images, self.down, self.along = flattened(x.shape[0], *op.sweeps)
        self.channels, self.depth = gradient.shape[3], x.shape[3]
        self.multiplier = self.channels // self.depth if op.depthwise else 1
        self.machine = Machine.of(target, vectors=self.multiplier == 1)
        self.strides = strides_of(op.weights_shape)

    def emit(self, frame: Frame) -> None:
        b, op = frame.b, self.op
        for i in b.loop(self.down.taps, name="tap_row"):
            for j in b.loop(self.along.taps, name="tap"):
                for sums, place in (self._depthwise_tiles if op.depthwise else self._tiles)(frame, i, j):
                    for output, stride in self._destination(frame, place, len(sums.totals), sums.width):
                        sums.store(output, stride)

    def _tiles(self, frame: Frame, i: Index, j: Index) -> Iterator[tuple[Sums, Place]]:
        b, op = frame.b, self.op
        gradient, x = frame.operand(op.gradient_index), frame.operand(op.gradient_index + 1)
        filters, count = self.channels // op.groups, op.weights_shape[3]
        most_rows, most_channels = self.machine.tile_for(filters, count)
        for group in b.loop(op.groups, name="group"):
            for row, height in strips(b, filters, most_rows, "filter"):
                first = group * filters + row
                for channel, width in strips(b, count, most_channels, "channel"):
                    sums = Sums(b, self.machine, height, width)
                    own, inputs = gradient + first, x + (group * count + channel)
                    for output, source in self._pixels(b, i, j):
                        at = moved(own, output * self.channels)
                        rows = {r: at + r for r in range(height)}
                        sums.add_outer_product(rows, moved(inputs, source * self.depth), op.zero_point)
                    yield sums, (first, i, j, channel)

    def _depthwise_tiles(self, frame: Frame, i: Index, j: Index) -> Iterator[tuple[Sums, Place]]:
        b, op, unit = frame.b, self.op, self.machine.unit
        gradient, x = frame.operand(op.gradient_index), frame.operand(op.gradient_index + 1)
        most = min(unit.most_sums, 8) * unit.lanes if self.multiplier == 1 else 1
        for channel, width in strips(b, op.weights_shape[3], most, "channel"):
            sums = Sums(b, self.machine, 1, width)
            own, inputs = gradient + channel, x + channel // self.multiplier
            for output, source in self._pixels(b, i, j):
                at, under = moved(own, output * self.channels), moved(inputs, source * self.depth)
                for column in sums.columns:
                    sums.add(0, column, sums.read(at, column), sums.read(under, column, op.zero_point))
            yield sums, (0, i, j, channel)

    def _pixels(self, b: FunctionBuilder, i: Index, j: Index) -> Iterator[tuple[Index, Index]]:
        """Loop over the output pixels where a tap is no padding, giving the input pixel under it too."""
        down, along = self.down, self.along
        top, first_row, end_row = real_taps(b, _by_tap(down), i)
        left, first, end = real_taps(b, _by_tap(along), j)
        for image in b.loop(self.images, name="image"):
            for y in b.loop(first_row, end_row, name="y"):
                outputs = (image * down.outputs + y) * along.outputs
                sources = (image * down.extent + y * down.stride + top) * along.extent + left
                for x in b.loop(first, end, name="x"):
                    yield outputs + x, sources + x * along.stride

    def _destination(
        self, frame: Frame, place: Place, height: int, width: int
    ) -> Iterator[tuple[Pointer, int]]:
        """Give, once, where to store a tile and the stride of its rows. An update then takes it from there.

        It passes through the stack, so that the update's code is not repeated for each sum.
        """
        b, op = frame.b, self.op
        if not isinstance(op, DescendWeights):
            yield frame.output + _offset(place, self.strides), self.strides[0]
            return
        tile = b.stack(F32, height * width, "tile")
        yield tile, width
        descent = Descent(frame, op)
        steps = descent.step_strides
        if len(steps) == 2:
            steps = [steps[0], 0, 0, steps[1]]
        for row in b.loop(height, name="row"):
            for column, lanes in strips(b, width, self.target.lanes, "column"):
                own = (place[0] + row, place[1], place[2], place[3] + column)
                gradient = tile.load(row * width + column, lanes)
                descent.apply(gradient, _offset(own, self.strides), _offset(own, steps), steps[3])


def _by_tap(sweep: Sweep) -> Sweep:
    """The same sweep with the roles of outputs and taps exchanged."""
    return replace(sweep, taps=sweep.outputs, stride=sweep.dilation, dilation=sweep.stride)


def _offset(place: Place, strides: list[int]) -> Index:
    return sum(index * stride for index, stride in zip(place, strides, strict=True) if stride)
