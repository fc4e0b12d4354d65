"""From a layer's accumulators to its stored results, for any rounding and any type of result."""

import numpy as np

from irc_compiler.ir.core.types import Array
from irc_compiler.ir.graph.linear import Linear
from irc_compiler.ir.graph.masks import widened
from irc_compiler.ir.loop.values import Index, Pointer, Value
from irc_compiler.passes.codegen.epilogue.masks import MaskWriter, clamp_mask, within
from irc_compiler.passes.codegen.epilogue.requantize import Requantizer, clamp
from irc_compiler.passes.codegen.kernel import Frame


def folded_bias(op: Linear) -> Array:
    """What a tuned kernel starts its sums from. A bias that is not constant comes later, in `with_bias`."""
    bias = op.constant_bias()
    return np.zeros(op.channels, np.int32) if bias is None else bias


def with_bias(frame: Frame, op: Linear, sums: Value, channel: Index) -> Value:
    """Completes sums that started from `folded_bias`."""
    return sums + frame.operand(2).load(channel, sums.type.lanes) if op.constant_bias() is None else sums


def is_for_training(op: Linear) -> bool:
    """Whether the layer has a mask or a bias in RAM, which the kernels' own TFLite rounding cannot take."""
    return clamp_mask(op) is not None or op.constant_bias() is None


def store_results(
    frame: Frame, op: Linear, accumulators: Value, channel: Index, to: Pointer, pixel: Index | None = None
) -> None:
    """The accumulators include the bias. A vector's lanes are successive channels, from `channel` on.

    The plain, portable and vector kernels all end here, except in their own TFLite rounding to int8.
    A kernel that writes masks says which `pixel` of the whole result this is.
    """
    mask, results = clamp_mask(op), accumulators
    if op.requantizes:
        results = Requantizer(frame, widened(op.rescale()) if mask else op.rescale())(results, channel)
    if mask:
        assert pixel is not None
        MaskWriter(frame, mask).write(pixel, channel, within(results, *op.bounds))
    if mask or not op.requantizes:
        results = clamp(results, *op.bounds)
    to.store(0, results.to(to.element))
