"""A change of quantiser that moves no bytes."""

from irc_compiler.ir.core.op import require
from irc_compiler.ir.core.types import Array
from irc_compiler.ir.graph.base import View


class Reinterpret(View):
    """A `cast` that keeps the storage type. Real values change, though no byte does."""

    name = "graph.reinterpret"

    def check_types(self) -> None:
        (low, high), (lowest, highest) = self.input.range, self.output.range
        fits = self.input.dtype == self.output.dtype and lowest <= low and high <= highest
        require(fits, "the result must have the operand's storage type, and allow all its values")

    def evaluate(self, *operands: Array) -> Array:
        return operands[0]
