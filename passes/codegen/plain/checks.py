"""The kernel of `graph.check`."""

from irc_compiler.ir.graph.checks import Check
from irc_compiler.ir.loop.types import U8
from irc_compiler.passes.codegen.kernel import Frame, Kernel
from irc_compiler.passes.codegen.nests import axes_of, nest, strides_of


class CheckKernel(Kernel[Check]):
    name = "check"
    implements = Check

    def emit(self, frame: Frame) -> None:
        b, shape = frame.b, self.op.input.shape
        values, lows, highs = map(frame.operand, range(3))
        strides = [strides_of(spec.shape, shape) for spec in self.op.inputs]
        holds = b.var(b.const(1, U8), "holds")
        for at, low, high in nest(b, axes_of(shape, *strides), [0, 0, 0]):
            value = values[at]
            holds.set(b.select((value >= lows[low]) & (value <= highs[high]), holds.get(), 0))
        frame.output[0] = holds.get()
