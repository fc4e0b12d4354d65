"""Shapes that a file leaves unknown, or states twice with two values."""

import itertools
from functools import partial

import numpy as np
import pytest

from irc_compiler.frontends import tflite
from irc_compiler.frontends.common.options import ReadOptions
from irc_compiler.ir.graph.interpreter import interpret
from irc_compiler.ir.support.errors import IrcError
from support.backends import random_arguments
from support.reference import run_litert, run_tflm
from support.tflite_writer import ModelWriter

F32 = np.float32
WINDOW = {"stride_h": 1, "stride_w": 1, "padding": "VALID"}


def assert_follows(run, data, **shapes):
    """In shape too."""
    module = tflite.read(data, None, ReadOptions(shapes))
    inputs = random_arguments(module)
    for ours, theirs in zip(interpret(module, inputs), run(data, inputs), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5, strict=True)


def normal(writer, *shape):
    return writer.constant(np.random.default_rng(0).normal(size=shape).astype(F32))


OPERATORS = {
    "tanh": lambda w, x, y: w.op("TANH", [x], y),
    "concatenation": lambda w, x, y: w.op("CONCATENATION", [x, w.tensor((1, 0, 4, 2), F32), x], y, axis=-3),
    "conv": lambda w, x, y: w.op("CONV_2D", [x, normal(w, 3, 2, 2, 2), normal(w, 3)], y, **WINDOW),
    "depthwise": lambda w, x, y: w.op(
        "DEPTHWISE_CONV_2D", [x, normal(w, 1, 2, 2, 4), normal(w, 4)], y, depth_multiplier=1, **WINDOW
    ),
    "dense": lambda w, x, y: w.op("FULLY_CONNECTED", [x, normal(w, 2, 2), None], y, keep_num_dims=True),
    "mean": lambda w, x, y: w.op("MEAN", [x, w.constant([1])], y, keep_dims=True),
    "operand": lambda w, x, y: w.op("RESHAPE", [x, w.constant([-1, 6])], y, new_shape=[3, 8]),
    "option": lambda w, x, y: w.op("RESHAPE", [x], y, new_shape=[3, 8]),
}


@pytest.mark.parametrize("declared", [(), (0,), (1, 1, 1, 1), (12, 2)])
@pytest.mark.parametrize("name", OPERATORS)
def test_float_results_are_shaped_as_in_litert(name, declared):
    w = ModelWriter()
    y = OPERATORS[name](w, w.input((1, 3, 4, 2), F32), w.tensor(declared, F32))
    model = w.finish([w.op("SOFTMAX", [y], w.like(y), beta=1.0)])
    assert_follows(partial(run_litert, kernels="BUILTIN_REF"), model)


def test_an_input_of_unknown_rank_takes_any_shape():
    w = ModelWriter()
    x = w.input((), F32, name="x")
    assert_follows(run_litert, w.finish([w.op("SOFTMAX", [x], w.like(x), beta=1.0)]), x=(2, 3))


def test_a_placeholder_that_fits_no_layer_names_the_flag():
    w = ModelWriter()
    x = w.input((1, 1, 3, 2), F32, name="x", signature=(1, -1, 3, 2))
    model = w.finish([OPERATORS["conv"](w, x, w.tensor((1, 1, 2, 3), F32, signature=(1, -1, 2, 3)))])
    with pytest.raises(IrcError, match=r"--input-shape x=1x\?x3x2"):
        tflite.read(model)
    assert_follows(run_litert, model, x=(1, 5, 3, 2))


def _reshaped_and_transposed(reshaped, transposed):
    w = ModelWriter()
    x = w.input((6,), scale=0.1)
    y = w.op("RESHAPE", [x, w.constant([3, 2])], w.like(x, reshaped))
    return w.finish([w.op("TRANSPOSE", [y, w.constant([1, 0])], w.like(x, transposed))])


def test_a_quantised_model_keeps_declared_shapes_only_if_they_fit_together():
    assert_follows(run_tflm, _reshaped_and_transposed((2, 3), (3, 2)))
    assert_follows(run_litert, _reshaped_and_transposed((2, 3), (2, 3)))


@pytest.mark.parametrize("settings", [{"dtype": F32}, {"scale": 0.1}])
def test_axes_that_only_the_declared_shape_keeps(settings):
    w = ModelWriter()
    x = w.input((1, 3, 3, 2), **settings)
    mean = w.op("MEAN", [x, w.constant([1, 2])], w.like(x, (1, 1, 1, 2)))
    y = w.op("MAX_POOL_2D", [mean], w.like(mean), filter_height=1, filter_width=1, **WINDOW)
    assert_follows(run_tflm, w.finish([y]))


def test_a_stale_count_of_splits():
    w = ModelWriter()
    x = w.input((4, 3), scale=0.1)
    parts = w.op("SPLIT", [w.constant(0), x], [w.like(x, (2, 3)), w.like(x, (2, 3))], num_splits=3)
    assert_follows(run_tflm, w.finish(parts))


def test_a_variable_has_the_shape_of_its_first_value():
    w = ModelWriter()
    w.initialize("v", np.arange(6, dtype=F32).reshape(2, 3))
    x, held = w.input((3,), F32), w.op("READ_VARIABLE", [w.handle("v")], w.tensor((), F32))
    assert_follows(run_litert, w.finish([w.op("ADD", [x, held], w.like(held))]))


def test_an_open_size_that_comes_at_run_time_is_refused():
    w = ModelWriter()
    operands = [w.input((4,), np.int32), normal(w, 2, 2, 2, 2), w.input((1, 3, 3, 2), F32)]
    y = w.op("TRANSPOSE_CONV", operands, w.tensor((1, 1, 1, 2), F32, signature=(1, -1, -1, 2)), **WINDOW)
    with pytest.raises(IrcError, match="the result's shape must be known when compiling"):
        tflite.read(w.finish([y]))


def test_a_length_counts_from_the_start_after_its_mask_wrap_and_clamp():
    w, outputs = ModelWriter(), []
    x = w.input((6,), F32)
    for begin, stride, masked in itertools.product((-9, -2, 2, 4, 9), (1, -1), (0, 1)):
        start = (0 if stride > 0 else 5) if masked else slice(begin, None, stride).indices(6)[0]
        if 0 <= start + 2 * stride <= 6 and 0 <= start < 6:
            bounds = [w.constant([n]) for n in (begin, 2 * stride, stride)]
            outputs.append(
                w.op("STRIDED_SLICE", [x, *bounds], w.like(x, (2,)), offset=True, begin_mask=masked)
            )
    assert len(outputs) > 12
    assert_follows(partial(run_litert, kernels="BUILTIN_REF"), w.finish(outputs))


@pytest.mark.parametrize("declared", [5, 2])
def test_the_declared_shape_decides_between_a_length_and_the_mask_of_the_end(declared):
    w = ModelWriter()
    x, bounds = w.input((6,), F32), [w.constant([n]) for n in (1, 2, 1)]
    y = w.op("STRIDED_SLICE", [x, *bounds], w.like(x, (declared,)), offset=True, end_mask=1)
    (found,) = interpret(tflite.read(w.finish([y])), [np.arange(6, dtype=F32)])
    assert found.tolist() == [1, 2, 3, 4, 5][:declared]
