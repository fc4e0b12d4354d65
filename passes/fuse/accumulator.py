"""Finding weighted sums that later ops may still be folded into."""

from xdsl.ir import SSAValue

from irc_compiler.ir.graph.linear import Linear
from irc_compiler.ir.types import Spec
from irc_compiler.passes.rewriting import private_producer


def raw_sum(value: SSAValue) -> Linear | None:
    """The linear op behind `value`, if it has one user and neither requantises nor clamps its sums."""
    linear = private_producer(value, Linear)
    if linear is None or linear.requantizes:
        return None
    return linear if linear.bounds == Spec.of((), linear.output.dtype).range else None
