"""What each elementwise function computes, in loop ops on scalars or vectors."""

from collections.abc import Callable
from typing import Any

from irc_compiler.ir.graph.elementwise import Add, Function, HardSwish, LeakyRelu, Logistic, Mul, Sub, Tanh
from irc_compiler.ir.loop.values import Value
from irc_compiler.passes.kernels.requantize import clamp

Formula = Callable[..., Value]
"""Takes the op, then one value for each operand."""

_FORMULAS: dict[type[Any], Formula] = {
    Add: lambda op, x, y: x + y,
    Sub: lambda op, x, y: x - y,
    Mul: lambda op, x, y: x * y,
    Logistic: lambda op, x: 1 / (1 + x.b.apply("exp", -x)),
    Tanh: lambda op, x: x.b.apply("tanh", x),
    HardSwish: lambda op, x: x * clamp(x + 3, 0, 6) / 6,
    LeakyRelu: lambda op, x: x.b.select(x > 0, x, x * op.alpha),
}


def formula_for(op: Function) -> Formula | None:
    return _FORMULAS.get(type(op))
