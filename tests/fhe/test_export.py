"""The export to Concrete, as far as it can be checked without Concrete."""

import re

import numpy as np
import pytest

import irc_compiler as irc
from irc_compiler.cli.main import main
from support.fhe_programs import NAMES, case, random_case
from support.fhe_text import evaluate_text
from support.needs import need_module

PAIRS = [(np.array([n, 7 - n]), np.array([n % 3, 1])) for n in [*range(8), 0, 7]]


def assert_same_without_overflow(program):
    for sample, inputs in enumerate(zip(*program.inputs, strict=True)):
        for found, expected in zip(evaluate_text(program.text, inputs), program.outputs, strict=True):
            np.testing.assert_array_equal(found, expected[sample].astype(np.int64), strict=True)


@pytest.mark.sweep
@pytest.mark.parametrize("name", NAMES)
def test_gives_the_jits_integers(name):
    assert_same_without_overflow(case(name, 20))


@pytest.mark.slow
def test_random_programs_are_exact_or_refused():
    exported = list(filter(None, (random_case(seed, 12) for seed in range(30))))
    assert len(exported) >= 15
    for program in exported:
        assert_same_without_overflow(program)


def test_widths_hold_for_inputs_that_the_inputset_lacks():
    text = irc.compile_numpy_function(lambda x, y: x.sum() // 2, PAIRS).to_fhe()
    assert evaluate_text(text, [[7, 7], [0, 0]]) == [7]  # each sample sums to 7
    with pytest.raises(AssertionError, match="overflows"):
        evaluate_text(text.replace("eint<4>", "eint<3>"), [[7, 7], [0, 0]])


def test_a_layers_requantisation_and_activation_are_one_look_up():
    assert "table look-ups: 6, on up to 5 bits" in case("two_layers_2_bits", 1).text
    assert "table look-ups: 6," in case("affine_sigmoid", 1).text


@pytest.mark.parametrize("encrypted", ["y", 1, ["y"], (1,)])
def test_inputs_are_chosen_by_name_or_index(encrypted, tmp_path):
    compiled = irc.compile_numpy_function(lambda x, y: x + y, PAIRS)
    text = compiled.to_fhe(tmp_path / "sum.mlir", encrypted=encrypted)
    assert "@main(%arg0: tensor<2xi4>, %arg1: tensor<2x!FHE.eint<4>>)" in text
    assert (tmp_path / "sum.mlir").read_text() == text
    assert compiled(*PAIRS[1]).tolist() == [2, 7]


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (lambda x, y: x + y, {"encrypted": "z"}, "no input 'z' to encrypt; the inputs are 'x', 'y'"),
        (lambda x, y: x + y, {"encrypted": []}, "at least one input"),
        (lambda x, y: x + y, {"max_bits": 11}, "must be 1 to 10"),
        (lambda x, y: (x + y) // 2, {"max_bits": 3}, r"graph.floor_div.*\n +\^+ .*takes 4 bits.*fewer bits"),
        (
            lambda x, y: x @ y,
            {},
            r"graph.matmul.*\n +\^+ one factor must be a constant, or an input that is left",
        ),
        (lambda x, y: x / 2, {}, "output 'output0': floats cannot be encrypted; return integers"),
    ],
)
def test_a_refusal_writes_nothing(function, options, message, tmp_path):
    with pytest.raises(irc.IrcError, match=message):
        irc.compile_numpy_function(function, PAIRS).to_fhe(tmp_path / "out.mlir", **options)
    assert not list(tmp_path.iterdir())


def test_a_network_is_refused_until_it_is_narrow_enough(tmp_path, capsys):
    torch = need_module("torch")
    torch.manual_seed(0)
    network, samples = torch.nn.Sequential(torch.nn.Linear(8, 3)), torch.randn(20, 8)
    with pytest.raises(irc.IrcError, match=r"layer '0': graph.dense: .* takes 1\d bits.*fewer bits \(n_bits"):
        irc.compile_torch_model(network, samples).to_fhe()
    narrow = irc.compile_torch_model(network, samples, n_bits=2)
    narrow.save(tmp_path / "saved.mlir")
    assert main(["compile", str(tmp_path / "saved.mlir"), "--emit", "fhe", "-o", str(tmp_path)]) == 0
    assert (tmp_path / "model.fhe.mlir").read_text() == narrow.to_fhe()
    assert re.search(r"esint<[3-6]>", narrow.to_fhe())
