"""Finding weighted sums that later ops may still be folded into."""

import numpy as np
from xdsl.ir import SSAValue

from irc_compiler.ir.core.types import Array, Spec
from irc_compiler.ir.graph.linear import Linear
from irc_compiler.passes.graph.rewriting import private_producer


def raw_sum(value: SSAValue) -> Linear | None:
    """The linear op behind `value`, if it has one user and neither requantises nor clamps its sums."""
    linear = private_producer(value, Linear)
    if linear is None or linear.requantizes:
        return None
    return linear if linear.bounds == Spec.of((), linear.output.dtype).range else None


def per_channel(term: Array) -> Array | None:
    """The last axis of `term`, if it varies along no other."""
    rows = term.reshape(-1, term.shape[-1] if term.ndim else 1)
    return np.asarray(rows[0]) if (rows == rows[0]).all() else None
