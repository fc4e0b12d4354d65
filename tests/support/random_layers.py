"""Draws the less common operators, on top of those of `random_models`.

The trunk is drawn as int8, and `retyping` then gives it its type. Results of other types are outputs, so that
a float's last bit cannot spread.
"""

import math

import numpy as np

from support import random_models
from support.random_models import Value


def _replaced(shape, axis, *extents):
    return (*shape[:axis], *extents, *shape[axis + 1 :])


class OperatorGenerator(random_models._Generator):
    def __init__(self, seed):
        super().__init__(seed, random_models.KINDS)
        self.outputs, self.dtype = [], "int8"
        self.kept = set()
        """The tensors that keep their type, whatever the trunk's is."""

    def keep(self, tensor):
        self.kept.add(tensor)
        return tensor

    def int8_input(self, shape):
        return self.keep(self.writer.input(shape, **self.uniform_quantizer()[0]))

    def exact(self, x):
        """For an operator with jumps, where a float's last bit could decide."""
        return self.input(x.shape) if self.dtype == "float32" else x

    def axis(self, x):
        return self.between(0, len(x.shape) - 1)

    def plain(self, kind, inputs, shape, dtype, **options):
        """An output that has no quantiser."""
        self.outputs.append(self.writer.op(kind, inputs, self.writer.tensor(shape, dtype), **options))
        return self.outputs[-1]

    def twin(self, x, shape=None):
        """A tensor with x's quantiser."""
        shape, quantizer = shape or x.shape, {"scale": x.tensor.scale, "zero_point": x.tensor.zero_point}
        if self.chance(0.5):
            return self.writer.constant(self.random_int8(shape), **quantizer)
        return self.writer.input(shape, **quantizer)

    def stretched(self, x):
        """A shape that broadcasts to x's."""
        return self.pick(x.shape, x.shape[-1:], tuple(self.pick(1, n) for n in x.shape))

    def other(self, shape):
        if self.chance(0.5):
            return self.input(shape)
        quantizer, mean, spread = self.uniform_quantizer()
        return Value(self.writer.constant(self.random_int8(shape), **quantizer), mean, spread)

    def beyond(self, x, steps, sign=1):
        """x, kept `steps` from zero: the reference stops at a zero divisor or a negative root."""
        if self.dtype != "int8":
            limit = self.writer.constant(np.array([sign * steps], np.int8), scale=x.tensor.scale)
            return self.copying("MAXIMUM" if sign > 0 else "MINIMUM", x, [limit], x.shape)
        quantizer = {"scale": x.tensor.scale, "zero_point": self.between(-60, 60)}
        y = Value(
            self.writer.op("QUANTIZE", [x.tensor], self.writer.tensor(x.shape, **quantizer)), 0, x.spread
        )
        limit = self.writer.constant(np.array([quantizer["zero_point"] + sign * steps], np.int8), **quantizer)
        return self.copying("MAXIMUM" if sign > 0 else "MINIMUM", y, [limit], x.shape)

    def indices(self, shape, extents):
        """Constant, or the place of the largest in some rows of data."""
        if self.chance(0.5):
            return self.writer.constant(self.rng.integers(0, extents, shape).astype(np.int32))
        rows = self.int8_input((*shape, int(np.min(extents))))
        return self.plain(
            "ARG_MAX", [rows, self.writer.constant([len(shape)])], shape, np.int32, output_type=2
        )

    # Arithmetic

    def pair(self, kind, x):
        x = x if x.tensor.scale < 10 else self.values[0]  # squares of squares would leave float32
        other = self.other(self.stretched(x))
        a, b = (x, other) if kind == "PRELU" or self.chance(0.5) else (other, x)
        if kind == "PRELU" and self.dtype == "int16":  # its slopes stay int8
            b = Value(self.int8_input(b.shape), b.mean, b.spread)
        u, v = a.samples[:, None], b.samples
        samples = np.where(u > 0, u, u * v) if kind == "PRELU" else (u - v) ** 2
        return self.rescaling(kind, [a.tensor, b.tensor], x.shape, samples)

    def division(self, kind, x):
        a = self.beyond(x, 16, self.pick(1, -1))
        b = self.beyond(self.other(self.stretched(x)), self.pick(1, 10), self.pick(1, -1))
        scale = a.tensor.scale / b.tensor.scale / self.rng.uniform(8, 60)
        y = self.writer.tensor(x.shape, scale=scale, zero_point=self.between(-60, 60))
        return Value(self.writer.op(kind, [a.tensor, b.tensor], y), 0, 50 * scale)

    def extreme(self, kind, x):
        return self.copying(kind, x, [self.twin(x, self.stretched(x))], x.shape)

    def comparison(self, kind, x):
        x = self.input(x.shape) if x.tensor.scale >= 1 else self.exact(x)  # the reference would abort
        shape = self.stretched(x)
        other = self.twin(x, shape) if self.chance(0.5) else self.other(shape).tensor
        return self.plain(kind, [x.tensor, other], x.shape, bool)

    def truth(self, x, shape):
        if self.dtype == "int8" and shape == x.shape:
            return self.comparison(self.pick(*COMPARISONS), x)
        return self.writer.input(shape, bool)

    def compare(self, kind, x):
        self.comparison(kind, x)

    def logic(self, kind, x):
        inputs, shape, options = [self.truth(x, x.shape)], x.shape, {}
        if kind == "REDUCE_ALL":
            axis, keep = self.axis(x), self.chance(0.5)
            inputs.append(self.writer.constant([axis]))
            shape, options = _replaced(shape, axis, *[1] * keep), {"keep_dims": keep}
        elif kind != "LOGICAL_NOT":
            inputs.append(self.truth(x, self.stretched(x)))
        self.plain(kind, inputs, shape, bool, **options)

    def select(self, kind, x):
        inputs = [self.truth(x, self.stretched(x)), x.tensor, self.twin(x, self.stretched(x))]
        return Value(self.writer.op(kind, inputs, self.writer.like(x.tensor)), x.mean, x.spread)

    def table(self, kind, x):
        if kind == "RSQRT":
            x = self.beyond(x, int(self.dtype == "float32"))
            samples = (x.tensor.scale * np.arange(4, 128)) ** -0.5
        else:
            samples = np.abs(x.samples) if kind == "ABS" else np.maximum(x.samples, -1)
        return self.rescaling(kind, [x.tensor], x.shape, samples)

    def rowwise(self, kind, x):
        if x.shape[-1] > 256:
            x = self.values[0]
        scale, zero_point, mean = (1 / 16, 127, -4) if kind == "LOG_SOFTMAX" else (1 / 128, 0, 0)
        y = self.writer.tensor(x.shape, scale=scale, zero_point=zero_point)
        return Value(self.writer.op(kind, [x.tensor], y), mean, 40 * scale)

    def reduction(self, kind, x):
        axes = self.rng.permutation(len(x.shape))[: self.between(1, 2)].tolist()
        keep = len(axes) == len(x.shape) or self.chance(0.5)
        shape = [1 if i in axes else n for i, n in enumerate(x.shape) if keep or i not in axes]
        if kind != "SUM":
            return self.copying(kind, x, [self.writer.constant(axes)], shape, keep_dims=keep)
        count = math.prod(x.shape[axis] for axis in axes)
        samples = x.mean * count + (x.samples - x.mean) * math.sqrt(count)
        return self.rescaling(kind, [x.tensor, self.writer.constant(axes)], shape, samples, keep_dims=keep)

    def running(self, kind, x):
        axis, options = self.axis(x), {}
        if kind == "ADD_N":
            extra = [self.twin(x) for _ in range(self.between(1, 3))]
        else:
            extra = [self.writer.constant([axis])]
            options = {"exclusive": self.chance(0.5), "reverse": self.chance(0.5)}
        return self.rescaling(kind, [x.tensor, *extra], x.shape, 4 * x.samples, x.tensor.scale / 4, **options)

    def place(self, kind, x):
        x, axis = self.exact(x), self.axis(x)
        shape = _replaced(x.shape, axis)
        self.plain(kind, [x.tensor, self.writer.constant([axis])], shape, np.int32, output_type=2)

    def cast(self, kind, x):
        targets = (
            (np.float32, np.int32, np.int16, np.int8) if self.dtype != "bool" else (np.float32, np.int32)
        )
        self.keep(self.plain(kind, [self.exact(x).tensor], x.shape, self.pick(*targets)))

    def matmul(self, kind, x):
        x = self.image(x)
        adjoint, other_adjoint, left, count = *(self.chance(0.5) for _ in range(3)), self.between(1, 9)
        kept, depth = x.shape[:1:-1] if adjoint == left else x.shape[2:]
        batch = self.pick((), (1,), x.shape[1:2], x.shape[:2])
        other = self.other((*batch, *((count, depth) if other_adjoint == left else (depth, count))))
        samples = math.sqrt(depth) * math.hypot(x.mean, x.spread) * math.hypot(other.mean, other.spread)
        order = slice(None, None, 1 if left else -1)
        options = dict(zip(("adj_x", "adj_y"), (adjoint, other_adjoint)[order], strict=True))
        shape = (*x.shape[:2], *(kept, count)[order])
        return self.rescaling(
            kind, [x.tensor, other.tensor][order], shape, samples * np.arange(-2, 3), **options
        )

    def real(self, x):
        return self.writer.op("DEQUANTIZE", [x.tensor], self.writer.tensor(x.shape, np.float32))

    def on_floats(self, kind, x):
        if kind in ("EXP", "SIN", "COS"):
            x = self.input(x.shape)
        positive = kind in ("LOG", "SQRT", "RSQRT")
        inputs = [self.real(self.beyond(x, 1) if positive else x)]
        if kind in _FLOAT_PAIRS:
            inputs.append(self.real(self.beyond(self.other(x.shape), 1, self.pick(1, -1))))
        self.plain(kind, inputs, x.shape, np.float32)

    def l2_pool(self, kind, x):
        x = self.image(x)
        (height, width), pixels, options = self.window(x, dilate=False)
        shape = (*pixels, x.shape[3])
        self.plain(
            kind, [self.real(x)], shape, np.float32, filter_height=height, filter_width=width, **options
        )

    # Movement

    def part(self, kind, x):
        starts = [self.between(0, n - 1) for n in x.shape]
        sizes = [self.between(1, n - start) for n, start in zip(x.shape, starts, strict=True)]
        if kind == "SLICE":
            return self.copying(kind, x, [self.writer.constant(starts), self.writer.constant(sizes)], sizes)
        if kind == "DYNAMIC_UPDATE_SLICE":
            return self.copying(kind, x, [self.twin(x, sizes), self.indices((len(sizes),), 9)], x.shape)
        steps = [self.pick(1, 1, 2, -1, -3) for _ in x.shape]
        shape = [len(range(n)[start::step]) for n, start, step in zip(x.shape, starts, steps, strict=True)]
        bounds = [self.writer.constant(bound) for bound in (starts, starts, steps)]
        return self.copying(kind, x, bounds, shape, end_mask=(1 << len(shape)) - 1)

    def split(self, kind, x):
        x, constant = self.image(x), self.writer.constant
        axis = self.pick(*(i for i, n in enumerate(x.shape) if n <= 8 or n == min(x.shape)))
        extent = x.shape[axis]
        if kind == "UNPACK":
            inputs, shapes = [x.tensor], [_replaced(x.shape, axis)] * extent
            options = {"num": extent, "axis": axis}
        else:
            count = self.pick(*(n for n in (1, 2, 3, 4) if extent % n == 0))
            sizes = [extent // count] * count if kind == "SPLIT" or extent == 1 else [1, extent - 1]
            inputs = (
                [constant(axis), x.tensor] if kind == "SPLIT" else [x.tensor, constant(sizes), constant(axis)]
            )
            shapes, options = [_replaced(x.shape, axis, size) for size in sizes], {"num_splits": len(sizes)}
        parts = self.writer.op(
            kind, inputs, [self.writer.like(x.tensor, shape) for shape in shapes], **options
        )
        self.outputs += parts[:-1]
        return Value(parts[-1], x.mean, x.spread)

    def pack(self, kind, x):
        x = self.reshaped(x, (math.prod(x.shape[:-1]), x.shape[-1]))
        axis = self.between(0, 2)
        return self.copying(
            kind, x, [self.twin(x)], (*x.shape[:axis], 2, *x.shape[axis:]), values_count=2, axis=axis
        )

    def gather(self, kind, x):
        axis, count = self.axis(x), self.between(1, 5)
        if kind == "GATHER":
            batch = self.between(0, min(axis, 1))
            indices = self.indices((*x.shape[:batch], count), x.shape[axis])
            return self.copying(
                kind, x, [indices], _replaced(x.shape, axis, count), axis=axis, batch_dims=batch
            )
        if kind == "GATHER_ND":
            indices = self.indices((count, axis + 1), x.shape[: axis + 1])
            return self.copying(kind, x, [indices], (count, *x.shape[axis + 1 :]))
        x = self.reshaped(x, (math.prod(x.shape[:-1]), x.shape[-1]))
        if self.dtype == "float32" and self.chance(0.3):  # the table stays int8
            x = Value(self.keep(self.writer.constant(self.random_int8(x.shape), scale=0.02)), 0, 1.5)
        y = self.writer.like(x.tensor, (count, x.shape[1]))
        return Value(
            self.writer.op(kind, [self.indices((count,), x.shape[0]), x.tensor], y), x.mean, x.spread
        )

    def blocks(self, kind, x):
        x, constant = self.image(x), self.writer.constant
        batch, height, width, depth = x.shape
        margins = np.array([[height % 2, 0], [0, width % 2]], np.int32)
        halves = -(-height // 2), -(-width // 2)
        even = (batch, 2 * halves[0], 2 * halves[1], depth)
        x = self.copying("PAD", x, [constant(np.pad(margins, ((1, 1), (0, 0))))], even)
        if kind == "SPACE_TO_BATCH_ND":  # the reference's own padding is uninitialised memory
            y = self.copying(kind, x, [constant([2, 2]), constant(0 * margins)], (4 * batch, *halves, depth))
            y = self.input(y.shape) if self.chance(0.3) else y  # or else the pair may cancel
            cropped = [constant([2, 2]), constant(margins)], (batch, height, width, depth)
            return self.copying("BATCH_TO_SPACE_ND", y, *cropped) if self.chance(0.6) else y
        y = self.copying(kind, x, [], (batch, *halves, 4 * depth), block_size=2)
        y = self.input(y.shape) if self.chance(0.3) else y
        return self.copying("DEPTH_TO_SPACE", y, [], even, block_size=2) if self.chance(0.6) else y

    def mirror(self, kind, x):
        if kind == "REVERSE_V2":
            return self.copying(kind, x, [self.writer.constant([self.axis(x)])], x.shape)
        widths = np.array([[self.between(0, min(n - 1, 2)) for _ in "ab"] for n in x.shape], np.int32)
        return self.copying(
            kind, x, [self.writer.constant(widths)], x.shape + widths.sum(1), mode=self.pick(0, 1)
        )

    def spread(self, kind, x):
        shape = [self.pick(1, 3) if n == 1 else n for n in x.shape]
        if kind == "BROADCAST_TO":
            return self.copying(kind, x, [self.writer.constant(shape)], shape)
        value = self.writer.constant(
            self.random_int8(()), scale=x.tensor.scale, zero_point=x.tensor.zero_point
        )
        inputs = [x.tensor] if kind == "ZEROS_LIKE" else [self.writer.constant(x.shape), value]
        y = self.writer.op(kind, inputs, self.writer.like(x.tensor))
        return self.copying("MAXIMUM", x, [y], x.shape)


COMPARISONS = ("EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL")
_FLOAT_PAIRS = ("DIV", "FLOOR_DIV", "FLOOR_MOD", "MAXIMUM", "MINIMUM", "PRELU", "SQUARED_DIFFERENCE", "ADD_N")
_FLOAT_SINGLES = (
    *("ABS", "CEIL", "COS", "ELU", "EXP", "FLOOR", "L2_NORMALIZATION", "LOG", "LOG_SOFTMAX", "NEG"),
    *("ROUND", "RSQRT", "SIN", "SQRT", "SQUARE"),
)
LAYERS = {
    **dict.fromkeys(("PRELU", "SQUARED_DIFFERENCE"), OperatorGenerator.pair),
    "DIV": OperatorGenerator.division,
    **dict.fromkeys(("MAXIMUM", "MINIMUM"), OperatorGenerator.extreme),
    "SELECT_V2": OperatorGenerator.select,
    **dict.fromkeys(COMPARISONS, OperatorGenerator.compare),
    **dict.fromkeys(("LOGICAL_AND", "LOGICAL_OR", "LOGICAL_NOT", "REDUCE_ALL"), OperatorGenerator.logic),
    **dict.fromkeys(("ABS", "ELU", "RSQRT"), OperatorGenerator.table),
    **dict.fromkeys(("LOG_SOFTMAX", "L2_NORMALIZATION"), OperatorGenerator.rowwise),
    **dict.fromkeys(("SUM", "REDUCE_MAX", "REDUCE_MIN"), OperatorGenerator.reduction),
    **dict.fromkeys(("ADD_N", "CUMSUM"), OperatorGenerator.running),
    **dict.fromkeys(("ARG_MAX", "ARG_MIN"), OperatorGenerator.place),
    "CAST": OperatorGenerator.cast,
    "BATCH_MATMUL": OperatorGenerator.matmul,
    "RESIZE_BILINEAR": OperatorGenerator.resize,
    **dict.fromkeys(("SLICE", "STRIDED_SLICE", "DYNAMIC_UPDATE_SLICE"), OperatorGenerator.part),
    **dict.fromkeys(("SPLIT", "SPLIT_V", "UNPACK"), OperatorGenerator.split),
    "PACK": OperatorGenerator.pack,
    **dict.fromkeys(("GATHER", "GATHER_ND", "EMBEDDING_LOOKUP"), OperatorGenerator.gather),
    **dict.fromkeys(("SPACE_TO_BATCH_ND", "SPACE_TO_DEPTH"), OperatorGenerator.blocks),
    **dict.fromkeys(("MIRROR_PAD", "REVERSE_V2"), OperatorGenerator.mirror),
    **dict.fromkeys(("BROADCAST_TO", "FILL", "ZEROS_LIKE"), OperatorGenerator.spread),
    **{f"FLOAT_{kind}": OperatorGenerator.on_floats for kind in _FLOAT_SINGLES + _FLOAT_PAIRS},
    "FLOAT_L2_POOL_2D": OperatorGenerator.l2_pool,
}
"""The SPACE_TO ones bring their inverses. A FLOAT one dequantises an int8 trunk."""
