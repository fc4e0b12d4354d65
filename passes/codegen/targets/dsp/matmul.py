"""Products of two activations, and an SVDF's time filter, with the DSP multiplies."""

from collections.abc import Sequence
from itertools import product

from irc_compiler.ir.graph.products import MatMul
from irc_compiler.ir.loop.builder import FunctionBuilder
from irc_compiler.ir.loop.types import I16, I32
from irc_compiler.ir.loop.values import Index, Pointer, Value, Variable
from irc_compiler.passes.codegen.arm.intrinsics import MULTIPLY_PAIRS, centred_pairs
from irc_compiler.passes.codegen.cost import Work
from irc_compiler.passes.codegen.drivers.matmul import TiledMatMul, is_on_bytes
from irc_compiler.passes.codegen.epilogue.steps import store_results
from irc_compiler.passes.codegen.kernel import Frame, Kernel
from irc_compiler.passes.codegen.nests import strips
from irc_compiler.passes.codegen.plain.linear import matrices
from irc_compiler.passes.codegen.plain.recurrent import SvdfTimeKernel


class DspTiledMatMul(TiledMatMul):
    def _times(self, x: Value, y: Value) -> Value:
        """In this form the compiler finds the long multiply-add."""
        return x.to(self._sum_type) * y.to(self._sum_type)


class DspMatMul(Kernel[MatMul]):
    """Two columns at a time are widened into scratch, and every row is multiplied by them with `smlad`.

    The scratch has, for every four steps of the sum, each column's steps 0 and 2 and then its steps 1 and 3.
    """

    name = "dsp_matmul"
    implements = MatMul

    def fits(self) -> bool:
        return is_on_bytes(self.op) and self._quads > 0

    @property
    def _quads(self) -> int:
        return self.op.input.shape[-1] // 4

    def work(self) -> Work:
        return Work(self.op.macs() * (1.5 + 4 / self.op.output.shape[-2]))

    def scratch_bytes(self) -> int:
        return self._quads * 8 * I16.bytes

    @property
    def _right_strides(self) -> tuple[int, int]:
        """From one step of the sum to the next, and from one column to the next."""
        return (1, self.op.input.shape[-1]) if self.op.transposed else (self.op.output.shape[-1], 1)

    def emit(self, frame: Frame) -> None:
        b, op = frame.b, self.op
        (rows, columns), depth = op.output.shape[-2:], op.input.shape[-1]
        for left, right, output in matrices(frame, op):
            for column, width in strips(b, columns, 2, "column"):
                ys = [right + (column + j) * self._right_strides[1] for j in range(width)]
                self._stage(frame, ys)
                for row, height in strips(b, rows, 2, "row"):
                    xs = [left + row * depth + i * depth for i in range(height)]
                    for (i, j), total in self._sums(frame, xs, ys).items():
                        store_results(
                            frame, op, total, 0, output + (row * columns + column) + (i * columns + j)
                        )

    def _right(self, column: Pointer, k: Index) -> Value:
        return column[k * self._right_strides[0]].to(I32) - self.op.inputs[1].zero_point

    def _stage(self, frame: Frame, columns: Sequence[Pointer]) -> None:
        for quad in frame.b.loop(self._quads, name="quad"):
            for j, column in enumerate(columns):
                to = frame.scratch.view(I16) + quad * 8 + 4 * j
                source = column + quad * (4 * self._right_strides[0])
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


class DspSvdfTime(SvdfTimeKernel):
    """A word of the memory at a time, with `smlad`."""

    name = "dsp_svdf_time"

    def fits(self) -> bool:
        memory, weights, _ = self.op.inputs
        centres = memory.dtype.itemsize == 1 or not memory.zero_point
        return memory.dtype == weights.dtype and centres

    def work(self) -> Work:
        return Work(2 * self.op.macs())

    def add_bulk(self, b: FunctionBuilder, total: Variable, memory: Pointer, weights: Pointer) -> int:
        def pairs(source: Pointer, zero_point: int) -> list[Value]:
            if source.element == I16:
                return [source.load(type=I32, unaligned=True)]
            return centred_pairs(source, zero_point)

        in_word, length = I32.bytes // memory.element.bytes, self.op.input.shape[2]
        bulk = length - length % in_word
        for i in b.loop(0, bulk, in_word, unroll=8):
            for x, w in zip(pairs(memory + i, self.op.input.zero_point), pairs(weights + i, 0), strict=True):
                total.set(b.compute(MULTIPLY_PAIRS, x, w, total.get()))
        return bulk
