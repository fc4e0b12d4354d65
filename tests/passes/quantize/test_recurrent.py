"""Unrolled recurrent layers quantise, and their steps share one copy of the weights."""

import numpy as np
import pytest

from irc_compiler.frontends.onnx import import_model
from irc_compiler.ir.graph.interpreter import interpret
from irc_compiler.passes.manager import PassManager
from irc_compiler.passes.pipelines.quantize import Quantize
from support.backends import lower
from support.onnx_models import parse, run_onnxruntime


@pytest.mark.sweep
@pytest.mark.parametrize(("kind", "gates"), [("LSTM", 4), ("GRU", 3)])
def test_steps_stay_close_to_float_and_share_their_weights(tmp_path, kind, gates):
    text = f"(float[4,1,2] x) => (float[1,1,32] y) {{ every, y = {kind} <hidden_size = 32> (x, w, r, b) }}"
    model = parse(text, w=(1, 32 * gates, 2), r=(1, 32 * gates, 32), b=(1, 64 * gates))
    samples = np.random.default_rng(0).normal(size=(16, 4, 1, 2)).astype(np.float32)
    np.save(tmp_path / "samples.npy", samples)
    module = import_model(model, None)
    PassManager([Quantize(data=str(tmp_path / "samples.npy"))]).run(module)

    found = np.array([interpret(module, [x])[0] for x in samples])
    expected = np.array([run_onnxruntime(model, [x])[0] for x in samples])
    assert np.abs(found - expected).mean() < 0.01 * np.ptp(expected)
    packed = [len(data.data) for data in lower(module, "cortex-m4").globals if "weights" in data.symbol]
    assert sum(packed) < 3 * gates * 32 * 34, packed  # padding, and a first step whose zero state is folded
