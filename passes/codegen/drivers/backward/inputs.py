"""The gradient of a convolution's input. Each result is gathered in a register and stored once."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import groupby

from irc_compiler.ir.graph.gradients import InputGradient
from irc_compiler.ir.loop.values import Builder, Index, Pointer
from irc_compiler.ir.support.arithmetic import ceil_div
from irc_compiler.passes.codegen.drivers.backward.reach import (
    Tap,
    flattened,
    reaching,
    runs_of,
    tap_steps,
)
from irc_compiler.passes.codegen.drivers.backward.sums import Machine, Sums
from irc_compiler.passes.codegen.drivers.floats.tile import MOST_UNROLLED_TAPS, moved
from irc_compiler.passes.codegen.kernel import Frame, Kernel
from irc_compiler.passes.codegen.nests import strips
from irc_compiler.passes.codegen.target import Target


class GatheringKernel(Kernel[InputGradient]):
    implements = InputGradient

    def __init__(self, op: InputGradient, target: Target) -> None:
        super().__init__(op, target)
        self.images, self.down, self.along = flattened(op.output.shape[0], *op.sweeps)
        self.channels, self.depth = op.input.shape[3], op.output.shape[3]
        self.multiplier = op.multiplier
        self.machine = Machine.of(target, vectors=self.multiplier == 1)
        self.row_pixels = ceil_div(self.along.extent, self.along.stride)

    @abstractmethod
    def emit_part(self, frame: Frame, weights: Pointer, first: int, count: int) -> None:
        """For one weights operand, which has `count` of the last axis, from `first`."""

    @abstractmethod
    def add_row(
        self, sums: Sums, gradient: Pointer, weights: Pointer, taps: Sequence[Tap], tap_size: int
    ) -> None:
        """Add one row of the window. `gradient` is at the tile's start, and `weights` at the row's."""

    def emit(self, frame: Frame) -> None:
        first = 0
        for index, part in enumerate(self.op.inputs[1:], start=1):
            self.emit_part(frame, frame.operand(index), first, part.shape[3])
            first += part.shape[3]

    def emit_channels(
        self, gradient: Pointer, weights: Pointer, output: Pointer, tile: tuple[int, int], tap_size: int
    ) -> None:
        """Every pixel of one tile's channels, at the first of which the pointers stand."""
        b, down, along = output.base.b, self.down, self.along
        gradient_row = along.outputs * self.channels
        for image in b.loop(self.images, name="image"):
            for y in b.loop(down.extent, name="y"):
                row = moved(output, (image * down.extent + y) * (along.extent * self.depth))
                for run in runs_of(along, tile[0]):
                    for start in b.loop(run.starts.start, run.starts.stop, run.starts.step, name="x"):
                        sums = Sums(b, self.machine, run.pixels, tile[1])
                        for tap, source in reaching(b, down, y):
                            at = (image * down.outputs + source) * gradient_row + start * self.channels
                            own = moved(weights, tap * (along.taps * tap_size))
                            self.add_row(sums, moved(gradient, at), own, run.taps, tap_size)
                        x = start * along.stride + run.phase
                        sums.store(moved(row, x * self.depth), along.stride * self.depth)

    def tap_loops(self, b: Builder, taps: Sequence[Tap]) -> Iterator[tuple[Index, Index, tuple[int, ...]]]:
        """(index, shift, pixels), with one loop for neighbouring taps that reach the same pixels."""
        index_step, shift_step = tap_steps(self.along)
        for pixels, alike in groupby(taps, lambda tap: tap.pixels):
            first, *others = alike
            for i in b.loop(1 + len(others), name="tap"):
                yield i * index_step + first.index, i * shift_step + first.shift, pixels


class InputGradientKernel(GatheringKernel):
    """A step spreads one gradient of each pixel over the weights of one filter, which lie in a row."""

    name = "input_gradient"

    def fits(self) -> bool:
        return not self.op.depthwise

    def emit_part(self, frame: Frame, weights: Pointer, first: int, count: int) -> None:
        b, groups = frame.b, self.op.groups
        filters, filter_size = self.channels // groups, self.down.taps * self.along.taps * count
        pixels, most = self.machine.tile_for(self.row_pixels, count)
        for group in b.loop(groups, name="group"):
            for channel, width in strips(b, count, most, "channel"):
                self.emit_channels(
                    frame.input + group * filters,
                    weights + (group * (filters * filter_size) + channel),
                    frame.output + (group * (self.depth // groups) + first + channel),
                    (pixels, width),
                    count,
                )

    def add_row(
        self, sums: Sums, gradient: Pointer, weights: Pointer, taps: Sequence[Tap], tap_size: int
    ) -> None:
        filter_size = self.down.taps * self.along.taps * tap_size
        for index, shift, pixels in self.tap_loops(sums.b, taps):
            for k in sums.b.loop(self.channels // self.op.groups, name="k"):
                at = moved(gradient, shift * self.channels + k)
                own = moved(weights, index * tap_size + k * filter_size)
                sums.add_outer_product({p: at + p * self.channels for p in pixels}, own)


class DepthwiseInputGradientKernel(GatheringKernel):
    """Lanes are channels. With a channel multiplier, a tile has one channel."""

    name = "depthwise_input_gradient"

    def fits(self) -> bool:
        return self.op.depthwise

    def emit_part(self, frame: Frame, weights: Pointer, first: int, count: int) -> None:
        unit, multiplier = self.machine.unit, self.multiplier
        pixels = min(self.row_pixels, unit.most_sums, 8)
        # A row's weights and gradients need registers too.
        columns = max(1, min(unit.most_sums, unit.registers - 2 * MOST_UNROLLED_TAPS) // pixels)
        most = min(columns, 2) * unit.lanes if multiplier == 1 else 1
        for channel, width in strips(frame.b, count // multiplier, most, "channel"):
            self.emit_channels(
                frame.input + (channel * multiplier + first),
                weights + channel * multiplier,
                frame.output + (channel + first // multiplier),
                (pixels, width),
                count,
            )

    def add_row(
        self, sums: Sums, gradient: Pointer, weights: Pointer, taps: Sequence[Tap], tap_size: int
    ) -> None:
        for copy in sums.b.loop(self.multiplier, name="copy"):
            at, own = moved(gradient, copy), moved(weights, copy)
            if len(taps) <= MOST_UNROLLED_TAPS:
                self._add_taps(sums, at, own, taps, tap_size)
                continue
            for index, shift, pixels in self.tap_loops(sums.b, taps):
                under = moved(at, shift * self.channels)
                self._add_taps(sums, under, moved(own, index * tap_size), [Tap(0, 0, pixels)], tap_size)

    def _add_taps(
        self, sums: Sums, gradient: Pointer, weights: Pointer, taps: Sequence[Tap], tap_size: int
    ) -> None:
        """Each gradient is loaded once, for all of the taps."""
        loaded = cache(lambda source, column: sums.read(gradient + source * self.channels, column))
        for column in sums.columns:
            for tap in taps:
                weight = sums.read(weights + tap.index * tap_size, column)
                for pixel in tap.pixels:
                    sums.add(pixel, column, loaded(pixel + tap.shift, column), weight)
