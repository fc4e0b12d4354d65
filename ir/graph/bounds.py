"""Bounds, held in the IR as attributes of ops and of the function's arguments.

    func.func @main(%x: tensor<4xi64> {irc.assumed = [0, 9]}) ... {
      %y = graph.mul %x, %x {irc.measured = [0, 64], irc.proved = [0, 81]} : tensor<4xi64>

Float bounds have a third entry, `unit`, if the value may also be NaN.
"""

from xdsl.dialects.builtin import (
    ArrayAttr,
    DictionaryAttr,
    FloatAttr,
    IntegerAttr,
    IntegerType,
    StringAttr,
    UnitAttr,
    f64,
    i64,
)
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, BlockArgument, Operation, OpResult, SSAValue

from irc_compiler.ir.core.types import spec_of
from irc_compiler.ir.numerics.interval import Interval
from irc_compiler.ir.support.errors import OpError

ASSUMED = "irc.assumed"
"""On an argument: what its caller promises. Every proof rests on these."""
MEASURED = "irc.measured"
"""What was seen over an inputset. It informs people, and no rewrite relies on it."""
PROVED = "irc.proved"
"""What holds for every input within the assumed bounds."""
CHECKED = "irc.checked"
"""On an op that carries on where the source language raises an error. `prove-bounds` must rule that out."""
IN_DOMAIN = StringAttr("domain")
"""As the value of CHECKED: no index is out of range, and no exponent is negative."""
NO_OVERFLOW = StringAttr("overflow")
"""Likewise, and the result does not wrap."""


def read_bounds(value: SSAValue, name: str) -> Interval | None:
    stored = _attributes(value).get(name)
    if stored is None:
        return None
    spec = spec_of(value)
    entries = list(stored) if isinstance(stored, ArrayAttr) else []
    nan = spec.is_float and entries[2:] == [UnitAttr()]
    ends = [e.value.data for e in entries if isinstance(e, FloatAttr if spec.is_float else IntegerAttr)]
    low, high = spec.range
    if len(ends) != 2 or len(entries) != 2 + nan or not low <= ends[0] <= ends[1] <= high:
        raise OpError(_holder(value), f"{name} must be [low, high], in values of {spec.dtype}")
    return Interval(ends[0], ends[1], nan)


def write_bounds(value: SSAValue, name: str, bounds: Interval | None) -> None:
    """None removes them."""
    attributes = _attributes(value)
    attributes.pop(name, None)
    if bounds is not None:
        nan_mark = [UnitAttr()] if bounds.nan else []
        attributes[name] = ArrayAttr([*map(_number, bounds.ends), *nan_mark])
    if isinstance(value, BlockArgument):
        function = _holder(value)
        assert isinstance(function, FuncOp)
        entries = list(function.arg_attrs or [DictionaryAttr({})] * len(function.args))
        entries[value.index] = DictionaryAttr(attributes)
        function.arg_attrs = ArrayAttr(entries) if any(entry.data for entry in entries) else None


def _number(end: float) -> Attribute:
    if isinstance(end, float):
        return FloatAttr(end, f64)
    return IntegerAttr(end, i64 if end < 1 << 63 else IntegerType(65))


def _holder(value: SSAValue) -> Operation:
    holder = value.owner if isinstance(value.owner, Operation) else value.owner.parent_op()
    assert holder is not None
    return holder


def _attributes(value: SSAValue) -> dict[str, Attribute]:
    """An op's own dictionary, or a copy of an argument's."""
    if isinstance(value, OpResult):
        return value.op.attributes
    function = _holder(value)
    assert isinstance(function, FuncOp) and isinstance(value, BlockArgument)
    return dict(function.arg_attrs.data[value.index].data) if function.arg_attrs else {}
