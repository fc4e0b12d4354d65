"""Elementwise mathematics and activations. Each is NumPy's function of the same name unless it says more."""

import math

import numpy as np

from irc_compiler.ir.core.properties import Flag, Float
from irc_compiler.ir.core.types import Array
from irc_compiler.ir.graph.elementwise import Binary, Unary
from irc_compiler.ir.graph.extremes import Extreme


def erf(x: Array) -> Array:
    return np.asarray(np.frompyfunc(math.erf, 1, 1)(x), x.dtype)


class LibraryFunction(Unary):
    """Trait: C's <math.h> has this function, under the op's name."""


_LIBRARY = {
    **{name: getattr(np, name) for name in ("sqrt", "cbrt", "floor", "ceil", "trunc", "rint")},
    **{name: getattr(np, name) for name in ("exp", "exp2", "expm1", "log", "log2", "log10", "log1p")},
    **{name: getattr(np, name) for name in ("sin", "cos", "tan", "sinh", "cosh")},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    "erf": staticmethod(erf),
}
LIBRARY: dict[str, type[LibraryFunction]] = {
    name: type(name.title(), (LibraryFunction,), {"name": f"graph.{name}", "compute": function})
    for name, function in _LIBRARY.items()
}
"""`LIBRARY["exp"]` is the op `graph.exp`."""


class Neg(Unary):
    name = "graph.neg"
    takes_integers = True
    compute = np.negative


class Abs(Unary):
    name = "graph.abs"
    takes_integers = True
    compute = np.abs


class Sign(Unary):
    name = "graph.sign"
    takes_integers = True
    compute = np.sign


class Rsqrt(Unary):
    name = "graph.rsqrt"

    def compute(self, x: Array) -> Array:
        return np.asarray(1 / np.sqrt(x))


class Silu(Unary):
    """x * logistic(x)."""

    name = "graph.silu"

    def compute(self, x: Array) -> Array:
        return np.asarray(x / (1 + np.exp(-x)))


class Gelu(Unary):
    """x times the normal distribution's integral up to x, or with `approximate` its usual tanh form."""

    name = "graph.gelu"
    approximate = Flag(False)
    TANH_FACTOR, TANH_CUBIC = math.sqrt(2 / math.pi), 0.044715

    def compute(self, x: Array) -> Array:
        if self.approximate:
            return np.asarray(x / 2 * (1 + np.tanh(self.TANH_FACTOR * (x + self.TANH_CUBIC * x * x * x))))
        return np.asarray(x / 2 * (1 + erf(np.asarray(x * math.sqrt(0.5)))))


class HardSigmoid(Unary):
    """clamp(alpha * x + beta, 0, 1)."""

    name = "graph.hard_sigmoid"
    alpha = Float(1 / 6)
    beta = Float(0.5)

    def compute(self, x: Array) -> Array:
        return np.asarray(np.clip(x * self.alpha + self.beta, 0, 1))


class Elu(Unary):
    """x where it is positive, and alpha * (exp(x) - 1) elsewhere."""

    name = "graph.elu"
    alpha = Float(1.0)

    def compute(self, x: Array) -> Array:
        return np.where(x > 0, x, np.expm1(x) * self.alpha)


class Softplus(Unary):
    """log(1 + exp(x))."""

    name = "graph.softplus"

    def compute(self, x: Array) -> Array:
        return np.asarray(np.logaddexp(x, 0))


class PRelu(Binary):
    """x where it is positive, and x times the second operand elsewhere."""

    name = "graph.prelu"

    def compute(self, x: Array, slope: Array) -> Array:
        return np.where(x > 0, x, x * slope)


class Div(Binary):
    """On plain integers it truncates, and dividing by zero gives zero."""

    name = "graph.div"
    takes_integers = True

    def compute(self, x: Array, y: Array) -> Array:
        return np.asarray(x / y if x.dtype.kind == "f" else (x - np.fmod(x, y)) // y)


class FloorDiv(Binary):
    name = "graph.floor_div"
    takes_integers = True
    compute = np.floor_divide


class Mod(Binary):
    """The remainder with the divisor's sign."""

    name = "graph.mod"
    takes_integers = True
    compute = np.mod


class Fmod(Binary):
    """The remainder with the dividend's sign."""

    name = "graph.fmod"
    takes_integers = True
    compute = np.fmod


class Pow(Binary):
    """On plain integers it wraps, and a negative exponent counts as zero."""

    name = "graph.pow"
    takes_integers = True

    def compute(self, x: Array, y: Array) -> Array:
        return np.asarray(np.power(x, y if x.dtype.kind == "f" else np.maximum(y, 0)))


class ExtremeOfTwo(Binary, Extreme):
    """With `nans = compare`, the second operand is the first leader."""

    takes_integers = True

    def evaluate(self, *operands: Array) -> Array:
        x, leader = operands
        return super().evaluate(np.where(np.isnan(x), leader, x) if self.compares else x, leader)


class Minimum(ExtremeOfTwo):
    name = "graph.minimum"
    compute = np.minimum


class Maximum(ExtremeOfTwo):
    name = "graph.maximum"
    compute = np.maximum


class Atan2(Binary):
    name = "graph.atan2"
    compute = np.arctan2


class Hypot(Binary):
    name = "graph.hypot"
    compute = np.hypot


class CopySign(Binary):
    name = "graph.copysign"
    compute = np.copysign
