"""The gradient through what ends an op: its clamp, the saturation of its type, or a fused curve."""

import math

import numpy as np

from irc_compiler.ir.graph.base import Clamped, GraphOp
from irc_compiler.ir.graph.convert import Quantize, Requantize
from irc_compiler.ir.graph.elementwise import Add, Binary, Clamp, Mul, Sub
from irc_compiler.ir.graph.fixed import FixedBinary, FixedSum
from irc_compiler.ir.graph.functions import Div, Maximum, Minimum, PRelu
from irc_compiler.ir.graph.linear import Linear
from irc_compiler.ir.graph.logic import Cast
from irc_compiler.ir.graph.masks import WithinClamp
from irc_compiler.ir.graph.pool import Pool
from irc_compiler.ir.graph.reduce import Mean, Sum
from irc_compiler.ir.numerics.rescale import Curve
from irc_compiler.passes.graph.clamps import known_bounds
from irc_compiler.passes.training.rules.terms import Term

FLOAT_FORMS: dict[str, type[Binary]] = {
    kind.name.removeprefix("graph."): kind for kind in (Add, Sub, Mul, Div, Minimum, Maximum, PRelu)
}
"""By the `function` of a `fixed_binary`."""
_NO_CLAMP = (-math.inf, math.inf)


def real_bounds(op: GraphOp) -> tuple[float, float]:
    """The real results that round to a value within the op's bounds."""
    low, high = op.bounds if isinstance(op, Clamped) else op.output.range
    if not op.output.quant:
        return low, high
    quant = op.output.q
    return (low - 0.5 - quant.zero_point) * quant.scale, (high + 0.5 - quant.zero_point) * quant.scale


def through_clamp(op: GraphOp, g: Term) -> Term:
    if isinstance(op, Linear | FixedBinary) and op.knots:
        return g * _curve_slope(op, g)
    if not _may_clamp(op):
        return g
    y = g.of(op.result)
    if isinstance(op, Clamped) and op.output.is_float:  # as in PyTorch, a ReLU has no slope at zero
        return g.where((y > op.bounds[0]) & (y < op.bounds[1]))
    if isinstance(op, Linear | Add):
        return g.where(y.apply(WithinClamp, *op.operands, element=bool, shape=y.shape))
    if isinstance(op, Clamp | Pool):
        x = g.of(op.operands[0])
        free = x if isinstance(op, Clamp) else x.apply(type(op), **op.settings() | {"clamp": _NO_CLAMP})
        return g.where((free >= op.bounds[0]) & (free <= op.bounds[1]))
    real, (low, high) = _unclamped(op, g), real_bounds(op)
    return g.where((real >= low) & (real <= high))


def _may_clamp(op: GraphOp) -> bool:
    y = op.output
    if not y.quant or y.dtype.itemsize >= 4 or isinstance(op, Clamp | Pool):
        return isinstance(op, Clamped) and op.bounds != y.range
    if isinstance(op, Requantize | Mean) and not isinstance(op, FixedSum) and op.input.q.axis is None:
        lowest, highest = ((v - op.input.zero_point) * op.input.q.scale for v in known_bounds(op.operands[0]))
        low, high = real_bounds(op)
        return lowest < low or highest > high
    return isinstance(op, Clamped | Mean | Quantize) and y.q.axis is None


def _unclamped(op: GraphOp, g: Term) -> Term:
    """The op's real result before rounding, worked out again."""
    if isinstance(op, Linear):
        plain = {"rounding": "tflite", "curve_scale": 0.0, "knots": (), "slopes": (), "clamp": _NO_CLAMP}
        sums = g.of(op.operands[0]).apply(
            type(op), *op.operands[1:], element=np.int32, **op.settings() | plain
        )
        return sums.stored() * op.accumulator_scales()
    first, *others = (g.of(operand).real() for operand in op.operands)
    if isinstance(op, Quantize | Requantize):
        return first
    if isinstance(op, FixedBinary):
        return first.apply(FLOAT_FORMS[op.function], *others)
    if isinstance(op, Mean):
        return first.apply(Sum if isinstance(op, FixedSum) else Mean, axes=op.axes, keep_dims=op.keep_dims)
    return first.apply(type(op), *others, **op.settings() | {"clamp": _NO_CLAMP})


def _curve_slope(op: Linear | FixedBinary, g: Term) -> Term:
    """The slope of the piece that the curve's argument falls on. It is flat beyond its ends and the clamp."""
    width, (low, high) = (Curve.HIGH + 1 - Curve.LOW) // (Curve.KNOTS - 1), op.bounds
    heights = np.array(op.knots) / 2**Curve.KNOT_BITS
    middles = (heights[1:] + heights[:-1]) / 2
    rises = np.diff(heights) * ((middles >= low - 0.5) & (middles <= high + 0.5))
    slopes = g.of(np.pad(rises * op.output.q.scale / (width * op.curve_scale), 1))

    argument, bend = _unclamped(op, g), None
    if isinstance(op, Linear) and op.slopes:
        bend = g.of(1).where(argument > 0, np.array(op.slopes) / 2**Curve.SLOPE_BITS)
        argument = argument * bend
    piece = (argument * (1 / (width * op.curve_scale)) + (1 - Curve.LOW / width)).apply(
        Clamp, clamp=(0, Curve.KNOTS)
    )
    slope = slopes.take(piece.apply(Cast, element=np.int16), 0)
    return slope * bend if bend else slope
