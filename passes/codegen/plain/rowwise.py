"""Ops along the last axis."""

from abc import abstractmethod
from collections.abc import Callable
from typing import TypeVar

from irc_compiler.ir.graph.base import GraphOp
from irc_compiler.ir.graph.reduce import Softmax
from irc_compiler.ir.graph.rowwise import CumSum, LogSoftmax, Normalize, TopIndices
from irc_compiler.ir.loop.builder import FunctionBuilder
from irc_compiler.ir.loop.types import F32, F64, I32, I64, INDEX, Type
from irc_compiler.ir.loop.values import Index, Pointer, Value
from irc_compiler.passes.codegen.kernel import Frame, Kernel
from irc_compiler.passes.codegen.nests import strips
from irc_compiler.passes.codegen.plain.elementary import exp
from irc_compiler.passes.codegen.summation import TERMS, Summation, compensated_add

G = TypeVar("G", bound=GraphOp)
Term = Callable[[Index, int], Value]
"""Gives the value for some lanes at an index."""


class LastAxisKernel(Kernel[G]):
    @property
    def length(self) -> int:
        return self.op.input.shape[-1]

    @abstractmethod
    def emit_row(self, frame: Frame, x: Pointer, y: Pointer) -> None: ...

    def emit(self, frame: Frame) -> None:
        source, output = frame.input, frame.output
        for row in frame.b.loop(self.op.input.size // self.length, name="row"):
            self.emit_row(frame, source + row * self.length, output + row * self.op.output.shape[-1])

    def combine(self, b: FunctionBuilder, kind: str, first: Value, term: Term) -> Value:
        """Add up the terms, or find their `max`. `first` must change nothing, however often it takes part."""
        most = self.target.lanes
        whole = self.length - self.length % most
        if whole:
            total = b.var(first.splat(most), "total")
            turns = whole // most
            for i in Summation([total], turns if kind == "add" else 0).loop(0, whole, turns, step=most):
                total.set(b.apply(kind, total.get(), term(i, most)))
            first = total.get().reduce(kind)
        if whole < self.length:
            rest = term(whole, self.length - whole)
            for lane in range(rest.type.lanes):
                first = b.apply(kind, first, rest.lane(lane))
        return first

    def largest(self, b: FunctionBuilder, x: Pointer) -> Value:
        return self.combine(b, "max", x[0], x.load)

    def total(self, b: FunctionBuilder, term: Callable[[Index], Value], type: Type = I64) -> Value:
        """One term at a time, for those that come from a table or need a wide sum."""
        total = b.var(b.const(0, type), "sum")
        for i in Summation([total], self.length).count(self.length):
            total.add(term(i).to(type))
        return total.get()

    def write(self, b: FunctionBuilder, y: Pointer, term: Term) -> None:
        for i, lanes in strips(b, self.length, self.target.lanes):
            y.store(i, term(i, lanes))


def normalized(x: Value) -> tuple[Value, Value]:
    """An int32 above 0, moved left until its top bit is bit 30, and how far it has moved."""
    b, moved = x.b, x.b.const(0, I32)
    for step in (16, 8, 4, 2, 1):
        fits = x < 1 << 31 - step
        x, moved = b.select(fits, x << step, x), b.select(fits, moved + step, moved)
    return x.named("normalised"), moved


class FloatSoftmaxKernel(LastAxisKernel[Softmax | LogSoftmax]):
    name = "float_softmax"
    implements = (Softmax, LogSoftmax)

    def fits(self) -> bool:
        return self.op.input.is_float

    def emit_row(self, frame: Frame, x: Pointer, y: Pointer) -> None:
        b, op = frame.b, self.op
        largest, zero = self.largest(b, x), b.const(0, x.element)
        if isinstance(op, Softmax):
            self.write(b, y, lambda i, lanes: exp((x.load(i, lanes) - largest) * op.beta))
            share = 1 / self.combine(b, "add", zero, y.load)
            self.write(b, y, lambda i, lanes: y.load(i, lanes) * share)
        else:

            def is_peak(i: Index, lanes: int) -> Value:
                return x.load(i, lanes).eq(largest)

            def other(i: Index, lanes: int) -> Value:
                return b.select(is_peak(i, lanes), 0, exp(x.load(i, lanes) - largest))

            # As in the op's definition, the peak's own 1 stays out of the sum.
            peaks = self.combine(b, "add", zero, lambda i, n: b.select(is_peak(i, n), zero.splat(n) + 1, 0))
            logarithm = b.apply("log1p", self.combine(b, "add", zero, other) + (peaks - 1))
            self.write(b, y, lambda i, lanes: x.load(i, lanes) - largest - logarithm)


class NormalizeKernel(LastAxisKernel[Normalize]):
    name = "normalize"
    implements = Normalize

    def emit_row(self, frame: Frame, x: Pointer, y: Pointer) -> None:
        b, zero = frame.b, frame.b.const(0, x.element)
        # Counted from one of its own elements, a row far from zero keeps the digits in which they differ.
        origin = x[0]
        offset = self.combine(b, "add", zero, lambda i, lanes: x.load(i, lanes) - origin) / self.length
        mean = origin + offset
        rest = offset - (mean - origin)  # of the mean, beyond what one float holds

        def square(i: Index, lanes: int) -> Value:
            distance = x.load(i, lanes) - mean
            return distance * distance

        variance = self.combine(b, "add", zero, square) / self.length - rest * rest
        factor = 1 / b.apply("sqrt", variance + self.op.epsilon)
        self.write(b, y, lambda i, lanes: (x.load(i, lanes) - mean - rest) * factor)


class CumSumKernel(LastAxisKernel[CumSum]):
    name = "cumsum"
    implements = CumSum
    sums_in_doubles = False
    """Where C runs, adding them may be a library call."""

    def emit_row(self, frame: Frame, x: Pointer, y: Pointer) -> None:
        wide = F64 if self.op.input.is_float and self.sums_in_doubles else x.element
        b, zero = frame.b, frame.b.const(0, wide)
        total, lost = b.var(zero, "sum"), b.var(zero, "lost")
        for i in b.loop(self.length):
            if wide == F32 and self.length > TERMS.longest_plain:
                result, loss = compensated_add(total.get(), lost.get(), x[i])
                total.set(result)
                lost.set(loss)
            else:
                total.add(x[i].to(wide))
            y[i] = total.get().to(y.element)


class TopIndicesKernel(LastAxisKernel[TopIndices]):
    """One scan for each place, which needs no scratch but is slow when many places are wanted."""

    name = "top_indices"
    implements = TopIndices

    def _ahead(self, x: Pointer, i: Value, j: Value) -> Value:
        one, other = x[i], x[j]
        beats, ties = one > other if self.op.largest else one < other, one.eq(other)
        if self.op.input.is_float:
            is_nan, other_is_nan = one.ne(one), other.ne(other)
            if self.op.nans == "win":
                beats |= is_nan & other.eq(other)
            elif self.op.nans == "lose":
                beats |= one.eq(one) & other_is_nan
            else:
                beats |= (is_nan & i.eq(0) & j.ne(0)) | (one.eq(one) & other_is_nan & j.ne(0))
            ties |= is_nan & other_is_nan
        return beats | (ties & (i < j))

    def emit_row(self, frame: Frame, x: Pointer, y: Pointer) -> None:
        b = frame.b
        previous = b.var(b.const(-1, INDEX), "previous")
        for place in b.loop(self.op.count, name="place"):
            best = b.var(b.const(-1, INDEX), "best")
            for i in b.loop(self.length):
                here, last, leader = b.coerce(i, INDEX), previous.get(), best.get()
                better = (leader < 0) | self._ahead(x, here, leader.max(0))
                if self.op.count > 1:
                    better &= (last < 0) | self._ahead(x, last.max(0), here)
                best.set(b.select(better, here, leader))
            previous.set(best.get())
            y[place] = best.get().to(y.element)
