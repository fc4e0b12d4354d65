"""The list of loop ops and types."""

from xdsl.ir import Dialect

from irc_compiler.ir.loop import ops, structure
from irc_compiler.ir.loop.program import Model
from irc_compiler.ir.loop.types import ConstPointerType, PointerType, VariableType

LOOP = Dialect("loop", [*ops.OPS, *structure.OPS, Model], [PointerType, ConstPointerType, VariableType])
