"""Picking and replacing elements at places that are known when compiling."""

import numpy as np
from xdsl.ir import SSAValue

from irc_compiler.frontends.common.composite import reshape, shape_of, sliced
from irc_compiler.ir.core.types import Array, spec_of
from irc_compiler.ir.graph.builder import GraphBuilder
from irc_compiler.ir.graph.indexing import Gather
from irc_compiler.ir.graph.logic import Select
from irc_compiler.ir.graph.shape import Concat


def take(b: GraphBuilder, x: SSAValue, sources: Array) -> SSAValue:
    """The elements of x at these flat indices. A block in order needs no table of them."""
    indices = np.arange(spec_of(x).size).reshape(shape_of(x))
    block = _bounds(np.isin(indices, sources))
    if np.array_equal(indices[block].ravel(), sources.ravel()):
        return reshape(b, sliced(b, x, dict(enumerate(block))), sources.shape)
    return b.add(Gather, reshape(b, x, [-1]), b.constant(sources, np.int32), axis=0)


def overlay(b: GraphBuilder, x: SSAValue, update: SSAValue, sources: Array) -> SSAValue:
    """x, with each element replaced by `update`'s at the flat index in `sources`, unless that is -1."""
    replaced = sources >= 0
    if not replaced.any():
        return x
    block = _bounds(replaced)
    if not replaced[block].all():
        spread = take(b, update, np.maximum(sources, 0))
        return b.add(Select, b.constant(replaced), spread, x, element=spec_of(x).element)
    result = take(b, update, np.asarray(sources[block]))
    for axis, extent in reversed(list(enumerate(shape_of(x)))):
        outer, cut = dict(enumerate(block[:axis])), block[axis]
        before = [sliced(b, x, {**outer, axis: slice(cut.start)})] if cut.start else []
        after = [sliced(b, x, {**outer, axis: slice(cut.stop, None)})] if cut.stop < extent else []
        if before or after:
            result = b.add(Concat, *before, result, *after, axis=axis)
    return result


def _bounds(mask: Array) -> tuple[slice, ...]:
    """The smallest block that holds every true element."""
    if not mask.ndim:
        return ()
    return tuple(slice(int(at.min()), int(at.max()) + 1) for at in np.nonzero(mask))
