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
from irc_compiler.ir.function import input_names, main_function, output_names, outputs_of
from irc_compiler.ir.graph.base import GraphOp, View
from irc_compiler.ir.loop.builder import FunctionBuilder, ProgramBuilder
from irc_compiler.ir.loop.structure import Model, Port
from irc_compiler.ir.loop.types import I8, PTR
from irc_compiler.ir.loop.values import Pointer
from irc_compiler.ir.targets import Target
from irc_compiler.ir.types import Array
from irc_compiler.passes.kernels.base import Data, Frame, Scratch
from irc_compiler.passes.lower.select import FEATURES, TARGET, selected_kernel, selected_target


@dataclass(frozen=True)
class LowerToLoops(ModulePass):
    """Replace the graph, once its kernels are chosen and its memory is planned, with loops."""

    name = "lower-to-loops"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        lowered = _Lowering(main_function(op), selected_target(op)).program()
        for old in list(op.ops):
            op.body.block.erase_op(old)
        op.body.block.add_ops(lowered)
        for name in (TARGET, FEATURES):
            op.attributes.pop(name, None)


def _known(value: SSAValue) -> Array | None:
    """The contents of a constant, or of a view of one."""
    constant = plan.flash_constant(value)
    return constant.array if constant else None


class _Lowering:
    def __init__(self, function: FuncOp, target: Target) -> None:
        self.function = function
        self.target = target
        self.definitions = ProgramBuilder()
        self.run = FunctionBuilder(self.definitions)
        self.arena = Pointer(self.run.parameter("arena", PTR), I8)

    def program(self) -> list[Operation]:
        arena_bytes, outputs = plan.arena_bytes(self.function), outputs_of(self.function)
        macs = 0
        for op in list(self.function.body.ops)[:-1]:
            if not isinstance(op, GraphOp):
                raise OpError(op, "only graph ops can be lowered")
            macs += op.macs()
            if (known := _known(op.result)) is not None:
                if op.result in outputs:
                    source = self.run.data("constant", known, op.layer)
                    self.run.copy(self.arena + plan.offset_of(op.result), source, known.nbytes)
            elif not (isinstance(op, View) and plan.offset_of(op.result) == plan.offset_of(op.operands[0])):
                self.call_kernel(op)
        init = FunctionBuilder(self.definitions)
        init.parameter("arena", PTR)
        self.definitions.add("init", init)
        self.definitions.add("run", self.run)
        ports = [
            Port.build(role=role, label=label, offset=plan.offset_of(value), tensor=value.type)
            for role, labels, values in (
                ("input", input_names(self.function), self.function.args),
                ("output", output_names(self.function), outputs),
            )
            for label, value in zip(labels, values, strict=True)
        ]
        features = "+".join(sorted(self.target.features))
        model = Model.build(target=self.target.name, features=features, arena_bytes=arena_bytes, macs=macs)
        return [*ports, *self.definitions.definitions(), model]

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
