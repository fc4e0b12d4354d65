"""Canonical forms of convolutions and matrix products."""

import numpy as np
from xdsl.ir import SSAValue

from irc_compiler.ir.core.types import Spec
from irc_compiler.ir.graph.base import Constant
from irc_compiler.ir.graph.linear import Conv2D, Dense, DepthwiseConv2D
from irc_compiler.ir.graph.products import MatMul
from irc_compiler.passes.graph.rewriting import Rewrite, rule, trial_op


@rule(DepthwiseConv2D)
def depthwise_of_one_channel(op: DepthwiseConv2D, rewrite: Rewrite) -> SSAValue | None:
    """depthwise_conv2d %x : 1x49x40x1, %w : 1x10x8x8   =>   conv2d %x, %w' : 8x10x8x1

    Every output channel reads the same window, which a convolution's kernel loads only once.
    """
    x, weights, *bias = op.operands
    constant = weights.owner
    if op.input.shape[3] != 1 or not isinstance(constant, Constant):
        return None
    array, quant = constant.array.transpose(3, 1, 2, 0), op.weights.quant
    spec = Spec.of(array.shape, quant.with_axis(Conv2D.channel_axis) if quant else array.dtype)
    moved = rewrite.rebuild(constant, output=spec, data=array.tobytes())
    return rewrite.add(Conv2D, x, moved, *bias, element=op.output.element, **op.settings())


@rule(MatMul)
def matmul_with_constant(op: MatMul, rewrite: Rewrite) -> SSAValue | None:
    """matmul %x, (constant : 8x3)   =>   dense %x, (constant : 3x8), whose weights kernels can pack"""
    x, constant = op.operands[0], op.operands[1].owner
    if not isinstance(constant, Constant) or any(extent > 1 for extent in constant.output.shape[:-2]):
        return None
    matrix = constant.array.reshape(constant.output.shape[-2:])
    matrix = matrix if op.transposed else matrix.T
    spec = constant.output.with_shape(matrix.shape)
    if not op.output.is_float and not _dense_rounds_alike(op, spec):
        return None
    weights = rewrite.rebuild(constant, output=spec, data=matrix.tobytes())
    product = rewrite.add(Dense, x, weights, element=op.output.element, clamp=op.clamp, rounding=op.rounding)
    return rewrite.reshaped(product, op.output.shape)


def _dense_rounds_alike(op: MatMul, weights: Spec) -> bool:
    if not weights.quant or weights.q.bits > 8:
        return False
    dense = trial_op(Dense, [op.input, weights], op.output, rounding=op.rounding)
    return bool(np.all(dense.rescale().multipliers == op.rescale().multipliers))


RULES = (depthwise_of_one_channel, matmul_with_constant)
