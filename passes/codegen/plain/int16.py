"""The activations in `ir.graph.int16`, and leaky ReLU, for which a whole table would be too large."""

import numpy as np

from irc_compiler.ir.graph.elementwise import LeakyRelu
from irc_compiler.ir.graph.int16 import (
    HIGH,
    LOW,
    Int16Sigmoid,
    Int16Softmax,
    SigmoidTable,
    exponential_knots,
    logistic_knots,
    reciprocal_knots,
)
from irc_compiler.ir.loop.types import I32, INDEX
from irc_compiler.ir.loop.values import Index, Pointer, Value
from irc_compiler.passes.codegen.epilogue.requantize import centred, clamp, multiply_by_quantized, saturated
from irc_compiler.passes.codegen.kernel import Frame
from irc_compiler.passes.codegen.plain.elementwise import MapKernel
from irc_compiler.passes.codegen.plain.rowwise import LastAxisKernel, normalized

_LEAST_INT32 = -(1 << 31)


def _neighbours(knots: Pointer, piece: Value) -> tuple[Value, Value]:
    at = knots + piece.to(INDEX)
    return at[0].to(I32), at[1].to(I32)


def _interpolated(knots: Pointer, x: Value) -> Value:
    x = clamp(x, LOW, HIGH)
    before, after = _neighbours(knots, (x >> 7) + 256)
    return before + (((after - before) * (x & 127) + 64) >> 7)


def sigmoid(frame: Frame, table: SigmoidTable, x: Value) -> Value:
    b, bits = frame.b, table.fraction_bits
    magnitude = x.max(-x)
    piece, fraction = magnitude >> bits, magnitude & (1 << bits) - 1
    before, after = _neighbours(frame.constant("knots", logistic_knots().astype(np.uint16)), piece.min(254))
    value = b.select(piece < 255, (before << bits) + fraction * (after - before), table.saturated)
    positive, negative, dropped = table.finish
    return b.select(x < 0, negative - value, value + positive) >> dropped


class Int16LeakyReluKernel(MapKernel[LeakyRelu]):
    name = "int16_leaky_relu"
    implements = LeakyRelu

    def fits(self) -> bool:
        return self.op.is_fixed_point and self.op.input.dtype.itemsize == 2

    def compute(self, frame: Frame, values: list[Value], channel: Index) -> Value:
        op = self.op
        (x,) = centred(op, values)
        above, below = (multiply_by_quantized(x, *multiplier) for multiplier in op.multipliers())
        return saturated(op, frame.b.select(x >= 0, above, below))


class Int16SigmoidKernel(MapKernel[Int16Sigmoid]):
    name = "int16_sigmoid"
    implements = Int16Sigmoid
    takes_vectors = False

    def compute(self, frame: Frame, values: list[Value], channel: Index) -> Value:
        factor, shift = self.op.multiplier()
        x = (values[0].to(I32) * factor + (1 << shift >> 1)) >> shift
        if factor * LOW <= _LEAST_INT32:  # that value has no magnitude, and its neighbour saturates too
            x = x.max(_LEAST_INT32 + 1)
        return sigmoid(frame, SigmoidTable(self.op.function), x)


class Int16SoftmaxKernel(LastAxisKernel[Int16Softmax]):
    name = "int16_softmax"
    implements = Int16Softmax

    def emit_row(self, frame: Frame, x: Pointer, y: Pointer) -> None:
        b = frame.b
        exponentials = frame.constant("exponentials", exponential_knots().astype(np.int16))
        reciprocals = frame.constant("reciprocals", reciprocal_knots().astype(np.int16))
        largest, total = self.largest(b, x).to(I32), b.var(b.const(0, I32), "sum")
        for i in b.loop(self.length):
            distance = multiply_by_quantized(x[i].to(I32) - largest, *self.op.multiplier())
            term = _interpolated(exponentials, distance + HIGH)
            y[i] = term.to(y.element)
            total.add(term)
        mantissa, moved = normalized(total.get())
        reciprocal = _interpolated(reciprocals, (((mantissa >> 13) + 1) >> 1) - 3 * 32768)
        for i in b.loop(self.length):
            halves = (y[i].to(I32) * reciprocal) >> 29 - moved
            y[i] = clamp((halves + 1) >> 1, 0, HIGH).to(y.element)
