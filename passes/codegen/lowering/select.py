"""Chooses a kernel for each op."""

import importlib
import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.passes import ModulePass

from irc_compiler.ir.core.function import graph_functions
from irc_compiler.ir.graph.base import GraphOp, Literal, SideResult
from irc_compiler.ir.graph.receive import Receive
from irc_compiler.ir.schedule.plan import set_scratch_bytes
from irc_compiler.ir.support.errors import IrcError, OpError
from irc_compiler.ir.targets import Target, find_target
from irc_compiler.passes import codegen as kernels
from irc_compiler.passes.codegen.kernel import FALLBACK_COST, AnyKernel, Kernel
from irc_compiler.passes.graph.graphs_only import require_graph_ops
from irc_compiler.passes.manager.base import option

KERNEL, TARGET, FEATURES = "irc.kernel", "irc.target", "irc.features"


@cache
def kernel_table() -> Mapping[str, type[AnyKernel]]:
    found = pkgutil.walk_packages(kernels.__path__, f"{kernels.__name__}.")
    members = [member for module in found for member in vars(importlib.import_module(module.name)).values()]
    named = [m for m in members if isinstance(m, type) and issubclass(m, Kernel) and "name" in vars(m)]
    return {kernel.name: kernel for kernel in sorted(named, key=lambda kernel: kernel.name)}


def candidates(op: GraphOp, target: Target) -> list[AnyKernel]:
    every = (kind(op, target) for kind in kernel_table().values() if isinstance(op, kind.implements))
    return [kernel for kernel in every if kernel.is_usable()]


def _text(attributes: Mapping[str, object], name: str) -> str | None:
    stored = attributes.get(name)
    return stored.data if isinstance(stored, StringAttr) else None


def selected_target(module: ModuleOp) -> Target:
    name = _text(module.attributes, TARGET)
    if name is None:
        raise IrcError("the module has no target; run select-kernels first")
    features = (_text(module.attributes, FEATURES) or "").split("+")
    return replace(find_target(name), features=frozenset(filter(None, features)))


def selected_kernel(op: GraphOp, target: Target) -> AnyKernel:
    name = _text(op.attributes, KERNEL)
    if name is None:
        raise OpError(op, "no kernel is chosen; run select-kernels first")
    kind = kernel_table().get(name)
    if kind is None or not isinstance(op, kind.implements) or not (kernel := kind(op, target)).is_usable():
        raise OpError(op, f"there is no kernel {name!r} for this op on {target.name}")
    return kernel


@dataclass(frozen=True)
class SelectKernels(ModulePass):
    """Mark each op with its cheapest kernel on the target, and with the scratch space that it needs."""

    name = "select-kernels"
    target: str = option("host", "the machine to compile for")
    features: str = option("native", "the host's CPU features: native, none, or names joined by +")
    tuned: bool = option(True, "false keeps to the plain kernels, for debugging")

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target = find_target(self.target, self.features)
        for function in graph_functions(op).values():
            require_graph_ops(function)
        for member in (member for function in graph_functions(op).values() for member in function.body.ops):
            if isinstance(member, GraphOp) and not isinstance(member, Literal | SideResult | Receive):
                kernel = self._cheapest(member, target)
                member.attributes[KERNEL] = StringAttr(kernel.name)
                set_scratch_bytes(member, kernel.scratch_bytes())
        op.attributes[TARGET] = StringAttr(self.target)
        op.attributes[FEATURES] = StringAttr("+".join(sorted(target.features)))

    def _cheapest(self, op: GraphOp, target: Target) -> AnyKernel:
        fitting = candidates(op, target)
        if not fitting:
            types = ", ".join(map(str, op.inputs))
            raise OpError(op, f"no kernel for {target.name} takes {types} to {op.output}")
        return min(fitting, key=lambda kernel: kernel.cost() if self.tuned else kernel.cost() < FALLBACK_COST)
