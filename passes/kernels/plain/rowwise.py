"""Ops along the last axis."""

from abc import abstractmethod
from collections.abc import Callable
from typing import TypeVar

from irc_compiler.ir.graph.base import GraphOp
from irc_compiler.ir.graph.reduce import Softmax
from irc_compiler.ir.graph.rowwise import CumSum, LogSoftmax, Normalize, TopIndices
from irc_compiler.ir.loop.builder import FunctionBuilder
from irc_compiler.ir.loop.types import INDEX
from irc_compiler.ir.loop.values import Index, Pointer, Value
from irc_compiler.passes.kernels.base import Frame, Kernel
from irc_compiler.passes.kernels.elementary import exp
from irc_compiler.passes.kernels.nests import strips, vector_lanes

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
        most = vector_lanes(self.target)
        whole = self.length - self.length % most
        if whole:
            total = b.var(first.splat(most), "total")
            for i in b.loop(0, whole, most):
                total.set(b.apply(kind, total.get(), term(i, most)))
            first = total.get().reduce(kind)
        if whole < self.length:
            rest = term(whole, self.length - whole)
            for lane in range(rest.type.lanes):
                first = b.apply(kind, first, rest.lane(lane))
        return first

    def write(self, b: FunctionBuilder, y: Pointer, term: Term) -> None:
        for i, lanes in strips(b, self.length, vector_lanes(self.target)):
            y.store(i, term(i, lanes))


class FloatSoftmaxKernel(LastAxisKernel[Softmax | LogSoftmax]):
    name = "float_softmax"
    implements = (Softmax, LogSoftmax)

    def fits(self) -> bool:
        return self.op.input.is_float

    def emit_row(self, frame: Frame, x: Pointer, y: Pointer) -> None:
        b, op = frame.b, self.op
        largest, zero = self.combine(b, "max", x[0], x.load), b.const(0, x.element)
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
        mean = self.combine(b, "add", zero, x.load) / self.length

        def square(i: Index, lanes: int) -> Value:
            distance = x.load(i, lanes) - mean
            return distance * distance

        factor = 1 / b.apply("sqrt", self.combine(b, "add", zero, square) / self.length + self.op.epsilon)
        self.write(b, y, lambda i, lanes: (x.load(i, lanes) - mean) * factor)


class CumSumKernel(LastAxisKernel[CumSum]):
    name = "cumsum"
    implements = CumSum

    def emit_row(self, frame: Frame, x: Pointer, y: Pointer) -> None:
        total = frame.b.var(frame.b.const(0, x.element), "sum")
        for i in frame.b.loop(self.length):
            total.add(x[i])
            y[i] = total.get()


class TopIndicesKernel(LastAxisKernel[TopIndices]):
    """One scan for each place, which needs no scratch but is slow when many places are wanted."""

    name = "top_indices"
    implements = TopIndices

    def _ahead(self, x: Pointer, i: Value, j: Value) -> Value:
        one, other = x[i], x[j]
        beats, ties = one > other if self.op.largest else one < other, one.eq(other)
        if self.op.input.is_float:
            beats, ties = beats | (one.ne(one) & other.eq(other)), ties | (one.ne(one) & other.ne(other))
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
