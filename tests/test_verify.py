"""`irc verify` and `irc run --dump`."""

from pathlib import Path

import numpy as np
import pytest

from irc_compiler.cli.main import main
from irc_compiler.passes.kernels.plain.movement import TransposeKernel
from support.needs import need_module, shared_model
from support.random_models import random_model

STROKES = str(Path(__file__).parents[1] / "examples/strokes/strokes.mlir")


@pytest.mark.parametrize(
    ("path", "package", "framework"),
    [
        ("benchmark/micro_speech.tflite", "tflite_micro", "TensorFlow Lite Micro"),
        ("onnx/mnist.onnx", "onnxruntime", "ONNX Runtime"),
    ],
)
def test_real_models_agree(capsys, path, package, framework):
    need_module(package)
    assert main(["verify", str(shared_model(path))]) == 0
    printed = capsys.readouterr().out
    assert int(printed.split()[0]) >= 4 and printed.endswith(f"agree with {framework}\n")


def test_a_wrong_kernel_is_traced_to_its_layer(tmp_path, capsys, monkeypatch):
    (path := tmp_path / "model.mlir").write_text("""
    func.func @main(%x: tensor<2x3xf32>) -> tensor<3x2xf32> {
      %0 = graph.neg %x {layer = "right"} : tensor<2x3xf32>
      %1 = graph.transpose %0 {permutation = [1, 0], layer = "wrong"} : tensor<3x2xf32>
      %2 = graph.cumsum %1 {layer = "later"} : tensor<3x2xf32>
      func.return %2 : tensor<3x2xf32>
    }""")
    assert main(["verify", str(path)]) == 0
    monkeypatch.setattr(
        TransposeKernel, "emit", lambda self, frame: frame.b.copy(frame.output, frame.input, 6)
    )
    assert main(["verify", str(path)]) == 1
    assert "layer 'wrong' is the first to differ" in capsys.readouterr().err


@pytest.mark.parametrize("seed", range(4))
def test_random_models_agree(tmp_path, seed):
    need_module("tflite_micro")
    (path := tmp_path / "model.tflite").write_bytes(random_model(seed))
    assert main(["verify", str(path), "--optimize", "ram"]) == 0


def test_dump_saves_every_layer(tmp_path):
    assert main(["run", STROKES, "--dump", str(tmp_path / "layers.npz")]) == 0
    layers = np.load(tmp_path / "layers.npz")
    assert list(layers) == ["direction", "filters", "strongest", "flatten", "compare"]
    assert np.array_equal(layers["filters"].max(axis=(1, 2)), layers["flatten"])
    assert np.array_equal(layers["compare"], layers["direction"])
