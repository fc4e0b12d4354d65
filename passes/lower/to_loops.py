"""Turns a planned graph into a program: one function for each distinct kernel, and `run` to call them."""

from dataclasses import dataclass

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from irc_compiler.ir import plan
from irc_compiler.ir.errors import OpError
from irc_compiler.ir.function import TRAIN_STEP, graph_functions, input_names, output_names, outputs_of
from irc_compiler.ir.graph.base import GraphOp, SideResult, View
from irc_compiler.ir.graph.state import State, states_of
from irc_compiler.ir.loop.builder import FunctionBuilder, ProgramBuilder
from irc_compiler.ir.loop.structure import Model, Port
from irc_compiler.ir.loop.types import I8, PTR
from irc_compiler.ir.loop.values import Pointer
from irc_compiler.ir.targets import Target
from irc_compiler.ir.types import Array
from irc_compiler.passes.kernels.base import Data, Frame, Scratch
from irc_compiler.passes.lower.select import FEATURES, TARGET, selected_kernel, selected_target
from irc_compiler.passes.lower.state import add_state_entry_points, saved_for_backward


@dataclass(frozen=True)
class LowerToLoops(ModulePass):
    """Replace the graph, once its kernels are chosen and its memory is planned, with loops."""

    name = "lower-to-loops"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        lowered = _program(op, selected_target(op))
        for old in list(op.ops):
            op.body.block.erase_op(old)
        op.body.block.add_ops(lowered)
        for name in (TARGET, FEATURES):
            op.attributes.pop(name, None)


def _known(value: SSAValue) -> Array | None:
    """The contents of a constant, or of a view of one."""
    constant = plan.flash_constant(value)
    return constant.array if constant else None


def _program(module: ModuleOp, target: Target) -> list[Operation]:
    definitions, functions = ProgramBuilder(), graph_functions(module)
    main, fullest = functions["run"], next(iter(functions.values()))
    for entry, function in functions.items():
        definitions.add(entry, _Lowering(definitions, target).body_of(function))
        for ours, theirs in zip(function.args, fullest.args, strict=False):
            if (ours.type, plan.offset_of(ours)) != (theirs.type, plan.offset_of(theirs)):
                raise OpError(function, f"input {ours.index} must be as, and where, {TRAIN_STEP} has it")
    state_bytes = add_state_entry_points(definitions, module)
    ports = [
        Port.build(role=role, label=label, offset=plan.offset_of(value), tensor=value.type)
        for role, labels, values in (
            ("input", input_names(fullest), fullest.args),
            ("output", output_names(main), outputs_of(main)),
        )
        for label, value in zip(labels, values, strict=True)
    ]
    model = Model.build(
        target=target.name,
        features="+".join(sorted(target.features)),
        arena_bytes=max(map(plan.arena_bytes, functions.values())),
        macs=sum(op.macs() for op in main.body.ops if isinstance(op, GraphOp)),
        state_bytes=state_bytes,
        persistent_bytes=sum(state.output.bytes for state in states_of(module).values()),
        saved_bytes=saved_for_backward(functions[TRAIN_STEP]) if TRAIN_STEP in functions else 0,
    )
    return [*ports, *definitions.definitions(), model]


class _Lowering:
    """Builds one entry point."""

    def __init__(self, definitions: ProgramBuilder, target: Target) -> None:
        self.target = target
        self.definitions = definitions
        self.run = FunctionBuilder(definitions)
        self.arena = Pointer(self.run.parameter("arena", PTR), I8)

    def body_of(self, function: FuncOp) -> FunctionBuilder:
        outputs = outputs_of(function)
        for op in list(function.body.ops)[:-1]:
            if not isinstance(op, GraphOp):
                raise OpError(op, "only graph ops can be lowered")
            if (known := _known(op.result)) is not None:
                if op.result in outputs:
                    source = self.run.data("constant", known, op.layer)
                    self.run.copy(self.arena + plan.offset_of(op.result), source, known.nbytes)
            elif isinstance(op, State | SideResult):
                continue
            elif not (isinstance(op, View) and plan.offset_of(op.result) == plan.offset_of(op.operands[0])):
                self.call_kernel(op)
        return self.run

    def call_kernel(self, op: GraphOp) -> None:
        kernel = selected_kernel(op, self.target)
        if kernel.scratch_bytes() > plan.scratch_bytes(op):
            raise OpError(op, f"kernel {kernel.name!r} needs {kernel.scratch_bytes()} bytes of scratch")
        frame = Frame(FunctionBuilder(self.definitions), op)
        kernel.emit(frame)
        function = self.definitions.add(kernel.name, frame.b)
        arguments = [self.locate(argument, op) for argument in frame.arguments]
        note = f"{op.name.removeprefix('graph.')} {op.input} -> {op.output}"
        self.run.call(function, *arguments, note=note).layer = op.layer

    def locate(self, argument: SSAValue | Scratch | Data, op: GraphOp) -> Pointer:
        if isinstance(argument, Scratch):
            return self.arena + (plan.scratch_offset(op) if plan.scratch_bytes(op) else 0)
        if isinstance(argument, Data):
            return self.run.data(argument.name, np.asarray(argument.array), op.layer)
        if (known := _known(argument)) is not None:
            return self.run.data("constant", known, op.layer)
        return self.arena + plan.offset_of(argument)
