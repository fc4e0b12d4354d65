"""From int32 sums to stored values, in loop IR, for layers that have no epilogue in assembly.

The assembly leaves a few pixels' sums, with any constant bias, in scratch. The rest is in `finish`.
"""

from dataclasses import dataclass

import numpy as np

from irc_compiler.ir.graph.linear import Linear
from irc_compiler.ir.graph.masks import widened
from irc_compiler.ir.loop.types import F32, I32, U32
from irc_compiler.ir.loop.values import Index, Pointer, Value
from irc_compiler.passes.codegen.arm.intrinsics import saturate
from irc_compiler.passes.codegen.epilogue.masks import MaskWriter, byte_of, clamp_mask, within
from irc_compiler.passes.codegen.epilogue.requantize import Requantizer, clamp, clamp_to
from irc_compiler.passes.codegen.epilogue.tail import store_results, with_bias
from irc_compiler.passes.codegen.kernel import Frame

SUM_BYTES = 4
CYCLES_PER_SUM = 20
_MOST_UNROLLED_PIXELS = 2
_LARGEST_UNCHECKED_MULTIPLIER = 0.49
"""Twice this times any int32 fits an int32, with room for the zero point."""


@dataclass(frozen=True)
class Sums:
    """For each of some neighbouring pixels, the sums of `count` channels."""

    start: Pointer
    pixels: int
    count: int
    first_pixel: Index
    """In the whole result."""
    first_channel: Index = 0
    channel_step: int = 1
    on_byte: bool = False
    """Whether `first_channel` is known to be a multiple of 8."""


def finish(frame: Frame, op: Linear, sums: Sums, output: Pointer) -> None:
    """`output` is the first pixel's channel 0."""
    in_octets = sums.on_byte and sums.channel_step == 1 and sums.count % 8 == 0
    if in_octets and op.requantizes and (clamp_mask(op) or _rounds_by_halves(op)):
        _finish_octets(frame, op, sums, output)
        return
    b, few = frame.b, sums.pixels <= _MOST_UNROLLED_PIXELS and not clamp_mask(op)
    requantize = Requantizer(frame, op.rescale()) if op.requantizes else None
    for index in b.loop(sums.count, name="channel"):
        channel = index * sums.channel_step + sums.first_channel
        # All values come before the first store, so that the channel's constants are loaded once.
        for first in b.loop(1 if few else sums.pixels, name="pixel"):
            pixels = [first + i for i in range(sums.pixels if few else 1)]
            totals = [sums.start.view(I32)[pixel * sums.count + index] for pixel in pixels]
            totals = [with_bias(frame, op, total, channel) for total in totals]
            if not few:
                to = output + (first * op.channels + channel)
                store_results(frame, op, totals[0], channel, to, sums.first_pixel + first)
                continue
            values = [requantize(x, channel) if requantize else clamp(x, *op.bounds) for x in totals]
            for pixel, value in zip(pixels, values, strict=True):
                output[pixel * op.channels + channel] = value.to(output.element)


def _finish_octets(frame: Frame, op: Linear, sums: Sums, output: Pointer) -> None:
    """Eight channels at a time, which make one byte of a mask."""
    b, mask = frame.b, clamp_mask(op)
    for index in b.loop(0, sums.count, 8, name="channel"):
        channel = index + sums.first_channel
        multipliers = []
        if _rounds_by_halves(op):
            doubled = frame.constant("doubled", 2 * op.rescale().multipliers.astype(np.float32)) + channel
            multipliers = [doubled[i] for i in range(8)]
        for pixel in b.loop(sums.pixels, name="pixel"):
            source, to = (
                sums.start.view(I32) + (pixel * sums.count + index),
                output + (pixel * op.channels + channel),
            )
            flags = []
            for i in range(8):
                total = with_bias(frame, op, source[i], channel + i)
                if multipliers:
                    stored, flag = _by_halves(op, (total.to(F32) * multipliers[i]).to(I32))
                else:
                    wide = Requantizer(frame, widened(op.rescale()))(total, channel + i)
                    stored, flag = clamp(wide, *op.bounds), within(wide, *op.bounds)
                to[i] = stored.to(to.element)
                flags.append(flag)
            if mask:
                MaskWriter(frame, mask).at(sums.first_pixel + pixel)[channel // 8] = byte_of(flags)


def _rounds_by_halves(op: Linear) -> bool:
    if op.rounding != "half_away" or op.output.dtype != np.int8:
        return False
    return bool(op.rescale().multipliers.max() < _LARGEST_UNCHECKED_MULTIPLIER)


def _by_halves(op: Linear, halves: Value) -> tuple[Value, Value]:
    """The stored value and its flag, from twice the product, truncated. See `FloatEpilogue`."""
    b, (low, high) = halves.b, map(int, op.bounds)
    twice = halves + (halves >> 31) + (2 * op.output.zero_point + 1)
    inside = (twice - 2 * low).to(U32) < 2 * (high - low + 1)
    stored = clamp_to(b.compute(saturate(1), twice), op.output, op.bounds)
    return stored, b.select(inside, b.const(1, I32), b.const(0, I32))
