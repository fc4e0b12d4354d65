"""The calls in a program that stand for layers."""

import re
from dataclasses import dataclass
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from irc_compiler.ir.loop.structure import Call


@dataclass(frozen=True)
class LayerCost:
    layer: str
    work: str
    kernel: str
    macs: int
    microseconds: float | None = None
    instructions: int | None = None
    cycles: int | None = None

    @classmethod
    def of(cls, call: Call, **figures: Any) -> "LayerCost":
        return cls(call.layer, call.note, re.sub(r"_\d+$", "", call.symbol), call.macs, **figures)


def layer_calls(module: ModuleOp) -> list[Call]:
    """In the order in which they first run. A stream's layers stand in for the stream."""
    functions = {getattr(op, "symbol", None): op for op in module.ops}

    def within(symbol: str) -> list[Call]:
        noted = [op for op in functions[symbol].walk() if isinstance(op, Call) and op.note]
        return [leaf for call in noted for leaf in within(call.symbol) or [call]]

    return within("train_step" if "train_step" in functions else "run")
