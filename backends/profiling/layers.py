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


def layer_calls(module: ModuleOp, entry: str | None = None) -> list[Call]:
    """In the order in which they first run. The layers in a stream or in a thread's part stand in for it.

    `entry` is by default the training step, if there is one.
    """
    functions = {getattr(op, "symbol", None): op for op in module.ops}
    entry = entry or ("train_step" if "train_step" in functions else "run")

    def calls_in(symbol: str) -> list[Call]:
        return [op for op in functions[symbol].walk() if isinstance(op, Call)]

    def leaves(calls: list[Call]) -> list[Call]:
        found = []
        for call in calls:
            is_part = getattr(call.parent_op(), "parallel", False)
            if call.note or is_part:
                found += leaves(calls_in(call.symbol)) or [call]
        return found

    calls = leaves(calls_in(entry))
    # A stream may finish while its input is pushed, and leave nothing to the run.
    streams = calls_in("push_rows") if entry == "run" and "push_rows" in functions else []
    pushed = [call for stream in streams for call in leaves(calls_in(stream.symbol))]
    return [call for call in pushed if call not in calls] + calls
