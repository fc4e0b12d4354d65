"""Dense layers, pointwise convolutions and products of two matrices."""

import math
from functools import cached_property

import numpy as np

from irc_compiler.ir.graph.base import constant_of
from irc_compiler.ir.graph.linear import Conv2D, Dense
from irc_compiler.ir.graph.products import MatMul
from irc_compiler.ir.loop.values import Index
from irc_compiler.passes.codegen.cost import Work
from irc_compiler.passes.codegen.drivers.floats.layer import FloatLayer
from irc_compiler.passes.codegen.drivers.floats.layouts import ChannelsLast, Layout, Packed, StepsLast, Tiling
from irc_compiler.passes.codegen.drivers.floats.matrix import band_height, bands, multiply
from irc_compiler.passes.codegen.kernel import Frame, Kernel, RowKernel, Rows
from irc_compiler.passes.codegen.nests import axes_of, nest, strides_of


def _height(tiling: Tiling, rows: int, row_pixels: int = 1) -> int:
    layout = tiling.layout
    return band_height(layout, rows, row_pixels, layout.most_pixels(min(tiling.width, layout.channels)))


class FloatDense(FloatLayer[Dense]):
    name = "float_dense"
    implements = Dense

    @property
    def rows(self) -> int:
        return self.op.output.size // self.op.channels

    @cached_property
    def tiling(self) -> Tiling:
        return Tiling.cheapest(self.layouts(), self.rows)

    def work(self) -> Work:
        return Work(self.tiling.cycles(self.rows))

    def emit(self, frame: Frame) -> None:
        op, tiling = self.op, self.tiling
        source, result = Rows(frame.input, op.input.shape[-1]), Rows(frame.output, op.channels)
        weights, bias = tiling.layout.weights(frame, tiling.width), self.bias(frame)
        for top, rows in bands(frame.b, 0, self.rows, _height(tiling, self.rows)):
            multiply(tiling, source.at(top), weights, result.at(top), rows, bias=bias, bounds=op.bounds)


class FloatPointwise(FloatLayer[Conv2D], RowKernel[Conv2D]):
    """Its tiles run on from one row into the next, which small images need to fill them."""

    name = "float_pointwise"
    implements = Conv2D

    def fits(self) -> bool:
        op = self.op
        plain = all(size == 1 for size in (*op.kernel_size, *op.strides, op.groups)) and not any(op.pads)
        return super().fits() and plain

    @cached_property
    def tiling(self) -> Tiling:
        return Tiling.cheapest(self.layouts(), math.prod(self.op.output.shape[1:3]))

    def work(self) -> Work:
        return Work(self.op.output.shape[0] * self.tiling.cycles(math.prod(self.op.output.shape[1:3])))

    def emit_rows(self, frame: Frame, source: Rows, result: Rows, first: Index, end: Index) -> None:
        op, tiling = self.op, self.tiling
        _, image_height, width, _ = op.output.shape
        weights, bias = tiling.layout.weights(frame, tiling.width), self.bias(frame)
        height = _height(tiling, image_height, width) if source.contiguous and result.contiguous else 1
        for top, rows in bands(frame.b, first, end, height):
            multiply(
                tiling, source.at(top), weights, result.at(top), rows * width, bias=bias, bounds=op.bounds
            )


class FloatMatMul(Kernel[MatMul]):
    name = "float_matmul"
    implements = MatMul

    def fits(self) -> bool:
        return self.op.output.dtype == np.float32

    @property
    def shares_right(self) -> bool:
        """Whether the right side is one matrix, which makes the left one tall matrix."""
        return math.prod(self.op.inputs[1].shape[:-2]) == 1

    @property
    def rows(self) -> int:
        shape = self.op.output.shape
        return math.prod(shape[:-1]) if self.shares_right else shape[-2]

    @cached_property
    def tiling(self) -> Tiling:
        op = self.op
        shape = self.target.float_unit, 1, op.output.shape[-1], 1, op.input.shape[-1]
        layouts: list[Layout] = [StepsLast(*shape) if op.transposed else ChannelsLast(*shape)]
        constant = constant_of(op.operands[1])
        if constant is not None and self.shares_right:
            layouts.insert(
                0, Packed(*shape, lambda: constant if op.transposed else constant.swapaxes(-1, -2))
            )
        return Tiling.cheapest(layouts, self.rows)

    def work(self) -> Work:
        return Work(math.prod(self.op.output.shape[:-1]) // self.rows * self.tiling.cycles(self.rows))

    def emit(self, frame: Frame) -> None:
        op, tiling = self.op, self.tiling
        left, output, right = frame.input, frame.output, tiling.layout.weights(frame, tiling.width)
        batch = op.output.shape[:-2]
        strides = [
            [stride * math.prod(spec.shape[-2:]) for stride in strides_of(spec.shape[:-2], batch)]
            for spec in (*op.inputs, op.output)
        ]
        axes = [] if self.shares_right else axes_of(batch, *strides)
        for left_at, right_at, output_at in nest(frame.b, axes, [0, 0, 0]):
            source = Rows(left + left_at, op.input.shape[-1])
            result = Rows(output + output_at, op.output.shape[-1])
            for top, rows in bands(frame.b, 0, self.rows, _height(tiling, self.rows)):
                multiply(tiling, source.at(top), right + right_at, result.at(top), rows, bounds=op.bounds)
