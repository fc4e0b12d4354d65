"""Converters for operators that trade blocks of pixels for depth or for batches."""

import math
from collections.abc import Callable
from functools import partial

from xdsl.ir import SSAValue

from irc_compiler.frontends.common.composite import pad, reshape, shape_of, sliced, transpose
from irc_compiler.frontends.common.layers import depth_to_space, space_to_depth
from irc_compiler.frontends.common.refusals import refuse_unless
from irc_compiler.frontends.tflite.node import Converter, Node
from irc_compiler.ir.core.types import spec_of


def _move_blocks(move: Callable[..., SSAValue], node: Node) -> SSAValue:
    size: int = node.options["block_size"]
    refuse_unless(len(shape_of(node.input())) == 4 and size >= 1, "expected rank 4 and a block of 1 or more")
    return move(node.b, node.input(), size, "nhwc")


def _block_and_margins(node: Node) -> tuple[list[int], list[int], list[int]]:
    """The block's extents, and what is added or cut before and after every axis."""
    block, margins = node.integers(1, "the block"), node.integers(2, "the margins")
    fits = block and len(margins) == 2 * len(block) == 2 * (len(shape_of(node.input())) - 2)
    refuse_unless(
        fits and min(block) >= 1 and min(margins) >= 0, "expected a block and margins for each spatial axis"
    )
    return block, [0, *margins[0::2], 0], [0, *margins[1::2], 0]


def _block_first(rank: int) -> list[int]:
    """From [batch, rows, block, ..., depth] to [block, ..., batch, rows, ..., depth]."""
    return [*range(2, 2 * rank + 1, 2), 0, *range(1, 2 * rank + 2, 2)]


def _space_to_batch(node: Node) -> SSAValue:
    """Pads with the zero point, as LiteRT does. The reference pads with a byte that it never sets."""
    block, before, after = _block_and_margins(node)
    x = pad(node.b, node.input(), before, after, "constant", spec_of(node.input()).zero_point)
    batch, *extents, depth = shape_of(x)
    counts = [extent // size for extent, size in zip(extents, block, strict=True)]
    x = reshape(node.b, x, [batch, *(n for pair in zip(counts, block, strict=True) for n in pair), depth])
    return reshape(
        node.b, transpose(node.b, x, _block_first(len(block))), [batch * math.prod(block), *counts, depth]
    )


def _batch_to_space(node: Node) -> SSAValue:
    block, before, after = _block_and_margins(node)
    (_, *counts, depth), order = shape_of(node.input()), _block_first(len(block))
    x = reshape(node.b, node.input(), [*block, -1, *counts, depth])
    x = transpose(node.b, x, [order.index(axis) for axis in range(len(order))])
    x = reshape(node.b, x, [-1, *(count * size for count, size in zip(counts, block, strict=True)), depth])
    return sliced(node.b, x, {i: slice(before[i], -after[i] or None) for i in range(len(before))})


CONVERTERS = {
    "BATCH_TO_SPACE_ND": Converter(_batch_to_space, inputs=(3, 3)),
    "DEPTH_TO_SPACE": Converter(partial(_move_blocks, depth_to_space), "DepthToSpaceOptions"),
    "SPACE_TO_BATCH_ND": Converter(_space_to_batch, inputs=(3, 3)),
    "SPACE_TO_DEPTH": Converter(partial(_move_blocks, space_to_depth), "SpaceToDepthOptions"),
}
