"""The product of two 8-bit activations, in tiles whose sums stay in registers."""

from itertools import product

from irc_compiler.ir.graph.products import MatMul
from irc_compiler.ir.loop.types import I32
from irc_compiler.ir.loop.values import Pointer, Value
from irc_compiler.passes.kernels.base import Frame, Kernel
from irc_compiler.passes.kernels.nests import axes_of, nest, strides_of, strips, vector_lanes
from irc_compiler.passes.kernels.requantize import Requantizer


class TiledMatMul(Kernel[MatMul]):
    """Vectors run along whichever axis of the right side is contiguous, so nothing is repacked."""

    name = "tiled_matmul"
    implements = MatMul

    def fits(self) -> bool:
        return all(spec.quant and spec.dtype.itemsize == 1 for spec in (*self.op.inputs, self.op.output))

    def cost(self) -> float:
        return 3 * self.op.macs() / vector_lanes(self.target)

    def emit(self, frame: Frame) -> None:
        b, op, lanes = frame.b, self.op, vector_lanes(self.target)
        (*batch, rows, columns), depth = op.output.shape, op.input.shape[-1]
        left, right, output = frame.operand(0), frame.operand(1), frame.output
        shapes = [spec.shape for spec in (*op.inputs, op.output)]
        strides = [[step * s[-2] * s[-1] for step in strides_of(s[:-2], tuple(batch))] for s in shapes]
        most_rows, most_columns = (2, 2) if lanes == 1 else (2, 4) if op.transposed else (4, 2 * lanes)
        for left_at, right_at, output_at in nest(b, axes_of(batch, *strides), [0, 0, 0]):
            for row, height in strips(b, rows, most_rows, "row"):
                for column, width in strips(b, columns, most_columns, "column"):
                    x = left + (left_at + row * depth)
                    y = right + (right_at + column * (depth if op.transposed else 1))
                    result = output + (output_at + row * columns + column)
                    tile = self._dot_products if op.transposed else self._outer_products
                    for (i, j), total in tile(frame, x, y, height, width).items():
                        stored = Requantizer(frame, op.rescale())(total)
                        result.store(i * columns + j, stored.to(output.element))

    def _centred(self, operand: int, stored: Value) -> Value:
        return stored.to(I32) - self.op.inputs[operand].zero_point

    def _outer_products(
        self, frame: Frame, x: Pointer, y: Pointer, height: int, width: int
    ) -> dict[tuple[int, int], Value]:
        """Sums by row and first column. A vector's lanes are columns."""
        b, depth, columns = frame.b, self.op.input.shape[-1], self.op.output.shape[-1]
        lanes = width if vector_lanes(self.target) > 1 else 1
        starts = range(0, width, lanes)
        sums = {at: b.var(b.const(0, I32.x(lanes)), "sum") for at in product(range(height), starts)}
        for k in b.loop(depth, name="k"):
            rights = {j: self._centred(1, y.load(k * columns + j, lanes)) for j in starts}
            lefts = [self._centred(0, x[k + i * depth]).splat(lanes) for i in range(height)]
            for (i, j), total in sums.items():
                total.add(lefts[i] * rights[j])
        return {at: total.get() for at, total in sums.items()}

    def _dot_products(
        self, frame: Frame, x: Pointer, y: Pointer, height: int, width: int
    ) -> dict[tuple[int, int], Value]:
        """Sums by row and column. A vector's lanes are steps of the sum."""
        b, depth = frame.b, self.op.input.shape[-1]
        most = min(vector_lanes(self.target), 1 << depth.bit_length() - 1)  # `reduce` takes powers of two
        places = list(product(range(height), range(width)))
        sums = {at: b.var(b.const(0, I32.x(most)), "sum") for at in places}
        rests: dict[tuple[int, int], Value] = {}
        for k, lanes in strips(b, depth, most, "k"):
            lefts = [self._centred(0, x.load(k + i * depth, lanes)) for i in range(height)]
            rights = [self._centred(1, y.load(k + j * depth, lanes)) for j in range(width)]
            for i, j in places:
                if lanes == most:
                    sums[i, j].add(lefts[i] * rights[j])
                else:
                    terms = lefts[i] * rights[j]
                    rests[i, j] = sum(map(terms.lane, range(1, lanes)), terms.lane(0))
        return {at: sums[at].get().reduce() + rests.get(at, 0) for at in places}
