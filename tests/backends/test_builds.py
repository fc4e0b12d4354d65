"""Files of different builds never work together in silence, and no command takes a file of the user's."""

import hashlib
import shutil
import subprocess
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest

import irc_compiler as irc
from irc_compiler.cli import opt
from irc_compiler.cli.main import main
from support.c_programs import STRICTER, STROKES, tool
from support.needs import need_tool

LINEAR = """func.func @main(%x: tensor<1x2xf32>) -> tensor<1x2xf32> {
  %w = graph.constant dense<[1.0, 2.0, 3.0, WEIGHT]> : tensor<2x2xf32>
  %y = graph.dense %x, %w : tensor<1x2xf32>
  func.return %y : tensor<1x2xf32>
}"""
MAIN = """#include <stdio.h>
#include "model.h"
static unsigned char arena[MODEL_ARENA_BYTES] __attribute__((aligned(16)));
int main(void) {
  model_init(arena);
  printf("%d", model_status(arena));
  STEPS
  return 0;
}
"""
TARGETS = {"c": "model.c", "host": "model.o"}


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def export(folder, weight, target, **options):
    Path("linear.mlir").write_text(LINEAR.replace("WEIGHT", weight))
    irc.compile("linear.mlir", target=target).export(folder, **options)
    Path(folder, "main.c").write_text(MAIN.replace("STEPS", ""))


@pytest.mark.parametrize("target", TARGETS)
def test_files_name_their_source(target):
    paths = irc.compile(STROKES, target=target).export("out", self_test=True)
    facts = "strokes.mlir", hashlib.sha256(STROKES.read_bytes()).hexdigest(), metadata.version("irc-compiler")
    assert all(fact.encode() in path.read_bytes() for fact in facts for path in paths)


@pytest.mark.parametrize(("target", "symptom"), [("c", "another build"), ("host", "model_init_build_")])
def test_a_header_goes_with_no_other_code(target, symptom):
    export("one", "4.0", target)
    export("two", "5.0", target)
    shutil.copy("two/model.h", "one")
    command = [need_tool("gcc"), "main.c", TARGETS[target]]
    assert symptom in subprocess.run(command, cwd="one", capture_output=True, text=True).stderr
    tool(*command, cwd="two")


@pytest.mark.parametrize("target", TARGETS)
def test_weights_of_another_build_set_the_status(target):
    for folder, weight in ("one", "4.0"), ("two", "5.0"):
        export(folder, weight, target, weights_section=".qspi")
        tool("gcc", "-O2", "main.c", TARGETS[target], "-o", "main", cwd=folder)
    assert tool(Path("one/main").resolve(), cwd=".") == "0"
    tool("objcopy", "--dump-section", ".qspi=weights.bin", "two/main", cwd=".")
    tool("objcopy", "--update-section", ".qspi=weights.bin", "one/main", cwd=".")
    assert tool(Path("one/main").resolve(), cwd=".") == "4"


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("dtype", [np.uint8, np.int32, np.uint64])
def test_an_input_outside_its_bounds_sets_the_status(target, dtype):
    samples = [np.full(3, value, dtype) for value in range(2, 12)]
    irc.compile_numpy_function(lambda x: x * x, samples, target=target).export(".")
    step = """for (int last = 1; last < 14; last++) {
      MODEL_INPUT0_TYPE *x = model_input(arena, 0);
      x[0] = x[1] = 5, x[2] = (MODEL_INPUT0_TYPE)(last == 13 ? 5 : last);
      model_run(arena);
      printf("%d", model_status(arena));
    }"""
    Path("main.c").write_text(MAIN.replace("STEPS", step))
    tool("gcc", *STRICTER, "-O2", "main.c", TARGETS[target], "-o", "main", cwd=".")
    assert tool(Path("main").resolve(), cwd=".") == "0" + "2" + "0" * 10 + "2" + "0"


def test_a_streamed_input_is_checked_row_by_row():
    image = "tensor<1x6x2x1x!quant.uniform<i8<-8:7>:f32, 0.5>>"
    body = f"%y = graph.max_pool2d %x {{window = [1, 1]}} : {image}\nfunc.return %y : {image}"
    Path("narrow.mlir").write_text(f"func.func @main(%x: {image}) -> {image} {{\n{body}\n}}")
    model, x = irc.compile("narrow.mlir", stream_input=True), np.full((1, 6, 2, 1), 7, np.int8)
    wrong = x.copy()
    wrong[0, 3, 1] = 8
    with pytest.raises(irc.IrcError, match=r"sample 1: input 'input0' must lie within -8\.\.7"):
        model.batch([x, wrong, x])
    np.testing.assert_array_equal(model(x), x)


@pytest.mark.parametrize(
    ("command", "file"),
    [
        ("compile MODEL -o .", "model.o"),
        ("compile MODEL -o .", "model.ll"),
        ("compile MODEL -o . --target c", "model.c"),
        ("compile MODEL -o . --emit fhe", "model.fhe.mlir"),
        ("run MODEL --output y.npy", "y.npy"),
        ("run MODEL --dump y.npz", "y.npz"),
        ("report MODEL -o page.html", "page.html"),
    ],
)
def test_a_command_replaces_its_own_files_and_no_others(command, file, capsys):
    def run(constant):
        Path(
            "add.mlir"
        ).write_text(f"""func.func @main(%x: tensor<2xi8> {{irc.assumed = [0, 3]}}) -> tensor<2xi8> {{
          %c = graph.constant dense<{constant}> : tensor<2xi8>
          %y = graph.add %x, %c : tensor<2xi8>
          func.return %y : tensor<2xi8>
        }}""")
        return main(command.replace("MODEL", "add.mlir").split())

    Path(file).write_text("<!DOCTYPE html> mine")
    assert run(1) == 1 and "not generated by irc" in capsys.readouterr().err
    assert Path(file).read_text() == "<!DOCTYPE html> mine"
    Path(file).unlink()
    assert run(1) == run(2) == 0


def test_artifacts_keep_the_model_that_is_being_compiled():
    irc.compile(STROKES, target="c", artifacts="record")
    before = Path("record/final.mlir").read_text()
    irc.compile("record/final.mlir", target="cortex-m0", artifacts="record")
    assert Path("record/final.mlir").read_text() == before


def test_a_rewrite_after_planning_is_refused(capsys):
    Path("late.mlir").write_text("""func.func @main(%x: tensor<1x3x3x1xf32>) -> tensor<1x5x5x1xf32> {
      %w = graph.constant dense<3.0> : tensor<1x1x1x1xf32>
      %p = graph.pad %x {before = [0, 1, 1, 0], after = [0, 1, 1, 0], value = 0.0} : tensor<1x5x5x1xf32>
      %y = graph.conv2d %p, %w : tensor<1x5x5x1xf32>
      func.return %y : tensor<1x5x5x1xf32>
    }""")
    assert opt.main(
        ["late.mlir", "-p", "select-kernels{tuned=false},plan-memory,fuse-padding,lower-to-loops"]
    )
    assert "run plan-memory after the last rewrite" in capsys.readouterr().err
