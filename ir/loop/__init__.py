"""The loop dialect: structured loops over byte buffers. It is closed: the back ends print all of it."""

from xdsl.ir import Dialect

from irc_compiler.ir.loop import ops, structure
from irc_compiler.ir.loop.types import ConstPointerType, PointerType, VariableType

LOOP = Dialect("loop", [*ops.OPS, *structure.OPS], [PointerType, ConstPointerType, VariableType])
