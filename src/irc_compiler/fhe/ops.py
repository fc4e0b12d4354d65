"""Each graph op in what can be done to ciphertexts: sums with clear weights, moves, and tables."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial, reduce

import numpy as np

from irc_compiler.fhe import wires
from irc_compiler.fhe.sums import clear_wire, convolution, matrix_product, summed, weighted_sums, window_sums
from irc_compiler.fhe.values import (
    EXACT_BELOW,
    Line,
    Operand,
    Table,
    Value,
    combined,
    moved,
    of_constant,
    tabulated,
)
from irc_compiler.fhe.wires import Inexpressible, places
from irc_compiler.ir.core.types import Array
from irc_compiler.ir.graph import elementwise
from irc_compiler.ir.graph.base import Clamped, Elementwise, GraphOp
from irc_compiler.ir.graph.elementwise import Add, Mul, Sub
from irc_compiler.ir.graph.functions import Maximum, Minimum, Neg
from irc_compiler.ir.graph.indexing import Gather, Indexed
from irc_compiler.ir.graph.interpreter import evaluate
from irc_compiler.ir.graph.linear import Conv2D, Dense, DepthwiseConv2D
from irc_compiler.ir.graph.logic import Cast, Compare
from irc_compiler.ir.graph.pool import AvgPool2D, MaxPool2D
from irc_compiler.ir.graph.products import MatMul
from irc_compiler.ir.graph.reduce import Mean, ReduceMax, ReduceMin, Sum
from irc_compiler.ir.graph.shape import Concat, Movement, Pad, Reshape, Transpose
from irc_compiler.passes.graph.rewriting import trial_op


def _value(operand: Operand) -> Value:
    return of_constant(operand) if isinstance(operand, np.ndarray) else operand


@dataclass(frozen=True)
class Converter:
    max_bits: int

    def convert(self, op: GraphOp, operands: Sequence[Operand]) -> Value:
        """Some operand is no constant."""
        x, shape = operands[0], op.output.shape or (1,)
        pairs = zip([*op.inputs, op.output], [*operands, None], strict=True)
        if any(spec.quant and spec.q.axis is not None and not isinstance(a, np.ndarray) for spec, a in pairs):
            raise Inexpressible("only weights may be quantised per channel")
        fixed = all(isinstance(operand, np.ndarray) for operand in operands[1:])
        match op:
            case elementwise.Table() if not fixed:
                raise Inexpressible("a table must be constant")
            case Elementwise():
                return self._elementwise(op, operands)
            case Gather() if isinstance(x, np.ndarray) and x.ndim == 1:
                return self._table(op, operands)
            case Indexed() if not fixed:
                raise Inexpressible("only a constant of rank 1 can be indexed by an input")
            case Pad():
                wire, offset = _value(x).split
                widths = list(zip(op.before, op.after, strict=True))
                return Line.of(wires.padded(wire, widths), np.pad(offset, widths, constant_values=op.value))
            case Concat():
                parts, offsets = zip(*(_value(operand).split for operand in operands), strict=True)
                return Line.of(wires.concatenated(parts, op.axis), np.concatenate(offsets, op.axis))
            case Reshape() | Movement() | Indexed():
                indices = op.evaluate(places(op.input.shape), *map(np.asarray, operands[1:])).reshape(shape)
                move = partial(wires.transposed, axes=op.permutation) if isinstance(op, Transpose) else None
                return moved(_value(x), indices, move)
            case Sum() if op.input.is_float and (whole := _whole_numbers(x, op.count)):
                sums = summed(op, whole)
                return tabulated(lambda rows: rows.astype(op.output.dtype), [sums], shape, self.max_bits)
        if op.input.is_float:
            raise Inexpressible(
                "only elementwise ops on floats can become a table; use integer weights and scale "
                "their sum afterwards, or quantise the model"
            )
        return self._of_many_elements(op, operands)

    def _of_many_elements(self, op: GraphOp, operands: Sequence[Operand]) -> Value:
        x, shape = _value(operands[0]), op.output.shape or (1,)
        match op:
            case Dense() | Conv2D() | DepthwiseConv2D():
                return self._linear(op, x)
            case MatMul():
                sums = matrix_product(op, operands)
                return self._stored(op, sums, op.rescale() if op.output.quant else None)
            case Sum() | Mean():
                return self._stored(op, summed(op, x), op.rescale() if isinstance(op, Mean) else None)
            case AvgPool2D():
                zero_point = op.input.zero_point * op.count_pads
                ones = np.ones((1, *op.window, shape[3]))
                sums = convolution(op, x, zero_point, ones.transpose(3, 1, 2, 0), partial(window_sums, op))
                return self._stored(
                    op, sums, lambda sums: op.average(sums + zero_point * op.counts()[..., None])
                )
            case MaxPool2D():
                taps = np.array([under for _, _, under in op.taps(places(x.shape), -1)])
                return self._extreme(op, np.maximum, x, np.where(taps < 0, taps.max(0), taps))
            case ReduceMax() | ReduceMin():
                lined_up = np.moveaxis(places(op.input.shape), op.axes, range(len(op.axes)))
                return self._extreme(op, type(op).ufunc, x, lined_up.reshape(op.count, *shape))
        raise Inexpressible(
            "this cannot be done under encryption; leave it out and do it after decrypting, "
            "or write it in sums, indexing and elementwise functions"
        )

    def _elementwise(self, op: Elementwise, operands: Sequence[Operand]) -> Value:
        if isinstance(op, Compare | Maximum | Minimum):
            with suppress(Inexpressible):  # one table over both may still do
                if value := self._by_difference(op, *operands):
                    return value
        if any(spec.is_float or spec.quant for spec in (*op.inputs, op.output)) or op.output.dtype == bool:
            return self._table(op, operands)
        line = _without_table(op, operands)
        if line is not None and _holds(op, line):
            return line
        if line is not None and len({x.wire for x in operands if not isinstance(x, np.ndarray)}) > 1:
            return self._stored(op, line)
        return self._table(op, operands)

    def _by_difference(self, op: Compare | Maximum | Minimum, a: Operand, b: Operand) -> Value | None:
        """Which of two integers is larger depends only on a - b, which has far fewer values than the pair."""
        if isinstance(a, np.ndarray) or isinstance(b, np.ndarray) or a.wire is b.wire or op.input.is_float:
            return None
        if not isinstance(op, Compare) and any(spec.quant for spec in (*op.inputs, op.output)):
            return None
        difference, compute = combined(a, b, -1), type(op).compute
        if difference.wire.count >= a.wire.count * b.wire.count:
            return None
        if isinstance(op, Compare):
            return tabulated(lambda rows: compute(rows, 0), [difference], difference.shape, self.max_bits)
        return self._stored(op, self._either(compute, Line.of(*a.split), Line.of(*b.split)))

    def _table(self, op: GraphOp, operands: Sequence[Operand]) -> Value:
        def compute(*rows: Array) -> Array:
            """The same op, on tensors with a leading axis for the table's rows."""
            varying = iter(rows)
            arrays = [x if isinstance(x, np.ndarray) else next(varying) for x in operands]
            specs = [spec.with_shape(array.shape) for array, spec in zip(arrays, op.inputs, strict=True)]
            output = op.output.with_shape((len(rows[0]), *(op.output.shape or (1,))))
            twin = trial_op(type(op), specs, output, **op.settings())
            return evaluate(twin, [x.astype(spec.dtype) for x, spec in zip(arrays, specs, strict=True)])

        values = [operand for operand in operands if not isinstance(operand, np.ndarray)]
        return tabulated(compute, values, op.output.shape or (1,), self.max_bits)

    def _stored(self, op: GraphOp, sums: Line, finish: Callable[[Array], Array] | None = None) -> Value:
        """From unbounded integers to the op's result. By default they wrap and are clamped."""
        if finish is None and _holds(op, sums):
            return sums
        if abs(sums.ends).max() >= 1 << 31:
            raise Inexpressible("its sums may overflow; use smaller weights or biases")

        def compute(rows: Array) -> Array:
            stored = (finish(rows) if finish else rows).astype(op.output.dtype)
            return np.clip(stored, *op.bounds) if isinstance(op, Clamped) else stored

        return tabulated(compute, [sums], sums.shape, self.max_bits)

    def _linear(self, op: Dense | Conv2D | DepthwiseConv2D, x: Value) -> Value:
        stored, bias = op.constant_weights(), op.constant_bias()
        if stored is None or bias is None:
            raise Inexpressible("its weights and bias must be constant")
        weights = stored.astype(np.float64)
        if isinstance(op, Dense):
            wire, offset = x.split
            rows = wires.reshaped(wire, (wire.low.size // wire.shape[-1], wire.shape[-1]))
            product = wires.reshaped(wires.matmul(rows, wires.constant(weights.T)), op.output.shape)
            sums = Line.of(product, (offset - op.input.zero_point) @ weights.T)
        else:
            filters = np.swapaxes(weights, 0, op.channel_axis)
            sums = convolution(op, x, op.input.zero_point, filters, partial(weighted_sums, op, weights))
        return self._stored(
            op, Line.of(sums.wire, sums.offset + bias), op.rescale() if op.requantizes else None
        )

    def _either(self, pick: Callable[..., Array], a: Line, b: Line) -> Line:
        """`pick` is np.maximum or np.minimum. max(a, b) is b + max(a - b, 0)."""
        difference = combined(a, b, -1)
        total = combined(b, tabulated(partial(pick, 0), [difference], difference.shape, self.max_bits), 1)
        # The two terms are related, which their bounds forget.
        low, high = (ends - total.offset for ends in map(pick, np.sort(a.ends, 0), np.sort(b.ends, 0)))
        return Line.of(replace(total.wire, low=low, high=high), total.offset)

    def _extreme(self, op: GraphOp, pick: np.ufunc, x: Value, candidates: Array) -> Value:
        """Each row of `candidates` holds flat places of x."""
        wire, offset = x.split
        rows = (Line.of(wires.taken(wire, at), offset.ravel()[at]) for at in candidates)
        return self._stored(op, reduce(partial(self._either, pick), rows))


def _whole_numbers(x: Operand, count: int) -> Table | None:
    """Floats as integers, if any sum of `count` is exact. NumPy's mean of integers sums such floats."""
    if isinstance(x, Table) and abs(x.entries).max() < EXACT_BELOW / count and not (x.entries % 1).any():
        return Table(x.wire, x.entries.astype(np.int64))
    return None


def _holds(op: GraphOp, line: Line) -> bool:
    """Whether the op would neither wrap nor clamp these values."""
    low, high = op.bounds if isinstance(op, Clamped) else op.output.range
    return bool(max(low, -EXACT_BELOW) <= line.ends.min() and line.ends.max() <= min(high, EXACT_BELOW))


def _without_table(op: Elementwise, operands: Sequence[Operand]) -> Line | None:
    """For plain integers, before any wrapping. None where a table is needed, or is there to be extended."""
    values = [operand for operand in operands if not isinstance(operand, np.ndarray)]
    constants = [operand.astype(np.float64) for operand in operands if isinstance(operand, np.ndarray)]
    x, sign = values[0], -1 if isinstance(op, Sub) else 1
    if len({value.wire for value in values}) == 1 and not all(isinstance(value, Line) for value in values):
        return None
    if any(abs(array).max() >= EXACT_BELOW for array in constants):
        return None
    match op, x:
        case Add() | Sub(), _ if not constants:
            return combined(x, values[1], sign)
        case Add() | Sub(), Line() if operands[0] is x:
            return Line.of(x.wire, x.offset + sign * constants[0], x.scale)
        case Add() | Sub(), Line():
            return Line.of(x.wire, constants[0] + sign * x.offset, sign * x.scale)
        case Mul(), Line() if constants:
            return Line.of(x.wire, x.offset * constants[0], x.scale * constants[0])
        case Mul(), _:
            for factor, other in (values, values[::-1]):
                if clear := clear_wire(other):
                    return Line.of(wires.multiply(factor.exact, clear))
        case Neg(), Line():
            return Line.of(x.wire, -x.offset, -x.scale)
        case Cast() | elementwise.Clamp(), Line():
            return x
    return None
