"""Elementwise ops. They run forward and read before they write, so they may work in place."""

from abc import abstractmethod
from typing import TypeVar

import numpy as np

from irc_compiler.ir.core.types import Quant, Spec
from irc_compiler.ir.graph.base import Elementwise, GraphOp
from irc_compiler.ir.graph.convert import Dequantize, Quantize, Requantize
from irc_compiler.ir.graph.elementwise import Additive, Arithmetic, Binary, Clamp, Function, Table, Unary
from irc_compiler.ir.graph.logic import Cast, Plain
from irc_compiler.ir.loop.types import F32, I32, I64, INDEX
from irc_compiler.ir.loop.values import Index, Pointer, Value
from irc_compiler.passes.codegen.epilogue.requantize import (
    ChannelValues,
    centred,
    clamp,
    clamp_to,
    multiply_by_quantized,
    requantized,
    round_to_stored,
)
from irc_compiler.passes.codegen.kernel import Frame, Kernel
from irc_compiler.passes.codegen.nests import advanced, axes_of, nest, strides_of, strips
from irc_compiler.passes.codegen.plain.formulas import formula, has_formula

G = TypeVar("G", bound=GraphOp)


class MapKernel(Kernel[G]):
    """Loops over the result, broadcasting the operands."""

    takes_vectors = True

    def sources(self) -> list[Spec]:
        """The leading operands, which are read elementwise."""
        return self.op.inputs

    def channel_axis(self) -> int | None:
        """The axis whose index `compute` needs."""
        return None

    @abstractmethod
    def compute(self, frame: Frame, values: list[Value], channel: Index) -> Value:
        """The result's stored values, in any type that holds them."""

    def emit(self, frame: Frame) -> None:
        shape, sources, channel_axis = self.op.output.shape, self.sources(), self.channel_axis()
        pointers, output = [frame.operand(index) for index in range(len(sources))], frame.output
        channel_strides = [int(axis == channel_axis) for axis in range(len(shape))]
        strides = [strides_of(spec.shape, shape) for spec in (*sources, self.op.output)]
        *outer, inner = axes_of(shape, *strides, channel_strides)
        # A vector's lanes must be successive channels, where channels matter.
        along_channels = channel_axis is None or inner.strides[-1] != 0
        most = self.target.lanes if self.takes_vectors and along_channels else 1
        for base in nest(frame.b, outer, [0] * len(inner.strides)):
            for i, lanes in strips(frame.b, inner.extent, most):
                *offsets, at, channel = advanced(base, inner, i)
                values = [
                    pointer.load(offset, lanes) if stride else pointer[offset].splat(lanes)
                    for pointer, offset, stride in zip(pointers, offsets, inner.strides, strict=False)
                ]
                output.store(at, self.compute(frame, values, channel).to(output.element))


def _channel_quant(frame: Frame, quant: Quant, channel: Index, like: Value) -> tuple[Value, Value]:
    """The scale in float32, and the zero point in the type of `like`."""
    scales = ChannelValues(frame, "scales", np.array(quant.scales), F32)
    points = ChannelValues(frame, "zero_points", np.array(quant.zero_points), like.type.scalar)
    return scales.at(channel, F32.x(like.type.lanes)), points.at(channel, like.type)


def dequantized(frame: Frame, stored: Value, quant: Quant, channel: Index = 0) -> Value:
    wide = stored.to(I32 if stored.type.bits < 32 else I64)
    scale, zero_point = _channel_quant(frame, quant, channel, wide)
    return (wide - zero_point if any(quant.zero_points) else wide).to(F32) * scale


def quantized(frame: Frame, real: Value, quant: Quant, rounding: str, channel: Index = 0) -> Value:
    low, high = quant.range
    if quant.axis is None:
        return round_to_stored(real / quant.scale, rounding, quant.zero_point, low, high)
    scale, zero_point = _channel_quant(frame, quant, channel, frame.b.const(0, I64.x(real.type.lanes)))
    steps = round_to_stored(real / scale, rounding, 0, low - high, high - low)
    return clamp(steps.to(I64) + zero_point, low, high)


def real_result(frame: Frame, op: Function, values: list[Value]) -> Value:
    """In float32, from quantised operands."""
    return formula(op, [dequantized(frame, x, spec.q) for x, spec in zip(values, op.inputs, strict=True)])


class FunctionKernel(MapKernel[Function]):
    """On floats and plain integers, and on quantised types by way of float32."""

    name = "elementwise"
    implements = Function

    def fits(self) -> bool:
        return not self.op.is_fixed_point and has_formula(self.op)

    def compute(self, frame: Frame, values: list[Value], channel: Index) -> Value:
        op = self.op
        if op.is_quantized:
            result = quantized(frame, real_result(frame, op, values), op.output.q, op.rounding)
        else:
            result = formula(op, values)
        return clamp_to(result, op.output, op.bounds) if isinstance(op, Binary) else result


class LogicKernel(MapKernel[Elementwise]):
    name = "logic"
    implements = (Plain, Cast)

    def compute(self, frame: Frame, values: list[Value], channel: Index) -> Value:
        return formula(self.op, values)


def combined(op: Arithmetic, values: list[Value]) -> Value:
    """The int32 that the op requantises, from its stored operands."""
    terms = centred(op, values)
    if isinstance(op, Additive):
        pairs = zip(terms, op.input_multipliers(), strict=True)
        terms = [multiply_by_quantized(x << op.left_shift, *multiplier) for x, multiplier in pairs]
    return formula(op, terms)


class FixedPointKernel(MapKernel[Arithmetic]):
    name = "rescaled_arithmetic"
    implements = Arithmetic

    def fits(self) -> bool:
        return self.op.is_fixed_point

    def compute(self, frame: Frame, values: list[Value], channel: Index) -> Value:
        return requantized(frame, self.op.rescale(), combined(self.op, values))


class ClampKernel(MapKernel[Clamp]):
    name = "clamp"
    implements = Clamp

    def compute(self, frame: Frame, values: list[Value], channel: Index) -> Value:
        return clamp(values[0], *self.op.bounds)


class QuantizeKernel(MapKernel[Quantize]):
    name = "quantize"
    implements = Quantize

    def channel_axis(self) -> int | None:
        return self.op.output.q.axis

    def compute(self, frame: Frame, values: list[Value], channel: Index) -> Value:
        return quantized(frame, values[0], self.op.output.q, self.op.rounding, channel)


class DequantizeKernel(MapKernel[Dequantize]):
    name = "dequantize"
    implements = Dequantize

    def channel_axis(self) -> int | None:
        return self.op.input.q.axis

    def compute(self, frame: Frame, values: list[Value], channel: Index) -> Value:
        return dequantized(frame, values[0], self.op.input.q, channel)


class RequantizeKernel(MapKernel[Requantize]):
    name = "requantize"
    implements = Requantize

    def channel_axis(self) -> int | None:
        return self.op.input.q.axis

    def compute(self, frame: Frame, values: list[Value], channel: Index) -> Value:
        return requantized(frame, self.op.rescale(), values[0].to(I32) - self.op.input_zero_point, channel)


class TableKernel(MapKernel[Elementwise]):
    """A table, or an 8-bit function that is defined in fixed point, which is tabulated here."""

    name = "table"
    implements = (Table, Unary)
    takes_vectors = False

    def fits(self) -> bool:
        op = self.op
        return not isinstance(op, Unary) or (op.is_fixed_point and op.input.dtype.itemsize == 1)

    def sources(self) -> list[Spec]:
        return [self.op.input]

    def compute(self, frame: Frame, values: list[Value], channel: Index) -> Value:
        table = frame.operand(1) if isinstance(self.op, Table) else tabulated(frame, self.op)
        return table[values[0].to(INDEX) - int(np.iinfo(self.op.input.dtype).min)]


def tabulated(frame: Frame, op: GraphOp) -> Pointer:
    """The op's result for each value of a byte, from the least."""
    every_value = np.sort(np.arange(256).astype(op.input.dtype))
    return frame.constant("table", op.evaluate(every_value).astype(op.output.dtype))
