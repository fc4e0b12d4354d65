"""Networks on both back ends, against PyTorch. The large ones are cut down, as their C builds slowly."""

import pytest

import irc_compiler as irc
from irc_compiler.backends.runner import run_c
from irc_compiler.frontends.torch import import_module
from support.backends import STRICT, assert_same, lower, run_on
from support.needs import need_tool
from support.torch_checks import arrays, expected, normal
from support.torch_models import MobileNetV2, MobileNetV3, ResNet18, UNet, calibrated, cnn_1d, encoder_block

SMALL = {
    "mobilenet_v2": (lambda: MobileNetV2(10, MobileNetV2.STAGES[:2]), (1, 3, 32, 32)),
    "mobilenet_v3": (lambda: MobileNetV3(10, MobileNetV3.BLOCKS[:5], hidden=32), (1, 3, 48, 40)),
    "resnet18": (lambda: ResNet18(10, width=4), (1, 3, 48, 40)),
    "unet": (UNet, (2, 3, 16, 20)),
    "cnn_1d": (cnn_1d, (2, 3, 100)),
    "encoder_block": (encoder_block, (2, 9, 32)),
}


@pytest.mark.sweep
@pytest.mark.parametrize("name", SMALL)
def test_network(name):
    make, shape = SMALL[name]
    model, inputs = calibrated(make(), shape), (normal(*shape),)
    module, wanted = import_module(model, inputs), expected(model, inputs)
    assert_same(run_on(module, "host", arrays(inputs)), wanted, 1e-4)
    ran = run_c(lower(module, "c"), [arrays(inputs)], compiler=need_tool("gcc"), flags=[*STRICT, "-O0"])
    assert_same(ran.outputs[0], wanted, 1e-4)


def test_through_the_api():
    x = normal(1, 3, 64)
    model = calibrated(cnn_1d(), x.shape)
    assert_same([irc.compile(model, example_inputs=(x,))(x)], expected(model, [x]), 1e-4)
