"""Files with several entry points."""

import json

import numpy as np
import pytest

import irc_compiler as irc
from irc_compiler import embed
from irc_compiler.cli import main, opt
from support.needs import need_module
from support.tflite_writer import ModelWriter, model_file

A, B = np.float32([[5, 7]]), np.float32([[1, 2]])


def _part(first_kind, second_kind):
    """Its signature lists the tensors in the other order."""
    w = ModelWriter()
    a, b = (w.input((1, 2), np.float32, name=name, signature=(-1, 2)) for name in ("arg:0", "arg:1"))
    first, second = (
        w.op(kind, [a, b], w.like(a, name=f"call:{i}", signature=(-1, 2)))
        for i, kind in enumerate([first_kind, second_kind])
    )
    return (w, [first, second]), [{"p": b, "q": a}, {"u": second, "v": first}]


@pytest.fixture
def two(tmp_path):
    (decode, decode_ports), (encode, encode_ports) = _part("ADD", "MUL"), _part("SUB", "DIV")
    signatures = {"encode": (1, *encode_ports), "decode": (0, *decode_ports)}
    (path := tmp_path / "two.tflite").write_bytes(model_file([decode, encode], signatures))
    return path


def test_each_signature_matches_litert_through_one_cache(two, tmp_path):
    interpreter = need_module("ai_edge_litert.interpreter").Interpreter(str(two))
    for key in ("encode", "decode", "encode"):
        model = irc.compile(two, signature=key, cache=tmp_path / "cache")
        assert [x.name for x in (*model.inputs, *model.outputs)] == ["p", "q", "u", "v"]
        expected = interpreter.get_signature_runner(key)(p=A, q=B)
        np.testing.assert_allclose(model(A, B), [expected["u"], expected["v"]], 1e-6)


def test_errors_list_the_signatures(two):
    with pytest.raises(irc.IrcError, match=r"two.tflite: .*2 signatures: 'encode', 'decode'.*--signature"):
        irc.compile(two)
    with pytest.raises(irc.IrcError, match="no signature 'run'; the file has 'encode', 'decode'"):
        irc.compile(two, signature="run")
    with pytest.raises(irc.IrcError, match="no signature 'run'"):
        irc.compile_trainer(two, "bias:1", signature="run")
    with pytest.raises(irc.IrcError, match="no signature 'run'"):
        embed.load_model(two, signature="run")


def test_a_lone_signature_leaves_the_order_and_names_of_the_tensors(tmp_path):
    part, ports = _part("SUB", "MUL")
    (path := tmp_path / "one.tflite").write_bytes(model_file([part], {"serving_default": (0, *ports)}))
    model = irc.compile(path)
    assert [x.name for x in (*model.inputs, *model.outputs)] == ["arg:0", "arg:1", "call:0", "call:1"]
    np.testing.assert_array_equal(model(A, B), [A - B, A * B])


def test_commands_take_it(two, capsys):
    shapes = ["--input-shape", "p=3x2", "--input-shape", "q=3x2"]
    assert main.main(["inspect", str(two), "--signature", "encode", "--json", *shapes]) == 0
    found = json.loads(capsys.readouterr().out)
    assert found["signatures"] == ["encode", "decode"]
    assert [layer["kind"] for layer in found["layers"]] == ["SUB", "DIV"]
    assert [(y["name"], y["shape"]) for y in found["outputs"]] == [("u", [3, 2]), ("v", [3, 2])]
    assert main.main(["run", str(two), "--signature", "encode"]) == 0
    assert "'u'" in capsys.readouterr().out
    assert opt.main([str(two), "--signature", "encode"]) == 0
    assert "graph.div" in capsys.readouterr().out


def test_other_sources_refuse_it(two, tmp_path, capsys):
    text = tmp_path / "model.mlir"
    assert opt.main([str(two), "--signature", "encode", "-o", str(text)]) == 0
    for source in (text, embed.load_model(text)):
        with pytest.raises(irc.IrcError, match="only a TFLite file has signatures"):
            irc.compile(source, signature="encode")
    assert opt.main([str(text), "--signature", "encode"]) == 2
    assert "--signature needs a TFLite file" in capsys.readouterr().err


def test_a_variable_that_only_another_signature_sets_is_refused(tmp_path):
    put, get = ModelWriter(), ModelWriter()
    x = put.input((2,), np.float32)
    put.op("ASSIGN_VARIABLE", [put.handle("v"), x], [])
    y = get.op("READ_VARIABLE", [get.handle("v")], get.tensor((2,), np.float32))
    signatures = {"put": (0, {"x": x}, {"x": x}), "get": (1, {}, {"y": y})}
    (path := tmp_path / "two.tflite").write_bytes(model_file([(put, [x]), (get, [y])], signatures))
    with pytest.raises(irc.IrcError, match="reads 1 variable that only another can set"):
        irc.compile(path, signature="get")
