"""Common subexpression elimination."""

from collections.abc import Hashable
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.func import FuncOp
from xdsl.rewriter import Rewriter

from irc_compiler.ir.graph.base import GraphOp
from irc_compiler.ir.graph.parameters import COPY_OF, PARAMETERS
from irc_compiler.ir.support.errors import LAYER
from irc_compiler.passes.manager.base import FunctionPass


@dataclass(frozen=True)
class Cse(FunctionPass):
    """Compute equal ops once, and store equal constants once, whatever their layer names.

        %a = tanh %x {layer = "a"}
        %b = tanh %x {layer = "b"}     =>    %a = tanh %x {layer = "a"}
        add %a, %b                           add %a, %a

    Layers that read different parameters stay apart, even while those are equal.
    An op with any other annotation is left alone, since a mark may set it apart from its twin.
    """

    name = "cse"

    def apply_to_function(self, ctx: Context, function: FuncOp) -> None:
        for block in function.body.blocks:
            seen: dict[Hashable, GraphOp] = {}
            for op in list(block.ops):
                if not isinstance(op, GraphOp) or op.attributes.keys() - {LAYER, COPY_OF, PARAMETERS}:
                    continue
                key = op.name, tuple(op.operands), frozenset(op.properties.items()), op.result_types
                first = seen.setdefault((key, op.attributes.get(PARAMETERS)), op)
                if first is not op:
                    first.layer = first.layer or op.layer
                    Rewriter.replace_op(op, [], first.results)
