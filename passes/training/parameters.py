"""Turning the constants that learn into state."""

from dataclasses import dataclass, replace

import numpy as np
from xdsl.builder import Builder
from xdsl.ir import SSAValue
from xdsl.rewriter import InsertPoint

from irc_compiler.ir.errors import OpError
from irc_compiler.ir.graph.base import constant_of
from irc_compiler.ir.graph.builder import GraphBuilder
from irc_compiler.ir.graph.linear import Linear
from irc_compiler.ir.graph.shape import Concat
from irc_compiler.ir.types import DType, Quant
from irc_compiler.passes.training.spec import Layer


@dataclass(frozen=True)
class Parameter:
    key: str
    op: Linear
    index: int
    """Of the op's operand: 1 for the weights and 2 for the bias."""
    state: SSAValue


def make_learnable(layer: Layer) -> list[Parameter]:
    """Each layer gets state of its own, even where layers shared a constant."""
    op, made = layer.op, []
    b = GraphBuilder(Builder(InsertPoint.before(op)), op.layer)
    if op.input.dtype == np.float64:
        raise OpError(op, "float64 layers cannot learn; convert the model to float32")
    if layer.channels:
        made.append(_weights(b, op, f"{layer.name}.weight", layer.channels))
    if layer.bias:
        key, first = f"{layer.name}.bias", op.constant_bias()
        if first is None:
            raise OpError(op, "its bias is computed, so it cannot learn")
        op.operands = [*op.operands[:2], b.state(key, first)]
        made.append(Parameter(key, op, 2, op.operands[2]))
    return made


def _weights(b: GraphBuilder, op: Linear, key: str, channels: int) -> Parameter:
    """Packed and table weights become int8 of the same scale, as an update may reach any value."""
    array, quant, axis = constant_of(op.operands[1]), op.weights.quant, op.weights.rank - 1
    assert array is not None
    if quant and not quant.signed:
        shift = 1 << quant.bits - 1
        array = array.astype(np.int32) - shift
        quant = replace(
            quant, zero_points=tuple(z - shift for z in quant.zero_points), limits=None, signed=True
        )
    if quant and quant.bits < 8:
        quant = replace(quant, bits=8, limits=None)
    op.table_bits = 0

    def element(part: slice) -> Quant | DType:
        if quant and quant.axis == axis:
            return replace(quant, scales=quant.scales[part], zero_points=quant.zero_points[part])
        return quant or op.weights.dtype

    weights = state = b.state(key, array[..., :channels], element(slice(channels)))
    if channels < array.shape[axis]:
        frozen = b.constant(array[..., channels:], element(slice(channels, None)))
        weights = b.add(Concat, state, frozen, axis=axis, element=element(slice(None)))
    op.operands[1] = weights
    return Parameter(key, op, 1, state)
