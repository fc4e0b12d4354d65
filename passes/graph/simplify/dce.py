"""Dead code elimination."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.func import FuncOp
from xdsl.rewriter import Rewriter

from irc_compiler.ir.graph.base import Effect, GraphOp, is_unused
from irc_compiler.passes.manager.base import FunctionPass


@dataclass(frozen=True)
class Dce(FunctionPass):
    """Remove graph ops that no output depends on. Unused inputs stay, as they are part of the interface."""

    name = "dce"

    def apply_to_function(self, ctx: Context, function: FuncOp) -> None:
        erase_unused(function)


def erase_unused(function: FuncOp) -> None:
    for op in reversed(list(function.walk())):  # users first, so one sweep finds whole chains
        if isinstance(op, GraphOp) and is_unused(op) and not isinstance(op, Effect):
            Rewriter.erase_op(op)
