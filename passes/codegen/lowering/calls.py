"""Calls to kernels, with their arguments found in the arena or in flash."""

from collections.abc import Callable

import numpy as np
from xdsl.ir import SSAValue

from irc_compiler.ir.graph.base import GraphOp
from irc_compiler.ir.loop.builder import FunctionBuilder, ProgramBuilder
from irc_compiler.ir.loop.types import I8, PTR
from irc_compiler.ir.loop.values import Index, Pointer
from irc_compiler.ir.schedule import plan
from irc_compiler.ir.support.errors import OpError
from irc_compiler.passes.codegen.kernel import AnyKernel, Data, Frame, Scratch
from irc_compiler.passes.codegen.target import Target

Argument = SSAValue | Scratch | Data


class Caller:
    """Builds a function whose first parameter is the arena."""

    def __init__(self, definitions: ProgramBuilder, target: Target) -> None:
        self.target = target
        self.definitions = definitions
        self.b = FunctionBuilder(definitions)
        self.arena = Pointer(self.b.parameter("arena", PTR), I8)

    def frame_for(self, op: GraphOp) -> Frame:
        return Frame(FunctionBuilder(self.definitions), op)

    def call_whole(
        self, op: GraphOp, kernel: AnyKernel, locate: Callable[[Argument], Pointer] | None = None
    ) -> None:
        self.check_scratch(op, kernel)
        frame = self.frame_for(kernel.op)
        kernel.emit(frame)
        self.call(op, kernel.name, frame, locate=locate)

    def check_scratch(self, op: GraphOp, kernel: AnyKernel) -> None:
        if kernel.scratch_bytes() > plan.scratch_bytes(op):
            raise OpError(op, f"kernel {kernel.name!r} needs {kernel.scratch_bytes()} bytes of scratch")

    def call(
        self,
        op: GraphOp,
        name: str,
        frame: Frame,
        *leading: Index,
        locate: Callable[[Argument], Pointer] | None = None,
    ) -> None:
        """`leading` are for the parameters that were made before the frame's own."""
        function = self.definitions.add(name, frame.b)
        pointers = [locate(argument) if locate else self.locate(argument, op) for argument in frame.arguments]
        note = f"{op.name.removeprefix('graph.')} {op.input} -> {op.output}"
        call = self.b.call(function, *leading, *pointers, note=note)
        call.layer, call.macs = op.layer, op.macs()

    def locate(self, argument: Argument, op: GraphOp) -> Pointer:
        """As a pointer to bytes."""
        if isinstance(argument, Scratch):
            return self.arena + plan.scratch_offset(op)
        if isinstance(argument, Data):
            return self.b.data(argument.name, np.asarray(argument.array), op.layer).view(I8)
        if constant := plan.flash_constant(argument):
            return self.b.data("constant", constant.array, op.layer).view(I8)
        return self.arena + plan.offset_of(argument)
