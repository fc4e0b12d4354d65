import os
import subprocess
import sys
from pathlib import Path

import pytest

from irc_compiler.cli.opt import main

COMMAND = [sys.executable, "-m", "irc_compiler.cli.opt"]


@pytest.fixture
def opt(registry, program, tmp_path, monkeypatch, capsys):
    """Run irc-opt on in.mlir, and return its status, output and errors."""
    monkeypatch.chdir(tmp_path)

    def opt(*arguments, text=program, file="in.mlir"):
        Path("in.mlir").write_text(text)
        try:
            status = main([*arguments, file], registry)
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return opt


@pytest.mark.parametrize(
    "arguments",
    [
        ["--pass-pipeline=builtin.module(mark,mark{text='a b'},mark{text=c})"],
        ["-p", "mark,mark{text='a b'}", "-pass-pipeline", "mark{text=c}"],
        ["--mark", "-mark=text='a b'", "--mark={text=c}", "--verify-each=false", "--mlir-disable-threading"],
        ["--mark", "-p", "mark{text='a b'}", "--mark{text=c}"],
    ],
)
def test_ways_to_name_passes(opt, arguments):
    status, out, err = opt(*arguments)
    assert (status, err) == (0, "")
    assert 'trace = "ma bc"' in out


@pytest.mark.parametrize(
    ("flag", "value", "shown"),
    [
        ("print-ir-after-all", "", "IR Dump After mark "),
        ("print-ir-before-all", "", "IR Dump Before tune "),
        ("print-ir-after", "=mark,tune", "IR Dump After tune "),
        ("print-ir-before", "=mark", "IR Dump Before mark "),
        ("print-ir-after-change", "=true", "IR Dump After mark "),
        ("print-op-generic", "", '"arith.addi"('),
        ("timing", "", "(parse)"),
    ],
)
@pytest.mark.parametrize("prefix", ["--", "--mlir-", "-mlir-"])
def test_mlir_spellings(opt, prefix, flag, value, shown):
    status, out, err = opt("-p", "mark,tune", prefix + flag + value)
    assert status == 0
    assert shown in out + err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-p", "makr"], "did you mean 'mark'?"),
        (["--makr"], "'--makr' is neither an option nor a pass; did you mean '--mark'?"),
        (["--verify-eahc"], "did you mean '--verify-each'?"),
        (["--twice", "--print-ir-after=twise"], "the pipeline has no pass 'twise'; did you mean 'twice'?"),
        (["--elide-above=-1"], "expected a whole number"),
        (["--emit=asm"], "unknown format 'asm'; the formats are c, llvm"),
        (["--timing=perhaps"], "perhaps"),
    ],
)
def test_bad_usage(opt, arguments, message):
    status, out, err = opt(*arguments)
    assert (status, out) == (2, "")
    assert message in err


@pytest.mark.parametrize(
    ("how", "message"),
    [
        ("on-op", "in.mlir:2:3: error: arith.constant: is unwelcome\n  %one = arith.constant 1 : i32\n  ^\n"),
        ("no-op", "in.mlir: error: out of luck\n"),
        ("diagnostic", "in.mlir: error: pass 'fail' failed: gave up\n"),
        ("bug", "irc-opt: error: internal error in pass 'fail': KeyError: 'lost'\n"),
        ("invalid-ir", "in.mlir:3:3: error: arith.addi: operand 0 is used before its definition (after the"),
    ],
)
def test_a_failure_leaves_the_output_file_alone(opt, how, message):
    Path("out.mlir").write_text("old")
    status, out, err = opt(f"--fail=how={how}", "-o", "out.mlir")
    assert (status, out) == (1, "")
    assert err.startswith(message)
    assert Path("out.mlir").read_text() == "old"


def test_traceback_on_request(opt):
    with pytest.raises(KeyError):
        opt("--fail=how=bug", "--traceback")


def test_output_may_replace_the_input(opt):
    assert opt("--mark", "-o", "in.mlir") == (0, "", "")
    assert 'trace = "m"' in Path("in.mlir").read_text()


def test_unreadable_inputs(opt):
    Path("binary.mlir").write_bytes(b"\xff\xfe\x00")
    for file, cause in (("missing.mlir", "No such file"), ("binary.mlir", "it is not UTF-8 text")):
        status, _, err = opt(file=file)
        assert status == 1
        assert f"cannot read {file}: {cause}" in err


def test_empty_input_is_refused_but_a_part_may_hold_only_comments(opt, program):
    assert opt(text="") == (1, "", "irc-opt: error: cannot read in.mlir: it is empty\n")
    status, out, _ = opt("--split-input-file", text=f"  // A heading.\n// -----\n{program}")
    assert status == 0
    assert out.startswith("builtin.module {\n}\n// -----\nbuiltin.module {\n  func.func @double")


def test_a_long_line_is_cut_around_the_error(opt):
    status, _, err = opt(
        text=f'builtin.module attributes {{a = "{"x" * 9000}", b = ?, c = "{"y" * 9000}"}} {{}}'
    )
    _, excerpt, caret = err.splitlines()
    assert status == 1
    assert len(excerpt) < 130
    assert "?" in excerpt[len(caret) - 1 : len(caret) + 1]


def test_split_file_goes_on_after_an_error_but_writes_no_file(opt, program):
    text = f"bad.op %0\n// -----\n{program}// -----\n  worse.op %0\n"
    status, out, err = opt("--split-input-file", text=text)
    assert status == 1
    assert "@double" in out
    assert "in.mlir:1:" in err and "in.mlir:10:" in err
    assert opt("--split-input-file", "-o", "out.mlir", text=text)[0] == 1
    assert not Path("out.mlir").exists()


@pytest.mark.parametrize(
    ("before", "beside", "after", "complaint"),
    [
        ("", "expected-error {{unwelcome}}", "", ""),
        ("expected-error@+1 {{is unwelcome}}", "", "", ""),
        ("expected-error @below {{unwelcome}}", "", "", ""),
        ("", "", "expected-error @-1 {{unwelcome}}", ""),
        ("", "", "expected-error @above {{unwelcome}}", ""),
        ("", "", "expected-error @unknown {{unwelcome}}", ""),
        ("", "expected-error-re {{arith.{{[a-z]{8}}}: is {{.*}}come}}", "the expected-error is above", ""),
        ("", "", "", "in.mlir:3:1: error: unexpected error: arith.constant: is unwelcome"),
        ("expected-error {{unwelcome}}", "", "", 'in.mlir:2:4: error: expected error "unwelcome" was not'),
        ("", "expected-error {{is.unwelcome}}", "", "was not produced"),
        ("", "expected-warning {{unwelcome}}", "", 'expected warning "unwelcome" was not produced'),
        (
            "",
            "expected-error {{unwelcome}}",
            "expected-error@-1 {{unwelcome}}",
            "in.mlir:4:4: error: expected",
        ),
        ("", "expected-error {unwelcome}", "", "malformed expectation"),
        ("", "expected-error-re {{a{{(}}b}}", "", "bad regular expression"),
    ],
)
def test_verify_diagnostics(opt, before, beside, after, complaint):
    text = (
        f"func.func @f() {{\n// {before}\n%0 = arith.constant 1 : i32 // {beside}\n// {after}\nfunc.return }}"
    )
    status, _, err = opt("--fail=how=on-op", "--verify-diagnostics", text=text)
    assert status == (1 if complaint else 0)
    assert complaint in err if complaint else not err


def test_an_error_without_a_place_is_matched_by_text(opt, program):
    text = "// expected-error {{out of luck}}\n" + program
    assert opt("--fail=how=no-op", "--verify-diagnostics", text=text) == (0, "", "")


def test_a_closed_pipe_ends_quietly(program):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer) as closed:
        done = subprocess.run(COMMAND, input=program, text=True, stdout=closed, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (141, "")


def test_help_imports_no_heavy_package():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:], "-h"], capture_output=True, text=True
    )
    assert "--pass-pipeline" in done.stdout
    assert not [name for name in ("xdsl", "numpy", "llvmlite") if name in done.stderr]
