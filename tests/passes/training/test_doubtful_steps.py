"""Steps that must not be taken: those that are not finite, and squared error on classes."""

import numpy as np
import pytest

import irc_compiler as irc
from irc_compiler.backends.runner import run_c
from irc_compiler.cli.main import main
from irc_compiler.ir.core.status import FAULTS
from support.needs import need_tool

# The first layer's gradient is 1e20 times the second's, and comes after it.
FLOAT = """
func.func @main(%x: tensor<1x8xf32>) -> tensor<1x2xf32> {
  %w = graph.constant dense<0.0> : tensor<8x8xf32>
  %h = graph.dense %x, %w {layer = "body"} : tensor<1x8xf32>
  %gain = graph.constant dense<1.0e20> : tensor<f32>
  %large = graph.mul %h, %gain : tensor<1x8xf32>
  %v = graph.constant dense<1.0> : tensor<2x8xf32>
  %b = graph.constant dense<[0.5, 0.25]> : tensor<2xf32>
  %y = graph.dense %large, %v, %b {layer = "head"} : tensor<1x2xf32>
  func.return %y : tensor<1x2xf32>
}"""
INTEGER = """
!a = !quant.uniform<i8:f32, 0.5>
func.func @main(%x: tensor<1x8x!a>) -> tensor<1x2x!a> {
  %w = graph.constant dense<1> : tensor<2x8x!a>
  %y = graph.dense %x, %w : tensor<1x2x!a>
  func.return %y : tensor<1x2x!a>
}"""
STATEFUL = FLOAT.replace(
    "  %w =",
    """  %last = graph.state dense<0.0> {key = "last"} : tensor<1x8xf32>
  %kept = graph.assign %last, %x : tensor<1x8xf32>
  %w =""",
)
# The slope of a root at zero is infinite, and here it is multiplied by zero.
ROOT = FLOAT.replace("graph.mul %h, %gain", "graph.sqrt %h").replace("dense<1.0>", "dense<0.0>")
NOT_FINITE = {
    "nan": (ROOT, 1, 2, 0.01),
    "loss": (FLOAT, 1, 1e30, 0.01),
    "gradient": (FLOAT, 1e30, 2, 0.01),
    "update": (FLOAT, 1, 2, 1e30),
    "integer": (INTEGER, 1, 1e30, 0.01),
    "stateful": (STATEFUL, 1e30, 2, 0.01),
}


def file_of(text, folder):
    (folder / "model.mlir").write_text(text)
    return folder / "model.mlir"


@pytest.mark.sweep
@pytest.mark.parametrize("target", ["host", "c"])
@pytest.mark.parametrize("name", NOT_FINITE)
def test_a_step_that_is_not_finite_changes_nothing(name, target, tmp_path):
    need_tool("cc")
    text, x, label, rate = NOT_FINITE[name]
    options = {"target": target, "loss": "squared-error", "learning_rate": rate}
    trainer = irc.compile_trainer(file_of(text, tmp_path), "all", **options)
    sample = [np.full((1, 8), x, trainer.inputs[0].dtype), np.full((1, 2), label, np.float32)]
    before = trainer.state
    with pytest.raises(irc.IrcError, match="not finite, so it changed nothing"):
        trainer.step(*sample)
    assert trainer.state == before
    if target == "c":  # the code itself holds back, not only the trainer
        result = run_c(trainer._model._program, [sample], train=True)
        assert (result.state, result.statuses[0] & 0xFF) == (before, FAULTS["skipped_step"].code)
    elif name != "nan":
        trainer.learning_rate = 0.01
        trainer.step(np.ones_like(sample[0]), np.full((1, 2), 2.0))
        assert trainer.state != before


@pytest.mark.parametrize("labels", [[1], [[0, 1]], np.float32([[0, 1]])])
def test_classes_get_squared_error_only_if_it_is_asked_for(labels, tmp_path):
    x, path = np.ones((1, 8), np.int8), file_of(INTEGER, tmp_path)
    trainer = irc.compile_trainer(path, "all")
    with pytest.raises(irc.IrcError, match='loss="cross-entropy"'):
        trainer.step(x, labels)
    assert irc.compile_trainer(path, "all", loss="squared-error").step(x, labels) == 2.5
    assert trainer.step(x, [[1.5, 2.5]]) == 0.25


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--update=all"], "--loss cross-entropy"),
        (["--update=bias:1", "--loss=squared-error"], "nothing can learn"),
    ],
)
def test_the_command_refuses_at_once(flags, message, tmp_path, capsys):
    assert (
        main(["compile", str(file_of(INTEGER, tmp_path)), "--train", *flags, "-o", str(tmp_path / "out")])
        == 1
    )
    assert message in capsys.readouterr().err
