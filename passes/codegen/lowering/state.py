"""The entry points that set up, save and restore persistent tensors."""

from itertools import accumulate

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from irc_compiler.ir.core.function import TRAIN_STEP, graph_functions, outputs_of
from irc_compiler.ir.core.types import spec_of
from irc_compiler.ir.graph.base import GraphOp, viewed
from irc_compiler.ir.graph.state import LEARNING_RATE, state_behind, states_of
from irc_compiler.ir.loop.builder import FunctionBuilder, ProgramBuilder
from irc_compiler.ir.loop.structure import ENTRY_POINTS, Return
from irc_compiler.ir.loop.types import F32, I8, U8, U32
from irc_compiler.ir.loop.values import Pointer, Value
from irc_compiler.ir.schedule import plan
from irc_compiler.ir.schedule.inputs import keeps_status
from irc_compiler.ir.support.errors import OpError
from irc_compiler.passes.codegen.lowering.saved_state import SavedState, emit_first_contents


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
    if keeps_status(module):
        arena.view(U32)[0] = 0
    for state in states.values():
        emit_first_contents(b, arena + plan.offset_of(state.result), state)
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
    saved = SavedState(module)
    if not saved.tensors:
        return 0
    b, arena, (given,) = _entry(definitions, "save_state")
    saved.emit_save(b, arena, Pointer(given, U8))
    definitions.add("save_state", b)
    b, arena, (given, length) = _entry(definitions, "restore_state")
    b.insert(Return.build([saved.emit_restore(b, arena, Pointer(given, U8), length).ssa]))
    definitions.add("restore_state", b)
    return saved.size


def saved_for_backward(function: FuncOp) -> int:
    """The most bytes at one time of tensors that do not depend on the label, and wait for ops that do."""
    backward: set[SSAValue] = {function.args[-1]}
    last_read: dict[SSAValue, int] = {}
    steps: dict[object, int] = {op: step for step, op in enumerate(function.body.ops)}
    for step, op in enumerate(function.body.ops):
        if isinstance(op, GraphOp) and not backward.isdisjoint(op.operands):
            backward.update(op.results)
            for value in map(viewed, set(op.operands) - backward):
                if plan.has_offset(value) and not state_behind(value):
                    last_read[value] = step
    changes = [0] * (len(steps) + 1)
    for value, step in last_read.items():
        changes[steps.get(value.owner, 0)] += spec_of(value).bytes
        changes[step + 1] -= spec_of(value).bytes
    return max(accumulate(changes))
