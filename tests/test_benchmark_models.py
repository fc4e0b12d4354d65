"""The nine benchmark models against TensorFlow Lite Micro."""

import csv
import functools

import numpy as np
import pytest
from xdsl.dialects.func import ReturnOp

import irc_compiler as irc
from irc_compiler.backends.runner import run_c
from irc_compiler.ir.core.function import main_function
from irc_compiler.ir.graph.interpreter import interpret
from irc_compiler.ir.graph.linear import Linear
from irc_compiler.passes.codegen.targets import TARGETS
from support.backends import STRICT, assert_same, from_tflite, lower, run_on
from support.needs import need_tool, shared_model
from support.reference import random_inputs, run_tflm

MODELS = ["anomaly", "kws", "micro_speech", "person_detect", "resnet8", "vww", "wakeword"]
MODELS += ["mcunet_detection", "mcunet_vww"]


@functools.cache
def case(name):
    model = shared_model(f"benchmark/{name}.tflite").read_bytes()
    inputs = random_inputs(model)
    return from_tflite(model), inputs, run_tflm(model, inputs)


def with_inner_outputs(module):
    """Also returns every fourth linear layer and the last, since a saturated softmax hides errors."""
    module = module.clone()
    function = main_function(module)
    layers = [op.result for op in function.body.ops if isinstance(op, Linear)]
    # A layer's activation is a separate op here, and returning its input would keep it from fusing.
    inner = [next(iter(value.uses)).operation for value in layers[::-4]]
    returned = function.get_return_op()
    extra = [op.results[0] for op in inner if op is not returned and op.name != "graph.softmax"]
    function.body.block.insert_op_before(ReturnOp(*returned.operands, *extra, layers[-1]), returned)
    function.body.block.erase_op(returned)
    function.res_attrs = None
    function.update_function_type()
    return module


def models_for(target):
    """The M7 and the M33 run the M4's kernels, so small models do for them."""
    return ["kws", "resnet8", "wakeword"] if target in ("cortex-m7", "cortex-m33") else MODELS


@pytest.mark.sweep
@pytest.mark.parametrize(("name", "target"), [(name, t) for t in TARGETS for name in models_for(t)])
def test_outputs_and_inner_tensors_are_exact(name, target):
    module, inputs, expected = case(name)
    probed = with_inner_outputs(module)
    found = run_on(probed, target, inputs)
    assert_same(found[: len(expected)], expected)
    assert_same(found, interpret(probed, inputs))


@pytest.mark.sweep
@pytest.mark.parametrize("name", MODELS)
def test_needs_less_ram_and_flash_than_the_reference(name):
    need_tool("arm-none-eabi-gcc"), need_tool("qemu-system-arm")
    module, inputs, expected = case(name)
    rows = csv.DictReader(shared_model("../peers/cortex-m.csv").read_text().splitlines())
    (peer,) = (r for r in rows if (r["model"], r["cpu"], r["peer"]) == (name, "cortex-m4", "tflm+cmsis-nn"))
    result = run_c(lower(module, "cortex-m4"), [inputs, inputs], flags=STRICT)
    for outputs in result.outputs:
        assert_same(outputs, expected)
    assert result.figures.static_ram_bytes + result.figures.stack_bytes < int(peer["ram"])
    assert result.figures.flash_bytes < int(peer["flash"])


def test_person_detect_tells_its_pictures_apart():
    model = irc.compile(shared_model("benchmark/person_detect.tflite"))
    for picture, answer in (("no_person", 0), ("person", 1)):
        # A BMP ends with its rows, from the bottom up. These bytes already are the model's int8 values.
        pixels = np.frombuffer(shared_model(f"benchmark/{picture}.bmp").read_bytes()[-96 * 96 :], np.int8)
        assert model(pixels.reshape(96, 96)[::-1].reshape(1, 96, 96, 1)).argmax() == answer
