"""Small modules that between them hold every kind of attribute, type and effect, and their stages."""

import numpy as np

import irc_compiler as irc
from irc_compiler.ir.graph.builder import ModelBuilder
from irc_compiler.ir.graph.linear import Dense
from irc_compiler.ir.text import parse_module
from irc_compiler.passes.manager import PassManager
from irc_compiler.passes.manager.pipeline import expand
from irc_compiler.passes.pipelines.standard import Compile
from support.backends import from_tflite
from support.execution import run_passes
from support.int16_models import chain
from support.packed_layers import add_layer
from support.random_models import random_model
from support.stateful_layers import add_lstm, add_resources
from support.tflite_writer import ModelWriter

ODD_NAMES = r"""
func.func @main(%x: tensor<3xf32> {irc.name = "gr\C3\B6\C3\9Fe \22x\22"})
    -> (tensor<3xf32> {irc.name = "\E5\87\BA"}) {
  %c = graph.constant dense<[-0.0, 1.0e-45, 16777216.0]> {layer = "a\5Cb\0A\09// ----- %0 >"} : tensor<3xf32>
  %s = graph.state dense<1.0> {key = "\C3\A9tat"} : tensor<3xf32>
  %y = graph.add %x, %c {clamp = [-inf, 16777216.0], layer = "\F0\9F\98\80"} : tensor<3xf32>
  %unused = graph.assign %s, %y : tensor<3xf32>
  %z = graph.mul %y, %s : tensor<3xf32>
  func.return %z : tensor<3xf32>
}"""

FLOAT_NETWORK = """
func.func @main(%x: tensor<1x6x6x2xf32>) -> tensor<1x3xf32> {
  %w = graph.constant dense<%s> : tensor<4x3x3x2xf32>
  %v = graph.constant dense<%s> : tensor<3x64xf32>
  %b = graph.constant dense<0.125> : tensor<4xf32>
  %c = graph.conv2d %x, %w, %b {clamp = [0, 6], layer = "conv"} : tensor<1x4x4x4xf32>
  %flat = graph.reshape %c : tensor<1x64xf32>
  %y = graph.dense %flat, %v {layer = "dense"} : tensor<1x3xf32>
  func.return %y : tensor<1x3xf32>
}"""


def float_network():
    rng, text = np.random.default_rng(0), FLOAT_NETWORK
    for size in (72, 192):
        text = text.replace("%s", f'"0x{rng.normal(0, 0.3, size).astype(np.float32).tobytes().hex()}"', 1)
    return parse_module(text)


def _narrow_weights():
    model = ModelBuilder()
    cases = [("i2", "i16"), ("unsigned3", "i5"), ("table4", "curve"), ("affine8", "half_even")]
    layers = [add_layer(model, Dense, (1, 13), (5, 13), {}, *case) for case in cases]
    return model.finish({f"y{index}": layer for index, layer in enumerate(layers)})


def _stateful():
    writer = ModelWriter()
    outputs = [add_lstm(writer, np.random.default_rng(0), np.int8, units=2), *add_resources(writer)]
    return from_tflite(writer.finish(outputs))


def _numpy_function():
    def function(x, big, real):
        odd = np.array([np.nan, -0.0, np.inf, -np.inf], np.float32)
        return np.where(np.array([True, False, True, True]), x * 3, -7) > 2, big + np.uint64(1), real * odd

    big = np.full(4, 2**64 - 20, np.uint64)
    reals = np.array([-np.inf, np.nan, -0.0, 2.0**24], np.float32)
    samples = [(np.full(4, n, np.int8), big + np.uint64(n), reals) for n in range(12)]
    return irc.compile_numpy_function(function, samples).graph


SAMPLES = {
    "int8": lambda: from_tflite(random_model(3)),
    "int16": lambda: from_tflite(chain(1, 3)),
    "narrow-weights": _narrow_weights,
    "stateful": _stateful,
    "training": lambda: run_passes(float_network(), "train"),
    "numpy": _numpy_function,
    "odd-names": lambda: parse_module(ODD_NAMES),
}


def steps(**options):
    """The passes of `compile`, one by one."""
    return list(expand([Compile(**options)]))


def stages(module, **options):
    """The module as given, planned and lowered, each with the passes that remain."""
    *planning, lowering = steps(**options)
    planned = module.clone()
    PassManager(planning).run(planned)
    lowered = planned.clone()
    PassManager([lowering]).run(lowered)
    return [(module, [*planning, lowering]), (planned, [lowering]), (lowered, [])]
