"""The entry points that set up, save and restore persistent tensors.

A saved state is a header of 24 bytes and then each saved tensor's little-endian bytes, in the order of
their keys, with no padding. The header is `IRCS`, the format's version in 32 bits, and 16 bytes that
identify the model. Users store these, so the format must not change without a new version.
"""

import hashlib
from itertools import accumulate

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from irc_compiler.ir import plan
from irc_compiler.ir.errors import OpError
from irc_compiler.ir.function import FINGERPRINT, TRAIN_STEP, graph_functions, outputs_of
from irc_compiler.ir.graph.base import GraphOp, viewed
from irc_compiler.ir.graph.state import LEARNING_RATE, State, state_behind, states_of
from irc_compiler.ir.loop.builder import FunctionBuilder, ProgramBuilder
from irc_compiler.ir.loop.structure import ENTRY_POINTS, Return
from irc_compiler.ir.loop.types import F32, I8, I32
from irc_compiler.ir.loop.values import Pointer, Value
from irc_compiler.ir.types import Array, spec_of

_MAGIC, _VERSION = b"IRCS", 1
_DAMAGED, _OTHER_VERSION, _OTHER_MODEL = 1, 2, 3
REFUSALS = {
    _DAMAGED: "it is not a whole saved state",
    _OTHER_VERSION: "it is in another version of the format",
    _OTHER_MODEL: "it belongs to another model",
}
_FIELDS = ((8, 24, _OTHER_MODEL), (4, 8, _OTHER_VERSION), (0, 4, _DAMAGED))
"""The header's bytes, and what a difference in them means. A later row overrules an earlier."""


def _header(module: ModuleOp, saved: list[State]) -> bytes:
    described = [getattr(module.attributes.get(FINGERPRINT), "data", "")]
    described += [f"{state.key} {state.output.dtype} {state.output.size}" for state in saved]
    return (
        _MAGIC + _VERSION.to_bytes(4, "little") + hashlib.sha256("\n".join(described).encode()).digest()[:16]
    )


def first_saved(module: ModuleOp) -> bytes:
    """What `save_state` writes just after `init`."""
    saved = [state for state in states_of(module).values() if state.saved]
    return _header(module, saved) + b"".join(state.data for state in saved)


def read_saved(data: bytes, saved: list[State]) -> dict[str, Array]:
    starts = accumulate((state.output.bytes for state in saved), initial=_FIELDS[0][1])
    return {
        state.key: np.frombuffer(data, state.output.dtype, state.output.size, start).reshape(
            state.output.shape
        )
        for state, start in zip(saved, starts, strict=False)
    }


def refusal(data: bytes, own: bytes) -> int:
    """What `restore_state` gives for `data`, where `own` is any state of the same model."""
    reasons = [
        reason for first, end, reason in _FIELDS if end <= len(data) and data[first:end] != own[first:end]
    ]
    return reasons[-1] if reasons else _DAMAGED * (len(data) != len(own))


def _entry(definitions: ProgramBuilder, name: str) -> tuple[FunctionBuilder, Pointer, list[Value]]:
    b = FunctionBuilder(definitions)
    arena, *rest = (
        b.parameter("given" if i else "arena", type) for i, type in enumerate(ENTRY_POINTS[name][0])
    )
    return b, Pointer(arena, I8), rest


def add_state_entry_points(definitions: ProgramBuilder, module: ModuleOp) -> int:
    """Returns the size of a saved state, or 0 if there is nothing to save."""
    states = states_of(module)
    b, arena, _ = _entry(definitions, "init")
    for state in states.values():
        place, data = arena + plan.offset_of(state.result), np.frombuffer(state.data, np.int8)
        if (data == data[0]).all():
            b.fill(place, data[0], data.size)
        else:
            b.copy(place, b.data("first_state", state.array, state.layer), data.size)
    definitions.add("init", b)

    if training := graph_functions(module).get(TRAIN_STEP):
        losses = outputs_of(training)[:1]
        if [(spec_of(loss).dtype, spec_of(loss).size) for loss in losses] != [(F32.dtype, 1)]:
            raise OpError(training, f"{TRAIN_STEP} must return the loss, one float32")
        b, arena, _ = _entry(definitions, "loss")
        b.insert(Return.build([arena.load(plan.offset_of(losses[0]), type=F32).ssa]))
        definitions.add("loss", b)
    if rate := states.get(LEARNING_RATE):
        b, arena, (given,) = _entry(definitions, "set_learning_rate")
        arena.store(plan.offset_of(rate.result), given)
        definitions.add("set_learning_rate", b)
    saved = [state for state in states.values() if state.saved]
    return _add_save_and_restore(definitions, _header(module, saved), saved) if saved else 0


def _add_save_and_restore(definitions: ProgramBuilder, header: bytes, saved: list[State]) -> int:
    *starts, size = accumulate((state.output.bytes for state in saved), initial=len(header))
    pieces = [
        (plan.offset_of(s.result), start, s.output.bytes) for s, start in zip(saved, starts, strict=True)
    ]

    b, arena, (given,) = _entry(definitions, "save_state")
    b.copy(Pointer(given, I8), b.data("state_header", np.frombuffer(header, np.int8)), len(header))
    for offset, start, count in pieces:
        b.copy(Pointer(given, I8) + start, arena + offset, count)
    definitions.add("save_state", b)

    b, arena, (given, length) = _entry(definitions, "restore_state")
    buffer, wanted = Pointer(given, I8), b.data("state_header", np.frombuffer(header, np.int8))
    status = b.var(b.select(length.eq(size), b.const(0, I32), _DAMAGED), "status")
    with b.when(length >= len(header)):
        for first, end, reason in _FIELDS:
            for i in b.loop(first, end):
                status.set(b.select(buffer[i].ne(wanted[i]), reason, status.get()))
    with b.when(status.get().eq(0)):
        for offset, start, count in pieces:
            b.copy(arena + offset, buffer + start, count)
    b.insert(Return.build([status.get().ssa]))
    definitions.add("restore_state", b)
    return size


def saved_for_backward(function: FuncOp) -> int:
    """The most bytes at one time of tensors that do not depend on the label, and wait for ops that do."""
    backward: set[SSAValue] = {function.args[-1]}
    last_read: dict[SSAValue, int] = {}
    steps: dict[object, int] = {op: step for step, op in enumerate(function.body.ops)}
    for step, op in enumerate(function.body.ops):
        if isinstance(op, GraphOp) and not backward.isdisjoint(op.operands):
            backward.add(op.result)
            for value in map(viewed, set(op.operands) - backward):
                if plan.has_offset(value) and not state_behind(value):
                    last_read[value] = step
    changes = [0] * (len(steps) + 1)
    for value, step in last_read.items():
        changes[steps.get(value.owner, 0)] += spec_of(value).bytes
        changes[step + 1] -= spec_of(value).bytes
    return max(accumulate(changes))
