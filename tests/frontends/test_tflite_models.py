"""Real and random models: the interpreter equals TensorFlow Lite Micro at every layer."""

import numpy as np
import pytest

from irc_compiler import frontends
from irc_compiler.frontends import tflite
from irc_compiler.frontends.tflite.reader import read_model
from irc_compiler.ir.core.function import main_function
from irc_compiler.ir.graph.interpreter import interpret
from irc_compiler.ir.support.errors import IrcError
from irc_compiler.ir.text import parse_module, print_module
from support.exactness import assert_interpreter_is_exact
from support.needs import shared_model
from support.random_models import KINDS, random_model
from support.reference import random_inputs, run_tflm

BENCHMARK = ["anomaly", "kws", "mcunet_detection", "mcunet_vww", "micro_speech", "person_detect"]
BENCHMARK += ["resnet8", "vww", "wakeword"]
OTHERS = [
    "tflite/mobilenet_v2",
    "tflite/ds_cnn_int16",
    *(f"int16-ops/{name}0" for name in ("add", "sub", "leaky_relu", "pad", "quantize")),
    *(f"int16-ops/{name}0" for name in ("conv", "strided_slice", "transpose_conv")),
]


@pytest.mark.sweep
@pytest.mark.parametrize("name", [f"benchmark/{name}" for name in BENCHMARK] + OTHERS)
def test_real_models_are_exact(name):
    assert_interpreter_is_exact(shared_model(f"{name}.tflite").read_bytes())


@pytest.mark.parametrize("name", ["anomaly_float", "resnet8_float", "vww_float"])
def test_float_models_are_close(name):
    data = shared_model(f"tflite/{name}.tflite").read_bytes()
    inputs = random_inputs(data)
    (found,), (expected,) = interpret(tflite.read(data), inputs), run_tflm(data, inputs)
    np.testing.assert_allclose(found, expected, atol=1e-4 * np.abs(expected).max())


@pytest.mark.parametrize(("picture", "label"), [("no_person", 0), ("person", 1)])
def test_person_detect_tells_its_pictures_apart(picture, label):
    pixels = np.frombuffer(shared_model(f"benchmark/{picture}.bmp").read_bytes()[-96 * 96 :], np.int8)
    module = frontends.load(shared_model("benchmark/person_detect.tflite"))
    (scores,) = interpret(module, [pixels.reshape(1, 96, 96, 1)[:, ::-1]])
    assert scores.argmax() == label


def test_a_real_custom_operator_is_refused_by_name():
    with pytest.raises(IrcError, match="custom operator 'ethos-u' is not supported"):
        frontends.load(shared_model("tflite/refuse_custom_op.tflite"))


@pytest.mark.sweep
@pytest.mark.parametrize("seed", range(300))
def test_random_models_are_exact(seed):
    assert_interpreter_is_exact(random_model(seed), seed=seed)


@pytest.mark.parametrize("kind", KINDS)
def test_each_operator_alone_is_exact(kind):
    models = [random_model(seed, [kind]) for seed in range(6)]
    assert kind in {operator.kind for data in models for operator in read_model(data).operators}
    for seed, data in enumerate(models):
        assert_interpreter_is_exact(data, seed=seed)


@pytest.mark.parametrize("generic", [False, True])
def test_imported_models_survive_printing_with_their_layer_names(generic):
    for seed in range(30):
        module = tflite.read(random_model(seed))
        assert all(op.layer for op in list(main_function(module).body.ops)[:-1])
        assert parse_module(print_module(module, generic=generic)).is_structurally_equivalent(module)
