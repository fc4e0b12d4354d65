"""Any constant choice of elements, in the plainest ops that make it.

A choice is an array of `places`: flat indices into the source. NumPy works them out, by doing to an array
of indices what the user did to the tensor, so each of its ways to index and rearrange comes out right.
"""

import math

import numpy as np
from xdsl.ir import SSAValue

from irc_compiler.frontends.common.composite import reshape, shape_of, sliced, transpose
from irc_compiler.ir.core.types import Array, Shape
from irc_compiler.ir.graph.builder import GraphBuilder
from irc_compiler.ir.graph.indexing import Broadcast, Gather
from irc_compiler.ir.graph.shape import Concat


def places_of(shape: Shape) -> Array:
    return np.arange(math.prod(shape), dtype=np.int32).reshape(shape)


def broadcast(b: GraphBuilder, x: SSAValue, shape: Shape) -> SSAValue:
    if math.prod(shape_of(x)) == math.prod(shape):
        return reshape(b, x, shape)
    return b.add(Broadcast, x, shape=shape)


def selected(b: GraphBuilder, x: SSAValue, places: Array) -> SSAValue:
    if np.array_equal(places.ravel(), places_of(shape_of(x)).ravel()):
        return reshape(b, x, places.shape)
    return _strided(b, x, places) or b.add(Gather, reshape(b, x, [-1]), b.constant(places), axis=0)


def _strided(b: GraphBuilder, x: SSAValue, places: Array) -> SSAValue | None:
    """A slice, a transpose and a broadcast, guessed from the first step along each axis, if they do it."""
    shape = shape_of(x)
    if not shape:
        return broadcast(b, x, places.shape)
    origin = np.array(np.unravel_index(places.flat[0], shape))
    cuts = {axis: slice(start, start + 1) for axis, start in enumerate(origin.tolist())}
    order, unrepeated = [], [1] * places.ndim
    for axis, extent in enumerate(places.shape):
        neighbour = places.flat[math.prod(places.shape[axis + 1 :]) if extent > 1 else 0]
        steps = np.array(np.unravel_index(neighbour, shape)) - origin
        for along in np.flatnonzero(steps).tolist():
            start, step = int(origin[along]), int(steps[along])
            stop = start + step * extent
            cuts[along], unrepeated[axis] = slice(start, stop if stop >= 0 else None, step), extent
            order.append(along)
    order += [axis for axis in range(len(shape)) if axis not in order]
    if len(order) != len(shape):
        return None
    guess = places_of(shape)[tuple(cuts.values())].transpose(order)
    if guess.size != math.prod(unrepeated) or (guess.reshape(unrepeated) != places).any():
        return None
    return broadcast(b, reshape(b, transpose(b, sliced(b, x, cuts), order), unrepeated), places.shape)


def overwritten(b: GraphBuilder, x: SSAValue, places: Array, values: SSAValue) -> SSAValue:
    """`x` with `values` at `places`, which have one shape. Of two values for one place, the later stays."""
    shape, flat = shape_of(x), places.ravel()
    size, first = math.prod(shape), int(flat[0])
    picks = np.arange(size, dtype=np.int32)
    picks[flat] = size + np.arange(flat.size)
    if picks.min() >= size:
        return selected(b, values, picks.reshape(shape) - size)
    old, new = reshape(b, x, [-1]), reshape(b, values, [-1])
    if not np.array_equal(flat, first + np.arange(flat.size)):
        return selected(b, b.add(Concat, old, new, axis=0), picks.reshape(shape))
    before = [sliced(b, old, {0: slice(first)})] if first else []
    after = [sliced(b, old, {0: slice(first + flat.size, None)})] if first + flat.size < size else []
    return reshape(b, b.add(Concat, *before, new, *after, axis=0), shape)
