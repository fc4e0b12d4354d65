"""ONNX models. The `onnx` package is imported only when one is read."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from xdsl.dialects.builtin import ModuleOp

from irc_compiler.frontends.common.inventory import Inventory
from irc_compiler.frontends.common.options import ReadOptions
from irc_compiler.frontends.common.packages import need_package

if TYPE_CHECKING:
    from onnx import ModelProto

__all__ = ["import_model", "read", "read_inventory", "supported_operators"]


def read(data: bytes, path: Path | None = None, options: ReadOptions | None = None) -> ModuleOp:
    """Raises IrcError. External data is looked for in the folder of `path`."""
    _require_onnx()
    from irc_compiler.frontends.onnx.model import build_module, parse_model

    return build_module(parse_model(data), options or ReadOptions(), path and Path(path).parent)


def read_inventory(data: bytes, path: Path, options: ReadOptions) -> Inventory:
    _require_onnx()
    from irc_compiler.frontends.onnx.inventory import inventory_of
    from irc_compiler.frontends.onnx.model import parse_model

    return inventory_of(parse_model(data), options, path.parent)


def import_model(model: ModelProto, options: ReadOptions | None = None) -> ModuleOp:
    """Raises IrcError. The model must hold its own data, and is left unchanged."""
    _require_onnx()
    from irc_compiler.frontends.onnx.model import build_module

    return build_module(model, options or ReadOptions(), None)


def supported_operators() -> list[str]:
    """Sorted. An operator outside the default domain has its domain as a prefix."""
    _require_onnx()
    from irc_compiler.frontends.onnx.importer import operator_names

    return operator_names()


def _require_onnx() -> None:
    need_package("onnx", "reading ONNX")
