"""Converters for elementwise operators."""

import math
from collections.abc import Callable
from functools import partial, reduce

import numpy as np
from xdsl.ir import SSAValue

from irc_compiler.frontends.common.checks import check_divisor
from irc_compiler.frontends.common.composite import cast, like, power
from irc_compiler.frontends.common.refusals import refuse_unless
from irc_compiler.frontends.onnx.node import Converter, Node, Value
from irc_compiler.frontends.onnx.tensors import dtype_of, supported
from irc_compiler.ir.core.types import DType
from irc_compiler.ir.graph import functions, logic
from irc_compiler.ir.graph.base import GraphOp
from irc_compiler.ir.graph.elementwise import Add, Clamp, HardSwish, LeakyRelu, Logistic, Mul, Sub, Tanh
from irc_compiler.ir.graph.functions import LIBRARY, Abs, Div, Elu, Maximum, Minimum, Silu, Softplus
from irc_compiler.ir.graph.logic import Equal, Less, LessEqual, NotEqual, Select


def direct(kind: type[GraphOp], *attributes: str) -> Converter:
    """An op with the node's operands, and with these attributes as its properties."""
    return lambda node: node.add(kind, *node.inputs(), **{name: node.attribute(name) for name in attributes})


def _variadic(kind: type[GraphOp], node: Node) -> SSAValue:
    return reduce(partial(node.add, kind), node.inputs())


def _mean(node: Node) -> SSAValue:
    return node.add(Div, _variadic(Add, node), len(node.operands))


def _compare(kind: type[GraphOp], order: tuple[int, int], node: Node) -> SSAValue:
    return node.test(kind, *map(node.input, order))


def _where(node: Node) -> SSAValue:
    return node.add(Select, *node.inputs(), element=node.dtype(1))


def _clip(node: Node) -> SSAValue:
    x, bounds = node.input(), []
    for index, name, absent in ((1, "min", -math.inf), (2, "max", math.inf)):
        known = node.known(index) if node.has(index) else np.array(node.attribute(name, absent))
        bounds.append(math.nan if known is None or known.size != 1 else known.item())
    low, high = bounds
    if not any(map(math.isnan, bounds)):
        return node.add(Clamp, x, clamp=(min(low, high), high))
    for index, kind in ((1, Maximum), (2, Minimum)):
        x = node.add(kind, x, node.input(index)) if node.has(index) else x
    return x


def _pow(node: Node) -> SSAValue:
    """The exponent may have another type than the base, whose type the result has."""
    exponent, dtype = node.known(1), node.dtype()
    if exponent is not None and exponent.size == 1 and exponent.ndim <= len(node.shape()):
        x = node.input()
        if exponent.item() == 2:
            return node.add(Mul, x, x)
    working = dtype
    if dtype.kind != "f" and node.dtype(1) != dtype:
        working = np.dtype(np.float64 if node.dtype(1).kind == "f" else np.int64)
    return cast(node.b, power(node.b, *(cast(node.b, x, working) for x in node.inputs())), dtype)


def _divide(kind: type[GraphOp], node: Node) -> SSAValue:
    dividend, divisor = node.inputs()
    check_divisor(node.b, divisor)
    return node.add(kind, dividend, divisor)


def _mod(node: Node) -> SSAValue:
    return _divide(functions.Fmod if node.choice("fmod", (0, 1)) else functions.Mod, node)


def _bit_shift(node: Node) -> SSAValue:
    left = node.choice("direction", ("LEFT", "RIGHT")) == "LEFT"
    return node.add(logic.ShiftLeft if left else logic.ShiftRight, *node.inputs())


def _is_inf(node: Node) -> SSAValue:
    x, found = node.input(), []
    for name, infinity in (("detect_positive", math.inf), ("detect_negative", -math.inf)):
        if node.attribute(name):
            found.append(node.test(Equal, x, infinity))
    return reduce(partial(node.add, logic.Or), found) if found else node.test(Less, x, x)


def _prelu(node: Node) -> SSAValue:
    (x, slope), known = node.inputs(), node.known(1)
    if node.dtype().kind != "f":
        return node.add(Select, node.test(Less, x, 0), node.add(Mul, x, slope), x, element=node.dtype())
    if known is not None and known.size == 1 and known.ndim <= len(node.shape()):
        return node.add(LeakyRelu, x, alpha=known.item())
    return node.add(functions.PRelu, x, slope)


def _gelu(node: Node) -> SSAValue:
    approximate = node.choice("approximate", ("none", "tanh")) == "tanh"
    return node.add(functions.Gelu, node.input(), approximate=approximate)


def _selu(node: Node) -> SSAValue:
    return node.add(Mul, node.add(Elu, node.input(), alpha=node.attribute("alpha")), node.attribute("gamma"))


def _celu(node: Node) -> SSAValue:
    alpha = node.attribute("alpha")
    refuse_unless(alpha > 0, "alpha must be above zero")
    return node.add(Mul, node.add(Elu, node.add(Div, node.input(), alpha)), alpha)


def _swish(node: Node) -> SSAValue:
    x, alpha = node.input(), node.attribute("alpha")
    return node.add(Silu, x) if alpha == 1 else node.add(Mul, x, node.add(Logistic, node.add(Mul, x, alpha)))


def _mish(node: Node) -> SSAValue:
    x = node.input()
    return node.add(Mul, x, node.add(Tanh, node.add(Softplus, x)))


def _softsign(node: Node) -> SSAValue:
    x = node.input()
    return node.add(Div, x, node.add(Add, node.add(Abs, x), 1))


def _thresholded_relu(node: Node) -> SSAValue:
    x = node.input()
    above = node.test(Less, node.attribute("alpha"), x)
    return node.add(Select, above, x, like(node.b, 0, x), element=node.dtype())


def _cast(target: Callable[[Node], DType], node: Node) -> Value:
    dtype = supported(target(node))
    node.irrelevant("saturate", "round_mode")  # they concern 8-bit floats
    x = node.operand()
    if isinstance(x, np.ndarray) and x.dtype.kind != "O":  # such as float16 weights
        return x.astype(dtype)
    return cast(node.b, node.input(), dtype)


def _dropout(node: Node) -> list[Value]:
    training = node.has(2) and node.scalar(2, "training_mode")
    drops = training and (not node.has(1) or node.scalar(1, "the ratio"))
    refuse_unless(not drops, "training mode is not supported; export the model for inference")
    node.irrelevant("ratio", "seed")
    return [
        node.operand(),
        np.broadcast_to(np.ones((), bool if node.opset >= 10 else node.dtype()), node.shape()),
    ]


_LIBRARY_NAMES = ["Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh", "Ceil", "Cos", "Cosh", "Erf", "Exp"]
_LIBRARY_NAMES += ["Expm1", "Floor", "Log", "Log1p", "Sin", "Sinh", "Sqrt", "Tan"]
_LOGIC = {"And": logic.And, "Or": logic.Or, "Xor": logic.Xor, "Not": logic.Not}

CONVERTERS: dict[str, Converter] = {
    **{name: direct(LIBRARY[name.lower()]) for name in _LIBRARY_NAMES},
    **{prefix + name: direct(kind) for name, kind in _LOGIC.items() for prefix in ("", "Bitwise")},
    "Abs": direct(Abs),
    "Add": direct(Add),
    "BitShift": _bit_shift,
    "Cast": partial(_cast, lambda node: dtype_of(node.attribute("to"))),
    "CastLike": partial(_cast, lambda node: node.dtype(1)),
    "Celu": _celu,
    "Clip": _clip,
    "Div": partial(_divide, Div),
    "Dropout": _dropout,
    "Elu": direct(Elu, "alpha"),
    "Equal": partial(_compare, Equal, (0, 1)),
    "Gelu": _gelu,
    "Greater": partial(_compare, Less, (1, 0)),
    "GreaterOrEqual": partial(_compare, LessEqual, (1, 0)),
    "HardSigmoid": direct(functions.HardSigmoid, "alpha", "beta"),
    "HardSwish": direct(HardSwish),
    "Identity": Node.operand,
    "IsInf": _is_inf,
    "IsNaN": partial(_compare, NotEqual, (0, 0)),
    "LeakyRelu": direct(LeakyRelu, "alpha"),
    "Less": partial(_compare, Less, (0, 1)),
    "LessOrEqual": partial(_compare, LessEqual, (0, 1)),
    "Max": partial(_variadic, Maximum),
    "Mean": _mean,
    "Min": partial(_variadic, Minimum),
    "Mish": _mish,
    "Mod": _mod,
    "Mul": direct(Mul),
    "Neg": direct(functions.Neg),
    "PRelu": _prelu,
    "Pow": _pow,
    "Reciprocal": lambda node: node.add(Div, 1, node.input()),
    "Relu": lambda node: node.add(Clamp, node.input(), clamp=(0, math.inf)),
    "Round": direct(LIBRARY["rint"]),
    "Selu": _selu,
    "Sigmoid": direct(Logistic),
    "Sign": direct(functions.Sign),
    "Softplus": direct(Softplus),
    "Softsign": _softsign,
    "Sub": direct(Sub),
    "Sum": partial(_variadic, Add),
    "Swish": _swish,
    "Tanh": direct(Tanh),
    "ThresholdedRelu": _thresholded_relu,
    "Where": _where,
}
