"""The values that quantised weights may take, and first guesses at their scales and tables."""

from dataclasses import dataclass, replace

import numpy as np

from irc_compiler.ir.core.quant import storage_range
from irc_compiler.ir.core.types import Array, Quant
from irc_compiler.ir.support.arithmetic import ceil_div
from irc_compiler.passes.quantize.capabilities.schema import Quantizer

_MOST_CLUSTERED = 1 << 17
_KMEANS_ROUNDS = 20


@dataclass(frozen=True)
class Format:
    """One quantiser at one width."""

    quantizer: Quantizer
    bits: int

    @property
    def is_table(self) -> bool:
        return self.quantizer.method == "table"

    @property
    def limits(self) -> tuple[int, int]:
        """Of stored values. TFLite's kernels rely on symmetric 8-bit weights never being -128."""
        if self.is_table or (self.bits == 8 and self.quantizer.method != "affine"):
            return -127, 127
        return storage_range(self.bits, signed=True)

    def pooled(self, by_channel: Array, how: np.ufunc = np.add) -> Array:
        """Combine [groups, 1, outputs] over the channels that share a scale."""
        if self.quantizer.per_channel:
            return by_channel
        return np.broadcast_to(how.reduce(by_channel, axis=(-3, -1), keepdims=True), by_channel.shape)


@dataclass(frozen=True)
class Grid:
    """weight = scale * code, where a code is a stored value less its zero point.

    The arrays are [groups, 1, outputs], perhaps after an axis of alternatives.
    """

    format: Format
    scale: Array
    zero: Array
    least_scale: Array
    table: Array | None = None
    """Sorted, with zero among its entries."""

    def nearest(self, weights: Array) -> Array:
        steps = weights / self.scale
        if self.table is not None:
            return np.asarray(self.table[np.searchsorted((self.table[1:] + self.table[:-1]) / 2, steps)])
        low, high = self.format.limits
        return np.asarray(np.minimum(np.maximum(np.rint(steps), low - self.zero), high - self.zero))

    def with_scale(self, scale: Array) -> "Grid":
        """The closest scale that is allowed."""
        scale = np.maximum(scale, self.least_scale)
        if self.format.quantizer.method == "power_of_two":
            scale = 2 ** np.maximum(np.rint(np.log2(scale)), np.ceil(np.log2(self.least_scale)))
        return replace(self, scale=scale.astype(np.float32))

    def refitted(self, codes: Array, weighted_codes: Array, target: Array) -> "Grid":
        """With the least-squares scale for these codes. `weighted_codes` is the Hessian times them."""
        along, norm = (
            self.format.pooled((weighted_codes * m).sum(-2, keepdims=True)) for m in (target, codes)
        )
        usable = (norm > 0) & (along > 0)
        return self.with_scale(np.where(usable, along / np.where(usable, norm, 1), self.scale))

    def quant(self, axis: int) -> Quant:
        count = None if self.format.quantizer.per_channel else 1
        scales, zeros = self.scale.ravel()[:count].tolist(), self.zero.astype(int).ravel()[:count].tolist()
        bits = 8 if self.format.is_table else self.format.bits
        return Quant(tuple(scales), tuple(zeros), None if count else axis, bits)


def covering_grid(form: Format, weights: Array, importance: Array, least_scale: Array) -> Grid:
    """The finest grid that clips no weight. A table is fitted by k-means instead."""
    lowest = form.pooled(weights.min(1, keepdims=True, initial=0), np.minimum)
    highest = form.pooled(weights.max(1, keepdims=True, initial=0), np.maximum)
    (low, high), zero = form.limits, np.zeros(lowest.shape, np.float32)
    if form.quantizer.method == "affine":
        scale = (highest - lowest) / (high - low)
        zero = np.clip(np.rint(low - lowest / np.where(scale > 0, scale, 1)), low, high)
    else:
        scale = np.maximum(lowest / low, highest / high)
    # An empty channel still needs a scale, which its bias and its multiplier are made from.
    least_scale = form.pooled(np.maximum(least_scale, max(1e-6 * scale.max(), 1e-20)), np.maximum)
    if form.quantizer.method == "power_of_two":
        scale = 2 ** np.ceil(np.log2(np.maximum(scale, least_scale)))
    grid = Grid(form, scale, zero, least_scale.astype(np.float32)).with_scale(scale)
    return _clustered(grid, weights, importance) if form.is_table else grid


def _clustered(grid: Grid, weights: Array, importance: Array) -> Grid:
    """Lloyd's algorithm with one centre held at zero, in turns with a refit of the channels' scales."""
    stride = ceil_div(weights.size, _MOST_CLUSTERED)
    if stride > 1:  # the most important inputs decide
        kept = np.argsort(-importance, axis=1, kind="stable")[:, : max(64, weights.shape[1] // stride)]
        weights, importance = np.take_along_axis(weights, kept, 1), np.take_along_axis(importance, kept, 1)
    size = 1 << grid.format.bits
    table = (np.arange(size) - size // 2) * 127 / (size // 2 + 0.5)
    if (importance * weights**3).sum() > 0:  # the odd entry goes to the heavier tail
        table = -table[::-1]
    for _ in range(_KMEANS_ROUNDS):
        codes = replace(grid, table=table).nearest(weights)
        grid = grid.refitted(codes, importance * codes, weights)
        cluster = np.searchsorted(table, codes).ravel()
        pulls = np.broadcast_to(importance * grid.scale.astype(np.float64), weights.shape)
        mass, moment = (np.bincount(cluster, (pulls * by).ravel(), size) for by in (grid.scale, weights))
        table = np.sort(np.divide(moment, mass, out=table.copy(), where=(mass > 0) & (table != 0)))
    stretch = 127 / np.abs(table).max()
    table = np.unique(np.rint(table * stretch)).astype(np.float32)
    return replace(grid, table=table).with_scale(grid.scale / stretch)
