"""The product of two activations of 8 or 16 bits, in tiles whose sums stay in registers."""

from itertools import product

import numpy as np
from xdsl.ir import SSAValue

from irc_compiler.ir.graph.base import constant_of
from irc_compiler.ir.graph.logic import Cast
from irc_compiler.ir.graph.products import MatMul
from irc_compiler.ir.graph.shape import Reshape, Transpose
from irc_compiler.ir.loop.types import I32, I64, Type
from irc_compiler.ir.loop.values import Pointer, Value
from irc_compiler.passes.codegen.cost import Work
from irc_compiler.passes.codegen.epilogue.steps import store_results
from irc_compiler.passes.codegen.kernel import Frame, Kernel
from irc_compiler.passes.codegen.nests import strips
from irc_compiler.passes.codegen.plain.linear import matrices


def is_on_bytes(op: MatMul) -> bool:
    return all(spec.quant and spec.dtype.itemsize == 1 for spec in (*op.inputs, op.output))


def _holds_int16(value: SSAValue) -> bool:
    """Whether a tensor of int64 is known to, as the operands of TensorFlow Lite's int16 product are."""
    if (array := constant_of(value)) is not None:
        return bool((array == array.astype(np.int16)).all())
    op = value.owner
    if isinstance(op, Reshape | Transpose):
        return _holds_int16(op.operands[0])
    return isinstance(op, Cast) and np.can_cast(op.input.dtype, np.int16)


class TiledMatMul(Kernel[MatMul]):
    """Vectors run along whichever axis of the right side is contiguous, so nothing is repacked."""

    name = "tiled_matmul"
    implements = MatMul
    most_wide_rows = 4
    """Of a tile whose sums are int64."""

    def fits(self) -> bool:
        return is_on_bytes(self.op) or (self._sum_type == I64 and all(map(_holds_int16, self.op.operands)))

    @property
    def _sum_type(self) -> Type:
        return I64 if self.op.output.dtype == np.int64 else I32

    @property
    def _unroll(self) -> int:
        return 4 if self._sum_type == I64 and self.target.lanes == 1 else 1

    def work(self) -> Work:
        return Work(3 * self.op.macs() / self.target.lanes)

    def emit(self, frame: Frame) -> None:
        b, op, lanes = frame.b, self.op, self.target.lanes
        (rows, columns), depth = op.output.shape[-2:], op.input.shape[-1]
        most_rows, most_columns = (2, 2) if lanes == 1 else (2, 4) if op.transposed else (4, 2 * lanes)
        if self._sum_type == I64:  # each sum takes twice the registers
            most_rows, most_columns = min(most_rows, self.most_wide_rows), most_columns // 2
        for left, right, output in matrices(frame, op):
            for row, height in strips(b, rows, most_rows, "row"):
                for column, width in strips(b, columns, most_columns, "column"):
                    x, y = left + row * depth, right + column * (depth if op.transposed else 1)
                    result = output + (row * columns + column)
                    tile = self._dot_products if op.transposed else self._outer_products
                    for (i, j), total in tile(frame, x, y, height, width).items():
                        store_results(frame, op, total, 0, result + (i * columns + j))

    def _times(self, x: Value, y: Value) -> Value:
        """Every product fits int32."""
        return (x * y).to(self._sum_type)

    def _centred(self, operand: int, stored: Value) -> Value:
        return stored.to(I32) - self.op.inputs[operand].zero_point

    def _outer_products(
        self, frame: Frame, x: Pointer, y: Pointer, height: int, width: int
    ) -> dict[tuple[int, int], Value]:
        """Sums by row and first column. A vector's lanes are columns."""
        b, depth, columns = frame.b, self.op.input.shape[-1], self.op.output.shape[-1]
        lanes = width if self.target.lanes > 1 else 1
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
        most = min(self.target.lanes, 1 << depth.bit_length() - 1)  # `reduce` takes powers of two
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
