"""Elementwise operators and matrix products. Operands take the type that the result is declared with."""

import math

import numpy as np
from xdsl.ir import SSAValue

from irc_compiler.frontends.common import composite
from irc_compiler.frontends.common.composite import shape_of, whole_axis
from irc_compiler.frontends.common.refusals import refuse_unless
from irc_compiler.frontends.tte.context import Context, converts
from irc_compiler.frontends.tte.graph import Node
from irc_compiler.frontends.tte.quantized import clamp_mask
from irc_compiler.ir.core.types import spec_of
from irc_compiler.ir.graph.base import GraphOp
from irc_compiler.ir.graph.elementwise import Add, Clamp, Mul, Sub
from irc_compiler.ir.graph.functions import LIBRARY, Abs, Div, Neg
from irc_compiler.ir.graph.linear import Dense
from irc_compiler.ir.graph.logic import And, Less, LessEqual, Select
from irc_compiler.ir.graph.products import MatMul

_UNARY: dict[str, type[GraphOp]] = {"negative": Neg, "exp": LIBRARY["exp"], "abs": Abs}
_BINARY: dict[str, type[GraphOp]] = {"add": Add, "subtract": Sub, "multiply": Mul, "divide": Div}


def _operands(c: Context, node: Node) -> list[SSAValue]:
    return [c.operand(tensor, node.output.spec.dtype) for tensor in node.inputs]


@converts(*_UNARY, inputs=1)
def _unary(c: Context, node: Node) -> SSAValue:
    return c.elementwise(_UNARY[node.type], *_operands(c, node))


@converts(*_BINARY, inputs=2)
def _binary(c: Context, node: Node) -> SSAValue:
    if node.type == "multiply" and node.output.spec.dtype == bool:
        return clamp_mask(c, node) or c.elementwise(And, *_operands(c, node))
    return c.elementwise(_BINARY[node.type], *_operands(c, node))


@converts("less", "less_equal", "greater", "greater_equal", inputs=2)
def _compare(c: Context, node: Node) -> SSAValue:
    dtype = np.result_type(*(spec_of(c.stored(tensor)).dtype for tensor in node.inputs))
    tensors = node.inputs if node.type.startswith("less") else node.inputs[::-1]
    kind = LessEqual if node.type.endswith("equal") else Less
    return c.elementwise(kind, *(c.operand(tensor, dtype) for tensor in tensors), element=bool)


@converts("where", inputs=3)
def _where(c: Context, node: Node) -> SSAValue:
    condition, dtype = c.operand(node.inputs[0], np.dtype(bool)), node.output.spec.dtype
    return c.elementwise(Select, condition, *(c.operand(x, dtype) for x in node.inputs[1:]), element=dtype)


@converts("cast", inputs=1)
@converts("cast_like", inputs=2)
def _cast(c: Context, node: Node) -> SSAValue:
    return c.operand(node.inputs[0], node.output.spec.dtype)


@converts("zeros", "ones", inputs=0)
@converts("zeros_like", "ones_like", inputs=1)
def _fill(c: Context, node: Node) -> SSAValue:
    spec = node.output.spec
    return c.broadcast(c.b.constant(np.array(node.type.startswith("ones"), spec.dtype)), spec.shape)


@converts("nn.relu", "clip", inputs=1)
def _clip(c: Context, node: Node) -> SSAValue:
    x = c.operand(node.inputs[0])
    low, high = (
        node.number("a_min", 0 if node.type == "nn.relu" else -math.inf),
        node.number("a_max", math.inf),
    )
    bounds = (low, high) if spec_of(x).is_float else tuple(np.trunc([low, high]).tolist())
    return c.elementwise(Clamp, x, clamp=bounds)


@converts("nn.bias_add", inputs=2)
def _bias_add(c: Context, node: Node) -> SSAValue:
    x, bias = _operands(c, node)
    rank = spec_of(x).rank
    following = rank - 1 - whole_axis(node.integer("axis", 1), rank)
    return c.elementwise(Add, x, c.reshape(bias, [spec_of(bias).size, *[1] * following]))


@converts("nn.dense", inputs=2)
def _dense(c: Context, node: Node) -> SSAValue:
    x, w = _operands(c, node)
    if spec_of(x).is_float and node.inputs[1].kind != "activation":
        return c.b.add(Dense, x, w)
    return c.b.add(MatMul, x, w, transposed=True)


@converts("nn.matmul", inputs=2)
def _matmul(c: Context, node: Node) -> SSAValue:
    x, y = _operands(c, node)
    refuse_unless(min(len(shape_of(x)), len(shape_of(y))) >= 2, "the operands must have rank 2 or more")
    x = composite.move_axis(c.b, x, -1, -2) if node.integer("transpose_a", 0) else x
    return c.b.add(MatMul, x, y, transposed=bool(node.integer("transpose_b", 0)))
