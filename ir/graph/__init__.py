"""The graph dialect: pure ops on static tensors."""

import importlib
import pkgutil

from xdsl.ir import Dialect

from irc_compiler.ir.graph.base import GraphOp


def _all_ops() -> list[type[GraphOp]]:
    """Every named op in this package, so that adding one needs no list to be kept."""
    modules = [
        importlib.import_module(f"{__name__}.{found.name}") for found in pkgutil.iter_modules(__path__)
    ]
    members = [member for module in modules for member in vars(module).values() if isinstance(member, type)]
    ops = {member for member in members if issubclass(member, GraphOp) and "name" in vars(member)}
    return sorted(ops, key=lambda op: op.name)


GRAPH = Dialect("graph", [*_all_ops()])
