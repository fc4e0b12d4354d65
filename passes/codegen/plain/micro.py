"""Kernels for the ops of `ir.graph.micro`."""

import numpy as np

from irc_compiler.ir.graph.micro import (
    MicroDiv,
    MicroL2Normalize,
    MicroLogSoftmax,
    MicroPRelu,
    MicroRsqrt,
    MicroSquaredDifference,
)
from irc_compiler.ir.loop.types import I32, I64, INDEX
from irc_compiler.ir.loop.values import Index, Pointer, Value
from irc_compiler.ir.numerics.fixed_functions import ONE
from irc_compiler.ir.numerics.fixed_rows import inverse_square_root, logarithm
from irc_compiler.passes.codegen.epilogue.requantize import (
    centred,
    clamp,
    doubling_high_mul,
    multiply_by_quantized,
    rounding_shift_right,
    saturated,
    tflite_product,
)
from irc_compiler.passes.codegen.kernel import Frame
from irc_compiler.passes.codegen.plain.elementwise import MapKernel, tabulated
from irc_compiler.passes.codegen.plain.rowwise import LastAxisKernel


class MicroPReluKernel(MapKernel[MicroPRelu]):
    name = "micro_prelu"
    implements = MicroPRelu

    def compute(self, frame: Frame, values: list[Value], channel: Index) -> Value:
        (x, slope), (above, below) = centred(self.op, values), self.op.multipliers()
        sloped = multiply_by_quantized(x * slope, *below)
        return saturated(self.op, frame.b.select(x < 0, sloped, multiply_by_quantized(x, *above)))


class MicroSquaredDifferenceKernel(MapKernel[MicroSquaredDifference]):
    name = "micro_squared_difference"
    implements = MicroSquaredDifference

    def compute(self, frame: Frame, values: list[Value], channel: Index) -> Value:
        op, (*firsts, last) = self.op, self.op.multipliers()
        pairs = zip(centred(op, values), firsts, strict=True)
        a, b = (multiply_by_quantized(x << op.left_shift, *multiplier) for x, multiplier in pairs)
        return saturated(op, multiply_by_quantized((a - b) * (a - b), *last))


class MicroDivKernel(MapKernel[MicroDiv]):
    name = "micro_div"
    implements = MicroDiv
    takes_vectors = False

    def compute(self, frame: Frame, values: list[Value], channel: Index) -> Value:
        op, select = self.op, frame.b.select
        a, b = centred(op, values)
        (inverses, exponents), (mantissa, shift) = op.reciprocals(), op.multiplier()
        a, magnitude = select(b < 0, -a, a), select(b < 0, -b, b).to(INDEX)
        headrooms = frame.constant("headrooms", op.headrooms().astype(np.int8))
        headroom = headrooms[(a ^ (a >> 31)).to(INDEX)].to(I32)
        inverse = frame.constant("reciprocals", inverses.astype(np.int32))[magnitude]
        exponent = frame.constant("exponents", exponents.astype(np.int8))[magnitude].to(I32)
        quotient = doubling_high_mul(doubling_high_mul(a << headroom, inverse), mantissa).to(I64)
        count = clamp(exponent + headroom - shift, 0, op.LONGEST_SHIFT).to(I64)
        size = ((select(quotient < 0, -quotient, quotient) << 1 >> count) + 1 >> 1).min(256)
        return saturated(op, select(quotient < 0, -size, size).to(I32))


class MicroRsqrtKernel(MapKernel[MicroRsqrt]):
    """On int8 it is a table."""

    name = "micro_rsqrt"
    implements = MicroRsqrt
    takes_vectors = False

    def compute(self, frame: Frame, values: list[Value], channel: Index) -> Value:
        b, op = frame.b, self.op
        if op.input.dtype == np.int8:
            return tabulated(frame, op)[values[0].to(INDEX) + 128]
        (x,) = centred(op, values)
        mantissa, exponent = (part.to(I32) for part in inverse_square_root(x.max(0).to(I64), b.select))
        roots = doubling_high_mul(b.const(1, I32) << op.FRACTION_BITS - exponent, mantissa)
        return saturated(op, b.select(x > 0, multiply_by_quantized(roots, *op.multiplier()), 1 << 16))


class MicroL2NormalizeKernel(LastAxisKernel[MicroL2Normalize]):
    name = "micro_l2_normalize"
    implements = MicroL2Normalize

    def emit_row(self, frame: Frame, x: Pointer, y: Pointer) -> None:
        b, op = frame.b, self.op

        def square(i: Index) -> Value:
            (value,) = centred(op, [x[i]])
            return value * value

        total = self.total(b, square).min(ONE)
        mantissa, exponent = (part.to(I32) for part in inverse_square_root(total, b.select))
        left, right = (op.FRACTION_BITS - exponent).max(0), (exponent - op.FRACTION_BITS).max(0)
        for i in b.loop(self.length):
            (value,) = centred(op, [x[i]])
            y[i] = saturated(op, tflite_product(value, mantissa, left, right)).to(y.element)


class MicroLogSoftmaxKernel(LastAxisKernel[MicroLogSoftmax]):
    name = "micro_log_softmax"
    implements = MicroLogSoftmax

    def emit_row(self, frame: Frame, x: Pointer, y: Pointer) -> None:
        b, op = frame.b, self.op
        differences, terms = (
            frame.constant(name, table.astype(np.int32))
            for name, table in zip(("differences", "exponentials"), op.tables(), strict=True)
        )
        largest = self.largest(b, x).to(INDEX)
        total = self.total(b, lambda i: terms[largest - x[i].to(INDEX)])
        subtracted = logarithm(total.min(ONE), b.select).to(I32)
        for i in b.loop(self.length):
            steps = rounding_shift_right(differences[largest - x[i].to(INDEX)] - subtracted, op.DROPPED_BITS)
            y[i] = saturated(op, steps).to(y.element)
