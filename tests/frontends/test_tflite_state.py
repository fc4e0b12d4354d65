"""Stateful TFLite models over successive calls, against TensorFlow Lite Micro."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tflite

import irc_compiler as irc
from irc_compiler.backends.runner import run_c
from irc_compiler.frontends.tflite.importer import import_model
from irc_compiler.frontends.tflite.reader import read_model
from irc_compiler.ir.interpreter import interpret
from support.backends import SANITIZED, assert_same, from_tflite, lower
from support.needs import need_module, need_tool, shared_model
from support.reference import random_inputs
from support.tflite_writer import ModelWriter


def reference(data, keep_tensors=False):
    runtime = need_module("tflite_micro.python.tflite_micro.runtime")
    keep = {"intrepreter_config": runtime.InterpreterConfig.kPreserveAllTensors} if keep_tensors else {}
    return runtime.Interpreter.from_bytes(data, arena_size=1 << 21, **keep)


def invoke(interpreter, inputs):
    for index, array in enumerate(inputs):
        interpreter.set_input(array, index)
    interpreter.invoke()


def reference_outputs(data, runs):
    interpreter, count, results = reference(data), len(read_model(data).outputs), []
    for inputs in runs:
        invoke(interpreter, inputs)
        results.append([np.array(interpreter.get_output(i)) for i in range(count)])
    return results


def activation(make, shape, dtype, scale, zero_point=0):
    if dtype == np.float32:
        return make(shape, dtype)
    return make(shape, dtype, scale=scale, zero_point=zero_point)


def weights(writer, rng, shape, dtype, spread=0.5):
    if dtype == np.float32:
        return writer.constant(rng.uniform(-spread, spread, shape).astype(dtype))
    most = min(np.iinfo(dtype).max, 2000)
    return writer.constant(rng.integers(-most, most, shape, dtype), scale=spread * rng.uniform(1, 2) / most)


def add_lstm(writer, rng, dtype, *, time_major=False, cell_scale=2**-11, clip=10.0, extra=None):
    shape, units, floats = (3, 2, 5), 7, dtype == np.float32
    x, batch = activation(writer.input, shape, dtype, 0.02, 9), shape[time_major]
    inputs = [x, *[None] * 23]
    inputs[1:9] = [weights(writer, rng, (units, depth), dtype) for depth in [5] * 4 + [units] * 4]
    inputs[12:16] = [weights(writer, rng, (units,), dtype if floats else np.int32) for _ in range(4)]
    inputs[18] = activation(writer.variable, (batch, units), dtype, 0.007, -5)
    inputs[19] = activation(writer.variable, (batch, units), dtype if floats else np.int16, cell_scale)
    if extra:
        inputs[extra] = inputs[12]
    y = writer.like(inputs[18], (*shape[:2], units))
    options = {"activation": "TANH", "time_major": time_major, "cell_clip": clip}
    return writer.op("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, y, **options)


def add_svdf(writer, rng, dtype, memory_type, rank=2, length=4):
    x, filters, floats = activation(writer.input, (2, 6), dtype, 0.02, -7), 5 * rank, dtype == np.float32
    scale, zero_point = (0.03, 11) if memory_type == np.int8 else (0.0003, 0)
    inputs = [
        x,
        weights(writer, rng, (filters, 6), dtype),
        weights(writer, rng, (filters, length), memory_type),
        weights(writer, rng, (5,), dtype if floats else np.int32),
        activation(writer.variable, (2, filters * length), memory_type, scale, zero_point),
    ]
    if not floats:
        inputs[3].scale = scale * inputs[2].scale
    y = activation(writer.tensor, (2, 5), dtype, 0.04, 3)
    return writer.op("SVDF", inputs, y, activation="RELU", rank=rank)


def add_resources(writer):
    """A delay, whose output is the old state, and two variables that trade places."""
    x = writer.input((2, 3), scale=0.1, zero_point=4)
    handles = [writer.handle(name) for name in ("delay", "left", "right")]
    delayed, left, right = (writer.op("READ_VARIABLE", [handle], writer.like(x)) for handle in handles)
    for handle, value in zip(handles, (x, right, left), strict=True):
        writer.op("ASSIGN_VARIABLE", [handle, value], [])
    fresh = writer.op("READ_VARIABLE", [handles[0]], writer.like(x))
    return [delayed, left, writer.op("ADD", [fresh, right], writer.like(x))]


def every_kind():
    writer, rng = ModelWriter(), np.random.default_rng(0)
    outputs = [
        add_lstm(writer, rng, np.int8),
        add_lstm(writer, rng, np.int8, time_major=True, cell_scale=2**-15, clip=0.0),
        add_lstm(writer, rng, np.int8, cell_scale=2**-12, clip=0.4),
        add_lstm(writer, rng, np.float32, time_major=True, clip=0.4),
        add_svdf(writer, rng, np.int8, np.int16),
        add_svdf(writer, rng, np.int8, np.int8, rank=1, length=1),
        add_svdf(writer, rng, np.int8, np.int8),
        add_svdf(writer, rng, np.float32, np.float32),
        *add_resources(writer),
    ]
    return writer.finish(outputs)


def test_every_kind_of_state_matches_over_successive_calls():
    data, state = every_kind(), {}
    module, runs = from_tflite(data), [random_inputs(data, seed) for seed in range(20)]
    program = lower(module, "cortex-m4")
    compiled = run_c(program, runs, target="c", compiler=need_tool("gcc"), flags=SANITIZED).outputs
    for inputs, found, expected in zip(runs, compiled, reference_outputs(data, runs), strict=True):
        assert_same(interpret(module, inputs, state=state), expected, 1e-4)
        assert_same(found, expected, 1e-4)


@pytest.mark.parametrize(
    "name", ["dtln", "keyword_svdf", "mnist_lstm_float", "mnist_lstm_int8", "wakeword_stateful"]
)
def test_shipped_models_match_in_every_layer(name):
    data = shared_model(f"tflite/{name}.tflite").read_bytes()
    imported, interpreter, state = import_model(read_model(data)), reference(data, keep_tensors=True), {}
    graph = tflite.Model.GetRootAs(data, 0).Subgraphs(0)
    operators = (graph.Operators(i) for i in range(graph.OperatorsLength()))
    results = {op.Outputs(0) for op in operators if op.OutputsLength()} & imported.values.keys()
    for seed in range(8):
        inputs, seen = random_inputs(data, seed), {}
        invoke(interpreter, inputs)
        interpret(imported.module, inputs, seen.__setitem__, state=state)
        expected = [interpreter.GetTensor(index, 0)["tensor_data"] for index in results]
        assert_same([seen[imported.values[index]] for index in results], expected, 1e-4)


def counter(tmp_path, **options):
    """Gives the sum of all its inputs so far."""
    writer = ModelWriter()
    x, handle = writer.input((1,), np.float32), writer.handle("total")
    total = writer.op("ADD", [writer.op("READ_VARIABLE", [handle], writer.like(x)), x], writer.like(x))
    writer.op("ASSIGN_VARIABLE", [handle, total], [])
    (path := tmp_path / "counter.tflite").write_bytes(writer.finish([total]))
    return irc.compile(path, **options)


@pytest.mark.parametrize("target", ["host", "c"])
def test_state_lasts_across_calls_and_batches_until_reset(tmp_path, target):
    need_tool("gcc")
    model, one = counter(tmp_path, target=target), np.ones(1, np.float32)
    assert model.stateful
    assert model(one) == 1
    assert model.batch(np.ones((3, 1), np.float32)).tolist() == [[2], [3], [4]]
    model.reset()
    assert model(one) == 1


def test_threads_share_one_state(tmp_path):
    model = counter(tmp_path, threads=2)
    with ThreadPoolExecutor(4) as pool:
        totals = list(pool.map(model, np.ones((2000, 1), np.float32)))
    assert sorted(total.item() for total in totals) == list(range(1, 2001))
    assert model.batch(np.ones((8, 1), np.float32)).ravel().tolist() == list(range(2001, 2009))


@pytest.mark.parametrize(("extra", "cause"), [(9, "peepholes"), (16, "a projection"), (20, "layer norms")])
def test_lstm_variants_are_refused_by_name(extra, cause):
    writer = ModelWriter()
    y = add_lstm(writer, np.random.default_rng(0), np.float32, extra=extra)
    with pytest.raises(irc.IrcError, match=cause):
        from_tflite(writer.finish([y]))
