"""Where a circuit has more noise than Concrete would reckon with.

Concrete takes the terms of a sum for independent, and chooses its keys to suit. If one ciphertext enters a
sum by several ways, its noise adds up faster than that, and results would be silently wrong.
"""

from collections.abc import Sequence

import numpy as np

from irc_compiler.fhe.wires import Wire
from irc_compiler.ir.core.types import Array

_AT_ONCE = 256


def _convolved(x: Array, filters: Array, wire: Wire) -> Array:
    strides, dilations = (np.array(wire.attributes[name]) for name in ("strides", "dilations"))
    spans = (np.array(filters.shape[2:]) - 1) * dilations + 1
    windows = np.lib.stride_tricks.sliding_window_view(x, tuple(spans), (3, 4))
    windows = windows[..., :: strides[0], :: strides[1], :: dilations[0], :: dilations[1]]
    groups = x.shape[2] // filters.shape[1]
    pairs = zip(np.split(windows, groups, 2), np.split(filters, groups), strict=True)
    return np.concatenate([np.einsum("kncyxij,ocij->knoyx", *pair, optimize=True) for pair in pairs], 2)


def _through(wire: Wire, noises: Sequence[Array | None], power: int) -> Array:
    """Amplitudes for a power of 1, and variances for 2. Each has a leading axis, and None has no noise."""
    count, rank = len(next(noise for noise in noises if noise is not None)), len(wire.shape)
    operands = []
    for operand, noise in zip(wire.operands, noises, strict=True):
        if operand.encrypted or wire.kind.startswith(("add", "sub")):
            operands.append(np.zeros((count, *operand.shape)) if noise is None else noise)
        else:
            operands.append(np.where(-operand.low > operand.high, operand.low, operand.high)[None] ** power)
    x, *others = operands
    if wire.kind.startswith(("add", "sub", "mul", "matmul")):
        x, y = (
            array.reshape(len(array), *[1] * (rank + 1 - array.ndim), *array.shape[1:]) for array in operands
        )
    match wire.kind.partition("_")[0]:
        case "add":
            result = x + y
        case "sub":
            result = x + (-1) ** power * y
        case "neg":
            result = (-1) ** power * x
        case "mul":
            result = x * y
        case "matmul":
            result = x @ y
        case "conv2d":
            result = _convolved(x, others[0][0], wire)
        case "sum":
            result = x.sum(tuple(np.add(wire.attributes["axes"], 1)))
        case "concat":
            result = np.concatenate(operands, np.add(wire.attributes["axis"], 1))
        case "transpose":
            result = x.transpose(0, *np.add(wire.attributes["axes"], 1))
        case _:
            result = x if wire.data is None else x[:, wire.data]
    return np.asarray(result).reshape(count, *wire.shape)


def _spread(wires: Sequence[Wire], source: Wire, noise: Array, power: int) -> dict[Wire, Array]:
    found = {source: noise}
    for wire in wires:
        if wire.kind != "lookup" and any(operand in found for operand in wire.operands):
            found[wire] = _through(wire, [found.get(operand) for operand in wire.operands], power)
    return found


def understated_noise(wires: Sequence[Wire]) -> dict[Wire, float]:
    """The true variance over the one that independence gives. Inputs and look-ups have fresh noise."""
    ratios: dict[Wire, float] = {}
    for source in (wire for wire in wires if wire.encrypted and wire.kind in ("argument", "lookup")):
        assumed, size = _spread(wires, source, np.ones((1, *source.shape)), 2), source.low.size
        true = {wire: np.zeros(wire.shape) for wire in assumed}
        for first in range(0, size, _AT_ONCE):
            impulses = np.eye(min(_AT_ONCE, size - first), size, first).reshape(-1, *source.shape)
            for wire, amplitudes in _spread(wires, source, impulses, 1).items():
                true[wire] += np.square(amplitudes).sum(0)
        for wire, variances in true.items():
            if variances.max() > assumed[wire].max():
                ratios[wire] = max(ratios.get(wire, 1), variances.max() / assumed[wire].max())
    return ratios
