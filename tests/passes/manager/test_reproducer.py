import shlex
import subprocess
from pathlib import Path

import pytest

import irc_compiler as irc
from irc_compiler.embed import (
    IrcError,
    PassManager,
    PassWarning,
    Reproducer,
    opt_main,
    parse_module,
    use_plugins,
)
from irc_compiler.passes.manager.reproducer import read_reproducer, reproducer_text
from support.needs import need_tool

AWKWARD = r'mark{text="\"a\\b} #-} é"}'
PLUGIN = """
from irc_compiler.embed import Chip, FunctionPass, OpError, Plugin

class Refuse(FunctionPass):
    name = "refuse"

    def apply_to_function(self, ctx, function):
        raise OpError(function, "not today")

PLUGIN = Plugin(name="moody", targets=[Chip("moody", "c", passes=[Refuse()])])
"""


@pytest.fixture
def opt(registry, program, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("in.mlir").write_text(program)
    return lambda *arguments, registry=registry: (opt_main(arguments, registry), *capsys.readouterr())


@pytest.mark.parametrize("local", [[], ["--mlir-pass-pipeline-local-reproducer"]])
@pytest.mark.parametrize("how", ["bug", "diagnostic", "on-op", "no-op", "invalid-ir"])
def test_it_fails_again_in_the_same_way(opt, how, local):
    flag = "--mlir-pass-pipeline-crash-reproducer=r.mlir"
    status, _, first = opt("in.mlir", "-p", f"{AWKWARD},twice,fail{{how={how}}},tune", flag, *local)
    assert status == 1 and "wrote the reproducer r.mlir" in first
    text = Path("r.mlir").read_text()
    whole = f"{AWKWARD},func.func(mark-function{{text=1}},mark-function{{text=2}}),fail{{how={how}}},tune"
    assert read_reproducer(text) == (f"builtin.module({f'fail{{how={how}}}' if local else whole})", True)
    assert ('trace = "12"' in text) == bool(local)
    status, _, again = opt("r.mlir", "--run-reproducer")
    assert (
        status == 1 and again.split("error: ")[1].split("\n")[0] == first.split("error: ")[1].split("\n")[0]
    )
    assert opt("r.mlir")[0] == 0


def test_success_writes_nothing(opt):
    assert opt("in.mlir", "--mark", "--pass-pipeline-crash-reproducer", "r.mlir")[0::2] == (0, "")
    assert not Path("r.mlir").exists()


def test_a_file_that_cannot_be_written_does_not_hide_the_failure(registry, program, tmp_path):
    reproducer = Reproducer(tmp_path)
    with pytest.warns(PassWarning, match="no reproducer was written"), pytest.raises(IrcError, match="luck"):
        PassManager([registry["fail"]("no-op")], instrumentations=[reproducer]).run(parse_module(program))
    assert not reproducer.written


def test_the_artifacts_of_a_compilation_name_its_plugins(opt):
    Path("moody.py").write_text(PLUGIN)
    with use_plugins("moody.py"), pytest.raises(IrcError, match="not today"):
        model = Path(__file__).parents[3] / "examples/strokes/strokes.mlir"
        irc.compile(model, target="moody", artifacts="record")
    _, *arguments = shlex.split(Path("record/reproduce.sh").read_text())
    status, _, errors = opt(*arguments, registry=None)
    assert status == 1 and "not today" in errors


def test_mlir_opt_reads_ours_and_we_read_its(opt, program):
    mlir_opt = need_tool("mlir-opt-19")
    Path("ours.mlir").write_text(reproducer_text(parse_module(program), "builtin.module(canonicalize)"))
    assert "arith.constant 2" in subprocess.check_output(
        [mlir_opt, "ours.mlir", "--run-reproducer"], text=True
    )
    flags = ["--transform-interpreter", "--mlir-pass-pipeline-crash-reproducer=its.mlir"]
    assert subprocess.run([mlir_opt, "in.mlir", *flags], capture_output=True).returncode == 1
    pipeline, verify_each = read_reproducer(Path("its.mlir").read_text())
    assert pipeline.startswith("builtin.module(transform-interpreter{") and verify_each
    assert opt("its.mlir")[0] == 0
