"""A compiler for small neural networks. The names in `__all__` are its public Python interface."""

import importlib
from typing import TYPE_CHECKING

from irc_compiler.ir.errors import IrcError

if TYPE_CHECKING:
    from irc_compiler.api.artifacts import CompilationArtifacts
    from irc_compiler.api.compiled import CompiledModel
    from irc_compiler.api.entry import compile
    from irc_compiler.api.numpy_function import LookupTable, compile_numpy_function, trace
    from irc_compiler.api.tensors import TensorInfo

__all__ = [
    "CompilationArtifacts",
    "CompiledModel",
    "IrcError",
    "LookupTable",
    "TensorInfo",
    "compile",
    "compile_numpy_function",
    "trace",
]

# Imported at first use, so that the command line starts at once.
_HOMES = {
    "CompilationArtifacts": "artifacts",
    "CompiledModel": "compiled",
    "LookupTable": "numpy_function",
    "TensorInfo": "tensors",
    "compile": "entry",
    "compile_numpy_function": "numpy_function",
    "trace": "numpy_function",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.api.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return list(__all__)
