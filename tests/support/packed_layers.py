"""Random linear layers with each kind of weights and each way to end."""

import numpy as np

from irc_compiler.ir.core.types import Quant, Spec
from irc_compiler.ir.numerics.rescale import Curve

WEIGHTS = ("i4", "i2", "table4", "table2", "affine4", "affine8", "unsigned3", "i8")
ENDINGS = ("tflite", "half_even", "half_away", "curve", "accumulator", "i5", "i16")


def _weights(rng, name, shape, channels):
    """The stored values, their zero points, their bits and `table_bits`. A table never holds zero."""
    bits, zeros = int(name[-1]), np.zeros(channels, int)
    half = 1 << bits - 1
    if name.startswith("table"):
        table = rng.choice(np.setdiff1d(np.arange(-127, 128), 0), 1 << bits, replace=False)
        return rng.choice(table, shape), zeros, 8, bits
    if name.startswith("unsigned"):
        return rng.integers(0, 2 * half, shape), zeros + 3, bits, 0
    points = rng.integers(-half, half, channels) if name.startswith("affine") else zeros
    return rng.integers(max(-half, -127), half, shape), points, bits, 0


def add_layer(model, kind, input_shape, weight_shape, properties, weights, ending):
    """A layer on an input of its own, scaled so that few results saturate."""
    rng, axis = np.random.default_rng(sum(weight_shape)), kind.channel_axis
    channels, bits = weight_shape[axis], {"i5": 5, "i16": 16}.get(ending, 8)
    values, points, weight_bits, table_bits = _weights(rng, weights, weight_shape, channels)
    input_bits = min(bits, 8)
    spread = values.std() * 2.0 ** (input_bits - 1) * np.sqrt(values.size / channels)
    scales = rng.uniform(0.1, 0.3, channels) * 2.0**bits / spread
    signed = not weights.startswith("unsigned")
    quant = Quant(tuple(map(float, scales)), tuple(map(int, points)), axis, weight_bits, signed)
    properties = {"table_bits": table_bits, **properties}
    if ending in ("half_even", "half_away", "curve"):
        properties["rounding"] = ending
    if ending == "curve":
        knots = np.rint(np.sin(np.linspace(-3, 3, Curve.KNOTS)) * 16000)
        slopes = rng.integers(-4096, 4096, channels)
        properties.update(curve_scale=0.005, knots=tuple(map(int, knots)), slopes=tuple(map(int, slopes)))
    name = f"x{rng.integers(1 << 30)}_{weights}_{ending}"
    return model.add(
        kind,
        model.input(name, Spec.of(input_shape, Quant.per_tensor(1, 5, input_bits))),
        model.constant(values, quant),
        model.constant(rng.normal(0, spread / 2, channels).astype(np.int32)),
        element=np.int32 if ending == "accumulator" else Quant.per_tensor(1, -3, bits),
        **properties,
    )
