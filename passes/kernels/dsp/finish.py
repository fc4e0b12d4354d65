"""From int32 sums to stored values, in loop IR, for layers that have no epilogue in assembly.

The assembly leaves a few pixels' sums, with their bias, in scratch. Everything after that is in `finish`.
"""

from dataclasses import dataclass

from irc_compiler.ir.graph.linear import Linear
from irc_compiler.ir.loop.types import I32
from irc_compiler.ir.loop.values import Index, Pointer
from irc_compiler.passes.kernels.base import Frame
from irc_compiler.passes.kernels.requantize import Requantizer, clamp

SUM_BYTES = 4
CYCLES_PER_SUM = 20
_MOST_UNROLLED_PIXELS = 2


@dataclass(frozen=True)
class Sums:
    """For each of some neighbouring pixels, the sums of `count` channels."""

    start: Pointer
    pixels: int
    count: int
    first_channel: Index = 0
    channel_step: int = 1


def finish(frame: Frame, op: Linear, sums: Sums, output: Pointer) -> None:
    """`output` is the first pixel's channel 0."""
    b, few = frame.b, sums.pixels <= _MOST_UNROLLED_PIXELS
    requantize = Requantizer(frame, op.rescale()) if op.requantizes else None
    for index in b.loop(sums.count, name="channel"):
        channel = index * sums.channel_step + sums.first_channel
        # All values come before the first store, so that the channel's constants are loaded once.
        for first in b.loop(1 if few else sums.pixels, name="pixel"):
            pixels = [first + i for i in range(sums.pixels if few else 1)]
            totals = [sums.start.view(I32)[pixel * sums.count + index] for pixel in pixels]
            values = [requantize(x, channel) if requantize else clamp(x, *op.bounds) for x in totals]
            for pixel, value in zip(pixels, values, strict=True):
                output[pixel * op.channels + channel] = value.to(output.element)
