"""Small passes over xdsl's own dialects, so that these tests depend on no real pass."""

from dataclasses import dataclass
from enum import Enum
from typing import Literal

import pytest
from xdsl.dialects.builtin import StringAttr
from xdsl.passes import ModulePass
from xdsl.utils.exceptions import PassFailedException

from irc_compiler.ir.support.errors import IrcError, OpError
from irc_compiler.passes.manager import NamedPipeline, Registry
from irc_compiler.passes.manager.base import FunctionPass, option


def append_to_trace(op, text):
    op.attributes["trace"] = StringAttr(op.attributes.get("trace", StringAttr("")).data + text)


@dataclass(frozen=True)
class Mark(ModulePass):
    """Append text to the module's trace.

    This line is not part of the summary.
    """

    name = "mark"
    text: str = option("m", "what to append")

    def apply(self, ctx, op):
        append_to_trace(op, self.text)


@dataclass(frozen=True)
class MarkFunction(FunctionPass):
    """Append text to each function's trace."""

    name = "mark-function"
    text: str = "f"

    def apply_to_function(self, ctx, function):
        append_to_trace(function, self.text)


class Rounding(Enum):
    HALF_UP = "half-up"
    HALF_EVEN = "half-even"


@dataclass(frozen=True)
class Tune(ModulePass):
    name = "tune"
    fast: bool = False
    max_rows: int = 8
    ratio: float = 0.5
    label: str | None = None
    goal: Literal["speed", "ram"] = "speed"
    bits: Literal[4, 8] = 8
    rounding: Rounding = Rounding.HALF_UP
    budget: "int | None" = 64
    sizes: tuple[int, ...] = (1,)
    names: tuple[str, ...] | None = None
    tile: tuple[int, int] = (1, 1)
    either: str | float | int = 0

    def apply(self, ctx, op):
        """Only its options matter."""


@dataclass(frozen=True)
class Fail(ModulePass):
    """Go wrong in one of several ways."""

    name = "fail"
    how: Literal["bug", "diagnostic", "on-op", "no-op", "invalid-ir"]

    def apply(self, ctx, op):
        first, second, *_ = op.body.block.first_op.body.ops
        if self.how == "invalid-ir":
            second.operands[0] = second.results[0]
            return
        raise {
            "bug": KeyError("lost"),
            "diagnostic": PassFailedException("gave up"),
            "on-op": OpError(first, "is unwelcome"),
            "no-op": IrcError("out of luck"),
        }[self.how]


@dataclass(frozen=True)
class Twice(NamedPipeline):
    """Mark each function twice."""

    name = "twice"

    def passes(self):
        return [MarkFunction("1"), MarkFunction("2")]


@dataclass(frozen=True)
class Everything(NamedPipeline):
    """Mark the module around another pipeline."""

    name = "everything"
    target: str = "host"

    def passes(self):
        if self.target not in ("host", "c"):
            raise IrcError(f"unknown target '{self.target}'")
        return [Mark("<"), Twice(), Mark(self.target)]


@pytest.fixture
def registry():
    registry = Registry()
    for pass_type in (Mark, MarkFunction, Tune, Fail, Twice, Everything):
        registry.register(pass_type)
    return registry


@pytest.fixture
def program():
    return """\
func.func @double() -> i32 {
  %one = arith.constant 1 : i32
  %two = arith.addi %one, %one : i32
  func.return %two : i32
}
func.func private @declared()
"""
