"""Sums of ciphertexts with clear weights: reductions, matrix products and convolutions."""

from collections.abc import Callable, Sequence

import numpy as np

from irc_compiler.fhe import wires
from irc_compiler.fhe.values import (
    Line,
    Operand,
    Value,
    moved,
)
from irc_compiler.fhe.wires import Inexpressible, Wire, places
from irc_compiler.ir.core.types import Array
from irc_compiler.ir.graph.linear import Linear
from irc_compiler.ir.graph.products import MatMul
from irc_compiler.ir.graph.reduce import Mean, Sum
from irc_compiler.ir.graph.window import Windowed


def clear_wire(operand: Operand, zero_point: int = 0) -> Wire | None:
    """The operand less its zero point, if a ciphertext may be multiplied by that."""
    if isinstance(operand, np.ndarray):
        return wires.constant(operand.astype(np.float64) - zero_point)
    if isinstance(operand, Line) and not operand.wire.encrypted:
        unchanged = (operand.scale == 1).all() and (operand.offset == zero_point).all()
        return operand.split[0] if unchanged else None
    return None


def summed(op: Sum | Mean, x: Value) -> Line:
    (wire, offset), shape = x.split, op.output.shape or (1,)
    totals = wires.reshaped(wires.summed(wire, op.axes) if op.axes else wire, shape)
    return Line.of(totals, (offset - op.input.zero_point).sum(op.axes).reshape(shape))


def matrix_product(op: MatMul, operands: Sequence[Operand]) -> Line:
    left, right = operands
    if op.transposed:
        order = (*range(op.inputs[1].rank - 2), op.inputs[1].rank - 1, op.inputs[1].rank - 2)
        indices = places(op.inputs[1].shape).transpose(order)
        right = right.transpose(order) if isinstance(right, np.ndarray) else moved(right, indices)
    for side, (secret, weights) in enumerate(((left, right), (right, left))):
        clear = clear_wire(weights, op.inputs[1 - side].zero_point)
        if clear is None or isinstance(secret, np.ndarray):
            continue
        wire, offset = secret.split
        offset = offset - op.inputs[side].zero_point
        if clear.kind != "constant":  # an offset times an input is no constant
            wire, offset = wires.shifted(wire, offset), np.zeros(offset.shape)
        if side:
            return Line.of(wires.matmul(clear, wire), clear.low @ offset)
        return Line.of(wires.matmul(wire, clear), offset @ clear.low)
    raise Inexpressible(
        "one factor must be a constant, or an input that is left clear and used as it is; "
        "or multiply elementwise and sum, at one look-up for each product"
    )


Sums = Callable[[Array, Array], Array]
"""The largest sums for inputs between the first array and the second. Swapped, they give the smallest."""


def weighted_sums(op: Linear, weights: Array, low: Array, high: Array) -> Array:
    return op.accumulate(high, np.maximum(weights, 0)) + op.accumulate(low, np.minimum(weights, 0))


def window_sums(op: Windowed, low: Array, high: Array) -> Array:
    return np.asarray(sum(under for _, _, under in op.taps(high, 0)))


def convolution(op: Windowed, x: Value, zero_point: int, filters: Array, largest: Sums) -> Line:
    """Of x less its zero point, with OHWI filters. Concrete's convolution has its channels first."""
    wire, offset = x.split
    top, left, bottom, right = op.pads
    source = wires.padded(
        wires.transposed(wires.encrypted(wire), (0, 3, 1, 2)), [(0, 0), (0, 0), (top, bottom), (left, right)]
    )
    low, high = (
        largest(*ends).transpose(0, 3, 1, 2) for ends in ((wire.high, wire.low), (wire.low, wire.high))
    )
    geometry = {"strides": op.strides, "dilations": op.dilations, "group": wire.shape[3] // filters.shape[3]}
    sums = Wire(
        "conv2d", (source, wires.constant(filters.transpose(0, 3, 1, 2))), low, high, attributes=geometry
    )
    return Line.of(wires.transposed(sums, (0, 2, 3, 1)), largest(offset - zero_point, offset - zero_point))
