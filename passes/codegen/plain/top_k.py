"""The best values of each row, with their indices."""

from irc_compiler.ir.graph.rowwise import TopK
from irc_compiler.ir.loop.builder import FunctionBuilder
from irc_compiler.ir.loop.types import INDEX
from irc_compiler.ir.loop.values import Pointer, Value
from irc_compiler.passes.codegen.kernel import Frame, Kernel


class TopKKernel(Kernel[TopK]):
    """An insertion sort into the results. Most elements are compared only with the worst one kept."""

    name = "top_k"
    implements = TopK

    def emit(self, frame: Frame) -> None:
        source, values, indices = frame.input, frame.result(0), frame.result(1)
        length, count = self.op.input.shape[-1], self.op.count
        for row in frame.b.loop(self.op.input.size // length, name="row"):
            self._emit_row(frame.b, source + row * length, values + row * count, indices + row * count)

    def _emit_row(self, b: FunctionBuilder, x: Pointer, values: Pointer, indices: Pointer) -> None:
        last = self.op.count - 1
        values[0], indices[0] = x[0], 0
        for i in b.loop(1, self.op.input.shape[-1]):
            here = b.coerce(i, INDEX)
            new, worst, end = x[here], (here - 1).min(last), here.min(last)
            with b.when((here <= last) | self._beats(new, values[worst], indices[worst])):
                place = b.var(end, "place")
                for step in b.loop(end, name="step"):
                    kept = end - 1 - step
                    with b.when(self._beats(new, values[kept], indices[kept])):
                        values[kept + 1], indices[kept + 1] = values[kept], indices[kept]
                        place.set(kept)
                values[place.get()], indices[place.get()] = new, here.to(indices.element)

    def _beats(self, new: Value, old: Value, old_index: Value) -> Value:
        """`new` comes later in the row, so it loses a tie."""
        beats = new > old if self.op.largest else new < old
        if not self.op.input.is_float:
            return beats
        if self.op.nans == "win":
            return beats | (new.ne(new) & old.eq(old))
        displaces_nan = new.eq(new) & old.ne(old)
        if self.op.nans == "compare":
            displaces_nan &= old_index.ne(0)
        return beats | displaces_nan
