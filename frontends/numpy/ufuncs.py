"""Operators and ufuncs, with NumPy's choice of types."""

import operator
from typing import Any

import numpy as np
from xdsl.ir import Attribute, SSAValue

from irc_compiler.frontends.common.composite import matmul
from irc_compiler.frontends.numpy.selection import broadcast
from irc_compiler.frontends.numpy.signature import held_as
from irc_compiler.frontends.numpy.source import TraceError
from irc_compiler.frontends.numpy.tracer import Call, PythonNumber, Tracer, handles, is_weak
from irc_compiler.ir.core.types import DType, Spec
from irc_compiler.ir.graph.base import GraphOp
from irc_compiler.ir.graph.bounds import CHECKED, IN_DOMAIN, NO_OVERFLOW
from irc_compiler.ir.graph.builder import GraphBuilder
from irc_compiler.ir.graph.checks import Check
from irc_compiler.ir.graph.ufuncs import Ufunc
from irc_compiler.ir.numerics.interval import Interval
from irc_compiler.passes.graph.bounds.formulas import EXACT, ONLY_IN_TABLES, STAND_INS

UFUNCS = (*EXACT, *STAND_INS, *ONLY_IN_TABLES, "divmod", "matmul", "modf")
_COMPARISONS = (np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal)
_BITWISE = (np.bitwise_and, np.bitwise_or, np.bitwise_xor)
_DIVISIONS = (np.divide, np.floor_divide, np.remainder, np.divmod)
_MAY_OVERFLOW = (np.add, np.subtract, np.multiply, np.power, np.left_shift, np.negative, np.absolute)


def checked(value: SSAValue, what: Attribute = IN_DOMAIN) -> SSAValue:
    assert isinstance(value.owner, GraphOp)
    value.owner.attributes[CHECKED] = what
    return value


def as_operand(x: Any) -> Any:
    """Something with a `dtype` and a `shape`, or a Python number."""
    if isinstance(x, Tracer) or is_weak(x):
        return x
    return np.stack(x) if isinstance(x, list | tuple) and len(x) else np.asarray(x)


def dtype_of(x: Any) -> DType:
    return x.dtype if isinstance(x, Tracer) else np.asarray(x).dtype


def weak_or_dtype(x: Any) -> Any:
    kind = type(x.zeros() if isinstance(x, PythonNumber) else x)
    return kind if kind in (int, float) else dtype_of(x)


def weak_tensor(call: Call, x: Any, dtype: DType) -> SSAValue:
    """As `call.tensor`, where NumPy refuses a Python int that the type cannot hold."""
    value = call.tensor(x, dtype)
    narrows = isinstance(x, PythonNumber) and x.dtype.kind == "i" and dtype.kind in "iu" and dtype != x.dtype
    return checked(value, NO_OVERFLOW) if narrows else value


@handles("__call__")
def call_ufunc(call: Call, *inputs: Any, dtype: Any = None, casting: Any = "same_kind") -> Any:
    ufunc, operands = call.function.__self__, [as_operand(x) for x in inputs]
    name = ufunc.__name__
    if name not in UFUNCS or getattr(np, name) is not ufunc:
        raise TraceError(f"the ufunc {name} is not supported on a traced value")
    if ufunc is np.matmul:
        return matrix_product(call, *operands)
    if ufunc is np.divmod:
        return tuple(
            part(*operands, dtype=dtype, casting=casting) for part in (np.floor_divide, np.remainder)
        )
    if ufunc is np.modf:
        x = operands[0].astype(call.expected[0].dtype)
        return np.copysign(np.where(np.isinf(x), 0, x - np.trunc(x)), x), np.trunc(x)
    if ufunc in _COMPARISONS and all(_is_integer(x) for x in operands):
        return call.result(_compare_integers(call, ufunc, *operands))
    if name.startswith("logical_"):
        return call.result(EXACT[name](call.b, *(call.tensor(x, np.dtype(bool)) for x in operands)))

    if all(map(is_weak, operands)):  # with nothing to adapt to, they take the default types
        operands = [x.astype(x.dtype) if isinstance(x, Tracer) else np.asarray(x) for x in operands]
    signature = (*[None] * ufunc.nin, None if dtype is None else np.dtype(dtype))
    given = (*map(weak_or_dtype, operands), None)
    *loop, _ = ufunc.resolve_dtypes(given, signature=signature, casting=casting)
    values = [weak_tensor(call, x, wanted) for x, wanted in zip(operands, loop, strict=True)]
    half = call.dtype == np.float16
    if half or name not in EXACT:
        value = call.b.add(Ufunc, *values, element=held_as(call.dtype), function=name, half=half)
    else:
        value = EXACT[name](call.b, *values)
    if ufunc is np.power and call.dtype.kind == "i" and isinstance(operands[1], Tracer):
        checked(value)
    return Tracer.fresh(call.b, value, call.expected)


def _is_integer(x: Any) -> bool:
    return type(x) is int or dtype_of(x).kind in "iub"


def _compare_integers(call: Call, ufunc: np.ufunc, x: Any, y: Any) -> SSAValue:
    """NumPy compares the numbers themselves, even where no type holds both."""
    ranges = [Interval(v, v) if type(v) is int else Interval.of_type(Spec((), dtype_of(v))) for v in (x, y)]
    common = Interval.union(*ranges).smallest_type()
    if common is not None:
        return EXACT[ufunc.__name__](call.b, call.tensor(x, common), call.tensor(y, common))
    if int in (type(x), type(y)):  # it lies outside the other's type, so every element compares alike
        answer = getattr(operator, _OPERATORS[ufunc])(ranges[0].low, ranges[1].low)
        return broadcast(call.b, call.b.constant(answer), np.shape(call.expected))
    signed, when_negative = (x, ufunc(-1, 0)) if dtype_of(x).kind == "i" else (y, ufunc(0, -1))
    return call.tensor(np.where(signed < 0, when_negative, ufunc(x.astype(np.uint64), y.astype(np.uint64))))


_OPERATORS: dict[Any, str] = dict(zip(_COMPARISONS, ("eq", "ne", "lt", "le", "gt", "ge"), strict=True))


@handles(PythonNumber)
def python_operator(tracer: Tracer, ufunc: np.ufunc, *inputs: Any) -> Any:
    """Python's rules: booleans count as integers, and integers never wrap."""
    all_booleans = all(dtype_of(x).kind == "b" for x in inputs)
    operands = []
    for x in inputs:
        wanted = int if dtype_of(x).kind == "b" and not (all_booleans and ufunc in _BITWISE) else dtype_of(x)
        operands.append(x.astype(wanted) if isinstance(x, Tracer) else int(x) if wanted is int else x)
    if ufunc is np.power and type(operands[1]) is int and operands[1] < 0:
        operands[1] = float(operands[1])
    found = ufunc(*operands)
    _check_python_errors(tracer.memory.b, ufunc, operands, found)
    results = [
        Tracer.fresh(x.memory.b, x.read(), x.zeros().item()) for x in (found if ufunc.nout > 1 else [found])
    ]
    if ufunc in _MAY_OVERFLOW and found.dtype.kind == "i":
        checked(found.read(), NO_OVERFLOW)
    return tuple(results) if ufunc.nout > 1 else results[0]


def _check_python_errors(b: GraphBuilder, ufunc: np.ufunc, operands: list[Any], found: Any) -> None:
    """Where Python raises, and NumPy gives a number."""
    second = operands[-1]
    if ufunc in _DIVISIONS:
        valid = np.not_equal(second, 0)
    elif ufunc in (np.left_shift, np.right_shift):
        valid = np.greater_equal(second, 0)
    elif ufunc is np.power and found.dtype.kind == "f":  # 0 ** -1, an overflow, or a complex root
        valid = np.isfinite(found) | ~(np.isfinite(operands[0]) & np.isfinite(second))
    else:
        return
    if not isinstance(valid, Tracer):
        if not valid:
            raise TraceError(f"Python's {ufunc.__name__} by {second} raises an error")
        return
    true = b.constant(True)
    b.add(Check, valid.read(), true, true, fault="bad_operand")


@handles("outer")
def outer_ufunc(call: Call, x: Any, y: Any, dtype: Any = None) -> Tracer:
    x, y = (np.reshape(as_operand(v), np.shape(v)) for v in (x, y))
    return call.result(call.function.__self__(x.reshape(x.shape + (1,) * y.ndim), y, dtype=dtype))


def matrix_product(call: Call, x: Any, y: Any) -> Tracer:
    dtype = np.dtype(np.int32) if call.dtype == bool else call.dtype
    return call.result(matmul(call.b, call.tensor(x, dtype), call.tensor(y, dtype)))
