"""Integer forms of the ops for which TensorFlow Lite's arithmetic has none. They work in int64."""

import math
from typing import ClassVar

import numpy as np

from irc_compiler.ir.core.op import require
from irc_compiler.ir.core.properties import Choice, Float, Ints
from irc_compiler.ir.core.types import Array
from irc_compiler.ir.graph.base import Clamped, Elementwise, GraphOp
from irc_compiler.ir.graph.reduce import Mean
from irc_compiler.ir.graph.rowwise import Rowwise
from irc_compiler.ir.numerics.rescale import Curve, Rescale


def _fixed(real: float, fraction_bits: int) -> int:
    """Ratios of scales are capped at 2**20, which is far past what saturates 8 bits."""
    return round(min(real, 2.0**20) * 2.0**fraction_bits)


class Fixed(GraphOp):
    """Trait: another op's meaning, on tensors that are quantised in up to 8 bits, with no floating point."""

    @property
    def stands_for(self) -> str:
        """That op's name, without `graph.`."""
        return self.name.removeprefix("graph.fixed_")

    def check_types(self) -> None:
        narrow = all(s.quant and s.q.axis is None and s.q.bits <= 8 for s in (*self.inputs, self.output))
        require(narrow, "operands and result must all be quantised per tensor, in up to 8 bits")


class FixedBinary(Fixed, Elementwise, Clamped):
    """A function of two operands, which broadcast. Dividing by zero divides by half a step.

    With `knots`, the result is brought to steps of `curve_scale` and goes through that `Curve`.
    """

    name = "graph.fixed_binary"
    arity = (2, 2)
    FUNCTIONS = ("add", "sub", "mul", "div", "minimum", "maximum", "prelu")
    function = Choice(*FUNCTIONS)
    curve_scale = Float(0.0)
    knots = Ints(())

    FRACTION_BITS, DROPPED_BITS, LARGEST = 24, 16, 1 << 30
    """The function is worked out in fine fractions of a step, and narrowed to int32 for `rescale`."""

    @property
    def stands_for(self) -> str:
        return self.function

    def multipliers(self) -> tuple[int, int, int, int]:
        """For the first operand, the second, their product and their quotient."""
        a, b = (spec.q.scale for spec in self.inputs)
        step = self.curve_scale or self.output.q.scale
        first, second, product, quotient = (
            _fixed(x / step, self.FRACTION_BITS) for x in (a, b, a * b, a / b)
        )
        return first, second, product, quotient

    def rescale(self) -> Rescale:
        multipliers = np.array([2.0 ** (self.DROPPED_BITS - self.FRACTION_BITS)])
        low, high = map(int, self.bounds)
        if self.knots:
            return Rescale(multipliers, "curve", 0, low, high, curve=Curve(np.array(self.knots)))
        return Rescale(multipliers, "tflite", self.output.zero_point, low, high)

    def check_types(self) -> None:
        super().check_types()
        if self.knots or self.curve_scale:
            require(0 < self.curve_scale < math.inf, "'curve_scale' must be finite and above zero")
            fits = all(Curve.LOW <= knot <= Curve.HIGH for knot in self.knots)
            require(
                fits and len(self.knots) == Curve.KNOTS, f"'knots' takes {Curve.KNOTS} integers of 16 bits"
            )

    def evaluate(self, *operands: Array) -> Array:
        a, b = (x.astype(np.int64) - spec.zero_point for x, spec in zip(operands, self.inputs, strict=True))
        first, second, product, quotient = self.multipliers()
        if self.function == "mul":
            exact = a * b * product
        elif self.function == "prelu":
            exact = np.where(a > 0, a * first, a * b * product)
        elif self.function == "div":
            exact = a * np.where(b < 0, -1, 1) * (2 * quotient // np.maximum(2 * np.abs(b), 1))
        else:
            exact = getattr(np, "subtract" if self.function == "sub" else self.function)(
                a * first, b * second
            )
        narrowed = np.clip(exact >> self.DROPPED_BITS, -self.LARGEST, self.LARGEST)
        return self.rescale()(np.asarray(narrowed)).reshape(self.output.shape)


class FixedSum(Fixed, Mean):
    """A quantised mean without its division."""

    name = "graph.fixed_sum"

    def rescale(self) -> Rescale:
        ratio = self.input.q.scale / self.output.q.scale
        return Rescale(np.array([ratio]), self.rounding, self.output.zero_point, *self.output.q.range)


class FixedRowwise(Fixed, Rowwise):
    LONGEST_ROW = 1 << 20
    FRACTION_BITS: ClassVar[int]

    def in_fractions(self, x: Array) -> Array:
        """The result in fractions of a step, from int64 stored values."""
        raise NotImplementedError

    def check_types(self) -> None:
        super().check_types()
        require(
            self.input.shape[-1] <= self.LONGEST_ROW, f"a row may have {self.LONGEST_ROW:,} values at most"
        )

    def evaluate(self, *operands: Array) -> Array:
        fractions = self.in_fractions(operands[0].astype(np.int64))
        steps = (fractions + (1 << self.FRACTION_BITS - 1)) >> self.FRACTION_BITS
        return np.asarray(np.clip(steps + self.output.zero_point, *self.output.range))


class FixedLogSoftmax(FixedRowwise):
    """Exponentials come from a table. Their sum's binary logarithm is found bit by bit, by squaring."""

    name = "graph.fixed_log_softmax"
    FRACTION_BITS, ONE_BITS, LOG_BITS = 32, 30, 20

    def exponentials(self) -> Array:
        """Times 2**ONE_BITS, indexed by the row's maximum less x."""
        return np.asarray(np.rint(np.exp(-self.input.q.scale * np.arange(256)) * 2**self.ONE_BITS), np.int32)

    def multipliers(self) -> tuple[int, int]:
        """For the distance from the maximum, and for the logarithm."""
        step = self.output.q.scale
        distance = _fixed(self.input.q.scale / step, self.FRACTION_BITS)
        return distance, _fixed(math.log(2) / step, self.FRACTION_BITS - self.LOG_BITS)

    def in_fractions(self, x: Array) -> Array:
        distances = x.max(-1, keepdims=True) - x
        total = self.exponentials()[distances].sum(-1, np.int64, keepdims=True)
        logarithm = np.frexp(total)[1].astype(np.int64) - 1 - self.ONE_BITS
        mantissa = total >> logarithm
        for _ in range(self.LOG_BITS):
            mantissa = mantissa * mantissa >> self.ONE_BITS
            bit = mantissa >> self.ONE_BITS + 1
            mantissa, logarithm = mantissa >> bit, 2 * logarithm + bit
        per_distance, per_logarithm = self.multipliers()
        return np.asarray(-distances * per_distance - logarithm * per_logarithm)


class FixedNormalize(FixedRowwise):
    """(n * x - sum) / sqrt(n * sum of squares - sum**2 + epsilon * n**2), with an integer square root."""

    name = "graph.fixed_normalize"
    epsilon = Float()
    FRACTION_BITS = 32

    def constants(self) -> tuple[int, int, int]:
        """The left shift of what is under the root, epsilon in those units, and what the root divides."""
        length, scale = self.input.shape[-1], self.input.q.scale
        root_bits = min(8, 22 - length.bit_length())
        epsilon = round(min(self.epsilon * (length / scale) ** 2 * 4**root_bits, 2.0**61))
        return 2 * root_bits, max(epsilon, 1), _fixed(1 / self.output.q.scale, self.FRACTION_BITS + root_bits)

    def check_types(self) -> None:
        super().check_types()
        require(0 <= self.epsilon < math.inf, "'epsilon' must be finite and not negative")

    def in_fractions(self, x: Array) -> Array:
        length, (shift, epsilon, dividend) = x.shape[-1], self.constants()
        total = x.sum(-1, keepdims=True)
        spread = length * (x * x).sum(-1, keepdims=True) - total * total
        root = np.vectorize(math.isqrt, [np.int64])((spread << shift) + epsilon)
        return np.asarray((length * x - total) * (dividend // root))
