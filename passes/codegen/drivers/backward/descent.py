"""Updates of a state, in the arithmetic of `Descending.descend`."""

from irc_compiler.ir.graph.gradients import Descend, Descending
from irc_compiler.ir.loop.types import F32, I32, U32
from irc_compiler.ir.loop.values import Index, Value
from irc_compiler.passes.codegen.kernel import Frame, Kernel
from irc_compiler.passes.codegen.nests import advanced, axes_of, nest, strides_of, strips


class Descent:
    """Build it outside the innermost loops, since it reads the seed."""

    def __init__(self, frame: Frame, op: Descending) -> None:
        self.b, self.op, self.state = frame.b, op, frame.output
        self.steps = frame.operand(len(op.operands) - 2)
        self.step_strides = strides_of(op.inputs[-2].shape, op.input.shape)
        if op.rounding == "stochastic" and not op.input.is_float:
            self.salt = (frame.operand(len(op.operands) - 1)[0] * op.MIX[1]).named("salt")

    def apply(self, gradient: Value, at: Index, step_at: Index, step_stride: int) -> None:
        """Update as many neighbouring elements as `gradient` has lanes. The stride is 0 or 1."""
        lanes = gradient.type.lanes
        change = gradient * self.steps.load(step_at, lanes if step_stride else 1)
        old = self.state.load(at, lanes)
        if self.op.input.is_float:
            new = self.b.select(change.eq(change), old - change, old)
        else:
            new = self._integers(old.to(I32), change, at)
        self.state.store(at, new.to(self.state.element))

    def _integers(self, old: Value, change: Value, at: Index) -> Value:
        # The comparisons also keep C from fusing the product into a later addition.
        b, op = self.b, self.op
        low, high = map(int, op.input.range)
        within = b.apply("fabs", change) <= op.MOST_CHANGE
        if change.type.lanes > 1:
            change = self._limited(change)
        else:
            held = b.var(change, "change")
            with b.when(within ^ True):
                held.set(self._limited(change))
            change = held.get()
        if op.input.dtype.itemsize == 1:
            new = (
                (old.to(F32) - change).to(I32) if op.rounding == "truncate" else old - self._whole(change, at)
            )
            return new.max(low).min(high)
        whole = self._whole(change, at)
        return old.max(whole.max(0) + low).min(whole.min(0) + high) - whole

    def _limited(self, change: Value) -> Value:
        most = self.op.MOST_CHANGE
        return self.b.select(change.eq(change), change.max(-most).min(most), 0)

    def _whole(self, change: Value, at: Index) -> Value:
        if self.op.rounding == "truncate":
            return change.to(I32)
        if self.op.rounding == "nearest":
            return self.b.apply("rint", change).to(I32)
        raised = change + self._dither(at, change.type.lanes)
        truncated = raised.to(I32)  # floorf would be a call on most Cortex-M cores
        return self.b.select(truncated.to(F32) > raised, truncated - 1, truncated)

    def _dither(self, at: Index, lanes: int) -> Value:
        first, second = self.op.MIX
        mixed = self.salt + (at.to(U32) if isinstance(at, Value) else at)
        if lanes > 1:
            mixed = self.b.const(range(lanes), U32.x(lanes)) + mixed
        mixed = mixed * first
        mixed = (mixed ^ (mixed >> 15)) * second
        return ((mixed >> 15) | 1).to(I32).to(F32) * 2.0**-17


class DescendKernel(Kernel[Descend]):
    name = "descend"
    implements = Descend

    def emit(self, frame: Frame) -> None:
        descent, gradient, shape = Descent(frame, self.op), frame.operand(1), self.op.input.shape
        *outer, inner = axes_of(shape, strides_of(shape), descent.step_strides)
        for base in nest(frame.b, outer, [0, 0]):
            for i, lanes in strips(frame.b, inner.extent, self.target.lanes):
                at, step_at = advanced(base, inner, i)
                descent.apply(gradient.load(at, lanes), at, step_at, inner.strides[1])
