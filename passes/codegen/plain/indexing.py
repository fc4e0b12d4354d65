"""Slices, broadcasts, gathers and linear resizing."""

import math

from irc_compiler.ir.graph.indexing import Broadcast, Gather, GatherElements, Indexed, ResizeLinear, Slice
from irc_compiler.ir.loop.types import I32, I64, INDEX
from irc_compiler.ir.loop.values import Index, Value
from irc_compiler.passes.codegen.cost import Work
from irc_compiler.passes.codegen.kernel import Frame, Kernel, RowKernel, Rows
from irc_compiler.passes.codegen.nests import axes_of, nest, strides_of, strips
from irc_compiler.passes.codegen.plain.movement import copy_strided, copying_work


class SliceKernel(Kernel[Slice]):
    name = "slice"
    implements = Slice

    def work(self) -> Work:
        op, shape = self.op, self.op.output.shape
        if any(step != 1 for step in op.steps):
            return Work.by_size(op)
        cut_axes = [axis for axis, extent in enumerate(shape) if extent != op.input.shape[axis]]
        return copying_work(op, runs=math.prod(shape[: max(cut_axes, default=0)]))

    def emit(self, frame: Frame) -> None:
        op, shape, strides = self.op, self.op.output.shape, strides_of(self.op.input.shape)
        source = frame.input + sum(start * stride for start, stride in zip(op.starts, strides, strict=True))
        steps = [step * stride for step, stride in zip(op.steps, strides, strict=True)]
        copy_strided(frame.b, shape, frame.output, strides_of(shape), source, steps)


class BroadcastKernel(Kernel[Broadcast]):
    name = "broadcast"
    implements = Broadcast

    def emit(self, frame: Frame) -> None:
        source, shape = frame.input, self.op.output.shape
        strides = strides_of(self.op.input.shape, shape)
        copy_strided(frame.b, shape, frame.output, strides_of(shape), source, strides)


def _resolved(op: Indexed, index: Value) -> Value:
    extent = op.input.shape[op.axis]
    wide = index.to(I32 if index.type.bits < 32 or index.type == I32 else I64)
    return wide.b.select(wide < 0, wide + extent, wide).max(0).min(extent - 1).to(INDEX)


class GatherKernel(Kernel[Gather]):
    name = "gather"
    implements = Gather

    def emit(self, frame: Frame) -> None:
        b, op, source, indices = frame.b, self.op, frame.input, frame.operand(1)
        shape, count = op.input.shape, op.inputs[1].size
        run = math.prod(shape[op.axis + 1 :])
        for outer in b.loop(math.prod(shape[: op.axis]), name="outer"):
            for i in b.loop(count, name="pick"):
                picked = source + (outer * shape[op.axis] + _resolved(op, indices[i])) * run
                copy_strided(b, [run], frame.output + (outer * count + i) * run, [1], picked, [1])


class GatherElementsKernel(Kernel[GatherElements]):
    name = "gather_elements"
    implements = GatherElements

    def emit(self, frame: Frame) -> None:
        op, source, indices = self.op, frame.input, frame.operand(1)
        shape, strides = op.output.shape, strides_of(op.input.shape)
        step, strides[op.axis] = strides[op.axis], 0
        for start, at in nest(frame.b, axes_of(shape, strides, strides_of(shape)), [0, 0]):
            frame.output[at] = source[start + _resolved(op, indices[at]) * step]


class ResizeLinearKernel(RowKernel[ResizeLinear]):
    name = "resize_linear"
    implements = ResizeLinear

    def emit_rows(self, frame: Frame, source: Rows, result: Rows, first: Index, end: Index) -> None:
        b, op = frame.b, self.op
        channels, whole = op.input.shape[3], 1 if op.input.is_float else 1 << op.WEIGHT_BITS

        def neighbours(axis: int, stem: str, at: Index) -> tuple[Value, Value, Value]:
            tables = zip(("before", "after", "weights"), op.neighbours(axis), strict=True)
            before, after, weight = (frame.constant(f"{stem}_{name}", table)[at] for name, table in tables)
            return before.to(INDEX), after.to(INDEX), weight

        def blend(one: Value, other: Value, weight: Value) -> Value:
            return one.to(weight.type) * (whole - weight) + other.to(weight.type) * weight

        for y in b.loop(first, end, name="y"):
            *rows, down = neighbours(1, "row", y)
            for x in b.loop(len(op.columns), name="x"):
                left, right, across = neighbours(2, "column", x)
                for channel, lanes in strips(b, channels, self.target.lanes, "channel"):
                    lines = [source.at(row) + channel for row in rows]
                    upper, lower = (
                        blend(line.load(left * channels, lanes), line.load(right * channels, lanes), across)
                        for line in lines
                    )
                    value = blend(upper, lower, down)
                    if not op.input.is_float:
                        value = value + (value >> 31) if op.halves_away else value
                        value = (value + whole * whole // 2) >> 2 * op.WEIGHT_BITS
                    result.at(y).store(x * channels + channel, value.to(result.start.element))
