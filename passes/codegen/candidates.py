"""A target's kernels, and those among them that fit an op."""

import pkgutil
from collections.abc import Mapping
from functools import cache

from irc_compiler.ir.graph.base import GraphOp
from irc_compiler.passes.codegen.kernel import AnyKernel
from irc_compiler.passes.codegen.target import Target


@cache
def kernel_table(target: Target) -> Mapping[str, type[AnyKernel]]:
    """In the order of their names, which settles ties."""
    table: dict[str, type[AnyKernel]] = {}
    for entry in target.kernels:
        kinds = pkgutil.resolve_name(entry) if isinstance(entry, str) else [entry]
        table.update((kind.name, kind) for kind in kinds)
    return dict(sorted(table.items()))


def candidates(op: GraphOp, target: Target) -> list[AnyKernel]:
    every = (kind(op, target) for kind in kernel_table(target).values() if isinstance(op, kind.implements))
    return [kernel for kernel in every if kernel.is_usable()]
