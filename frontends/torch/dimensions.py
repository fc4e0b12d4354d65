"""Fixes symbolic dimensions, and holds them to what the export assumed.

The conditions are Python text from a file, so they are walked as syntax trees and never run.
"""

import ast
import math
import operator
import re
from collections.abc import Callable, Mapping
from typing import Any

from irc_compiler.frontends.common.refusals import refuse_unless
from irc_compiler.frontends.torch.program import Input, Program
from irc_compiler.ir.core.types import Shape
from irc_compiler.ir.support.errors import IrcError

_SYMBOL = re.compile(r"Symbol\('(\w+)'[^()]*\)")
_SIZE = re.compile(r"L((?:\[[^\]]+\])+)\.size\(\)\[(\d+)\]")
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.USub: operator.neg,
    ast.Not: operator.not_,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.And: all,
    ast.Or: any,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "Integer": int,
    "Add": lambda *terms: sum(terms),
    "Mul": lambda *factors: math.prod(factors),
    "max": max,
    "min": min,
    "abs": abs,
    "math.floor": math.floor,
    "math.ceil": math.ceil,
    "math.trunc": math.trunc,
    "torch.sym_float": float,
}


def fix_shapes(program: Program, asked: Mapping[str, Shape]) -> list[Shape]:
    """Each input's shape. A symbol that no asked shape settles keeps the value it had in the example."""
    names = [input.name for input in program.inputs]
    for name in asked:
        refuse_unless(name in names, f"the model has no input {name!r}; it has {', '.join(names)}")
    symbols: dict[str, int] = {}
    for input in sorted(program.inputs, key=lambda input: input.name not in asked):
        _solve(input, asked.get(input.name, input.example_shape), symbols)
    shapes = [_shape(input, symbols) for input in program.inputs]
    for input, shape in zip(program.inputs, shapes, strict=True):
        wanted = tuple(asked.get(input.name, shape))
        refuse_unless(wanted == shape, f"input {input.name!r} cannot be {list(wanted)}: {_allowed(input)}")
    if shapes != [input.example_shape for input in program.inputs]:
        _check_ranges(program, symbols)
        _check_guards(program, dict(zip(names, shapes, strict=True)))
    return shapes


def open_shape(input: Input) -> tuple[int | str, ...]:
    symbols = {axis: _SYMBOL.sub(r"\1", expression) for axis, expression in input.symbolic.items()}
    return tuple(symbols.get(axis, size) for axis, size in enumerate(input.example_shape))


def _allowed(input: Input) -> str:
    sizes = map(str, open_shape(input))
    shared = ", with each symbol the same in every input" if input.symbolic else ""
    return f"it was exported as [{', '.join(sizes)}]{shared}"


def _solve(input: Input, shape: Shape, symbols: dict[str, int]) -> None:
    """Export allows a * symbol + b as a dimension."""
    for axis, expression in input.symbolic.items():
        unknown = set(_SYMBOL.findall(expression)) - symbols.keys()
        if len(unknown) == 1 and axis < len(shape):
            (name,) = unknown
            at_zero, at_one = (_size(expression, {**symbols, name: trial}) for trial in (0, 1))
            symbols[name] = (shape[axis] - at_zero) // ((at_one - at_zero) or 1)


def _shape(input: Input, symbols: dict[str, int]) -> Shape:
    sizes = {axis: _size(expression, symbols) for axis, expression in input.symbolic.items()}
    return tuple(sizes.get(axis, size) for axis, size in enumerate(input.example_shape))


def _size(expression: str, symbols: dict[str, int]) -> int:
    return int(_evaluate(_SYMBOL.sub(lambda found: str(symbols.get(found[1], found[1])), expression)))


def _check_ranges(program: Program, symbols: dict[str, int]) -> None:
    for input in program.inputs:
        for axis, expression in input.symbolic.items():
            for name in _SYMBOL.findall(expression):
                low, high = program.ranges.get(name, (0, math.inf))
                low = 1 if low <= 2 else low  # export writes 2 where it allows 0 and 1 too
                least, most = (_size(expression, {**symbols, name: int(min(n, 2**62))}) for n in (low, high))
                span = f"at least {least}" if math.isinf(high) else f"within {least}..{most}"
                refuse_unless(
                    low <= symbols[name] <= high, f"axis {axis} of input {input.name!r} must be {span}"
                )


def _check_guards(program: Program, shapes: dict[str, Shape]) -> None:
    def size(found: re.Match[str]) -> str:
        shape, axis = shapes.get("_".join(re.findall(r"\w+", found[1])), ()), int(found[2])
        return str(shape[axis]) if axis < len(shape) else found[0]

    for guard in program.guards:
        if ".size()" in guard:
            refuse_unless(_evaluate(_SIZE.sub(size, guard)), f"the export holds only where {guard}")


def _evaluate(text: str) -> Any:
    try:
        return _value(ast.parse(text, mode="eval").body)
    except (SyntaxError, ValueError, KeyError, TypeError, ArithmeticError, RecursionError):
        raise IrcError(f"cannot work out {text[:200]!r}; export with the shapes that you need") from None


def _value(node: ast.expr) -> Any:
    match node:
        case ast.Constant(int() | float() as number):
            return number
        case ast.UnaryOp(op, operand):
            return _OPERATORS[type(op)](_value(operand))
        case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
            return _OPERATORS[type(op)](_value(left), _value(right))
        case ast.BoolOp(op, values):
            return _OPERATORS[type(op)](map(_value, values))
        case ast.Call(function, arguments, []):
            return _FUNCTIONS[ast.unparse(function)](*map(_value, arguments))
    raise ValueError
