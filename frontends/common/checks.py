"""Checks at run time, for data on which the source framework raises an error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import takewhile

import numpy as np
from numpy.typing import ArrayLike
from xdsl.ir import SSAValue

from irc_compiler.frontends.common.composite import like, reshape
from irc_compiler.frontends.common.refusals import refuse_unless
from irc_compiler.ir.core.status import FAULTS
from irc_compiler.ir.core.types import spec_of
from irc_compiler.ir.graph.base import constant_of
from irc_compiler.ir.graph.builder import GraphBuilder
from irc_compiler.ir.graph.checks import Check
from irc_compiler.ir.graph.logic import Cast, NotEqual, Select


def check_within(b: GraphBuilder, x: SSAValue, low: ArrayLike, high: ArrayLike, fault: str) -> None:
    """For integers. The bounds may lie beyond x's type, and may vary along its last axes."""
    if (known := constant_of(x)) is not None:
        refuse_unless(((low <= known) & (known <= high)).all(), FAULTS[fault].meaning)
        return
    limits = np.iinfo(spec_of(x).dtype)
    x = _stored(b, x)
    bounds = [like(b, np.clip(end, limits.min, limits.max), x) for end in (low, high)]
    b.add(Check, x, *bounds, element=bool, fault=fault)


def check_indices(b: GraphBuilder, indices: SSAValue, extents: ArrayLike, *, from_end: bool) -> None:
    """With `from_end`, negative indices are allowed, and count from the end."""
    extents = np.asarray(extents)
    check_within(b, indices, -extents if from_end else 0, extents - 1, "bad_index")


def check_not_negative(b: GraphBuilder, x: SSAValue) -> None:
    """Floats pass, since they give NaN."""
    spec = spec_of(x)
    if spec.dtype.kind == "i":
        check_within(b, x, spec.zero_point, np.iinfo(spec.dtype).max, "bad_operand")


def check_divisor(b: GraphBuilder, divisor: SSAValue) -> None:
    """Floats pass, since they give infinity or NaN."""
    spec, known = spec_of(divisor), constant_of(divisor)
    if spec.dtype.kind not in "iu":
        return
    if known is not None:
        refuse_unless((known != spec.zero_point).all(), "it divides integers by zero")
        return
    divisor = _stored(b, divisor)
    usable = b.add(NotEqual, divisor, like(b, spec.zero_point, divisor), element=bool)
    true = b.constant(True)
    b.add(Check, usable, true, true, fault="bad_operand")


@contextmanager
def checks_only_if(b: GraphBuilder, condition: Callable[[], SSAValue], *, taken: bool) -> Iterator[None]:
    """For a branch that is computed either way: its checks pass unless the boolean `condition()` is `taken`.

    check %i, %low, %high   =>   check (select %condition, %i, %low), %low, %high
    """
    block = b.builder.insertion_point.block
    before = block.last_op
    yield
    added = takewhile(lambda op: op is not before, reversed(block.ops))
    for check in reversed([op for op in added if isinstance(op, Check)]):
        x, low, _ = check.operands
        choices = (x, low) if taken else (low, x)
        check.operands[0] = b.add(Select, reshape(b, condition(), []), *choices, element=check.input.dtype)
        block.add_op(block.detach_op(check))


def _stored(b: GraphBuilder, x: SSAValue) -> SSAValue:
    spec = spec_of(x)
    return b.add(Cast, x, element=spec.dtype) if spec.quant else x
