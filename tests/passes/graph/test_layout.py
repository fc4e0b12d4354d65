"""The layout passes and fold-scales keep results, and leave usual networks no inner transposes."""

import numpy as np
import pytest

from irc_compiler.frontends.common import composite
from irc_compiler.ir.core.function import main_function, outputs_of
from irc_compiler.ir.core.types import Quant, Spec, spec_of
from irc_compiler.ir.graph.base import Constant
from irc_compiler.ir.graph.channels_first import ChannelsFirst, Conv2DNchw, ConvTranspose2DNchw, MaxPool2DNchw
from irc_compiler.ir.graph.elementwise import Add, Mul
from irc_compiler.ir.graph.interpreter import interpret
from irc_compiler.ir.graph.linear import Dense
from irc_compiler.ir.graph.reduce import Mean
from irc_compiler.ir.graph.shape import Concat, Pad, Reshape, Transpose
from irc_compiler.ir.text import parse_module, print_module
from support.execution import assert_same, benchmark, inputs_for, lit_functions, lit_module, run_passes
from support.nchw_graphs import Layers, nchw_graph
from support.random_graphs import rewrite_graph


def ops(module, kind):
    return [op for op in main_function(module).body.ops if isinstance(op, kind)]


def bytes_transposed(module):
    def moves(op):
        long = [axis for axis in op.permutation if op.input.shape[axis] > 1]
        return long != sorted(long)

    return sum(op.output.bytes for op in ops(module, Transpose) if moves(op))


def assert_close(found, expected):
    for a, b in zip(found, expected, strict=True):
        np.testing.assert_allclose(a, b, rtol=0, atol=2e-5 * max(np.abs(b).max(), 1), strict=True)


def assert_results_stay(module, pipeline, compare=assert_close):
    inputs = inputs_for(module)
    expected = interpret(module, inputs)
    compare(interpret(run_passes(module, pipeline), inputs), expected)


def channels_last(x):
    return np.moveaxis(x, 1, -1) if x.ndim > 2 else x


@pytest.mark.parametrize(
    ("name", "function"), lit_functions("convert-layout", "sink-transposes", "fold-scales", "prepare")
)
def test_lit_cases_keep_their_results(name, function):
    assert_results_stay(lit_module(name, function), name)


@pytest.mark.sweep
@pytest.mark.parametrize("seed", range(60))
def test_each_step_on_random_graphs(seed):
    module = nchw_graph(seed)
    assert_results_stay(module, "dce,convert-layout" if seed % 2 else "simplify,convert-layout")
    assert not ops(module, ChannelsFirst)
    before = bytes_transposed(module)
    assert_results_stay(module, "sink-transposes")
    assert bytes_transposed(module) <= before
    assert_results_stay(module, "fold-scales")
    assert_results_stay(module, "prepare,fuse")


@pytest.mark.sweep
@pytest.mark.parametrize("seed", range(100, 130))
def test_prepare_on_random_graphs(seed):
    module = nchw_graph(seed, steps=20)
    assert_results_stay(module, "prepare")
    text = print_module(module)
    assert print_module(parse_module(text)) == text


@pytest.mark.sweep
@pytest.mark.parametrize("seed", range(30))
def test_integer_graphs_stay_exact(seed):
    assert_results_stay(rewrite_graph(seed), "sink-transposes,prepare", assert_same)


def plain_cnn(net, batch, depth):
    x = net.pool(net.block(net.input(batch, depth, 12, 12), 4))
    x = net.block(net.add(Pad, x, before=(0, 0, 1, 0), after=(0, 0, 0, 1), value=0), 6, pad=0)
    return net.dense(net.relu(net.batch_norm(net.dense(net.flatten(x), 8))), 3)


def unet(net, batch, depth):
    top = net.block(net.input(batch, depth, 8, 8), 4)
    up = net.conv(net.block(net.pool(top), 8), 4, size=2, stride=2, pad=0, kind=ConvTranspose2DNchw)
    return net.conv(net.block(net.add(Concat, net.batch_norm(up), top, axis=1), 4), depth, size=1)


def mobilenet(net, batch, depth):
    x = net.block(net.input(batch, depth, 8, 8), 4, stride=2)
    for _ in range(2):
        wide = net.squeeze_and_excite(net.block(net.block(x, 8, size=1), 16, groups=8))
        x = net.add(Add, x, net.batch_norm(net.conv(wide, 4, size=1)))
    return net.dense(net.add(Mean, x, axes=(2, 3)), 3)


def cnn_1d(net, batch, depth):
    x = net.pool(net.block(net.input(batch, depth, 16), 4))
    padded = net.add(Pad, x, before=(0, 0, 2), after=(0, 0, 0), value=0)
    x = net.squeeze_and_excite(net.add(Add, x, net.block(padded, 4, pad=0)))
    return net.dense(net.flatten(x), 3)


@pytest.mark.sweep
@pytest.mark.parametrize("network", [plain_cnn, unet, mobilenet, cnn_1d])
@pytest.mark.parametrize(("batch", "depth"), [(1, 3), (2, 3), (1, 1), (2, 1)])
def test_usual_networks_keep_transposes_only_at_the_boundary(network, batch, depth):
    net = Layers()
    module = net.finish(network(net, batch, depth))
    nhwc, inputs = module.clone(), inputs_for(module)
    expected = interpret(module, inputs)

    assert_close(interpret(run_passes(module, "prepare,fuse"), inputs), expected)
    assert bytes_transposed(module) == sum(x.nbytes for x in (*inputs, *expected) if x.ndim > 2 and depth > 1)
    assert not ops(module, Pad)
    assert not any(isinstance(x.owner, Constant) for op in ops(module, Add | Mul) for x in op.operands)

    found = interpret(run_passes(nhwc, "prepare{io-layout=nhwc}"), [*map(channels_last, inputs)])
    assert_close(found, map(channels_last, expected))
    assert not ops(nhwc, Transpose)


@pytest.mark.parametrize("before", ["dce", "prepare"])
@pytest.mark.parametrize("shape", [(1, 3, 6, 5), (2, 1, 6, 5), (1, 3, 6), (1, 1, 6)])
def test_io_layout_is_found_before_and_after_conversion_and_only_once(shape, before):
    net = Layers()
    module = run_passes(net.finish(net.relu(net.conv(net.batch_norm(net.input(*shape)), shape[1]))), before)
    inputs = inputs_for(module)
    expected = interpret(module, inputs)
    for _ in range(2):
        run_passes(module, "convert-io-layout")
        assert_close(interpret(module, [*map(channels_last, inputs)]), map(channels_last, expected))


@pytest.mark.parametrize("name", ["kws", "micro_speech", "mcunet_detection", "wakeword", "anomaly"])
def test_io_layout_leaves_channels_last_models_alone(name):
    module = benchmark(name)
    function = main_function(module)
    before = list(function.body.ops), function.function_type
    run_passes(module, "convert-io-layout")
    assert (list(function.body.ops), function.function_type) == before


def test_pixel_shuffle_costs_one_transpose():
    net = Layers()
    x = net.reshape(net.conv(net.input(1, 3, 4, 5), 12), 1, 3, 2, 2, 4, 5)
    x = net.reshape(composite.transpose(net.builder, x, (0, 1, 4, 2, 5, 3)), 1, 3, 8, 10)
    module = run_passes(net.finish(net.relu(x)), "prepare{io-layout=nhwc}")
    assert spec_of(outputs_of(main_function(module))[0]).shape == (1, 8, 10, 3)
    assert len(ops(module, Transpose)) == 1


@pytest.mark.parametrize("groups", [1, 2, 4])
def test_quantised_layers_stay_exact(groups):
    net, activations = Layers(), Quant.per_tensor(0.05, -3)

    def weights(*shape):
        quant = Quant.per_axis(net.rng.uniform(0.001, 0.003, shape[0]), 0)
        return net.builder.constant(net.rng.integers(-127, 128, shape), quant)

    x = net.builder.input("x", Spec.of((1, 4, 6, 6), activations))
    x = net.add(Conv2DNchw, x, weights(8, 4 // groups, 3, 3), groups=groups, rounding="half_even")
    x = net.add(Reshape, net.add(MaxPool2DNchw, x, window=(2, 2)), shape=(1, 72))
    module = net.finish(net.add(Dense, x, weights(5, 72)))
    assert_results_stay(module, "prepare", assert_same)
    assert len(ops(module, Transpose)) == 1
