"""PyTorch code through the whole `quantize` pipeline."""

import numpy as np
import pytest

from irc_compiler.frontends.torch import import_module
from irc_compiler.ir.graph.interpreter import interpret
from support.backends import assert_matches_interpreter
from support.quantized import assert_integer_only, decibels, quantized
from support.torch_checks import Calling, ops_of, torch

nn, F = torch.nn, torch.nn.functional
TARGETS = ("tflite-int8", "imx500", "affine")


def network(name):
    from support import torch_models as models

    make, shape = {
        "resnet18": (lambda: models.ResNet18(10, 4), (1, 3, 32, 32)),
        "unet": (lambda: models.UNet(2, 4), (1, 3, 16, 16)),
        "cnn_1d": (models.cnn_1d, (1, 3, 64)),
        "encoder_block": (lambda: models.encoder_block(16, 2), (1, 8, 16)),
        "bottleneck": (lambda: models.Bottleneck(8, 16, 8, 3, 1, nn.Hardswish, True), (1, 8, 6, 6)),
    }[name]
    return models.randomized(make()), shape


def quantize_torch(model, shape, folder, **options):
    """The float graph, the quantised one, samples, and the latter's signal-to-noise ratio on them."""
    samples = np.random.default_rng(0).normal(size=(12, *shape)).astype(np.float32)
    original = import_module(model.eval(), (torch.from_numpy(samples[0]),))
    module = quantized(original, [samples], folder, **options)
    with torch.no_grad():
        expected = [model(torch.from_numpy(x.copy())).numpy() for x in samples]
    return module, samples, decibels(expected, [interpret(module, [x])[0] for x in samples])


@pytest.mark.sweep
@pytest.mark.parametrize("capabilities", TARGETS)
@pytest.mark.parametrize("name", ["resnet18", "unet", "cnn_1d", "encoder_block", "bottleneck"])
def test_networks_keep_their_signal(name, capabilities, tmp_path):
    module, _, ratio = quantize_torch(*network(name), tmp_path, capabilities=capabilities)
    assert ratio > 22
    assert all("irc.snr" in op.attributes for op in ops_of(module) if op.macs())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "options", "floor"),
    [
        ("cnn_1d", {"capabilities": "imx500", "weight_bits": 4}, 15),
        ("encoder_block", {"n_bits": 6}, 15),
        ("bottleneck", {"capabilities": "affine", "n_bits": 4}, 8),
        ("unet", {"n_bits": 7, "weight_bits": 2}, 3),
    ],
)
def test_narrow_networks_agree_everywhere(name, options, floor, tmp_path):
    module, samples, ratio = quantize_torch(*network(name), tmp_path, **options)
    assert ratio > floor
    for target in ("host", "cortex-m4"):
        assert_matches_interpreter(module, target, [samples[0]])
    assert_integer_only(module, tmp_path)


def conv():
    return nn.Conv2d(4, 4, 3, padding=1)


def prelu():
    layer = nn.PReLU(4)
    layer.weight.data = torch.tensor([0.1, -0.4, 0.0, 1.5])
    return layer


CHANNELS = torch.tensor([0.5, 1.0, 2.0, 3.0]).reshape(4, 1, 1)
MASK = torch.full((6, 6), -torch.inf).triu(1)
SNIPPETS = {
    "conv_prelu": lambda: nn.Sequential(conv(), prelu()),
    "conv_tanh": lambda: nn.Sequential(conv(), nn.Tanh()),
    "conv_relu_sigmoid": lambda: nn.Sequential(conv(), nn.ReLU(), nn.Sigmoid()),
    "conv_hardtanh": lambda: nn.Sequential(conv(), nn.Hardtanh()),
    "conv_mish": lambda: nn.Sequential(conv(), nn.Mish()),
    "conv_pool_relu6": lambda: nn.Sequential(conv(), nn.MaxPool2d(2), nn.ReLU6()),
    "prelu": prelu,
    "add_leaky": lambda: Calling(lambda c, x: F.leaky_relu(c(x) + x, 0.2), conv()),
    "mul_relu": lambda: Calling(lambda c, x: (c(x) * x).relu(), conv()),
    "div": lambda: Calling(lambda c, x: x / (c(x).abs() + 1), conv()),
    "extremes": lambda: Calling(lambda c, x: torch.maximum(c(x), x) - torch.minimum(x, CHANNELS - 1), conv()),
    "channels": lambda: Calling(lambda x: (x - CHANNELS) / CHANNELS),
    "sum": lambda: Calling(lambda x: x.sum((2, 3))),
    "softmax": lambda: Calling(lambda x: x.flatten(1).softmax(1)),
    "log_softmax": lambda: Calling(lambda x: x.log_softmax(1)),
    "masked": lambda: Calling(lambda x: (x @ x.transpose(2, 3) / 6 + MASK).softmax(-1) @ x),
    "filled": lambda: Calling(lambda x: x.masked_fill(MASK < 0, -1e9).softmax(-1)),
    "pad_concat": lambda: Calling(lambda x: torch.cat([F.pad(x.sigmoid(), (1, 1), value=2.0), x, 3 * x], 3)),
    "where": lambda: Calling(lambda x: torch.where(x > 0, x, x * x / 4)),
    "gate": lambda: Calling(lambda c, x: c(x) * (x > 0).float() * x, conv()),
}


@pytest.mark.sweep
@pytest.mark.parametrize("capabilities", TARGETS[:2])
@pytest.mark.parametrize("name", SNIPPETS)
def test_ops(name, capabilities, tmp_path):
    torch.manual_seed(0)
    module, samples, ratio = quantize_torch(
        SNIPPETS[name](), (1, 4, 6, 6), tmp_path, capabilities=capabilities
    )
    assert ratio > 25
    if capabilities == "imx500":
        assert_matches_interpreter(module, "host", [samples[0] * 2])
