"""Finds the tables in which packages name their passes, without importing a pass, NumPy or an op."""

import importlib
import pkgutil
from collections.abc import Iterator
from types import ModuleType


def passes_under(package: ModuleType) -> Iterator[tuple[str, str]]:
    """The name and "module:Class" of each entry in the `PASSES` table of a subpackage, at any depth.

    Subpackages that a package names in its `WITHOUT_PASSES` are not even imported.
    """
    skipped = getattr(package, "WITHOUT_PASSES", ())
    for found in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
        if found.ispkg and found.name.rpartition(".")[2] not in skipped:
            subpackage = importlib.import_module(found.name)
            for name, reference in getattr(subpackage, "PASSES", {}).items():
                yield name, f"{found.name}.{reference}"
            yield from passes_under(subpackage)
