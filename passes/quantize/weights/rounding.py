"""Chooses scales and codes that minimise an objective.

Rounding with error feedback is GPTQ (Frantar et al., 2022) in the LDL form of QuIP (Chee et al., 2023).
It is greedy, so it is started from several scales and followed by coordinate descent. The result is a local
minimum, and a large layer gets fewer starts than a small one.
"""

from dataclasses import dataclass, replace

import numpy as np

from irc_compiler.ir.core.types import Array
from irc_compiler.passes.quantize.weights.grids import Format, Grid, covering_grid
from irc_compiler.passes.quantize.weights.objective import Objective

_BLOCK = 64
_MOST_STARTS = 48
_EFFORT = 1 << 28
"""Starts times weights times depth, for one layer."""
_DESCENTS = 3


@dataclass(frozen=True)
class Rounding:
    grid: Grid
    codes: Array

    @property
    def weights(self) -> Array:
        return np.asarray(self.codes * self.grid.scale, np.float32)


def round_to_nearest(form: Format, objective: Objective, least_scale: Array) -> Rounding:
    """Each weight on its own, under least-squares scales."""
    target, importance = objective.target, objective.importance
    covering = covering_grid(form, target, importance, least_scale)
    best, least = covering.scale, np.full(covering.scale.shape, np.inf)
    # The fewer the levels, the more it pays to clip. One scale for all channels clips more still.
    tightest = {8: 0.85, 7: 0.7, 6: 0.6, 5: 0.45}.get(form.bits, 0.2)
    factors = [1.0] if form.is_table else np.geomspace(1, tightest, 4 if form.bits == 8 else 16)
    for factor in factors:
        grid = covering.with_scale(covering.scale * factor)
        error = grid.nearest(target) * grid.scale - target
        loss = form.pooled((importance * error * error).sum(1, keepdims=True))
        best, least = np.where(loss < least, grid.scale, best), np.minimum(loss, least)
    grid = covering.with_scale(best)
    return Rounding(grid, grid.nearest(target))


def round_with_compensation(form: Format, objective: Objective, least_scale: Array) -> Rounding:
    nearest = round_to_nearest(form, objective, least_scale)
    if objective.hessian is None:
        return nearest
    target = objective.target
    starts = int(np.clip(_EFFORT // (target.size * max(target.shape[1], 256)), 1, _MOST_STARTS))
    reach = (0.25 if form.bits > 4 else 0.6) * min(1, (starts - 1) / 8)
    # Feedback spreads the weights out, so the starts lean to larger scales than plain rounding likes.
    lean = 0.1 if form.bits <= 4 else 0.0
    factors = np.exp(lean + np.linspace(-reach, reach, starts)).reshape(-1, 1, 1, 1)
    grid = nearest.grid.with_scale(nearest.grid.scale * factors)
    codes = _round_with_feedback(grid, objective)
    for _ in range(_DESCENTS if starts > 1 else int(form.bits < 8)):
        _descend(grid, codes, objective)
        grid = grid.refitted(codes, objective.times(codes), target)
    scales = np.concatenate([nearest.grid.scale[None], grid.scale])
    codes = np.concatenate([nearest.codes[None], codes])
    errors = codes * scales - target
    best = form.pooled((errors * objective.times(errors)).sum(-2, keepdims=True)).argmin(0)[None]
    scale, codes = (np.take_along_axis(each, best, 0)[0] for each in (scales, codes))
    return Rounding(replace(grid, scale=scale), codes)


def _round_with_feedback(grid: Grid, objective: Objective) -> Array:
    """Round one input's weights at a time, moving those still to come to make up for the errors so far."""
    assert objective.hessian is not None
    order, feedback = objective.hessian.order, objective.hessian.feedback
    target = np.take_along_axis(objective.target, order, 1)
    codes, errors = np.zeros((2, len(grid.scale), *target.shape), np.float32)
    for start in range(0, target.shape[1], _BLOCK):
        block = slice(start, start + _BLOCK)
        wanted = target[:, block] + feedback[:, block, :start] @ errors[:, :, :start]
        for index in range(wanted.shape[2]):
            row, earlier = slice(start + index, start + index + 1), slice(start, start + index)
            moved = wanted[:, :, index, None] + feedback[:, row, earlier] @ errors[:, :, earlier]
            codes[:, :, row] = grid.nearest(moved)
            errors[:, :, row] = target[:, row] - codes[:, :, row] * grid.scale
    return np.take_along_axis(codes, np.argsort(order, axis=1)[None], 2)


def _descend(grid: Grid, codes: Array, objective: Objective) -> None:
    """Give each code in turn its best value, with all the others held."""
    assert objective.hessian is not None
    hessian = objective.hessian.matrix
    errors = codes * grid.scale - objective.target
    for start in range(0, codes.shape[2], _BLOCK):
        slopes = hessian[:, start : start + _BLOCK] @ errors
        moves = np.zeros_like(slopes)
        for index in range(slopes.shape[2]):
            row, earlier = slice(start + index, start + index + 1), slice(start, start + index)
            slope = slopes[:, :, index, None] + hessian[:, row, earlier] @ moves[:, :, :index]
            better = grid.nearest(codes[:, :, row] * grid.scale - slope / objective.importance[:, row])
            moves[:, :, index, None] = (better - codes[:, :, row]) * grid.scale
            codes[:, :, row] = better
        errors[:, :, start : start + _BLOCK] += moves
