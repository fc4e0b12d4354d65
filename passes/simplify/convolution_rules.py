"""Canonical forms of convolutions."""

from xdsl.ir import SSAValue

from irc_compiler.ir.graph.base import Constant
from irc_compiler.ir.graph.linear import Conv2D, DepthwiseConv2D
from irc_compiler.ir.types import Spec
from irc_compiler.passes.rewriting import Rewrite, rule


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


RULES = (depthwise_of_one_channel,)
