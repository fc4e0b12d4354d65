"""Limits, awkward names, files as people save them, and output that never varies."""

import json
import os
import re
import subprocess
import sys
from importlib import resources

import numpy as np
import pytest

from irc_compiler import frontends
from irc_compiler.backends.c.files import emit_single_file
from irc_compiler.frontends.tte import read_training_graph
from irc_compiler.frontends.tte.graph import parse_json
from irc_compiler.ir.core.function import main_function
from irc_compiler.ir.core.verify import verify_module
from irc_compiler.ir.graph import builder
from irc_compiler.ir.graph.drawing import to_dot
from irc_compiler.ir.support.errors import IrcError
from irc_compiler.ir.text import parse_module, print_module
from irc_compiler.passes.manager import PassManager
from irc_compiler.passes.quantize.capabilities.files import load_capabilities
from support import fuzz_seeds
from support.backends import assert_matches_interpreter, from_tflite, lower
from support.mutations import NAMES
from support.needs import need_module
from support.tflite_writer import ModelWriter


def named_model(names, size=4):
    """The input and each layer, all of which are outputs, take one name."""
    writer = ModelWriter()
    tensors = [writer.input((1, size), np.float32, name=names[0])]
    for name in names[1:]:
        tensors.append(writer.op("ADD", [tensors[-1], tensors[0]], writer.like(tensors[0], name=name)))
    return writer.finish(tensors[1:])


def test_names_stay_inert_in_c_dot_and_ir_text():
    module = from_tflite(named_model([f"{name}{index}{name}" for index, name in enumerate(NAMES)]))
    assert_matches_interpreter(module, "c")  # warnings about trigraphs and comments are errors there
    dot, text = to_dot(main_function(module)), print_module(module)
    for printed in (dot, text, emit_single_file(lower(module, "c"))):
        assert printed.isascii() and printed.replace("\n", "").isprintable()
    assert len(re.findall(r"label=<(?:[^<>\"\\\n]|<br/>)*>[],]", dot)) == dot.count("label=")
    assert print_module(parse_module(text)) == text


def test_messages_neither_drive_nor_flood_the_terminal():
    assert str(IrcError("a\x1b[2J\u202e\ud800\r層\nb")) == "a\\x1b[2J\\u202e\\ud800\\r層\nb"
    message = str(IrcError(f"layer {'x' * 10**6}: the cause"))
    assert len(message) <= 2000 and message.endswith("x: the cause")


def test_lone_surrogates_in_json_names(tmp_path):
    graph, params, _ = fuzz_seeds.training_files(tmp_path)
    nodes = json.loads(graph.read_text())
    graph.write_text(json.dumps([node | {"name": node["name"] + "\ud800"} for node in nodes]))
    module = read_training_graph(graph, params)
    assert parse_module(print_module(module)).is_structurally_equivalent(module)
    assert emit_single_file(lower(module, "c")).isascii()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
def test_files_as_windows_saves_them(encoding, tmp_path):
    def save(path, text):
        path.write_text(text, encoding, newline="\r\n")
        return path

    graph, params, scales = fuzz_seeds.training_files(tmp_path)
    expected = print_module(read_training_graph(graph, params, scales, train=True))
    for path in (graph, scales):
        save(path, json.dumps(json.loads(path.read_text()), indent=1))
    assert print_module(read_training_graph(graph, params, scales, train=True)) == expected

    toml = (
        resources.files("irc_compiler.passes.quantize.capabilities")
        .joinpath("imx500.toml")
        .read_text("utf-8")
    )
    toml, mlir = save(tmp_path / "a.toml", toml), save(tmp_path / "a.mlir", expected)
    if encoding == "utf-8-sig":
        assert load_capabilities(toml) == load_capabilities("imx500")
        assert print_module(frontends.load(mlir)) == expected
    else:
        for read, path in ((load_capabilities, toml), (frontends.load, mlir)):
            with pytest.raises(IrcError, match="UTF-8"):
                read(path)


def test_a_version_in_quotes_is_shown_in_quotes(tmp_path):
    (tmp_path / "a.toml").write_text('version = "1"')
    with pytest.raises(IrcError, match="expected 1, found '1'"):
        load_capabilities(tmp_path / "a.toml")


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: PassManager.parse("builtin.module(" * 5000), "nest more than 32 deep"),
        (lambda: parse_module("builtin.module {" * 5000), "the limit is 64 regions"),
        (lambda: parse_module("\n" * 5_000_000), "limit of 4,194,304 lines"),
        (lambda: parse_module("%0 = graph.constant dense<1.0e+40> : tensor<f32>"), "too large for float32"),
        (lambda: parse_module('"' + "never closed " * 100), "closing string literal"),
        (lambda: verify_module(parse_module('"func.func"() ({^bb0:}) : () -> ()')), "func.func: "),
        (lambda: parse_json(b"[1" + b"0" * 400 + b"]"), "does not fit 64 bits"),
        (lambda: from_tflite(named_model("ab", 1 << 29)), "limit of 1,073,741,824"),
        (lambda: lower(from_tflite(named_model("abcd", 1 << 28)), "c"), "bytes of arena are over the limit"),
    ],
)
def test_limits_and_malformed_text(attempt, message):
    with pytest.raises(IrcError, match=message):
        attempt()


def test_the_limit_on_graph_ops(monkeypatch):
    monkeypatch.setattr(builder, "MOST_OPS", 2)
    with pytest.raises(IrcError, match="3 graph ops are over the limit of 2"):
        from_tflite(named_model("abcd"))


def test_onnx_functions_that_multiply_are_counted(monkeypatch):
    need_module("onnx")
    from irc_compiler.frontends.onnx import import_model, importer
    from support.onnx_models import parse

    monkeypatch.setattr(importer, "MOST_OPS", 500)
    calls = ["Identity", *(f"local.f{level}" for level in range(30))]
    head = '<domain: "local", opset_import: ["": 17, "local": 1]>'
    functions = [f"{head} f{n} (x) => (y) {{ t = {call}(x) y = {call}(t) }}" for n, call in enumerate(calls)]
    model = parse("(float[1] x) => (float[1] y) { y = local.f30(x) }", functions=" ".join(functions))
    with pytest.raises(IrcError, match="nodes are over the limit of 500"):
        import_model(model)


COMPILE_EACH = """
import sys
from irc_compiler import frontends
from irc_compiler.backends.c.files import emit_single_file
from irc_compiler.ir.loop.program import Program
from irc_compiler.passes.manager import PassManager

for pipeline in sys.argv[1:]:
    module = frontends.load("model.onnx")
    PassManager.parse(f"builtin.module({pipeline})").run(module)
    print(emit_single_file(Program.of(module)))
"""


@pytest.mark.slow
def test_output_does_not_depend_on_the_hash_seed(tmp_path):
    need_module("onnx")
    (tmp_path / "model.onnx").write_bytes(fuzz_seeds.onnx_files()[0])
    np.save(tmp_path / "x.npy", np.random.default_rng(0).normal(size=(16, 2, 6, 6)).astype(np.float32))
    command = [sys.executable, "-c", COMPILE_EACH]
    command += ["quantize{data=x.npy weight-bits=4},compile{target=cortex-m4 optimize=ram}"]
    command += ["train{update=all},compile{target=c}"]
    first, second = (
        subprocess.check_output(command, cwd=tmp_path, env=os.environ | {"PYTHONHASHSEED": seed})
        for seed in "12"
    )
    assert b"model_train_step" in first and first == second
