"""The record of a compilation, and errors that point into the graph."""

import shlex
from pathlib import Path
from xml.etree import ElementTree

import pytest

import irc_compiler as irc
from irc_compiler.cli import opt
from irc_compiler.cli.main import main
from irc_compiler.ir.text import parse_module, print_module
from support.needs import need_tool

STROKES = Path(__file__).parents[2] / "examples/strokes/strokes.mlir"
NO_KERNEL = """
func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %0 = graph.neg %x {layer = "first"} : tensor<2xf32>
  %1 = arith.addf %0, %0 {layer = "stranger"} : tensor<2xf32>
  func.return %1 : tensor<2xf32>
}"""


def names(folder):
    return {path.name for path in folder.iterdir()}


def test_a_success_is_recorded_without_graphviz(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("PATH", "")
    artifacts = irc.CompilationArtifacts(tmp_path)
    irc.compile(STROKES, target="c", artifacts=artifacts, show_mlir=True)
    texts = {f"{stem}.txt" for stem in ("environment", "requirements", "function", "parameters")}
    assert texts | {"01.import.mlir", "01.import.dot", "final.mlir", "model.c", "model.h"} < names(tmp_path)
    assert not list(tmp_path.glob("*.svg")) and list(tmp_path.glob("*.select-kernels.dot"))
    assert {path.name for path in artifacts.files} == names(tmp_path) - {".irc-artifacts"}
    assert "xdsl==" in (tmp_path / "requirements.txt").read_text()
    assert "graph.conv2d" in capsys.readouterr().out
    irc.compile(tmp_path / "final.mlir", target="c").export(tmp_path / "again")
    assert (tmp_path / "again/model.c").read_text() == (tmp_path / "model.c").read_text()


def test_pictures_show_names_as_text(tmp_path):
    need_tool("dot")
    source = tmp_path / "model.mlir"
    source.write_text(STROKES.read_text().replace('"filters"', '"<b>&\\22]; \u00e9\\0A"'), encoding="utf-8")
    assert main(["compile", str(source), "-o", str(tmp_path), "--artifacts", str(tmp_path / "record")]) == 0
    assert '<b>&"]; \u00e9\ufffd' in set(
        ElementTree.parse(tmp_path / "record/01.import.svg").getroot().itertext()
    )


def test_only_our_own_unchanged_files_are_replaced(tmp_path):
    (tmp_path / "requirements.txt").write_text("mine")
    irc.compile(STROKES, target="c", artifacts=tmp_path)
    (tmp_path / "model.h").write_text("edited")
    irc.compile(STROKES, artifacts=tmp_path)
    assert [(tmp_path / name).read_text() for name in ("requirements.txt", "model.h")] == ["mine", "edited"]
    assert {"requirements.1.txt", "model.1.h", "model.ll"} < names(tmp_path)
    assert not {"model.c", "requirements.2.txt"} & names(tmp_path)


def test_a_failure_points_at_its_op_and_can_be_reproduced(tmp_path, capsys):
    source = tmp_path / "bad name.mlir"
    source.write_text(NO_KERNEL)
    with pytest.raises(irc.IrcError) as caught:
        irc.compile(source, artifacts=tmp_path / "a record")
    first, *shown = str(caught.value).splitlines()
    assert "bad name.mlir: layer 'stranger'" in first
    at = next(index for index, line in enumerate(shown) if "^^^" in line)
    assert "arith.addf" in shown[at - 1] and caught.value.reason in shown[at]
    assert "Traceback" in (tmp_path / "a record/traceback.txt").read_text()
    command, *arguments = shlex.split((tmp_path / "a record/reproduce.sh").read_text())
    assert command == "irc-opt" and opt.main(arguments) == 1
    assert caught.value.reason in capsys.readouterr().err


def test_names_in_any_script_survive_printing():
    module = parse_module(STROKES.read_text().replace('"filters"', '"\u0441\u043b\u043e\u0439"'))
    for generic in (False, True):
        again = parse_module(print_module(module, generic=generic))
        assert "\u0441\u043b\u043e\u0439" in [getattr(op, "layer", "") for op in again.walk()]
