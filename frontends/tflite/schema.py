"""The classes of the `tflite` package, each loaded when it is first used: `schema.Model`.

The package has a file for each class. Its own `__init__` imports all 187, and a model needs about 20.
"""

import builtins
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from types import ModuleType
from typing import Any

_PACKAGE = "tflite"


def __getattr__(name: str) -> Any:
    return getattr(_module(name), name)


@cache
def _module(name: str) -> ModuleType:
    """A private copy, so that whoever imports the package finds it as it should be."""
    package = find_spec(_PACKAGE)
    if package is None:
        raise ModuleNotFoundError(f"No module named {_PACKAGE!r}", name=_PACKAGE)
    spec = PathFinder.find_spec(f"{_PACKAGE}.{name}", package.submodule_search_locations)
    if name.startswith("_") or spec is None or spec.loader is None:
        raise AttributeError(f"the schema has no {name!r}")
    module = module_from_spec(spec)
    vars(module)["__builtins__"] = vars(builtins) | {"__import__": _import}
    spec.loader.exec_module(module)
    return module


def _import(name: str, *arguments: Any) -> ModuleType:
    """A getter for a nested table imports that table's file, which would run the package's `__init__`."""
    package, _, member = name.partition(".")
    return _module(member) if package == _PACKAGE else __import__(name, *arguments)
