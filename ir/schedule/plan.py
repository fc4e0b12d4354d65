"""The memory plan, held in the IR as attributes.

    func.func @main(%x: tensor<64xi8> {irc.offset = 0}) -> ... attributes {irc.arena_bytes = 112} {
      %y = graph.dense %x, %w {irc.offset = 64, irc.scratch_bytes = 32, irc.scratch_offset = 80} : ...

Constants and views of constants live in flash and have no offset, unless the function returns them. A
returned one has room in the arena for the whole run, and the generated code copies it there.
"""

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, IntegerAttr, UnitAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, BlockArgument, Operation, OpResult, SSAValue

from irc_compiler.ir.core.function import function_of
from irc_compiler.ir.core.properties import integer_attribute
from irc_compiler.ir.graph.base import Constant, viewed
from irc_compiler.ir.support.errors import OpError

OFFSET = "irc.offset"
"""On an op, for its result, and on a function's argument. An op with several results has a list."""
SCRATCH_BYTES = "irc.scratch_bytes"
SCRATCH_OFFSET = "irc.scratch_offset"
ARENA_BYTES = "irc.arena_bytes"
_NOT_PLACED = UnitAttr()

ARENA_ALIGNMENT = 16
"""Of the arena's address and size, and of each offset in it where that costs little."""
WORD_ALIGNMENT = 4
"""Every offset is a multiple of this, and of the size of the elements stored there."""


def flash_constant(value: SSAValue) -> Constant | None:
    """The constant whose bytes `value` is, directly or through views."""
    owner = viewed(value).owner
    return owner if isinstance(owner, Constant) else None


def has_offset(value: SSAValue) -> bool:
    return _stored_offset(value) is not None


def offset_of(value: SSAValue) -> int:
    """Where a function's argument or an op's result starts in the arena, in bytes."""
    if isinstance(value, BlockArgument):
        return _planned(function_of(value), _stored_offset(value), f"{OFFSET} of argument {value.index}")
    assert isinstance(value, OpResult)
    return _planned(value.op, _stored_offset(value), OFFSET)


def set_offset(value: SSAValue, offset: int) -> None:
    if isinstance(value, OpResult):
        value.op.attributes[OFFSET] = _with_offset(value, integer_attribute(offset))
        return
    assert isinstance(value, BlockArgument)
    function = function_of(value)
    entries = list(function.arg_attrs or [DictionaryAttr({})] * len(function.args))
    entries[value.index] = DictionaryAttr({**entries[value.index].data, OFFSET: integer_attribute(offset)})
    function.arg_attrs = ArrayAttr(entries)


def scratch_bytes(op: Operation) -> int:
    """The working memory that the op's kernel needs while it runs; 0 unless it was set."""
    stored = op.attributes.get(SCRATCH_BYTES)
    return 0 if stored is None else _planned(op, stored, SCRATCH_BYTES)


def set_scratch_bytes(op: Operation, count: int) -> None:
    op.attributes.pop(SCRATCH_BYTES, None)
    if count:
        op.attributes[SCRATCH_BYTES] = integer_attribute(count)


def scratch_offset(op: Operation) -> int:
    """Where the op's scratch starts in the arena; 0 for an op that has none."""
    return _planned(op, op.attributes.get(SCRATCH_OFFSET), SCRATCH_OFFSET) if scratch_bytes(op) else 0


def set_scratch_offset(op: Operation, offset: int) -> None:
    op.attributes[SCRATCH_OFFSET] = integer_attribute(offset)


def arena_bytes(function: FuncOp) -> int:
    return _planned(function, function.attributes.get(ARENA_BYTES), ARENA_BYTES)


def set_arena_bytes(function: FuncOp, count: int) -> None:
    function.attributes[ARENA_BYTES] = integer_attribute(count)


def clear_plan(function: FuncOp) -> None:
    """Forget every offset. Scratch sizes stay, since they belong to the kernels."""
    function.attributes.pop(ARENA_BYTES, None)
    if function.arg_attrs:
        function.arg_attrs = ArrayAttr(
            DictionaryAttr({name: stored for name, stored in entry.data.items() if name != OFFSET})
            for entry in function.arg_attrs
        )
    for op in function.body.ops:
        op.attributes.pop(OFFSET, None)
        op.attributes.pop(SCRATCH_OFFSET, None)


def _with_offset(value: OpResult, offset: Attribute) -> Attribute:
    """The attribute of the value's op, once the value has this offset."""
    if len(value.op.results) == 1:
        return offset
    offsets = (offset if result is value else _stored_offset(result) for result in value.op.results)
    return ArrayAttr(_NOT_PLACED if each is None else each for each in offsets)


def _stored_offset(value: SSAValue) -> Attribute | None:
    if isinstance(value, OpResult):
        stored = value.op.attributes.get(OFFSET)
        if len(value.op.results) == 1:
            return stored
        if not isinstance(stored, ArrayAttr) or len(stored) != len(value.op.results):
            return None
        entry: Attribute = stored.data[value.index]
        return None if entry == _NOT_PLACED else entry
    assert isinstance(value, BlockArgument)
    entries = function_of(value).arg_attrs
    return entries.data[value.index].data.get(OFFSET) if entries else None


def _planned(op: Operation, stored: Attribute | None, what: str) -> int:
    if stored is None:
        raise OpError(op, f"{what} is missing; plan-memory sets it")
    if not isinstance(stored, IntegerAttr) or stored.value.data < 0:
        raise OpError(op, f"{what} must be an integer of 0 or more")
    return int(stored.value.data)
