"""An input that arrives a few rows at a time."""

from xdsl.ir import BlockArgument, SSAValue

from irc_compiler.ir.core.op import require
from irc_compiler.ir.core.types import Array
from irc_compiler.ir.graph.base import GraphOp


class Receive(GraphOp):
    """The model's first input, which the caller hands over row by row and the arena never holds as such."""

    name = "graph.receive"

    def check_types(self) -> None:
        super().check_types()
        source = self.operands[0]
        alone = isinstance(source, BlockArgument) and not source.index and source.has_one_use()
        require(alone, "the operand must be the first input, and have no other user")
        require(
            self.input.rank == 4 and self.input.shape[0] == 1,
            "expected one image: [1, rows, columns, channels]",
        )

    def evaluate(self, *operands: Array) -> Array:
        return operands[0]


def is_received(value: SSAValue) -> bool:
    return isinstance(value.get_user_of_unique_use(), Receive)
