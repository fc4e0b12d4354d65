"""Every operator of the format, against NumPy and PyTorch."""

import numpy as np
import pytest

from irc_compiler.frontends.tte import supported_operators
from irc_compiler.ir.graph.interpreter import interpret
from irc_compiler.passes.manager import PassManager
from irc_compiler.passes.pipelines.standard import Prepare
from support.backends import assert_same, run_on
from support.needs import need_module
from support.training_graphs import GraphWriter, convolve, round_away


def check(g, tensors, folder, targets=("host",)):
    for index, tensor in enumerate(tensors):
        g.result(f"v{index}", tensor)
    module, inputs, expected = g.read(folder), list(g.feeds.values()), list(g.results.values())
    assert_same(interpret(module, inputs), expected, 1e-5)
    for target in targets:
        assert_same(run_on(module, target, inputs), expected, 1e-5)
    return module


def general_operators(g):
    tx, ty = g.feed("input", g.floats(2, 3, 4, 5) * 9), g.feed("label", g.floats(4, 5))
    tb, tw = g.parameter("0_bias", g.floats(3)), g.parameter("0_weight", g.floats(6, 5))
    x, y, b, w = (tensor.value for tensor in (tx, ty, tb, tw))
    binary = {"add": np.add, "subtract": np.subtract, "multiply": np.multiply, "divide": np.divide}
    binary |= {name: getattr(np, name) for name in ("less", "less_equal", "greater", "greater_equal")}
    yield from (g.node(name, [tx, ty], function(x, y)) for name, function in binary.items())
    yield from (g.node(name, [ty], getattr(np, name)(y)) for name in ("negative", "exp", "abs"))
    positive, small = (
        g.node("greater", [tx, g.constant(0)], x > 0),
        g.node("less", [ty, g.constant(0.5)], y < 0.5),
    )
    yield g.node("multiply", [positive, small], (x > 0) & (y < 0.5))
    yield g.node("where", [positive, ty, g.node("zeros", [], np.zeros_like(x))], np.where(x > 0, y, 0))
    yield g.node("add", [ty, g.constant([1, 2, 3, 4, 5])], y + np.arange(1, 6, dtype=np.float32))
    yield g.node("multiply", [ty, g.node("ones", [], np.ones_like(x))], y * np.ones_like(x))
    yield g.node("zeros_like", [tx], np.zeros_like(x))
    yield g.node("ones_like", [ty], np.ones_like(y))
    yield (whole := g.cast(tx, np.int8))
    yield g.node("cast_like", [ty, whole], y.astype(np.int8))
    yield g.node("nn.mcutruncate", [whole], whole.value.clip(-3, 9), min=-3, max=9)
    yield g.node("sum", [tx], x.sum((0, 2, 3)), axis=[1], exclude=1, keepdims=0)
    yield g.node("sum", [tx], x.sum(-1), axis=[-1], exclude=0, keepdims=0)
    yield g.node("sum", [tx], x.sum(), axis=None)
    yield g.node("sum", [tx], x.sum((1, 2, 3)), axis=None)
    yield (peaks := g.node("max", [tx], x.max((0, 2), keepdims=True), axis=[0, 2], keepdims=1))
    yield g.node("squeeze", [peaks], peaks.value.squeeze(), axis=None)
    yield g.node("squeeze", [peaks], peaks.value.squeeze(2), axis=[-2])
    yield g.node("collapse_sum_like", [tx, ty], x.sum((0, 1)))
    yield g.node("collapse_sum_like", [tx, peaks], x.sum((0, 2), keepdims=True))
    yield (flat := g.node("nn.batch_flatten", [tx], x.reshape(2, -1)))
    yield g.node("reshape_like", [flat, tx], x)
    yield g.reshape(tx, 0, -1, 0)
    yield g.node("transpose", [tx], x.T, axes=None)
    yield g.node("transpose", [tx], x.transpose(1, 0, 3, 2), axes=[1, 0, -1, 2])
    yield g.node("tile", [ty], np.tile(y, (2, 1, 3)), reps=[2, 1, 3])
    yield g.node("tile", [tx], np.tile(x, 2), reps=[2])
    yield g.node("strided_slice", [tx], x[::2, 1:, :-1], begin=[0, 1, 0], end=[2, 99, -1], strides=[2])
    yield g.node("strided_slice", [ty], y[:, 1:4], begin=[1], end=[4], axes=[1])
    yield g.node("nn.relu", [tx], x.clip(0))
    yield g.node("clip", [tx], x.clip(-1, 6), a_min=-1.0, a_max=6.0)
    yield g.node("nn.bias_add", [tx, tb], x + b[:, None, None], axis=1)
    yield g.node("nn.dense", [ty, tw], y @ w.T)
    yield g.node("nn.dense", [tw, g.node("abs", [ty], abs(y))], w @ abs(y).T)
    yield g.node("nn.matmul", [ty, tw], y @ w.T, transpose_a=0, transpose_b=1)
    yield g.node("nn.matmul", [ty, ty], y.T @ y, transpose_a=1, transpose_b=0)
    logs = g.node("nn.log_softmax", [ty], y - np.log(np.exp(y).sum(0)), axis=0)
    yield g.node("nn.cross_entropy_with_logits", [logs, ty], -(logs.value * y).sum() / 4)


@pytest.mark.slow
def test_general_operators(tmp_path):
    g = GraphWriter()
    check(g, list(general_operators(g)), tmp_path)
    elsewhere = {"mcumean", "nn.mcuadd", "nn.mcuconv2d", "nn.conv2d", "nn.conv2d_transpose"}
    assert {node["type"] for node in g.nodes} | elsewhere == set(supported_operators())


@pytest.mark.parametrize("groups", [1, 2, 4])
def test_float_convolutions(groups, tmp_path):
    g, torch = GraphWriter(), need_module("torch")
    x, w = g.feed("input", g.floats(2, 4, 7, 6)), g.parameter("w", g.floats(8, 4 // groups, 3, 2))
    geometry = {"strides": (2, 1), "padding": (1, 0, 2, 1), "dilation": (1, 2), "groups": groups}
    y = g.node("nn.conv2d", [x, w], convolve(x.value, w.value, **geometry).astype(np.float32), **geometry)
    back = torch.nn.functional.conv_transpose2d(
        torch.tensor(y.value), torch.tensor(w.value), None, (2, 1), (1, 1), (1, 1), groups, (1, 2)
    )
    geometry |= {"padding": (1, 1), "output_padding": (1, 1), "kernel_layout": "IOHW"}
    check(g, [y, g.node("nn.conv2d_transpose", [y, w], back.numpy(), **geometry)], tmp_path)


@pytest.mark.slow
def test_int8_layers_keep_their_unclamped_results(tmp_path):
    g = GraphWriter()
    x = g.feed("input", g.bytes(1, 4, 6, 6))
    wide, _, _ = g.int8_convolution("0", x, (4, 2, 3, 3), padding=(1, 0, 1, 2), groups=2)
    y = g.truncate(wide, -100, 90)
    numbers = [np.int8(3), np.int8(-7), np.float32(0.11), np.float32(0.07), np.int8(5), np.float32(0.06)]
    z1, z2, s1, s2, zy, sy = numbers
    real = (x.value.astype(np.float32) - z1) * s1 + (y.value.astype(np.float32) - z2) * s2
    inputs = [x, y, *(g.parameter(f"1_{i}", np.array([n])) for i, n in enumerate(numbers))]
    total = g.node("nn.mcuadd", inputs, (round_away(real / sy) + zy).astype(np.int32))
    total.entry["dtype"] = "int8"  # as the format claims
    assert abs(total.value).max() > 200
    masks = [g.mask(wide, -100, 90), g.mask(wide), g.mask(total), g.mask(total, -200, 150.5)]
    module = check(g, [wide, y, *masks, g.cast(total), g.truncate(total)], tmp_path, ("host", "c"))
    assert str(module).count("graph.within_clamp") == 3


@pytest.mark.parametrize("size", [(4, 4), (2, 41), (6, 6), (7, 14), (90, 100)])
def test_the_mean_rounds_ties_away_from_zero(size, tmp_path):
    g, count = GraphWriter(), size[0] * size[1]
    values = np.arange(-128, 127, 1 if count < 100 else 50, np.int8)[None, :, None].repeat(count, 2)
    values[..., : count // 2] += 1
    x = g.feed("input", values.reshape(1, -1, *size))
    mean = round_away(x.value.mean((2, 3), keepdims=True)).astype(np.int8)
    check(g, [g.node("mcumean", [x], mean, axis=[2, 3], keepdims=1, exclude=0)], tmp_path)


@pytest.mark.parametrize("by_step", [False, True])
@pytest.mark.parametrize("axis", [None, (1, 2, 3), (0, 2, 3)])
def test_int8_gradients(by_step, axis, tmp_path):
    g = GraphWriter()
    x, limit, keep = g.feed("input", g.floats(2, 3, 4, 5)), g.constant(127), axis is not None
    sizes = g.node("abs", [x], abs(x.value))
    peak = g.node("max", [sizes], sizes.value.max(axis, keepdims=keep), axis=axis, keepdims=keep)
    if by_step:
        pair = [x, g.node("divide", [peak, limit], peak.value / limit.value)]
    else:
        pair = [g.node("multiply", [x, limit], x.value * limit.value), peak]
    small = g.cast(g.node("divide", pair, pair[0].value / pair[1].value), np.int8)
    w = g.parameter("w", g.bytes(3, 6, 1, 1))
    back = np.einsum("nohw,oc->nchw", small.value, w.value[..., 0, 0], dtype=np.int32)
    module = check(g, [small, g.node("nn.conv2d_transpose", [small, w], back)], tmp_path)
    PassManager([Prepare()]).run(module)
    assert "graph.normalize_gradient" in str(module) and "graph.abs" not in str(module)
