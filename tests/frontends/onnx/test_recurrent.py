"""LSTM, GRU and RNN against ONNX Runtime, with what the node tests leave out."""

import numpy as np
import pytest

import irc_compiler as irc
from irc_compiler.frontends.onnx import import_model
from irc_compiler.ir.graph.interpreter import interpret
from irc_compiler.ir.support.errors import IrcError
from support.backends import assert_same
from support.onnx_models import assert_matches_onnxruntime, parse, run_onnxruntime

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


def _with_lengths(kind, lengths=None):
    """Without `lengths`, they are an input."""
    rows, lstm = 4 * GATES[kind], kind == "LSTM"
    inputs = "float[3,3,5] x, float[2,3,4] h" + ", int32[3] lengths" * (lengths is None)
    return parse(
        f"""({inputs}) => (float[] y, float[] last{", float[] cell" * lstm}) {{
            y, last{", cell" * lstm} = {kind} <hidden_size = 4, direction = "bidirectional">
                (x, w, r, , lengths, h{", h" * lstm})
        }}""",
        w=(2, rows, 5),
        r=(2, rows, 4),
        **({} if lengths is None else {"lengths": lengths}),
    )


@pytest.mark.parametrize("kind", GATES)
def test_an_empty_sequence_ends_with_zeros(kind):
    lengths = np.int32([3, 0, 1])
    assert_matches_onnxruntime(_with_lengths(kind, lengths))
    model, rng = _with_lengths(kind), np.random.default_rng(0)
    inputs = [*(rng.normal(size=shape).astype(np.float32) for shape in [(3, 3, 5), (2, 3, 4)]), lengths]
    assert_same(interpret(import_model(model), inputs), run_onnxruntime(model, inputs), 1e-4)


@pytest.mark.parametrize("length", [-1, 4])
def test_a_length_outside_the_sequence_is_refused(length):
    with pytest.raises(IrcError, match=r"lengths must lie within 0\.\.3"):
        import_model(_with_lengths("GRU", np.int32([1, length, 1])))
    compiled = irc.compile(_with_lengths("RNN"))
    with pytest.raises(IrcError, match="out of range"):
        compiled(np.zeros((3, 3, 5), np.float32), np.zeros((2, 3, 4), np.float32), np.int32([1, length, 1]))
