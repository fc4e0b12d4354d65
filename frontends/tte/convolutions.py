"""Float convolutions, forward and backward, and the geometry that they share with the int8 one."""

from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from irc_compiler.frontends.common.composite import shape_of
from irc_compiler.frontends.common.refusals import refuse_unless
from irc_compiler.frontends.tte.context import Context, converts
from irc_compiler.frontends.tte.graph import Node
from irc_compiler.ir.graph.channels_first import TO_CHANNELS_LAST
from irc_compiler.ir.graph.gradients import InputGradient
from irc_compiler.ir.graph.linear import Conv2D, DepthwiseConv2D
from irc_compiler.passes.graph.layout.convert import OIHW_TO_IHWO

FLOAT = np.dtype(np.float32)


def _pair(node: Node, name: str, default: int) -> tuple[int, ...]:
    given = node.integers(name, (default,))
    refuse_unless(len(given) in (1, 2), f"{name!r} takes one or two integers")
    return (given * 2)[:2]


def _geometry(node: Node, kernel_layout: str) -> dict[str, Any]:
    for name, wanted in (("data_layout", "NCHW"), ("out_layout", "NCHW"), ("kernel_layout", kernel_layout)):
        found = node.attrs.get(name) or wanted
        refuse_unless(found == wanted, f"{name!r} must be {wanted}, found {found}")
    refuse_unless(
        all(tensor.spec.rank == 4 for tensor in node.inputs[:2]), "input and weights must have rank 4"
    )
    pads = node.integers("padding", (0,))
    refuse_unless(len(pads) in (1, 2, 4), "'padding' takes one, two or four integers")
    return {
        "strides": _pair(node, "strides", 1),
        "dilations": _pair(node, "dilation", 1),
        "pads": (pads * 4)[:4],
    }


def is_depthwise(node: Node) -> bool:
    return node.integer("groups", 1) > 1 and node.inputs[1].spec.shape[1:2] == (1,)


def weight_order(node: Node) -> tuple[int, ...]:
    """From OIHW to the layout that the node's op reads."""
    return OIHW_TO_IHWO if is_depthwise(node) else TO_CHANNELS_LAST


def convolve(c: Context, node: Node, x: SSAValue, w: SSAValue, *bias: SSAValue, **settings: Any) -> SSAValue:
    """From NCHW and OIHW, to NHWC."""
    settings |= _geometry(node, "OIHW")
    operands, groups = (
        (c.channels_last(x), c.permute(w, weight_order(node)), *bias),
        node.integer("groups", 1),
    )
    if not is_depthwise(node):
        return c.b.add(Conv2D, *operands, groups=groups, **settings)
    refuse_unless(groups == shape_of(x)[1], f"the weights expect {groups} channels, found {shape_of(x)[1]}")
    return c.b.add(DepthwiseConv2D, *operands, **settings)


@converts("nn.conv2d", inputs=2)
def _conv2d(c: Context, node: Node) -> SSAValue:
    x, w = (c.operand(tensor, FLOAT) for tensor in node.inputs)
    return c.cast(c.channels_first(convolve(c, node, x, w)), node.output.spec.dtype)


@converts("nn.conv2d_transpose", inputs=2)
def _conv2d_transpose(c: Context, node: Node) -> SSAValue:
    geometry, groups = _geometry(node, "IOHW"), node.integer("groups", 1)
    g, w = (c.operand(tensor, FLOAT) for tensor in node.inputs)
    (batch, _, *extents), (_, depth, *taps) = shape_of(g), shape_of(w)
    pads, size = list(geometry["pads"]), []
    for axis, extra in enumerate(_pair(node, "output_padding", 0)):
        stride, span = geometry["strides"][axis], (taps[axis] - 1) * geometry["dilations"][axis] + 1
        refuse_unless(0 <= extra < stride + pads[2 + axis], "'output_padding' reaches beyond the last window")
        size.append((extents[axis] - 1) * stride + span - pads[axis] - pads[2 + axis] + extra)
        pads[2 + axis] -= max(extra - stride + 1, 0)  # or the forward convolution would have another window
    settings = {"depthwise": True} if is_depthwise(node) else {"groups": groups}
    operands, shape = (c.channels_last(g), c.permute(w, weight_order(node))), (batch, *size, depth * groups)
    result = c.b.add(InputGradient, *operands, shape=shape, **(geometry | {"pads": pads} | settings))
    return c.cast(c.channels_first(result), node.output.spec.dtype)
