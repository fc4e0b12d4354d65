"""LSTM, GRU and RNN against ONNX Runtime, with what the node tests leave out."""

import numpy as np
import pytest

from support.onnx_models import assert_matches_onnxruntime, parse

GATES = {"LSTM": 4, "GRU": 3, "RNN": 1}


@pytest.mark.parametrize(
    ("kind", "attributes", "targets"),
    [
        ("LSTM", "clip = 0.6", ["host"]),
        ("LSTM", "input_forget = 1", []),
        ("GRU", "linear_before_reset = 1", []),
        (
            "GRU",
            'activations = ["HardSigmoid", "Tanh", "Sigmoid", "Relu"], activation_alpha = [0.3], '
            "activation_beta = [0.4]",
            [],
        ),
        ("RNN", 'activations = ["LeakyRelu", "Elu"], activation_alpha = [0.2, 0.7]', []),
    ],
)
def test_both_directions_with_first_states_and_short_sequences(kind, attributes, targets):
    rows, lstm = 4 * GATES[kind], kind == "LSTM"
    model = parse(
        f"""(float[3,2,5] x, float[2,2,4] h) => (float[3,2,2,4] y, float[2,2,4] last) {{
            y, last = {kind} <hidden_size = 4, direction = "bidirectional", {attributes}>
                (x, w, r, b, lengths, h{", c, p" * lstm})
        }}""",
        w=(2, rows, 5),
        r=(2, rows, 4),
        b=(2, 2 * rows),
        lengths=np.array([3, 2], np.int32),
        **({"c": (2, 2, 4), "p": (2, 12)} if lstm else {}),
    )
    assert_matches_onnxruntime(model, targets)
