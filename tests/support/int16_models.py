"""Random TFLite models with int16 activations, or int4 weights. Every layer's result is an output."""

import numpy as np

from support.tflite_writer import ModelWriter

LINEAR = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "TRANSPOSE_CONV")
OTHERS = (
    *("ADD", "SUB", "MUL", "AVERAGE_POOL_2D", "MAX_POOL_2D", "MEAN", "SOFTMAX", "LOGISTIC", "TANH"),
    *("RELU", "RELU6", "LEAKY_RELU", "PAD", "STRIDED_SLICE", "QUANTIZE"),
)
BIASES = {
    "CONV_2D": (np.int64, np.int32, None),
    "DEPTHWISE_CONV_2D": (np.int64, None),
    "FULLY_CONNECTED": (np.int64, np.int32, None),
    "TRANSPOSE_CONV": (np.int64, np.int16, None),
}
"""What the reference takes with an int16 input."""


class Layers:
    def __init__(self, seed, dtype=np.int16, weight_bits=8):
        self.rng, self.writer = np.random.default_rng(seed), ModelWriter()
        self.dtype, self.weight_bits, self.outputs = np.dtype(dtype), weight_bits, []

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def _quantizer(self, scale):
        return {"scale": scale, "zero_point": 0 if self.dtype == np.int16 else self.pick(-128, -7, 0, 30)}

    def input(self, shape=None):
        shape = shape or (self.pick(1, 1, 2), *self.rng.integers(3, 12, 2), self.pick(1, 3, 4, 8, 17, 36))
        scale = self.pick(1, 2, 8, *self.rng.uniform(0.2, 20, 3)) / -np.iinfo(self.dtype).min
        return self.writer.input(shape, self.dtype, **self._quantizer(scale))

    def _result(self, shape, scale):
        return self.writer.tensor(shape, self.dtype, **self._quantizer(scale))

    def add(self, kind, x):
        self.outputs.append(self._linear(kind, x) if kind in LINEAR else self._other(kind, x))
        return self.outputs[-1]

    def finish(self):
        return self.writer.finish(self.outputs)

    def weights(self, values, scale, axis=0):
        tensor = self.writer.constant(values.astype(np.int8), scale=scale, axis=axis)
        if self.weight_bits == 4:
            halves = np.append(values, [0] * (values.size % 2)).astype(np.uint8) & 15
            tensor.data, tensor.stored_as = (halves[::2] | halves[1::2] << 4).tobytes(), "INT4"
        return tensor

    def _window(self, kind, x):
        """The window's size, the result's height and width, and the options."""
        size, strides = self.rng.integers(1, 4, 2), self.rng.integers(1, 3, 2)
        extents, padding = np.array(x.shape[1:3]), self.pick("SAME", "VALID")
        dilations = self.rng.integers(1, 3, 2) if kind.endswith("CONV_2D") else np.ones(2, int)
        spans = (size - 1) * dilations + 1
        padding = "SAME" if (spans > extents).any() else padding
        options = {"padding": padding, "stride_h": strides[0], "stride_w": strides[1]}
        if kind == "TRANSPOSE_CONV":
            return size, extents * strides if padding == "SAME" else (extents - 1) * strides + size, options
        if kind.endswith("CONV_2D"):
            options |= {"dilation_h_factor": dilations[0], "dilation_w_factor": dilations[1]}
        return size, (extents - (1 if padding == "SAME" else spans)) // strides + 1, options

    def _linear(self, kind, x):
        rng, depth, channels, axis = self.rng, x.shape[-1], self.pick(1, 2, 7, 16, 19, 40), 0
        if kind == "FULLY_CONNECTED":
            depth = self.pick(depth, int(np.prod(x.shape[1:])))
            shape, result, options = (channels, depth), (np.prod(x.shape) // depth, channels), {}
        else:
            size, pixels, options = self._window(kind, x)
            shape = (channels, *size, depth)
            if kind == "DEPTHWISE_CONV_2D":
                options["depth_multiplier"] = self.pick(1, 1, 1, 2)
                channels, axis = depth * options["depth_multiplier"], 3
                shape = (1, *size, channels)
            result = (x.shape[0], *pixels, channels)
        limit = 1 << self.weight_bits - 1
        per_tensor = kind == "FULLY_CONNECTED" and (self.weight_bits == 4 or self.pick(True, False))
        scales = rng.uniform(0.3, 1, 1 if per_tensor else channels) / limit
        operands = [x, self.weights(rng.integers(-limit, limit, shape), scales, axis)]
        if bias := self.pick(*BIASES[kind]) if self.dtype == np.int16 else np.int32:
            reach = min(np.iinfo(self.dtype).max * limit // 4, np.iinfo(bias).max)
            values = rng.integers(-reach, reach, channels).astype(bias)
            operands.append(self.writer.constant(values, scale=scales * x.scale))
        if kind == "TRANSPOSE_CONV":
            operands[:2] = self.writer.constant(result), operands[1], x
        y = self._result(result, x.scale * np.sqrt(np.prod(shape) / channels) * rng.uniform(0.3, 1))
        return self.writer.op(kind, operands, y, activation=self.pick(None, None, "RELU", "RELU6"), **options)

    def _other(self, kind, x):
        writer, scale = self.writer, x.scale * self.rng.uniform(0.6, 2.5)
        if kind in ("ADD", "SUB", "MUL"):
            other = self.input(self.pick(x.shape, x.shape[-1:]))
            scale = scale * other.scale * 16384 if kind == "MUL" else scale + other.scale
            return writer.op(
                kind, [x, other], self._result(x.shape, scale), activation=self.pick(None, "RELU")
            )
        if kind.endswith("POOL_2D"):
            size, pixels, options = self._window(kind, x)
            y = writer.like(x, (x.shape[0], *pixels, x.shape[3]))
            return writer.op(kind, [x], y, filter_height=size[0], filter_width=size[1], **options)
        if kind == "MEAN":
            axes = self.pick([1, 2], [3], [1])
            shape = [1 if axis in axes else extent for axis, extent in enumerate(x.shape)]
            return writer.op(kind, [x, writer.constant(axes)], self._result(shape, scale), keep_dims=True)
        if kind == "PAD":
            widths = self.rng.integers(0, 3, (4, 2)).astype(np.int32) * np.int32([[0], [1], [1], [1]])
            return writer.op(kind, [x, writer.constant(widths)], writer.like(x, widths.sum(1) + x.shape))
        if kind == "STRIDED_SLICE":
            bounds = [writer.constant(values) for values in ([0] * 4, x.shape, [1, 2, 1, 2])]
            return writer.op(kind, [x, *bounds], writer.like(x, np.empty(x.shape)[:, ::2, :, ::2].shape))
        options = {
            "SOFTMAX": {"beta": self.pick(1.0, 0.4)},
            "LEAKY_RELU": {"alpha": self.pick(0.1, 0.3, 1.5)},
        }
        scale = {"SOFTMAX": 2**-15, "LOGISTIC": 2**-15, "TANH": 2**-15, "RELU6": x.scale}.get(kind, scale)
        return writer.op(kind, [x], self._result(x.shape, scale), **options.get(kind, {}))


def side_by_side(kinds, seed, **settings):
    """Each layer has an input of its own."""
    layers = Layers(seed, **settings)
    for kind in kinds:
        layers.add(kind, layers.input())
    return layers.finish()


def chain(seed, length=5):
    """Only the last result is an output, so that layers may fuse and stream."""
    layers = Layers(seed)
    x = layers.input()
    for _ in range(length):
        x = layers.add(layers.pick(*LINEAR[:2], *LINEAR[:2], LINEAR[3], *OTHERS), x)
    return layers.writer.finish([x])
