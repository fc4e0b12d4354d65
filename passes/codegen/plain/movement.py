"""Ops that only move elements."""

import math
from collections.abc import Sequence

import numpy as np

from irc_compiler.ir.graph.base import GraphOp, View
from irc_compiler.ir.graph.shape import Concat, Pad, ResizeNearest, Transpose
from irc_compiler.ir.graph.state import Assign
from irc_compiler.ir.loop.builder import FunctionBuilder
from irc_compiler.ir.loop.types import INDEX
from irc_compiler.ir.loop.values import Index, Pointer
from irc_compiler.passes.codegen.cost import Work
from irc_compiler.passes.codegen.kernel import Frame, Kernel, RowKernel, Rows
from irc_compiler.passes.codegen.nests import advanced, axes_of, nest, strides_of

SHORTEST_BULK_COPY = 16
"""Bytes. Below this, calling the library costs more than a loop."""


def copy_strided(
    b: FunctionBuilder,
    shape: Sequence[int],
    to: Pointer,
    to_strides: Sequence[int],
    source: Pointer,
    source_strides: Sequence[int],
) -> None:
    *outer, inner = axes_of(shape, to_strides, source_strides)
    for base in nest(b, outer, [0, 0]):
        if inner.strides == (1, 1) and inner.extent * to.element.bytes >= SHORTEST_BULK_COPY:
            b.copy(to + base[0], source + base[1], inner.extent)
            continue
        for i in b.loop(inner.extent):
            to_offset, source_offset = advanced(base, inner, i)
            to[to_offset] = source[source_offset]


def copying_work(op: GraphOp, runs: int) -> Work:
    """For an op that copies its result in so many runs."""
    if op.output.bytes < SHORTEST_BULK_COPY * runs:
        return Work.by_size(op)
    return Work(copies=runs, copied_bytes=op.output.bytes)


class CopyKernel(Kernel[View]):
    """For a view that the plan did not lay over its operand."""

    name = "copy"
    implements = View

    def work(self) -> Work:
        return copying_work(self.op, runs=1)

    def emit(self, frame: Frame) -> None:
        source = frame.input
        frame.b.copy(frame.output.view(source.element), source, self.op.input.size)


class AssignKernel(Kernel[Assign]):
    name = "assign"
    implements = Assign

    def work(self) -> Work:
        return copying_work(self.op, runs=1)

    def emit(self, frame: Frame) -> None:
        frame.b.copy(frame.output, frame.operand(1), self.op.output.size)


class TransposeKernel(Kernel[Transpose]):
    name = "transpose"
    implements = Transpose

    def emit(self, frame: Frame) -> None:
        source, shape, strides = frame.input, self.op.output.shape, strides_of(self.op.input.shape)
        permuted = [strides[axis] for axis in self.op.permutation]
        copy_strided(frame.b, shape, frame.output, strides_of(shape), source, permuted)


class PadKernel(Kernel[Pad]):
    name = "pad"
    implements = Pad

    def emit(self, frame: Frame) -> None:
        op, source, output = self.op, frame.input, frame.output
        strides = strides_of(op.output.shape)
        frame.b.fill(output, op.value, op.output.size)
        corner = sum(width * stride for width, stride in zip(op.before, strides, strict=True))
        copy_strided(frame.b, op.input.shape, output + corner, strides, source, strides_of(op.input.shape))


class ConcatKernel(Kernel[Concat]):
    name = "concat"
    implements = Concat

    def work(self) -> Work:
        outer = math.prod(self.op.output.shape[: self.op.axis])
        return copying_work(self.op, runs=outer * len(self.op.operands))

    def emit(self, frame: Frame) -> None:
        op, start = self.op, 0
        sources = [frame.operand(index) for index in range(len(op.operands))]
        strides = strides_of(op.output.shape)
        for source, spec in zip(sources, op.inputs, strict=True):
            copy_strided(frame.b, spec.shape, frame.output + start, strides, source, strides_of(spec.shape))
            start += math.prod(spec.shape[op.axis :])


class ResizeNearestKernel(RowKernel[ResizeNearest]):
    name = "resize_nearest"
    implements = ResizeNearest

    def emit_rows(self, frame: Frame, source: Rows, result: Rows, first: Index, end: Index) -> None:
        b, op = frame.b, self.op
        channels = op.input.shape[3]
        for y in b.loop(first, end, name="y"):
            row = source.at(_look_up(frame, "rows", op.rows, y))
            for x in b.loop(len(op.columns), name="x"):
                pixel = row + _look_up(frame, "columns", op.columns, x) * channels
                copy_strided(b, [channels], result.at(y) + x * channels, [1], pixel, [1])


def _look_up(frame: Frame, name: str, indices: Sequence[int], at: Index) -> Index:
    """indices[at], by a division where the indices are a whole-number enlargement."""
    factor = max(indices.count(0), 1)
    if list(indices) == [i // factor for i in range(len(indices))]:
        return at // factor
    return frame.constant(name, np.array(indices, np.min_scalar_type(max(indices))))[at].to(INDEX)
