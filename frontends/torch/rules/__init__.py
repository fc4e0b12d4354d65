"""The rules for ATen ops. Importing a module here enters its rules in the table."""

from irc_compiler.frontends.torch.rules import (
    arithmetic,
    indexing,
    movement,
    norms,
    products,
    reductions,
    resize,
    windows,
)
from irc_compiler.frontends.torch.table import TABLE as RULES

__all__ = [
    "RULES",
    "arithmetic",
    "indexing",
    "movement",
    "norms",
    "products",
    "reductions",
    "resize",
    "windows",
]
