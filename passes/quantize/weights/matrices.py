"""Every linear op as one matrix product per group: [groups, rows, depth] @ [groups, depth, outputs].

A batch is one tensor's values in several runs, stacked on a new first axis.
"""

from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from irc_compiler.ir.core.types import Array
from irc_compiler.ir.graph.linear import Conv2D, Convolution, DepthwiseConv2D, Linear
from irc_compiler.ir.graph.products import ConvTranspose2D

_CHUNK_ELEMENTS = 1 << 23


def groups_of(op: Linear) -> int:
    if isinstance(op, DepthwiseConv2D):
        return op.input.shape[3]
    return op.groups if isinstance(op, Conv2D | ConvTranspose2D) else 1


def to_matrix(op: Linear, weights: Array) -> Array:
    """Depth runs over taps, and within a tap over the group's input channels."""
    by_output = np.moveaxis(weights, op.channel_axis, 0)
    return by_output.reshape(groups_of(op), op.channels // groups_of(op), -1).swapaxes(1, 2)


def from_matrix(op: Linear, matrix: Array) -> Array:
    others = [extent for axis, extent in enumerate(op.weights.shape) if axis != op.channel_axis]
    return np.moveaxis(matrix.swapaxes(1, 2).reshape(op.channels, *others), 0, op.channel_axis)


def patches(op: Linear, batch: Array) -> Iterator[Array]:
    """The input values that each output pixel reads, for a few runs at a time."""
    groups, depth = groups_of(op), op.weights.size // op.channels
    step = max(1, _CHUNK_ELEMENTS // (op.output.size // op.channels * groups * depth))
    for start in range(0, len(batch), step):
        x = batch[start : start + step].reshape(-1, *op.input.shape[1:])
        if isinstance(op, Convolution):
            windows = _windows(op, x)
        elif isinstance(op, ConvTranspose2D):
            windows = np.stack([_scattered(op, x, tap) for tap in np.ndindex(op.weights.shape[1:3])], axis=-2)
        else:
            windows = x
        by_group = np.moveaxis(windows.reshape(*windows.shape[:-1], groups, -1), -2, 0)
        yield np.ascontiguousarray(by_group).reshape(groups, -1, depth)


def _windows(op: Convolution, x: Array) -> Array:
    """A view as [batch, rows, columns, taps down, taps along, channels]."""
    down, along = op.sweeps
    padded = np.pad(x, [(0, 0), (down.before, down.after), (along.before, along.after), (0, 0)])
    spans = np.moveaxis(sliding_window_view(padded, (down.span, along.span), axis=(1, 2)), 3, -1)
    return spans[:, :: down.stride, :: along.stride, :: down.dilation, :: along.dilation]


def _scattered(op: ConvTranspose2D, x: Array, tap: tuple[int, ...]) -> Array:
    """The input pixel that one tap brings to each output pixel, or zero."""
    for axis in (0, 1):
        reach = np.arange(op.output.shape[1 + axis]) + op.pads[axis] - tap[axis] * op.dilations[axis]
        source, remainder = np.divmod(reach, op.strides[axis])
        real = (remainder == 0) & (source >= 0) & (source < x.shape[1 + axis])
        x = x.take(source, 1 + axis, mode="clip") * real.reshape(-1, *(1,) * (2 - axis))
    return x


def weighted_sums(op: Linear, batch: Array, weights: Array) -> Array:
    """`Linear.accumulate` for a batch, and in float32, which is several times as fast."""
    matrix = to_matrix(op, weights)
    sums = np.concatenate([(rows @ matrix).swapaxes(0, 1) for rows in patches(op, batch)])
    return sums.reshape(len(batch), *op.output.shape)
