"""NumPy functions, traced into graph IR."""

from irc_compiler.frontends.numpy.indexing import LookupTable
from irc_compiler.frontends.numpy.tracing import TracedFunction, supported_operators, trace

__all__ = ["LookupTable", "TracedFunction", "supported_operators", "trace"]
