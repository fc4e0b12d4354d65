"""The list of graph ops."""

import importlib
import pkgutil

from xdsl.ir import Dialect

from irc_compiler.ir import graph
from irc_compiler.ir.graph.base import GraphOp


def _all_ops() -> list[type[GraphOp]]:
    """Every named op in this package, so that adding one needs no list to be kept."""
    for found in pkgutil.iter_modules(graph.__path__):
        importlib.import_module(f"{graph.__name__}.{found.name}")
    ops, pending = set(), [GraphOp]
    while pending:
        ops.add(op := pending.pop())
        pending += op.__subclasses__()
    ours = (op for op in ops if vars(op).get("name", "").startswith("graph."))
    return sorted(ours, key=lambda op: op.name)


GRAPH = Dialect("graph", [*_all_ops()])
