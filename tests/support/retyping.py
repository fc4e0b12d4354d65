"""Turns an int8 graph in a `ModelWriter` into one of another type, with about the same real values."""

import numpy as np

from support.int16_models import BIASES

_LSTM = "UNIDIRECTIONAL_SEQUENCE_LSTM"
_LINEAR_PLACES = {
    **dict.fromkeys(("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"), (0, slice(1, 2), slice(2, 3))),
    "TRANSPOSE_CONV": (2, slice(1, 2), slice(3, 4)),
    _LSTM: (0, slice(1, 9), slice(12, 16)),
}
"""Where an operator has its input, its weights and its biases."""


def retype(writer, dtype, kept, rng):
    """Change all quantised tensors but those in `kept`. Plain integers take the stored values."""
    dtype = np.dtype(dtype)
    kept = kept | _widen_biases(writer, rng) if dtype == np.int16 else kept
    if dtype in (np.float32, np.int32):
        _feed_from_int8(writer, dtype, kept, rng)
    for tensor in [*writer.tensors, *(writer.initializer.tensors if writer.initializer else ())]:
        if tensor.scale is None or tensor in kept:
            continue
        if dtype == np.float32:
            _store(tensor, dtype, None, _real)
        elif dtype == np.int16 and tensor.dtype == np.int8:
            _store(tensor, dtype, _int16_scale(tensor), lambda t: np.round(_real(t) / _int16_scale(t)))
        elif dtype != np.int16:
            _store(tensor, dtype, None, (lambda t: _stored(t) > 0) if dtype.kind == "b" else _stored)


def _stored(tensor):
    return np.frombuffer(tensor.data, tensor.dtype).reshape(tensor.shape)


def _real(tensor):
    along_axis = [-1 if axis == tensor.axis else 1 for axis in range(len(tensor.shape))]
    return (_stored(tensor).astype(float) - tensor.zero_point) * np.reshape(tensor.scale, along_axis)


def _int16_scale(tensor):
    return tensor.scale * (128 + abs(tensor.zero_point)) / 32768


def _store(tensor, dtype, scale, values_of):
    if tensor.data is not None:
        tensor.data = np.asarray(values_of(tensor)).astype(dtype).tobytes()
    tensor.dtype, tensor.scale, tensor.zero_point = np.dtype(dtype), scale, 0


def _widen_biases(writer, rng):
    """For int16 inputs. Gives the weights and biases, which must not change again."""
    parameters = set()
    for kind, inputs, *_ in writer.operators:
        if kind not in _LINEAR_PLACES:
            continue
        source, weights, biases = (inputs[place] for place in _LINEAR_PLACES[kind])
        finer = source.scale / _int16_scale(source)
        choices = [dtype for dtype in BIASES.get(kind, [np.int64]) if dtype]
        dtype = choices[rng.integers(len(choices))]
        for bias in filter(None, biases):
            values = np.clip(_stored(bias) * finer, np.iinfo(dtype).min // 2, np.iinfo(dtype).max // 2)
            _store(bias, dtype, bias.scale / finer, lambda _, values=values: values)
        parameters.update(weights, biases)
    return parameters


def _feed_from_int8(writer, dtype, kept, rng):
    """Some inputs stay int8 and are converted, which gives ties, and values of the expected size."""
    kind, first = "DEQUANTIZE" if dtype == np.float32 else "CAST", int(bool(writer.initializer))
    for index, tensor in enumerate(writer.inputs):
        if tensor.scale is not None and tensor not in kept and rng.random() < 0.5:
            writer.inputs[index] = outer = writer.like(tensor)
            writer.operators.insert(first, (kind, [outer], tensor, {}))
            kept.add(outer)
