"""Passes by name. A pass's module is imported only when the pass is asked for."""

from __future__ import annotations

import importlib
import pkgutil
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from types import ModuleType

from xdsl.passes import ModulePass
from xdsl.transforms import get_all_passes

import irc_compiler.passes
from irc_compiler.ir.plugins import active_plugins, added, by_name
from irc_compiler.passes.base import XDSL_PREFIX, name_of

PassLoader = Callable[[], type[ModulePass]]


class Registry:
    """The passes that a pipeline's text may name. Each registry is independent of every other."""

    def __init__(self, loaders: Mapping[str, PassLoader] | None = None) -> None:
        """Start empty, or from a table in the form of `xdsl.transforms.get_all_passes()`."""
        self._loaders = dict(loaders or {})
        self._xdsl: Mapping[str, PassLoader] = {}

    @classmethod
    def default(cls) -> Registry:
        """A new registry that holds the passes and named pipelines of the compiler and its plugins.

        It also finds xdsl's as `xdsl.NAME`, and as `NAME` where no other pass has that name.
        """
        registry = cls()
        registry.discover(irc_compiler.passes)
        for pass_type in added("pass", lambda plugin: by_name(plugin.passes), list(registry)).values():
            registry.register(pass_type)
        # A dumped pipeline or a reproducer names a chip's passes, even if their plugin does not list them.
        for chip in (chip for plugin in active_plugins() for chip in plugin.targets):
            for pass_ in chip.passes:
                registry._loaders.setdefault(name_of(pass_), partial(type, pass_))
        registry._xdsl = get_all_passes()
        return registry

    def register(self, pass_type: type[ModulePass]) -> None:
        self.register_lazily(pass_type.name, lambda: pass_type)

    def register_lazily(self, name: str, loader: PassLoader) -> None:
        if name in self._loaders:
            raise ValueError(f"a pass named '{name}' is already registered")
        self._loaders[name] = loader

    def discover(self, package: ModuleType) -> None:
        """Register the table `PASSES = {"name": "module:Class"}` of each subpackage that has one."""
        for found in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
            if found.ispkg:
                table = getattr(importlib.import_module(found.name), "PASSES", {})
                for name, reference in table.items():
                    self.register_lazily(name, partial(pkgutil.resolve_name, f"{found.name}.{reference}"))

    def xdsl_names(self) -> list[str]:
        return [XDSL_PREFIX + name for name in sorted(self._xdsl)]

    def __getitem__(self, name: str) -> type[ModulePass]:
        return (self._loaders.get(name) or self._xdsl[name.removeprefix(XDSL_PREFIX)])()

    def __contains__(self, name: object) -> bool:
        return name in self._loaders or str(name).removeprefix(XDSL_PREFIX) in self._xdsl

    def __iter__(self) -> Iterator[str]:
        """The registered names, which xdsl's are not."""
        return iter(sorted(self._loaders))
