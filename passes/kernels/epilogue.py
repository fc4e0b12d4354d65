"""From a layer's accumulators to its stored results, for any rounding and any type of result."""

from irc_compiler.ir.graph.linear import Linear
from irc_compiler.ir.loop.values import Index, Pointer, Value
from irc_compiler.passes.kernels.base import Frame
from irc_compiler.passes.kernels.requantize import Requantizer, clamp


def store_results(frame: Frame, op: Linear, accumulators: Value, channel: Index, to: Pointer) -> None:
    """The accumulators include the bias. A vector's lanes are successive channels, from `channel` on.

    The plain, portable and vector kernels all end here, except in their own TFLite rounding to int8.
    """
    if op.requantizes:
        results = Requantizer(frame, op.rescale())(accumulators, channel)
    else:
        results = clamp(accumulators, *op.bounds)
    to.store(0, results.to(to.element))
