"""What every pass is built on.

A pass is a frozen dataclass. Its fields are its options, and its docstring's first line is its
description in `irc-opt --list-passes`.
"""

from abc import abstractmethod
from dataclasses import dataclass, field
from typing import TypeVar

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.passes import ModulePass

T = TypeVar("T")


def option(default: T, description: str) -> T:
    """Declare a pass option: `limit: int = option(8, "the most rows to keep")`."""
    return field(default=default, metadata={"description": description})


@dataclass(frozen=True)
class FunctionPass(ModulePass):
    """A pass that sees one function at a time, so it may be nested in `func.func(...)`."""

    @abstractmethod
    def apply_to_function(self, ctx: Context, function: FuncOp) -> None: ...

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in list(op.ops):
            if isinstance(function, FuncOp) and function.body.blocks:
                self.apply_to_function(ctx, function)
