"""What xdsl's own tools, such as `xdsl-opt`, find through the entry point group `xdsl.universe`.

Every run of those tools imports this module, so it holds only names. A name that two packages offer stops
every such run, hence the prefix.
"""

import importlib
import pkgutil
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

from xdsl.universe import Universe

import irc_compiler.passes

_PREFIX = "irc-"


def _pass_names() -> Iterator[str]:
    """As `Registry.discover` finds them. Importing the manager would bring in NumPy and every op."""
    for found in pkgutil.iter_modules(irc_compiler.passes.__path__):
        if found.ispkg and found.name != "manager":
            yield from getattr(importlib.import_module(f"irc_compiler.passes.{found.name}"), "PASSES", {})


def _adapt(adapter: str, name: str) -> Any:
    return pkgutil.resolve_name(f"irc_compiler.xdsl_adapters:{adapter}")(name, _PREFIX + name)


def _offered(adapter: str, names: Iterable[str]) -> dict[str, Callable[[], Any]]:
    return {_PREFIX + name: partial(_adapt, adapter, name) for name in sorted(names)}


UNIVERSE = Universe(
    all_dialects={
        "graph": partial(pkgutil.resolve_name, "irc_compiler.ir.graph:GRAPH"),
        "loop": partial(pkgutil.resolve_name, "irc_compiler.ir.loop:LOOP"),
        "quant": partial(pkgutil.resolve_name, "irc_compiler.ir.core.quant:QUANT"),
    },
    all_passes=_offered("as_pass", _pass_names()),
    all_frontends=_offered("as_frontend", ["onnx", "tflite", "torch"]),
    all_targets=_offered("as_target", ["c", "llvm"]),
)
