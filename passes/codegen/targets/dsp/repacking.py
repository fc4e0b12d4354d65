"""Weights that learn lie in RAM in their own layout. A block of channels at a time is packed into scratch."""

import numpy as np

from irc_compiler.ir.graph.linear import Linear
from irc_compiler.ir.loop.types import I8, I32
from irc_compiler.ir.loop.values import Index, Pointer, Value
from irc_compiler.ir.support.arithmetic import ceil_div
from irc_compiler.passes.codegen.kernel import Frame
from irc_compiler.passes.codegen.layer.numbers import layer_numbers
from irc_compiler.passes.codegen.targets.dsp.codings import GROUP
from irc_compiler.passes.codegen.targets.dsp.gather import Gather
from irc_compiler.passes.codegen.targets.dsp.product import Product

CYCLES_PER_WEIGHT = 6
_MOST_BLOCK_BYTES = 3072


def block_channels(channels: int, depth: int) -> int:
    """The most that fit the scratch and divide the layer, in whole bytes of a mask if they can."""
    divisors = [count for count in range(1, channels + 1) if channels % count == 0]
    octets = [count for count in divisors if count % 8 == 0] or divisors
    return max((count for count in octets if count * depth <= _MOST_BLOCK_BYTES), default=octets[0])


def block_bytes(product: Product) -> int:
    return ceil_div(product.channels, GROUP) * product.layout(GROUP).end


def repack(frame: Frame, op: Linear, product: Product, gather: Gather, first: Index, to: Pointer) -> None:
    """Write what `pack` would for the channels from `first` on, as unmerged `Bytes` with no epilogue."""
    b, (groups, rest) = frame.b, divmod(product.channels, GROUP)
    for start, stop, channels in ((0, groups, GROUP), (groups, groups + bool(rest), rest)):
        for group in b.loop(start, stop, name="group"):
            data, step = to + group * product.layout(GROUP).end, product.coding.step_bytes(channels)
            for own in b.loop(channels, name="channel"):
                channel = first + group * GROUP + own
                row = frame.operand(1) + channel * product.depth
                total = _spread(frame, row, gather, data + (own // 2 * 4 + own % 2), step)
                bias = layer_numbers(op).bias
                known = frame.constant("bias", bias.astype(np.int32))[channel] if bias.any() else 0
                constants = (data + product.layout(channels).constants).view(I32)
                constants[own] = total * -op.input.zero_point + known


def _spread(frame: Frame, row: Pointer, gather: Gather, to: Pointer, step: int) -> Value:
    """Put one channel's weights in the order of `Gather`, and return their sum."""
    b, loose = frame.b, gather.length % 4
    total = b.var(b.const(0, I32), "total")

    def move(weight: Value, place: Pointer) -> None:
        place[0] = weight
        total.add(weight.to(I32))

    for run in b.loop(gather.runs, name="run"):
        source = row + run * gather.length
        for word in b.loop(gather.words, name="word"):
            four, steps = source + word * 4, to + (run * gather.words + word) * (2 * step)
            for byte, weight in enumerate([four[i] for i in range(4)]):
                move(weight, steps + (byte % 2 * step + byte // 2 * 2))
        for byte in range(loose):
            index = run * loose + (4 * gather.words * gather.runs + byte)
            move(source[4 * gather.words + byte], to + (index // 2 * step + index % 2 * 2))
    if (depth := gather.runs * gather.length) % 2:
        to[depth // 2 * step + 2] = b.const(0, I8)
    return total.get()
