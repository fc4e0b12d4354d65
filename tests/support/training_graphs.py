"""Writes Tiny Training Engine graphs. Each node is given with its value, as NumPy or PyTorch computes it."""

import json
from dataclasses import dataclass

import numpy as np

from irc_compiler.frontends.tte import read_training_graph
from support.needs import need_module


@dataclass
class Tensor:
    entry: dict
    value: np.ndarray


def round_away(x):
    x = np.asarray(x, np.float64)
    return np.trunc(x + np.copysign(0.5, x))


def convolve(x, w, strides=(1, 1), padding=(0, 0, 0, 0), dilation=(1, 1), groups=1):
    torch = need_module("torch")
    top, left, bottom, right = padding
    x = np.pad(x.astype(np.float64), [(0, 0), (0, 0), (top, bottom), (left, right)])
    operands = torch.tensor(x), torch.tensor(w.astype(np.float64))
    return torch.nn.functional.conv2d(*operands, None, strides, 0, dilation, groups).numpy()


class GraphWriter:
    def __init__(self, seed=0):
        self.rng = np.random.default_rng(seed)
        self.nodes, self.parameters, self.scales, self.feeds, self.results = [], {}, {}, {}, {}

    def _tensor(self, name, kind, value, meta=None):
        value = np.asarray(value)
        shape = list(value.shape) or [1]
        return Tensor(
            {"name": name, "var_type": kind, "shape": shape, "dtype": str(value.dtype), "meta": meta}, value
        )

    def feed(self, name, value):
        self.feeds[name] = value
        return self._tensor(name, "parameter", value)

    def parameter(self, name, value):
        self.parameters[name] = value  # without the graph's `v`
        return self._tensor(f"v{name}", "parameter", value)

    def constant(self, value, dtype=np.float32):
        return self._tensor("constant", "constant", np.asarray(value, dtype), {"data": value})

    def floats(self, *shape):
        return self.rng.normal(size=shape).astype(np.float32)

    def bytes(self, *shape):
        return self.rng.integers(-128, 128, shape, np.int8)

    def node(self, kind, inputs, value, **attrs):
        name = f"{kind}@{len(self.nodes)}"
        output = self._tensor(f"out_{name}", "activation", value, {"children": 1})
        entries = [tensor.entry for tensor in inputs]
        self.nodes.append(
            {"name": name, "type": kind, "attrs": attrs, "inputs": entries, "outputs": [output.entry]}
        )
        return output

    def result(self, name, tensor):
        tensor.entry["meta"]["output_info"] = name
        self.results[name] = tensor.value.reshape(tensor.entry["shape"])

    def cast(self, x, dtype=np.float32):
        return self.node("cast", [x], x.value.astype(dtype), dtype=np.dtype(dtype).name)

    def reshape(self, x, *shape):
        whole = [extent or x.value.shape[axis] for axis, extent in enumerate(shape)]
        return self.node("reshape", [x], x.value.reshape(whole), newshape=shape)

    def first_channels(self, x, count):
        cut = x.value[:, :count]
        return self.node(
            "strided_slice", [x], cut, begin=[0] * 4, end=cut.shape, strides=[1], slice_mode="end"
        )

    def int8_convolution(self, layer, x, shape, **geometry):
        """The unclamped result, the weights and the multipliers."""
        w, bias = self.bytes(*shape), self.rng.integers(-900, 900, shape[0], np.int32)
        scale = (self.rng.uniform(0.5, 1.5, shape[0]) / 60 / np.sqrt(w[0].size)).astype(np.float32)
        zero_x, zero_y = self.rng.integers(-20, 20, (2, 1), np.int8)
        named = {"weight": w, "bias": bias, "zero_x": zero_x, "zero_y": zero_y, "scale": scale}
        inputs = [self.parameter(f"{layer}_{name}", value) for name, value in named.items()]
        self.scales |= {f"{layer}_x_scale": 0.02, f"{layer}_y_scale": 0.5}
        sums = convolve(x.value.astype(int) - zero_x, w, **geometry) + bias[:, None, None]
        wide = round_away(sums.astype(np.float32) * scale[:, None, None]) + zero_y
        return (
            self.node("nn.mcuconv2d", [x, *inputs], wide.astype(np.int32), **geometry),
            inputs[0],
            inputs[-1],
        )

    def truncate(self, wide, low=-128, high=127):
        return self.node(
            "nn.mcutruncate", [wide], wide.value.clip(low, high).astype(np.int8), min=low, max=high
        )

    def mask(self, wide, low=-128, high=127):
        x = self.cast(wide)
        above = self.node("greater_equal", [x, self.constant(low)], x.value >= low)
        below = self.node("less_equal", [x, self.constant(high)], x.value <= high)
        return self.node("multiply", [above, below], above.value & below.value)

    def weight_gradient(self, g, x, size, strides=(1, 1), padding=(0, 0, 0, 0), depthwise=False):
        """The chain that Relay's rule for a convolution leaves."""
        channels, depth = g.value.shape[1], x.value.shape[1]
        repeats = [1, 1 if depthwise else depth, 1, 1]
        kernel = self.reshape(self.node("tile", [g], np.tile(g.value, repeats), reps=repeats), -1, 1, 0, 0)
        geometry = {"dilation": strides, "padding": padding, "groups": depth}
        sums = convolve(x.value, kernel.value, **geometry).astype(np.float32)
        y = self.node("nn.conv2d", [self.reshape(x, 1, -1, 0, 0), kernel], sums, **geometry)
        y = self.reshape(y, 1, repeats[1], channels, *sums.shape[2:])
        y = self.node("sum", [y], y.value[0], axis=[0], keepdims=0, exclude=0)
        y = self.node("transpose", [y], y.value.swapaxes(0, 1), axes=[1, 0, 2, 3])
        cut = y.value[:, :, :size, :size]
        return self.node("strided_slice", [y], cut, begin=[0] * 4, end=cut.shape)

    def write(self, folder):
        paths = [folder / name for name in ("graph.json", "params.npz", "scale.json")]
        paths[0].write_text(json.dumps(self.nodes))
        np.savez(paths[1], **self.parameters)
        paths[2].write_text(json.dumps(self.scales))
        return paths

    def read(self, folder, **options):
        return read_training_graph(*self.write(folder), **options)
