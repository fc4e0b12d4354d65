"""What clamps say about stored values."""

from xdsl.ir import SSAValue

from irc_compiler.ir.core.types import spec_of
from irc_compiler.ir.graph.base import Clamped
from irc_compiler.passes.graph.rewriting import Rearrangement

Bounds = tuple[float, float]


def known_bounds(value: SSAValue) -> Bounds:
    """No element of `value` lies outside these."""
    while isinstance(value.owner, Rearrangement):
        value = value.owner.operands[0]
    return value.owner.bounds if isinstance(value.owner, Clamped) else spec_of(value).range


def clamp_in_turn(first: Bounds, second: Bounds) -> Bounds:
    """The one clamp that equals two. Where they do not meet, everything lands on an end of the second."""
    low, high = (min(max(bound, second[0]), second[1]) for bound in first)
    return low, high
