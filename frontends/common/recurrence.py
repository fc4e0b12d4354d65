"""What the readers of recurrent layers share."""

from collections.abc import Sequence

from xdsl.ir import SSAValue

from irc_compiler.frontends.common.refusals import refuse_unless
from irc_compiler.ir.graph.builder import GraphBuilder
from irc_compiler.ir.graph.shape import Concat

MOST_STEPS = 1024
"""Time is unrolled, so each step adds ops."""


def check_steps(steps: int) -> None:
    refuse_unless(steps <= MOST_STEPS, f"{steps:,} time steps are over the limit of {MOST_STEPS:,}")


def joined(b: GraphBuilder, parts: Sequence[SSAValue], axis: int) -> SSAValue:
    return b.add(Concat, *parts, axis=axis) if len(parts) > 1 else parts[0]
