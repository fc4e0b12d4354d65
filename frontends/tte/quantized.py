"""The int8 layers.

The graph gives each layer an unclamped result, which a truncation and a mask then read. Those two become
one int8 op and a `within_clamp` of it. The wide result is built too, and is dropped if nothing else reads it.

Zero points and scales belong to the layers here, and not to the tensors. So a convolution's input and
result have the scale 1, which leaves its float32 multipliers exact, and casts change the quantiser between.
"""

import math
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from irc_compiler.frontends.common.composite import shape_of
from irc_compiler.frontends.common.refusals import refuse_unless
from irc_compiler.frontends.tte.context import Context, converts
from irc_compiler.frontends.tte.convolutions import FLOAT, convolve
from irc_compiler.frontends.tte.graph import Node, Tensor
from irc_compiler.frontends.tte.reductions import reduce_along, reduced_axes
from irc_compiler.ir.core.types import Array, Quant, spec_of
from irc_compiler.ir.graph.base import GraphOp
from irc_compiler.ir.graph.convert import Dequantize, Quantize
from irc_compiler.ir.graph.elementwise import Add, Clamp, Mul
from irc_compiler.ir.graph.masks import WithinClamp
from irc_compiler.ir.graph.reduce import Mean
from irc_compiler.ir.graph.shape import Transpose

CONVOLUTION, ADDITION = LAYERS = ("nn.mcuconv2d", "nn.mcuadd")
_ROUNDING = "half_away"
_INT8, _INT32 = np.dtype(np.int8), np.dtype(np.int32)
_INT8_RANGE = (-128, 127)
_LONGEST_INTEGER_MEAN = 8192
_TIE_BREAKER = 1 + 2.0**-22
"""Outweighs the error of 1 / count in float32, so that a tie rounds away. Up to the count above, it moves
no other mean across a half."""


def _quantized(c: Context, tensor: Tensor, scale: float, zero_point: float) -> SSAValue:
    x = c.stored(tensor)
    refuse_unless(spec_of(x).dtype == _INT8, f"{tensor.name!r} must be int8, or go through nn.mcutruncate")
    return c.cast(x, Quant.per_tensor(scale, int(zero_point)))


def multipliers(c: Context, node: Node) -> Array:
    """A convolution's, one for each output channel."""
    found, channels = c.array(node.inputs[5]).astype(FLOAT).reshape(-1), node.inputs[1].spec.shape[:1]
    refuse_unless(found.shape in ((1,), channels), f"expected a scale for each channel, found {found.size}")
    return np.broadcast_to(found, channels)


def _convolution(c: Context, node: Node, **settings: Any) -> SSAValue:
    x, w, bias, zero_x, _, _ = node.inputs
    refuse_unless(w.spec.dtype == _INT8, f"the weights must be int8, found {w.spec.dtype}")
    if w.name in c.values:
        weights = c.values[w.name]
    else:
        weights = c.b.constant(c.array(w), Quant.per_axis(multipliers(c, node), 0))
    biases = c.reshape(c.operand(bias, _INT32), [bias.spec.size])
    return convolve(c, node, _quantized(c, x, 1, c.scalar(zero_x)), weights, biases, **settings)


def _addends(c: Context, node: Node) -> list[SSAValue]:
    x1, x2, z1, z2, s1, s2 = node.inputs[:6]
    return [_quantized(c, x, c.scalar(s), c.scalar(z)) for x, s, z in ((x1, s1, z1), (x2, s2, z2))]


def _result_type(c: Context, node: Node, bits: int) -> Quant:
    if node.type == CONVOLUTION:
        return Quant.per_tensor(1, int(c.scalar(node.inputs[4])), bits)
    return Quant.per_tensor(c.scalar(node.inputs[7]), int(c.scalar(node.inputs[6])), bits)


@converts(CONVOLUTION, inputs=6)
def _wide_convolution(c: Context, node: Node) -> SSAValue:
    sums = c.cast(_convolution(c, node, element=_INT32), FLOAT)
    real = c.b.add(Mul, sums, c.b.constant(multipliers(c, node)))
    return c.channels_first(c.b.add(Quantize, real, element=_result_type(c, node, 32), rounding=_ROUNDING))


@converts(ADDITION, inputs=8)
def _wide_addition(c: Context, node: Node) -> SSAValue:
    real = c.elementwise(Add, *(c.elementwise(Dequantize, x, element=FLOAT) for x in _addends(c, node)))
    return c.elementwise(Quantize, real, element=_result_type(c, node, 32), rounding=_ROUNDING)


def _clamped(c: Context, layer: Node, low: float, high: float) -> SSAValue:
    key = (layer.output.name, low, high)
    if key not in c.clamped:
        settings: dict[str, Any] = {"element": _result_type(c, layer, 8), "rounding": _ROUNDING}
        if (low, high) != _INT8_RANGE:
            settings["clamp"] = (low, high)
        reader, c.b.layer = c.b.layer, layer.name
        if layer.type == CONVOLUTION:
            c.clamped[key] = c.channels_first(_convolution(c, layer, **settings))
        else:
            c.clamped[key] = c.elementwise(Add, *_addends(c, layer), **settings)
        c.b.layer = reader
    return c.clamped[key]


def _are_int8_bounds(low: float, high: float) -> bool:
    return _INT8_RANGE[0] <= low <= high <= _INT8_RANGE[1] and low.is_integer() and high.is_integer()


@converts("nn.mcutruncate", inputs=1)
def _truncate(c: Context, node: Node) -> SSAValue:
    low, high = float(node.number("min", _INT8_RANGE[0])), float(node.number("max", _INT8_RANGE[1]))
    refuse_unless(_are_int8_bounds(low, high), f"{low:g}..{high:g} is no range of int8 values")
    if layer := c.graph.producer(node.inputs[0], *LAYERS):
        return _clamped(c, layer, low, high)
    return c.cast(c.elementwise(Clamp, c.operand(node.inputs[0]), clamp=(low, high)), _INT8)


def clamp_mask(c: Context, conjunction: Node) -> SSAValue | None:
    """(cast(layer) >= low) AND (cast(layer) <= high) as a `within_clamp`, if that is what the node is."""
    bounds: dict[str, float] = {}
    layers = []
    for tensor in conjunction.inputs:
        test = c.graph.producer(tensor, "greater_equal", "less_equal")
        if not test or test.inputs[1].kind != "constant" or test.inputs[1].spec.size != 1:
            return None
        bounds[test.type], tested = c.scalar(test.inputs[1]), test.inputs[0]
        if (cast := c.graph.producer(tested, "cast", "cast_like")) and cast.output.spec.is_float:
            tested = cast.inputs[0]
        layers.append(c.graph.producer(tested, *LAYERS))
    layer, other = layers
    if not layer or layer is not other or len(bounds) != 2:
        return None
    low, high = bounds["greater_equal"], bounds["less_equal"]
    if not _are_int8_bounds(low, high):
        return None
    clamped = _clamped(c, layer, low, high)
    move = clamped.owner if isinstance(clamped.owner, Transpose) else None
    op = (move.operands[0] if move else clamped).owner
    assert isinstance(op, GraphOp)
    keep = c.b.add(WithinClamp, op.result, *op.operands, element=bool)
    return c.permute(keep, move.permutation) if move else keep


@converts("mcumean", inputs=1)
def _mean(c: Context, node: Node) -> SSAValue:
    x, axes, raw = node.inputs[0], reduced_axes(node), Quant.per_tensor(1)
    count, keep = math.prod(shape_of(c.stored(x))[axis] for axis in axes), bool(node.integer("keepdims", 0))
    if count > _LONGEST_INTEGER_MEAN:
        mean = reduce_along(c, Mean, c.operand(x, FLOAT), axes, keep)
        return c.elementwise(Quantize, mean, element=raw, rounding=_ROUNDING)
    scale = 1 if count.bit_count() == 1 else _TIE_BREAKER
    return reduce_along(c, Mean, _quantized(c, x, scale, 0), axes, keep, element=raw, rounding=_ROUNDING)
