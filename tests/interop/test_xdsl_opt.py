"""Stock xdsl-opt runs our passes, and xdsl's passes leave our IR's meaning alone."""

import io
import re
import subprocess
import sys

import pytest
from xdsl.passes import PassPipeline
from xdsl.universe import XDSL_UNIVERSE
from xdsl.utils.exceptions import DiagnosticException
from xdsl.xdsl_opt_main import xDSLOptMain

from irc_compiler import passes
from irc_compiler.backends.llvm.jit import JitProgram
from irc_compiler.cli import opt
from irc_compiler.ir.graph.interpreter import interpret
from irc_compiler.ir.loop.program import Program
from irc_compiler.ir.text import parse_module, print_module
from irc_compiler.passes.manager import PassManager, Registry, values
from irc_compiler.passes.manager.options import options_of
from irc_compiler.xdsl_universe import UNIVERSE
from support.backends import assert_same, random_arguments
from support.random_models import random_model
from support.sample_modules import ODD_NAMES, SAMPLES, steps

OURS = Registry()
OURS.discover(passes)
CLEAN_UP = "canonicalize,cse,dce"


@pytest.fixture
def both(capsys):
    """What xdsl-opt prints for one list of arguments, and irc-opt for another."""

    def run(theirs, ours):
        xDSLOptMain(args=list(map(str, theirs))).run()
        found = capsys.readouterr().out
        assert opt.main(list(map(str, ours))) == 0
        return found.rstrip(), capsys.readouterr().out.rstrip()

    return run


@pytest.fixture
def source(tmp_path):
    (path := tmp_path / "model.mlir").write_text(ODD_NAMES)
    return path


def without_source(code):
    """xdsl-opt parses the file itself, so we never see its name or bytes."""
    code = re.sub(r"(?m)^(;|/\*) (Source|SHA-256): .*\n", "", code)
    return re.sub(r" Source: \S+ SHA-256: \w+", "", code)


def parsed(pipeline):
    (pass_,) = PassPipeline.parse_spec(UNIVERSE.all_passes, pipeline).passes
    return pass_


def test_users_of_xdsl_import_next_to_nothing_of_ours():
    script = "import sys, xdsl.universe as u; print(*u.Universe.get_multiverse().all_passes, *sys.modules)"
    words = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "irc-compile" in words
    assert not {"numpy", "irc_compiler.ir.core.op", "irc_compiler.passes.manager"} & set(words)


def test_every_pass_is_offered():
    assert list(UNIVERSE.all_passes) == [f"irc-{name}" for name in OURS]


@pytest.mark.parametrize("name", list(OURS))
def test_every_option_can_be_set(name):
    assert parsed(f"irc-{name}").original() == OURS[name]()
    for option in options_of(OURS[name]):
        for value in [option.default, *values.choices(option.annotation).values()]:
            spelt = f'"{value}"' if isinstance(value, str) else values.format_value(value)
            pass_ = parsed(f"irc-{name}{{{option.name}={spelt}}}")
            assert getattr(pass_.original(), option.field) == value
            assert parsed(str(pass_)) == pass_


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("compile{share=0 stream-input ram-budget=0x100}", "compile{share=0 stream-input ram-budget=256}"),
        ('compile{ram-budget features="avx2+fma"}', "compile{features=avx2+fma}"),
        ("compile{features=none io_layout=nhwc}", 'compile{features="none" io-layout=nhwc}'),
        (
            'train{learning-rate=1 update="bias:1,weights:a b"}',
            "train{learning-rate=1 update='bias:1,weights:a b'}",
        ),
        ("train{learning-rate=1e-5}", "train{learning-rate=0.00001}"),
        ("quantize{data=12}", "quantize{data=12}"),
    ],
)
def test_options_mean_what_they_do_in_irc_opt(theirs, ours):
    assert [parsed(f"irc-{theirs}").original()] == PassManager.parse(ours).passes


@pytest.mark.parametrize("generic", [False, True])
@pytest.mark.parametrize("name", ["int8", "odd-names"])
def test_compiling_gives_what_irc_opt_gives(name, generic, source, both):
    source.write_text(print_module(SAMPLES[name](), generic=generic))
    pipeline = "compile{target=cortex-m4}"
    found, expected = both([source, "-p", f"irc-{pipeline}"], [source, "-p", pipeline])
    assert found == expected and "loop.func @run" in found


@pytest.mark.parametrize("language", ["c", "llvm"])
def test_lowered_text_becomes_code(language, source, both):
    PassManager.parse("compile").run(module := parse_module(ODD_NAMES))
    source.write_text(print_module(module))
    output = f"{language}{{prefix=net}}"
    found, expected = both([source, "-t", f"irc-{output}"], [source, "--emit", output])
    assert without_source(found) == without_source(expected) and "net_run" in found


def test_a_model_is_read_from_standard_input(tmp_path, both, monkeypatch):
    (path := tmp_path / "model.tflite").write_bytes(random_model(3))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(path.read_bytes())))
    found, expected = both(["-f", "irc-tflite"], [path])
    assert found == re.sub(r', irc.source(_sha256)? = "[^"]*"', "", expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-p", "irc-compile{taget=c}"], "has no option 'taget'; did you mean 'target'"),
        (["-p", "irc-schedule{beam=wide}"], "option 'beam' of 'irc-schedule' takes int, not 'wide'"),
        (["-p", "irc-schedule{beam}"], "option 'beam' of 'irc-schedule' needs a value"),
        (["-p", "irc-compile{target=z80}"], "irc-compile: error: unknown target 'z80'"),
        (["-t", "irc-c"], "irc-c: error: "),
        (["-f", "irc-tflite"], "irc-tflite: error: "),
    ],
)
def test_errors_are_diagnostics(arguments, message, source):
    with pytest.raises(DiagnosticException, match=message):
        xDSLOptMain(args=[str(source), *arguments]).run()


def test_the_command_fails_without_a_traceback(source):
    source.write_text("builtin.module attributes {irc.version = 2} {}")
    command = [sys.executable, "-m", "xdsl.tools.xdsl_opt", source, "-p", "irc-dce"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stderr == "irc-dce: error: IR format version 2 : i64 is not known; this release reads 1\n"


def compiled(module, between=()):
    PassManager([pass_ for step in steps() for pass_ in (step, *between)]).run(module)
    return JitProgram(Program.of(module))


@pytest.mark.parametrize("name", ["int8", "stateful", "odd-names"])
def test_clean_up_after_every_pass_changes_no_result(name):
    module, state = SAMPLES[name](), {}
    calls = [random_arguments(module, seed) for seed in range(3)]
    expected = [interpret(module, inputs, state=state) for inputs in calls]
    jit = compiled(module, PassPipeline.parse_spec(XDSL_UNIVERSE.all_passes, CLEAN_UP).passes)
    for inputs, outputs in zip(calls, expected, strict=True):
        assert_same(jit(inputs), outputs)


def test_clean_up_after_every_pass_keeps_a_model_learning():
    def outputs_while_training(between):
        module = SAMPLES["training"]()
        inputs = [*random_arguments(module), [[1, 2, 3]]]
        jit = compiled(module, between)
        for _ in range(3):
            yield jit(inputs)[0]
            for slot, array in zip(jit.arena.inputs, inputs, strict=True):
                slot[...] = array
            jit.entry_points["train_step"](jit.arena.address)

    clean_up = PassPipeline.parse_spec(XDSL_UNIVERSE.all_passes, CLEAN_UP).passes
    found, expected = list(outputs_while_training(clean_up)), list(outputs_while_training(()))
    assert_same(found, expected)
    assert (found[0] != found[2]).any()
