"""The generated self-test passes on right code, and says what differs in wrong code."""

import re

import numpy as np
import pytest

import irc_compiler as irc
from irc_compiler.cli.main import main
from irc_compiler.ir.text import parse_module, print_module
from irc_compiler.passes.manager import PassManager
from irc_compiler.passes.pipelines.standard import Compile
from support.c_programs import STROKES, run_self_test, tool
from support.needs import shared_model

PASSED, BAD_CONSTANTS, BAD_OUTPUT, BAD_STATE, BAD_LOSS = 0, 2, 3, 4, 5

SEVERAL = """
func.func @main(%x: tensor<300xf32>, %n: tensor<200xi16>, %k: tensor<2xi64>)
    -> (tensor<2xi64>, tensor<200xi16>, tensor<300xf32>) {
  %a = graph.neg %k : tensor<2xi64>
  %b = graph.mul %n, %n : tensor<200xi16>
  %c = graph.softmax %x : tensor<300xf32>
  func.return %a, %b, %c : tensor<2xi64>, tensor<200xi16>, tensor<300xf32>
}"""
HIDDEN_STATE = """
func.func @main(%x: tensor<3xi8>) -> tensor<3xi8> {
  %total = graph.state dense<[1, 2, 3]> {key = "total"} : tensor<3xi8>
  %sum = graph.add %total, %x : tensor<3xi8>
  %new = graph.assign %total, %sum : tensor<3xi8>
  %y = graph.neg %x : tensor<3xi8>
  func.return %y : tensor<3xi8>
}"""


def edit(path, pattern, replacement):
    text, count = re.subn(pattern, replacement, path.read_text(), count=1, flags=re.S)
    assert count
    path.write_text(text)


def sabotage(folder, entry, statement):
    """Has an entry point do one more thing at its end."""
    edit(folder / "model.c", rf"(void model_{entry}\(void \*arena\) \{{.*?)\n\}}", rf"\1\n  {statement}\n}}")


def skip_the_checksum(folder):
    edit(folder / "model_self_test.c", r"if \(found == expected\)", "if (found)")


@pytest.mark.parametrize("target", ["c", "cortex-m4", "host"])
@pytest.mark.parametrize("options", [{}, {"stream_input": True}])
def test_right_code_passes(tmp_path, target, options):
    irc.compile(STROKES, target=target, **options).export(tmp_path, self_test=True)
    assert "NumPy interpreter" in (tmp_path / "model_self_test.h").read_text()
    assert set(run_self_test(tmp_path, "clang" if options else "gcc").values()) == {0}


def test_it_needs_no_stdio_heap_or_static_ram(tmp_path):
    irc.compile(STROKES, target="cortex-m4", stream_input=True).export(tmp_path, self_test=True)
    tool("arm-none-eabi-gcc", "-mcpu=cortex-m4", "-Os", "-c", "model_self_test.c", cwd=tmp_path)
    needed = tool("arm-none-eabi-nm", "-uj", "model_self_test.o", cwd=tmp_path).split()
    assert {name for name in needed if not name.startswith("model_")} <= {"memset"}
    flash, data, bss = map(int, tool("arm-none-eabi-size", "model_self_test.o", cwd=tmp_path).split()[6:9])
    assert flash < 1024 and data == bss == 0


def test_a_corrupted_weight_is_caught_twice(tmp_path):
    irc.compile(STROKES, target="c").export(tmp_path, self_test=True)
    edit(tmp_path / "model.c", r"(IRC_DATA int8_t weights\w*\[\d+\] = \{\s*)-1,", r"\g<1>0,")
    failure = run_self_test(tmp_path)
    assert failure["status"] == BAD_CONSTANTS and failure["expected"] != failure["found"]
    skip_the_checksum(tmp_path)
    failure = run_self_test(tmp_path)
    assert (failure["status"], failure["element_count"]) == (BAD_OUTPUT, 1)
    assert failure["expected"] != failure["found"]


def test_a_corrupted_object_file_is_caught(tmp_path):
    model = irc.compile(STROKES)
    model.export(tmp_path, self_test=True)
    code = bytearray((tmp_path / "model.o").read_bytes())
    code[code.index(model._program.globals[-1].data)] ^= 1
    (tmp_path / "model.o").write_bytes(code)
    assert run_self_test(tmp_path)["status"] == BAD_CONSTANTS


def test_the_inputs_do_not_saturate_a_real_softmax(tmp_path):
    irc.compile(shared_model("benchmark/kws.tflite"), target="c").export(tmp_path, self_test=True)
    rows = re.findall(r"expected0\[\] = \{(.*?)\}", (tmp_path / "model_self_test.c").read_text(), re.S)
    scores = np.array([row.split(",") for row in rows], int)
    assert len(np.unique(scores, axis=0)) == 4 and (scores.max(axis=1) < 100).sum() >= 3


@pytest.mark.parametrize(
    "statement, expected",
    [
        ("", {"status": PASSED}),
        ("((int64_t *)model_output(arena, 0))[1]++;", {"index": 0, "first_element": 1, "element_count": 1}),
        (
            "((int16_t *)model_output(arena, 1))[199]++;",
            {"index": 1, "first_element": 195, "element_count": 5},
        ),
        ("((float *)model_output(arena, 2))[20] += 1e-3f;", {"index": 2, "first_element": 19}),
        ("((float *)model_output(arena, 2))[0] = NAN;", {"index": 2, "first_element": 0}),
        ("((float *)model_output(arena, 2))[20] *= 1.00001f;", {"status": PASSED}),
    ],
)
def test_it_says_which_of_several_outputs_differs(tmp_path, statement, expected):
    irc.compile(parse_module(SEVERAL), target="c").export(tmp_path, self_test=True)
    sabotage(tmp_path, "run", statement)
    assert run_self_test(tmp_path).items() >= ({"status": BAD_OUTPUT} | expected).items()


def test_state_is_checked_though_no_output_shows_it(tmp_path):
    irc.compile(parse_module(HIDDEN_STATE), target="c").export(tmp_path, self_test=True)
    assert run_self_test(tmp_path)["status"] == PASSED
    sabotage(tmp_path, "run", "*(int8_t *)arena += 1;")
    assert run_self_test(tmp_path).items() >= {"status": BAD_STATE, "run": 3}.items()


def test_a_step_that_learns_nothing_is_caught(tmp_path):
    rate = 1.0  # The weights are 0.5 apart, so a small rate may round every change to nothing.
    irc.compile_trainer(STROKES, "all", target="c", learning_rate=rate).export(tmp_path, self_test=True)
    assert run_self_test(tmp_path)["status"] == PASSED
    sabotage(tmp_path, "init", "model_set_learning_rate(arena, 0);")
    assert run_self_test(tmp_path).items() >= {"status": BAD_LOSS, "run": 5}.items()


@pytest.mark.sweep
@pytest.mark.parametrize("target, source", [("cortex-m4", "built by LLVM"), ("host", "built as C")])
def test_without_the_graph_the_other_back_end_answers(tmp_path, target, source):
    PassManager([Compile(target=target)]).run(module := parse_module(STROKES.read_text()))
    (lowered := tmp_path / "lowered.mlir").write_text(print_module(module))
    assert main(["compile", str(lowered), "--target", target, "-o", str(tmp_path), "--self-test"]) == 0
    assert source in (tmp_path / "model_self_test.h").read_text()
    assert run_self_test(tmp_path)["status"] == PASSED


def test_a_numpy_function_is_tested_within_its_bounds(tmp_path):
    samples = [np.arange(1000, 1008) + shift for shift in range(10)]
    function = irc.compile_numpy_function(lambda x: (x - 1000) ** 2 // 3, samples, target="c")
    function.export(tmp_path, self_test=True)
    assert "#define MODEL_INPUT0_MAX (1016)" in (tmp_path / "model.h").read_text()
    assert ", 17u, (1000));" in (tmp_path / "model_self_test.c").read_text()
    assert run_self_test(tmp_path)["status"] == PASSED


def test_a_quantized_module_takes_the_same_options(tmp_path):
    paths = irc.QuantizedModule.load(STROKES).export(
        tmp_path, self_test=True, cmake=True, code_section=".fast"
    )
    assert len(paths) == 6 and '".fast"' in (tmp_path / "model.c").read_text()
    assert run_self_test(tmp_path)["status"] == PASSED


def test_integers_that_come_from_floats_may_move_by_a_step(tmp_path):
    module = parse_module("""
    func.func @main(%x: tensor<4000xf32>) -> tensor<4000x!quant.uniform<i16:f32, 0.0001>> {
      %t = graph.tanh %x : tensor<4000xf32>
      %y = graph.quantize %t : tensor<4000x!quant.uniform<i16:f32, 0.0001>>
      func.return %y : tensor<4000x!quant.uniform<i16:f32, 0.0001>>
    }""")
    irc.compile(module, target="c").export(tmp_path, self_test=True)
    sabotage(tmp_path, "run", "((int16_t *)model_output(arena, 0))[7]++;")
    assert run_self_test(tmp_path)["status"] == PASSED
    sabotage(tmp_path, "run", "((int16_t *)model_output(arena, 0))[7] += 1000;")
    assert run_self_test(tmp_path)["status"] == BAD_OUTPUT


def test_a_test_that_cannot_tell_inputs_apart_says_so(tmp_path):
    with pytest.warns(UserWarning, match="same result"):
        function = irc.compile_numpy_function(lambda x: x > 99, [np.arange(4)] * 10, target="c")
        function.export(tmp_path, self_test=True)
    assert run_self_test(tmp_path)["status"] == PASSED
