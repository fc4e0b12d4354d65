"""What other packages add to the compiler, and how it is found.

Installed plugins are seen everywhere. Others are seen only inside `use_plugins`, so two users of the compiler
in one process stay apart.
"""

from __future__ import annotations

import importlib.util
import os
import pkgutil
import sys
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from importlib import metadata
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, ClassVar, Protocol, TypeVar

from irc_compiler.ir.errors import IrcError

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp
    from xdsl.ir import Dialect
    from xdsl.passes import ModulePass

ENTRY_POINT_GROUP = "irc_compiler.plugins"


@dataclass(frozen=True)
class Frontend:
    """A file format. Files are matched by `magic` first, and then by suffix."""

    name: str
    suffixes: tuple[str, ...]
    read: Callable[[bytes, Path], ModuleOp]
    """From the file's contents and path to IR. It raises IrcError for a bad file."""
    magic: bytes = field(default=b"", kw_only=True)
    magic_offset: int = field(default=0, kw_only=True)


@dataclass(frozen=True)
class Chip:
    """A target of another package. It has the kernels and the emulator of `core`, a built-in target."""

    name: str
    core: str
    ram_bytes: int | None = field(default=None, kw_only=True)
    """The RAM budget, unless another is given."""
    flash_bytes: int | None = field(default=None, kw_only=True)
    passes: Sequence[ModulePass] = field(default=(), kw_only=True)
    """They run first whenever a model is compiled for this chip."""


@dataclass(frozen=True)
class Exporter(ABC):
    """An output format for `--emit`. As with a pass, its fields are its options."""

    name: ClassVar[str]
    suffix: ClassVar[str]

    @abstractmethod
    def export(self, module: ModuleOp) -> str:
        """It may change the module."""


@dataclass(frozen=True, kw_only=True)
class Plugin:
    name: str
    passes: Sequence[type[ModulePass]] = ()
    dialects: Sequence[Dialect] = ()
    frontends: Sequence[Frontend] = ()
    targets: Sequence[Chip] = ()
    capabilities: Mapping[str, str | os.PathLike[str]] = field(default_factory=dict)
    """The path of each description's TOML file, by name."""
    exporters: Sequence[type[Exporter]] = ()


PluginLike = Plugin | str | os.PathLike[str]

_in_use: ContextVar[tuple[tuple[Plugin, PluginLike], ...]] = ContextVar("plugins", default=())


@contextmanager
def use_plugins(*plugins: PluginLike) -> Iterator[None]:
    """Add plugins for this block of this thread. Text is a module, `module:name`, or a Python file."""
    token = _in_use.set((*_in_use.get(), *((_load(source), source) for source in plugins)))
    try:
        yield
    finally:
        _in_use.reset(token)


def active_plugins() -> list[Plugin]:
    """One in use replaces an installed one of the same name."""
    return list(by_name([*_installed(), *(plugin for plugin, _ in _in_use.get())]).values())


def plugin_flags() -> list[str]:
    """The flags that give a command, in any folder, those plugins in use that were loaded by name."""
    named = [os.fspath(source) for _, source in _in_use.get() if not isinstance(source, Plugin)]
    return [f"--load-plugin={os.path.abspath(text) if text.endswith('.py') else text}" for text in named]


class _Named(Protocol):
    @property
    def name(self) -> str: ...


T = TypeVar("T")
N = TypeVar("N", bound=_Named)


def by_name(members: Sequence[N]) -> dict[str, N]:
    return {member.name: member for member in members}


def added(kind: str, offered: Callable[[Plugin], Mapping[str, T]], taken: Collection[str]) -> dict[str, T]:
    """All that the plugins offer of one kind. A name has one meaning, so none can change what is built in."""
    found: dict[str, T] = {}
    owners = dict.fromkeys(taken, "irc itself")
    for plugin in active_plugins():
        for name, member in offered(plugin).items():
            if name in owners:
                raise IrcError(f"plugin {plugin.name!r} adds the {kind} {name!r}, which {owners[name]} has")
            found[name], owners[name] = member, f"plugin {plugin.name!r}"
    return found


@cache
def _installed() -> tuple[Plugin, ...]:
    plugins = []
    for entry in sorted(metadata.entry_points(group=ENTRY_POINT_GROUP), key=lambda entry: entry.name):
        try:
            plugins.append(_load(entry.value))
        except IrcError as error:  # one broken package must not stop work that has no use for it
            warnings.warn(f"{error}; it is left out", stacklevel=1)
    return tuple(plugins)


def _load(source: PluginLike) -> Plugin:
    if isinstance(source, Plugin):
        return source
    text = os.fspath(source)
    try:
        found = _run_file(Path(text).resolve()) if text.endswith(".py") else pkgutil.resolve_name(text)
    except Exception as error:  # importing runs the plugin's own code
        raise IrcError(f"cannot load the plugin {text}: {type(error).__name__}: {error}") from error
    plugin = getattr(found, "PLUGIN", None) if isinstance(found, ModuleType) else found
    if not isinstance(plugin, Plugin):
        raise IrcError(f"cannot load the plugin {text}: it is no Plugin, nor a module with one named PLUGIN")
    return plugin


@cache
def _run_file(path: Path) -> ModuleType:
    # Dataclasses look their module up by name, so each file needs one of its own.
    spec = importlib.util.spec_from_file_location(f"irc_plugin_{path.stem}_{len(sys.modules)}", path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
