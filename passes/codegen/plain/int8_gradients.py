"""Gradients into 8 bits."""

import math

from irc_compiler.ir.graph.int8_gradients import NormalizeGradient
from irc_compiler.ir.loop.types import F32, I32
from irc_compiler.ir.loop.values import Value
from irc_compiler.passes.codegen.kernel import Frame, Kernel
from irc_compiler.passes.codegen.nests import axes_of, nest, strides_of
from irc_compiler.passes.codegen.plain.formulas import extreme


class NormalizeGradientKernel(Kernel[NormalizeGradient]):
    """Reads each group twice, for its peak and then to scale it, and stores no float."""

    name = "normalize_gradient"
    implements = NormalizeGradient

    def emit(self, frame: Frame) -> None:
        b, op, source, output = frame.b, self.op, frame.input, frame.output
        shape, strides = op.input.shape, strides_of(op.input.shape)
        groups = axes_of([1 if axis in op.axes else extent for axis, extent in enumerate(shape)], strides)
        members = axes_of([shape[axis] for axis in op.axes], [strides[axis] for axis in op.axes])
        for start in nest(b, groups, [0]):
            peak = b.var(b.const(0, F32), "peak")
            for (at,) in nest(b, members, start):
                peak.set(extreme("max", peak.get(), b.apply("fabs", source[at])))
            for (at,) in nest(b, members, start):
                scaled = self._scaled(source[at], peak.get()).named("scaled")
                finite = b.select(b.apply("fabs", scaled) < math.inf, scaled, b.const(0, F32))
                output[at] = finite.to(I32).to(output.element)

    def _scaled(self, x: Value, peak: Value) -> Value:
        limit = self.op.limit
        if self.op.form == "multiply_first":
            return x * limit / peak
        return x / peak * limit if self.op.form == "divide_first" else x / (peak / limit)
