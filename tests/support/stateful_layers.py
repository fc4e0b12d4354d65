"""Adds TFLite's stateful layers to a `ModelWriter`."""

import numpy as np


def activation(make, shape, dtype, scale, zero_point=0):
    if dtype == np.float32:
        return make(shape, dtype)
    return make(shape, dtype, scale=scale, zero_point=zero_point)


def weights(writer, rng, shape, dtype, spread=0.5):
    if dtype == np.float32:
        return writer.constant(rng.uniform(-spread, spread, shape).astype(dtype))
    most = min(np.iinfo(dtype).max, 2000)
    return writer.constant(rng.integers(-most, most, shape, dtype), scale=spread * rng.uniform(1, 2) / most)


def add_lstm(
    writer, rng, dtype, x=None, *, units=7, time_major=False, cell_scale=2**-11, clip=10.0, extra=None
):
    x, floats = x or activation(writer.input, (3, 2, 5), dtype, 0.02, 9), dtype == np.float32
    shape, batch = x.shape, x.shape[time_major]
    inputs = [x, *[None] * 23]
    inputs[1:9] = [weights(writer, rng, (units, depth), dtype) for depth in [shape[2]] * 4 + [units] * 4]
    inputs[12:16] = [weights(writer, rng, (units,), dtype if floats else np.int32) for _ in range(4)]
    inputs[18] = activation(writer.variable, (batch, units), dtype, 0.007, -5)
    inputs[19] = activation(writer.variable, (batch, units), dtype if floats else np.int16, cell_scale)
    if extra:
        inputs[extra] = inputs[12]
    y = writer.like(inputs[18], (*shape[:2], units))
    options = {"activation": "TANH", "time_major": time_major, "cell_clip": clip}
    return writer.op("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, y, **options)


def add_svdf(writer, rng, dtype, memory_type, x=None, *, units=5, rank=2, length=4, fused="RELU"):
    x, floats = x or activation(writer.input, (2, 6), dtype, 0.02, -7), dtype == np.float32
    (batch, depth), filters = x.shape, units * rank
    scale, zero_point = (0.03, 11) if memory_type == np.int8 else (0.0003, 0)
    inputs = [
        x,
        weights(writer, rng, (filters, depth), dtype),
        weights(writer, rng, (filters, length), memory_type),
        weights(writer, rng, (units,), dtype if floats else np.int32),
        activation(writer.variable, (batch, filters * length), memory_type, scale, zero_point),
    ]
    if not floats:
        inputs[3].scale = scale * inputs[2].scale
    y = activation(writer.tensor, (batch, units), dtype, 0.04, 3)
    return writer.op("SVDF", inputs, y, activation=fused, rank=rank)


def add_resources(writer):
    """A delay, whose output is the old state, and two variables that trade places."""
    x = writer.input((2, 3), scale=0.1, zero_point=4)
    handles = [writer.handle(name) for name in ("delay", "left", "right")]
    delayed, left, right = (writer.op("READ_VARIABLE", [handle], writer.like(x)) for handle in handles)
    for handle, value in zip(handles, (x, right, left), strict=True):
        writer.op("ASSIGN_VARIABLE", [handle, value], [])
    fresh = writer.op("READ_VARIABLE", [handles[0]], writer.like(x))
    return [delayed, left, writer.op("ADD", [fresh, right], writer.like(x))]
