"""Forms of model that compilers get wrong, each compared with TensorFlow Lite Micro."""

import numpy as np
import pytest

from irc_compiler.frontends import tflite
from irc_compiler.ir.core.function import input_names, main_function, output_names
from irc_compiler.ir.graph.base import GraphOp
from irc_compiler.ir.graph.interpreter import interpret
from support.exactness import assert_interpreter_is_exact
from support.reference import random_inputs
from support.tflite_writer import ModelWriter

EVERY_INT8 = np.arange(-128, 128, dtype=np.int8)
UNIT_STRIDES = {"stride_h": 1, "stride_w": 1}


@pytest.fixture
def writer():
    return ModelWriter()


def int8(*shape):
    return np.random.default_rng(shape).integers(-127, 128, shape, np.int8)


def ops_of(data):
    return [op for op in tflite.read(data).walk() if isinstance(op, GraphOp) and op.operands]


def run(data, *inputs):
    return interpret(tflite.read(data), inputs)[0]


@pytest.mark.parametrize("bias", ["given", "minus one", "absent"])
@pytest.mark.parametrize("scales", [0.002, [0.001, 0.002, 0.004]])
def test_fully_connected(writer, bias, scales):
    x = writer.input((2, 9), scale=0.1, zero_point=5)
    given = writer.constant([900, -70, 3], scale=0.1 * np.array(scales))
    extra = {"given": [given], "minus one": [None], "absent": []}[bias]
    operands = [x, writer.constant(int8(3, 9), scale=scales), *extra]
    y = writer.op("FULLY_CONNECTED", operands, writer.tensor((2, 3), scale=0.1))
    assert_interpreter_is_exact(writer.finish([y]))


def test_a_convolution_whose_bias_is_minus_one_has_none():
    def model(*bias):
        writer = ModelWriter()
        operands = [
            writer.input((1, 3, 4, 2), scale=0.1),
            writer.constant(int8(3, 2, 2, 2), scale=0.002),
            *bias,
        ]
        y = writer.tensor((1, 3, 4, 3), scale=0.1)
        return writer.finish([writer.op("CONV_2D", operands, y, padding="SAME", **UNIT_STRIDES)])

    x = int8(1, 3, 4, 2)
    np.testing.assert_array_equal(run(model(None), x), assert_interpreter_is_exact(model(), [x])[0])


@pytest.mark.parametrize(
    ("kernel", "strides", "pads"),
    [((3, 3), (2, 2), (0, 1, 1, 1)), ((2, 4), (1, 1), (0, 1, 1, 2)), ((1, 5), (3, 2), (0, 2, 0, 2))],
)
def test_same_padding_holds_the_zero_point_and_is_odd_at_the_end(writer, kernel, strides, pads):
    x = writer.input((1, 6, 7, 2), scale=0.1, zero_point=-77)
    y = writer.tensor((1, -(-6 // strides[0]), -(-7 // strides[1]), 3), scale=0.3)
    weights = writer.constant(int8(3, *kernel, 2), scale=0.002)
    writer.op("CONV_2D", [x, weights], y, padding="SAME", stride_h=strides[0], stride_w=strides[1])
    data = writer.finish([y])
    assert ops_of(data)[0].pads == pads
    assert_interpreter_is_exact(data)


def test_average_pooling_counts_only_real_elements(writer):
    x = writer.input((1, 3, 4, 1), scale=0.1, zero_point=-20)
    options = {"padding": "SAME", "filter_height": 3, "filter_width": 2, **UNIT_STRIDES}
    data = writer.finish([writer.op("AVERAGE_POOL_2D", [x], writer.like(x), **options)])
    (y,) = assert_interpreter_is_exact(data, [np.full(x.shape, 100, np.int8)])
    assert (y == 100).all()


@pytest.mark.parametrize(("channels", "multiplier"), [(1, 8), (3, 2)])
def test_depthwise_multiplier(writer, channels, multiplier):
    count = channels * multiplier
    x, scales = writer.input((1, 4, 5, channels), scale=0.1), np.linspace(0.001, 0.003, count)
    weights = writer.constant(int8(1, 2, 3, count), scale=scales, axis=3)
    bias = writer.constant(list(range(count)), scale=0.1 * scales, axis=3)  # as old converters wrote it
    y = writer.tensor((1, 3, 3, count), scale=0.1)
    options = {"padding": "VALID", "depth_multiplier": multiplier, **UNIT_STRIDES}
    assert_interpreter_is_exact(
        writer.finish([writer.op("DEPTHWISE_CONV_2D", [x, weights, bias], y, **options)])
    )


def flatten_by_computed_shape(writer, x, flat):
    shape = writer.op("SHAPE", [x], writer.tensor((4,), np.int32), out_type=2)
    bounds = [writer.constant([bound]) for bound in (0, 1, 1)]
    batch = writer.op("STRIDED_SLICE", [shape, *bounds], writer.tensor((), np.int32), shrink_axis_mask=1)
    packed = writer.op("PACK", [batch, writer.constant(-1)], writer.tensor((2,), np.int32), values_count=2)
    return writer.finish([writer.op("RESHAPE", [x, packed], flat)])


def test_a_computed_shape_is_folded(writer):
    x = writer.input((1, 2, 3, 4), scale=0.1, signature=(-1, 2, 3, 4))
    data = flatten_by_computed_shape(writer, x, writer.like(x, (1, 24), signature=(-1, 24)))
    assert [op.name for op in main_function(tflite.read(data)).body.ops] == ["graph.reshape", "func.return"]
    assert_interpreter_is_exact(data)


def test_placeholders_in_declared_shapes_give_way(writer):
    x = writer.input((-1, 2, 3, 4), scale=0.1)
    data = flatten_by_computed_shape(writer, x, writer.like(x, (1, 1), signature=(-1, -1)))
    np.testing.assert_array_equal(run(data, int8(1, 2, 3, 4)), int8(1, 2, 3, 4).reshape(1, 24), strict=True)


def test_an_unused_input_stays_in_the_signature(writer):
    x, shape = writer.input((2, 3), scale=0.1, name="x"), writer.input((2,), np.int32, name="shape")
    data = writer.finish([writer.op("RESHAPE", [x, shape], writer.like(x, (3, 2), name="y")), x])
    function = main_function(tflite.read(data))
    assert (input_names(function), output_names(function)) == (["x", "shape"], ["y", "x"])
    assert_interpreter_is_exact(data)


def test_an_empty_buffer_is_no_constant(writer):
    x = writer.input((4,), scale=0.1, data=b"")
    assert_interpreter_is_exact(writer.finish([writer.op("RELU", [x], writer.like(x, data=b""))]))


def test_a_fused_relu_is_a_clamp_at_the_zero_point(writer):
    a, b = writer.input((64,), scale=0.1), writer.input((64,), scale=0.07, zero_point=9)
    y = writer.op(
        "ADD", [a, b], writer.tensor((64,), scale=0.2, zero_point=-31, name="sum"), activation="RELU"
    )
    data = writer.finish([y])
    assert [(op.name, op.layer) for op in ops_of(data)] == [("graph.add", "sum"), ("graph.clamp", "sum")]
    assert assert_interpreter_is_exact(data)[0].min() == -31


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("kind", ["FULLY_CONNECTED", "CONV_2D", "DEPTHWISE_CONV_2D"])
@pytest.mark.parametrize("seed", range(3))
def test_multipliers_have_the_reference_precision(writer, kind, per_channel, seed):
    """Huge biases put the sums around steps of the output, which a multiplier's last bits move."""
    source, weight = np.random.default_rng(seed).uniform(1e-4, 2e-4, 2).astype(np.float32).tolist()
    target, channels = 0.25, 100
    biases = ((np.arange(channels) + 20.5) * target / (source * weight)).astype(np.int32)
    scales = [weight] * (channels if per_channel else 1)
    shape, axis, options = {
        "FULLY_CONNECTED": ((channels, 1), 0, None),
        "CONV_2D": ((channels, 1, 1, 1), 0, {}),
        "DEPTHWISE_CONV_2D": ((1, 1, 1, channels), 3, {"depth_multiplier": channels}),
    }[kind]
    pixels = (256,) if options is None else (1, 16, 16)
    operands = [
        writer.input((*pixels, 1), scale=source),
        writer.constant(np.ones(shape, np.int8), scale=scales, axis=axis),
        writer.constant(biases, scale=source * np.array(scales)),
    ]
    options = {} if options is None else {**options, **UNIT_STRIDES}
    y = writer.op(kind, operands, writer.tensor((*pixels, channels), scale=target), **options)
    (result,) = assert_interpreter_is_exact(writer.finish([y]), [EVERY_INT8.reshape(*pixels, 1)])
    assert (result.reshape(256, -1)[0] != result.reshape(256, -1)[-1]).all()


@pytest.mark.parametrize("kind", ["ADD", "SUB", "MUL", "LEAKY_RELU", "RELU", "QUANTIZE", "MEAN"])
@pytest.mark.parametrize("seed", range(3))
def test_multipliers_on_int16_where_their_last_bits_show(writer, kind, seed):
    a, b, target = np.random.default_rng(seed).uniform(1e-4, 2e-4, 3)
    shape = (1 << 15, 3)
    operands, options = [writer.input(shape, np.int16, scale=a)], {}
    if kind in ("ADD", "SUB", "MUL"):
        operands.append(writer.input(shape, np.int16, scale=b / 4))
    elif kind == "MEAN":
        operands, shape = [*operands, writer.constant([1])], shape[:1]
    elif kind == "LEAKY_RELU":
        options = {"alpha": 0.7}
    y = writer.op(kind, operands, writer.tensor(shape, np.int16, scale=target), **options)
    assert_interpreter_is_exact(writer.finish([y]), seed=seed)


@pytest.mark.parametrize("kind", ["ADD", "SUB", "MUL"])
def test_int32_arithmetic(writer, kind):
    a, b = writer.input((2, 3), np.int32), writer.constant([7, -50, 1000])
    data = writer.finish(
        [writer.op(kind, [a, b], writer.like(a), activation=None if kind == "ADD" else "RELU")]
    )
    assert_interpreter_is_exact(data, [int8(2, 3).astype(np.int32)])


def test_biases_at_the_limits_of_int32(writer):
    x = writer.input((64, 4), scale=1e-4, zero_point=-128)
    bias = writer.constant([2**31 - 1, -(2**31), 2**31 - 9000, 9000 - 2**31], scale=1e-8)
    y = writer.tensor((64, 4), scale=0.25)
    writer.op("FULLY_CONNECTED", [x, writer.constant(int8(4, 4), scale=1e-4), bias], y)
    assert_interpreter_is_exact(writer.finish([y]))


@pytest.mark.parametrize("kind", ["LOGISTIC", "TANH", "HARD_SWISH", "SOFTMAX"])
def test_every_input_of_a_curve_at_many_scales(writer, kind):
    x, outputs = EVERY_INT8.reshape(8, 32).T, []
    rng = np.random.default_rng(1)
    for scale in [*np.geomspace(1e-4, 4, 40), 1 / 16, 1 / 256]:
        source = writer.input(x.shape, scale=scale, zero_point=rng.integers(-128, 128))
        target, zero_point = {"TANH": (1 / 128, 0), "HARD_SWISH": (scale * 0.7, -50)}.get(
            kind, (1 / 256, -128)
        )
        y = writer.tensor(x.shape, scale=target, zero_point=zero_point)
        outputs.append(writer.op(kind, [source], y, **({"beta": 1.0} if kind == "SOFTMAX" else {})))
    assert_interpreter_is_exact(writer.finish(outputs), [x] * len(outputs))


def test_softmax_to_int16(writer):
    x, y = (
        writer.input((50, 11), scale=0.05),
        writer.tensor((50, 11), np.int16, scale=2**-16, zero_point=-32768),
    )
    assert_interpreter_is_exact(writer.finish([writer.op("SOFTMAX", [x], y, beta=1.0)]))


@pytest.mark.parametrize("count", [600, 5000, 9000])
def test_softmax_of_more_equal_inputs_than_the_reference_can_sum(writer, count):
    x, y = writer.input((1, count), scale=0.05), writer.tensor((1, count), scale=2**-8, zero_point=-128)
    data = writer.finish([writer.op("SOFTMAX", [x], y, beta=1.0)])
    assert (run(data, np.zeros(x.shape, np.int8)) == -128).all()


@pytest.mark.parametrize("options", [{}, {"align_corners": True}, {"half_pixel_centers": True}])
@pytest.mark.parametrize("size", [(6, 15), (7, 4), (1, 13)])
def test_nearest_resize(writer, size, options):
    x = writer.input((1, 3, 5, 2), scale=0.1)
    y = writer.op(
        "RESIZE_NEAREST_NEIGHBOR", [x, writer.constant(size)], writer.like(x, (1, *size, 2)), **options
    )
    assert_interpreter_is_exact(writer.finish([y]))


@pytest.mark.parametrize("kind", ["RELU6", "RESHAPE", "PAD", "TRANSPOSE", "RESIZE_NEAREST_NEIGHBOR"])
def test_copying_operators_do_not_rescale(writer, kind):
    x = writer.input((1, 4, 4, 2), scale=0.1, zero_point=3)
    extra, shape = {
        "PAD": ([[[0, 0], [1, 0], [0, 0], [0, 0]]], (1, 5, 4, 2)),
        "TRANSPOSE": ([[0, 2, 1, 3]], x.shape),
        "RESIZE_NEAREST_NEIGHBOR": ([[8, 4]], (1, 8, 4, 2)),
    }.get(kind, ([], x.shape))
    y = writer.op(kind, [x, *map(writer.constant, extra)], writer.tensor(shape, scale=0.13, zero_point=-9))
    assert_interpreter_is_exact(writer.finish([y]))


def test_pooling_tolerates_a_scale_that_is_nearly_the_same(writer):
    x, y = writer.input((1, 4, 4, 2), scale=0.1), writer.tensor((1, 4, 4, 2), scale=0.1000005)
    writer.op("MAX_POOL_2D", [x], y, filter_height=2, filter_width=2, **UNIT_STRIDES)
    assert_interpreter_is_exact(writer.finish([y]))


@pytest.mark.parametrize(("kind", "low"), [("RELU_N1_TO_1", -1), ("RELU_0_TO_1", 0)])
def test_the_relus_that_the_reference_lacks(writer, kind, low):
    x, y = writer.input((256,), scale=0.02, zero_point=7), writer.tensor((256,), scale=0.01, zero_point=-3)
    found = run(writer.finish([writer.op(kind, [x], y)]), EVERY_INT8)
    np.testing.assert_array_equal(found, np.clip((np.arange(-128, 128) - 7) * 2, low * 100, 100) - 3)


def test_quantize_saturates(writer):
    x = writer.input((4,), np.float32)
    data = writer.finish([writer.op("QUANTIZE", [x], writer.tensor((4,), scale=0.5, zero_point=1))])
    assert run(data, np.float32([np.inf, -1e30, 0.25, -0.25])).tolist() == [127, -128, 2, 0]
    assert_interpreter_is_exact(data, random_inputs(data, 3))


def test_fully_connected_weights_may_have_one_zero_point(writer):
    operands = [writer.input((4, 9), scale=0.1), writer.constant(int8(3, 9), scale=0.002, zero_point=-40)]
    y = writer.op("FULLY_CONNECTED", operands, writer.tensor((4, 3), scale=0.2))
    assert_interpreter_is_exact(writer.finish([y]))


@pytest.mark.parametrize(("source", "target"), [(0.028898137, 0.03844403), (0.054393232, 0.04414289)])
def test_hard_swish_at_scales_whose_ratio_needs_float64(writer, source, target):
    x, y = (
        writer.input((256,), scale=source, zero_point=-50),
        writer.tensor((256,), scale=target, zero_point=-100),
    )
    assert_interpreter_is_exact(writer.finish([writer.op("HARD_SWISH", [x], y)]), [EVERY_INT8])


def test_a_relu6_bound_that_lies_half_way_between_steps(writer):
    outputs = []
    for steps in range(100, 130):
        x = writer.input((256,), scale=6 / (steps + 0.5), zero_point=-128)
        outputs += [
            writer.op("RELU6", [x], writer.like(x)),
            writer.op("ADD", [x, x], writer.like(x), activation="RELU6"),
        ]
    assert_interpreter_is_exact(writer.finish(outputs), [EVERY_INT8] * 30)
