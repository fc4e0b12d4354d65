"""The product of two activations of 8 or 16 bits, in tiles whose sums stay in registers."""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np
from xdsl.ir import SSAValue

from irc_compiler.ir.graph.base import constant_of
from irc_compiler.ir.graph.logic import Cast
from irc_compiler.ir.graph.products import MatMul
from irc_compiler.ir.graph.shape import Reshape, Transpose
from irc_compiler.ir.loop.types import I16, I32, I64, Type
from irc_compiler.ir.loop.values import Index, Pointer, Value
from irc_compiler.passes.codegen.epilogue.requantize import Requantizer, clamp
from irc_compiler.passes.codegen.kernel import Frame, Kernel
from irc_compiler.passes.codegen.nests import axes_of, nest, strides_of, strips, vector_lanes
from irc_compiler.passes.codegen.targets.dsp.intrinsics import MULTIPLY_PAIRS, centred_pairs


def _is_on_bytes(op: MatMul) -> bool:
    return all(spec.quant and spec.dtype.itemsize == 1 for spec in (*op.inputs, op.output))


def _holds_int16(value: SSAValue) -> bool:
    """Whether a tensor of int64 is known to, as the operands of TensorFlow Lite's int16 product are."""
    if (array := constant_of(value)) is not None:
        return bool((array == array.astype(np.int16)).all())
    op = value.owner
    if isinstance(op, Reshape | Transpose):
        return _holds_int16(op.operands[0])
    return isinstance(op, Cast) and np.can_cast(op.input.dtype, np.int16)


def _matrices(frame: Frame, op: MatMul) -> Iterator[tuple[Pointer, Pointer, Pointer]]:
    """Loop over the batch, giving the left side, the right side and the result."""
    left, right, output, batch = frame.operand(0), frame.operand(1), frame.output, op.output.shape[:-2]
    shapes = [spec.shape for spec in (*op.inputs, op.output)]
    strides = [[step * s[-2] * s[-1] for step in strides_of(s[:-2], batch)] for s in shapes]
    for left_at, right_at, output_at in nest(frame.b, axes_of(batch, *strides), [0, 0, 0]):
        yield left + left_at, right + right_at, output + output_at


def _store(frame: Frame, op: MatMul, total: Value, to: Pointer) -> None:
    stored = Requantizer(frame, op.rescale())(total) if op.output.quant else clamp(total, *op.bounds)
    to.store(0, stored.to(to.element))


class TiledMatMul(Kernel[MatMul]):
    """Vectors run along whichever axis of the right side is contiguous, so nothing is repacked."""

    name = "tiled_matmul"
    implements = MatMul

    def fits(self) -> bool:
        return _is_on_bytes(self.op) or (self._sum_type == I64 and all(map(_holds_int16, self.op.operands)))

    @property
    def _sum_type(self) -> Type:
        return I64 if self.op.output.dtype == np.int64 else I32

    @property
    def _unroll(self) -> int:
        return 4 if self._sum_type == I64 and vector_lanes(self.target) == 1 else 1

    def cost(self) -> float:
        return 3 * self.op.macs() / vector_lanes(self.target)

    def emit(self, frame: Frame) -> None:
        b, op, lanes = frame.b, self.op, vector_lanes(self.target)
        (rows, columns), depth = op.output.shape[-2:], op.input.shape[-1]
        most_rows, most_columns = (2, 2) if lanes == 1 else (2, 4) if op.transposed else (4, 2 * lanes)
        if self._sum_type == I64:  # each sum takes twice the registers
            most_rows, most_columns = 1 if self.target.has("thumb1") else most_rows, most_columns // 2
        for left, right, output in _matrices(frame, op):
            for row, height in strips(b, rows, most_rows, "row"):
                for column, width in strips(b, columns, most_columns, "column"):
                    x, y = left + row * depth, right + column * (depth if op.transposed else 1)
                    result = output + (row * columns + column)
                    tile = self._dot_products if op.transposed else self._outer_products
                    for (i, j), total in tile(frame, x, y, height, width).items():
                        _store(frame, op, total, result + (i * columns + j))

    def _times(self, x: Value, y: Value) -> Value:
        """Every product fits int32, but a core that has a long multiply-add should be given that."""
        if self.target.has("dsp"):
            return x.to(self._sum_type) * y.to(self._sum_type)
        return (x * y).to(self._sum_type)

    def _centred(self, operand: int, stored: Value) -> Value:
        return stored.to(I32) - self.op.inputs[operand].zero_point

    def _outer_products(
        self, frame: Frame, x: Pointer, y: Pointer, height: int, width: int
    ) -> dict[tuple[int, int], Value]:
        """Sums by row and first column. A vector's lanes are columns."""
        b, depth, columns = frame.b, self.op.input.shape[-1], self.op.output.shape[-1]
        lanes = width if vector_lanes(self.target) > 1 else 1
        starts = range(0, width, lanes)
        sums = {
            at: b.var(b.const(0, self._sum_type.x(lanes)), "sum") for at in product(range(height), starts)
        }
        for k in b.loop(depth, name="k", unroll=self._unroll):
            rights = {j: self._centred(1, y.load(k * columns + j, lanes)) for j in starts}
            lefts = [self._centred(0, x[k + i * depth]).splat(lanes) for i in range(height)]
            for (i, j), total in sums.items():
                total.add(self._times(lefts[i], rights[j]))
        return {at: total.get() for at, total in sums.items()}

    def _dot_products(
        self, frame: Frame, x: Pointer, y: Pointer, height: int, width: int
    ) -> dict[tuple[int, int], Value]:
        """Sums by row and column. A vector's lanes are steps of the sum."""
        b, depth = frame.b, self.op.input.shape[-1]
        most = min(vector_lanes(self.target), 1 << depth.bit_length() - 1)  # `reduce` takes powers of two
        places = list(product(range(height), range(width)))
        sums = {at: b.var(b.const(0, self._sum_type.x(most)), "sum") for at in places}
        rests: dict[tuple[int, int], Value] = {}
        for k, lanes in strips(b, depth, most, "k", unroll=self._unroll):
            lefts = [self._centred(0, x.load(k + i * depth, lanes)) for i in range(height)]
            rights = [self._centred(1, y.load(k + j * depth, lanes)) for j in range(width)]
            for i, j in places:
                if lanes == most:
                    sums[i, j].add(self._times(lefts[i], rights[j]))
                else:
                    terms = self._times(lefts[i], rights[j])
                    rests[i, j] = sum(map(terms.lane, range(1, lanes)), terms.lane(0))
        return {at: sums[at].get().reduce() + rests.get(at, 0) for at in places}


class DspMatMul(Kernel[MatMul]):
    """Two columns at a time are widened into scratch, and every row is multiplied by them with `smlad`.

    The scratch has, for every four steps of the sum, each column's steps 0 and 2 and then its steps 1 and 3.
    """

    name = "dsp_matmul"
    implements = MatMul

    def fits(self) -> bool:
        return self.target.has("dsp") and _is_on_bytes(self.op) and self._quads > 0

    @property
    def _quads(self) -> int:
        return self.op.input.shape[-1] // 4

    def cost(self) -> float:
        return self.op.macs() * (1.5 + 4 / self.op.output.shape[-2])

    def scratch_bytes(self) -> int:
        return self._quads * 8 * I16.bytes

    @property
    def _right_strides(self) -> tuple[int, int]:
        """From one step of the sum to the next, and from one column to the next."""
        return (1, self.op.input.shape[-1]) if self.op.transposed else (self.op.output.shape[-1], 1)

    def emit(self, frame: Frame) -> None:
        b, op = frame.b, self.op
        (rows, columns), depth = op.output.shape[-2:], op.input.shape[-1]
        for left, right, output in _matrices(frame, op):
            for column, width in strips(b, columns, 2, "column"):
                ys = [right + (column + j) * self._right_strides[1] for j in range(width)]
                self._stage(frame, ys)
                for row, height in strips(b, rows, 2, "row"):
                    xs = [left + row * depth + i * depth for i in range(height)]
                    for (i, j), total in self._sums(frame, xs, ys).items():
                        _store(frame, op, total, output + (row * columns + column) + (i * columns + j))

    def _right(self, column: Pointer, k: Index) -> Value:
        return column[k * self._right_strides[0]].to(I32) - self.op.inputs[1].zero_point

    def _stage(self, frame: Frame, columns: Sequence[Pointer]) -> None:
        for quad in frame.b.loop(self._quads, name="quad"):
            for j, column in enumerate(columns):
                to, source = (
                    frame.scratch.view(I16) + quad * 8 + 4 * j,
                    column + quad * (4 * self._right_strides[0]),
                )
                for place, k in enumerate((0, 2, 1, 3)):
                    to[place] = self._right(source, k).to(I16)

    def _sums(
        self, frame: Frame, rows: Sequence[Pointer], columns: Sequence[Pointer]
    ) -> dict[tuple[int, int], Value]:
        b, zero_point = frame.b, self.op.input.zero_point
        sums = {at: b.var(b.const(0, I32), "sum") for at in product(range(len(rows)), range(len(columns)))}
        for quad in b.loop(self._quads, name="quad"):
            staged = frame.scratch.view(I32) + quad * 4
            lefts = [centred_pairs(row + quad * 4, zero_point) for row in rows]
            for half, j in product(range(2), range(len(columns))):
                rights = staged[2 * j + half]
                for i, pairs in enumerate(lefts):
                    sums[i, j].set(b.compute(MULTIPLY_PAIRS, pairs[half], rights, sums[i, j].get()))
        for k in b.loop(4 * self._quads, self.op.input.shape[-1], name="k"):
            for (i, j), total in sums.items():
                total.add((rows[i][k].to(I32) - zero_point) * self._right(columns[j], k))
        return {at: total.get() for at, total in sums.items()}
