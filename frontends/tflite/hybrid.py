"""Layers with float activations and int8 weights.

LiteRT rounds such a layer's input to 8 bits, over a range that it measures at every run. That moves results
by about a hundredth, so the rounding is repeated here, in float ops. The rule is that of its default CPU
back end, XNNPACK. Its built-in kernels round otherwise.
"""

from collections.abc import Sequence

import numpy as np
from xdsl.ir import SSAValue

from irc_compiler.frontends.common.composite import like, reduce
from irc_compiler.frontends.common.refusals import refuse_unless
from irc_compiler.frontends.tflite.node import Node
from irc_compiler.ir.core.types import spec_of
from irc_compiler.ir.graph.base import constant_of
from irc_compiler.ir.graph.elementwise import Add, Clamp, Mul, Sub
from irc_compiler.ir.graph.functions import LIBRARY, Div, Minimum
from irc_compiler.ir.graph.reduce import ReduceMax, ReduceMin
from irc_compiler.ir.numerics.real import dequantize

_STEPS = 255
_LEAST_RANGE = 1e-30
"""Keeps an input of zeros from dividing by zero."""


def is_hybrid(x: SSAValue, weights: SSAValue) -> bool:
    return spec_of(x).dtype == np.float32 and spec_of(weights).dtype == np.int8


def real_weights(node: Node, weights: SSAValue) -> SSAValue:
    stored, quant = constant_of(weights), spec_of(weights).quant
    refuse_unless(stored is not None and quant, "hybrid weights must be constant and have a scale")
    assert stored is not None and quant
    refuse_unless(not any(quant.zero_points), "the weights' zero points must be 0")
    return node.b.constant(dequantize(stored, quant))


def rounded_input(node: Node, x: SSAValue, axes: Sequence[int]) -> SSAValue:
    """x in 255 steps that span its values along `axes`, with zero on a step."""
    b, steps = node.b, like(node.b, _STEPS, x)
    low = b.add(Clamp, reduce(b, ReduceMin, x, axes, keep_dims=True), clamp=(-np.inf, 0))
    high = b.add(Clamp, reduce(b, ReduceMax, x, axes, keep_dims=True), clamp=(0, np.inf))
    per_unit = b.add(Div, steps, b.add(Sub, high, low, clamp=(_LEAST_RANGE, np.inf)))
    # Both ends of the range may round outwards, and then the top is one step too high.
    top = b.add(Add, b.add(LIBRARY["rint"], b.add(Mul, low, per_unit)), steps)
    rounded = b.add(Minimum, b.add(LIBRARY["rint"], b.add(Mul, x, per_unit)), top)
    return b.add(Mul, rounded, b.add(Div, like(b, 1, x), per_unit))
