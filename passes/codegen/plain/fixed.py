"""The integer forms in `ir.graph.fixed`."""

from irc_compiler.ir.graph.fixed import FixedBinary, FixedLogSoftmax, FixedNormalize, FixedRowwise
from irc_compiler.ir.loop.builder import FunctionBuilder
from irc_compiler.ir.loop.types import I32, I64, INDEX
from irc_compiler.ir.loop.values import Index, Pointer, Value
from irc_compiler.passes.codegen.epilogue.requantize import centred, clamp, saturated
from irc_compiler.passes.codegen.epilogue.steps import Place, rescaling_steps, run_steps
from irc_compiler.passes.codegen.kernel import Frame, stored_type
from irc_compiler.passes.codegen.plain.elementwise import MapKernel
from irc_compiler.passes.codegen.plain.rowwise import LastAxisKernel


class FixedBinaryKernel(MapKernel[FixedBinary]):
    name = "fixed_binary"
    implements = FixedBinary
    takes_vectors = False

    def compute(self, frame: Frame, values: list[Value], channel: Index) -> Value:
        op = self.op
        x, y = centred(op, values)
        narrowed = clamp(self._exact(frame.b, x, y) >> op.DROPPED_BITS, -op.LARGEST, op.LARGEST)
        return run_steps(rescaling_steps(op.rescale()), narrowed.to(I32), Place(frame))

    def _exact(self, b: FunctionBuilder, x: Value, y: Value) -> Value:
        function, (first, second, product, quotient) = self.op.function, self.op.multipliers()
        if function == "mul":
            return (x * y).to(I64) * product
        if function == "prelu":
            return b.select(x > 0, x.to(I64) * first, (x * y).to(I64) * product)
        if function == "div":
            half_steps = (y.max(-y) * 2).max(1).to(I64)
            return b.select(y < 0, -x, x).to(I64) * (b.const(2 * quotient, I64) / half_steps)
        kind = {"minimum": "min", "maximum": "max"}.get(function, function)
        return b.apply(kind, x.to(I64) * first, y.to(I64) * second)


def _stored(op: FixedRowwise, fractions: Value) -> Value:
    steps = (fractions + (1 << op.FRACTION_BITS - 1)) >> op.FRACTION_BITS
    return saturated(op, steps).to(stored_type(op.output))


class FixedLogSoftmaxKernel(LastAxisKernel[FixedLogSoftmax]):
    name = "fixed_log_softmax"
    implements = FixedLogSoftmax

    def emit_row(self, frame: Frame, x: Pointer, y: Pointer) -> None:
        b, op = frame.b, self.op
        largest = self.largest(b, x).to(INDEX)
        exponentials = frame.constant("exponentials", op.exponentials())
        total = self.total(b, lambda i: exponentials[largest - x[i].to(INDEX)])
        mantissa, logarithm = b.var(total, "mantissa"), b.var(b.const(0, I64), "logarithm")
        for _ in b.loop(self.length.bit_length()):
            too_large = (mantissa.get() >> op.ONE_BITS + 1).min(1)
            mantissa.set(mantissa.get() >> too_large)
            logarithm.add(too_large)
        for _ in b.loop(op.LOG_BITS):
            square = mantissa.get() * mantissa.get() >> op.ONE_BITS
            bit = square >> op.ONE_BITS + 1
            mantissa.set(square >> bit)
            logarithm.set(logarithm.get() * 2 + bit)
        per_distance, per_logarithm = op.multipliers()
        offset = logarithm.get() * per_logarithm
        for i in b.loop(self.length):
            y[i] = _stored(self.op, (x[i].to(I64) - largest.to(I64)) * per_distance - offset)


class FixedNormalizeKernel(LastAxisKernel[FixedNormalize]):
    name = "fixed_normalize"
    implements = FixedNormalize

    def emit_row(self, frame: Frame, x: Pointer, y: Pointer) -> None:
        b, (shift, epsilon, dividend) = frame.b, self.op.constants()
        sums, squares = b.var(b.const(0, I64), "sum"), b.var(b.const(0, I64), "squares")
        for i in b.loop(self.length):
            value = x[i].to(I32)
            sums.add(value.to(I64))
            squares.add((value * value).to(I64))
        total = sums.get()
        spread = squares.get() * self.length - total * total
        factor = b.const(dividend, I64) / _square_root(b, (spread << shift) + epsilon)
        for i in b.loop(self.length):
            y[i] = _stored(self.op, (x[i].to(I64) * self.length - total) * factor)


def _square_root(b: FunctionBuilder, x: Value) -> Value:
    """Rounded down, for x below 2**62. Each bit is kept if the square stays within x."""
    root, bit = b.var(b.const(0, I64), "root"), b.var(b.const(1 << 30, I64), "bit")
    for _ in b.loop(31):
        trial = root.get() + bit.get()
        root.set(b.select(trial * trial <= x, trial, root.get()))
        bit.set(bit.get() >> 1)
    return root.get()
