"""The pass that puts ops in the order in which they will run."""

from collections.abc import Iterable
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, OpResult

from irc_compiler.ir.plan import clear_plan
from irc_compiler.passes.base import FunctionPass, option
from irc_compiler.passes.memory.dataflow import Dataflow
from irc_compiler.passes.memory.ordering import low_peak_order


@dataclass(frozen=True)
class Schedule(FunctionPass):
    """Order ops so that few bytes are live at once, counting the kernels' scratch.

    The peak never rises. Constants and views move to just before their first use.
    """

    name = "schedule"

    beam: int = option(16, "the fewest partial orders that the search keeps; 0 for no search")

    def apply_to_function(self, ctx: Context, function: FuncOp) -> None:
        flow = Dataflow(function)
        block = function.body.block
        steps = [flow.steps[index].op for index in low_peak_order(flow, self.beam)]
        *body, returned = ops = list(block.ops)
        ordered = _operands_first([*steps, *(op for op in body if not op.results[0].uses), returned])
        for op in ops:
            block.detach_op(op)
        block.add_ops(ordered)
        clear_plan(function)


def _operands_first(ops: Iterable[Operation]) -> list[Operation]:
    """Each op once, after any of its producers that have not been listed yet."""
    placed: dict[Operation, None] = {}
    for op in ops:
        pending = [op]
        while pending:
            producers = [value.op for value in pending[-1].operands if isinstance(value, OpResult)]
            if missing := [producer for producer in producers if producer not in placed]:
                pending.extend(reversed(missing))
            else:
                placed.setdefault(pending.pop())
    return list(placed)
