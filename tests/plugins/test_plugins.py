"""What other packages add, and that it stays where it was asked for."""

import json
import re
import sys
import threading
from dataclasses import dataclass

import numpy as np
import pytest
from xdsl.dialects.builtin import TensorType
from xdsl.ir import Dialect
from xdsl.irdl import IRDLOperation, irdl_op_definition, operand_def, result_def
from xdsl.rewriter import Rewriter

import irc_compiler as irc
from irc_compiler import embed
from irc_compiler.cli.main import main
from irc_compiler.embed import Chip, Frontend, GraphBuilder, IrcError, Plugin, tensor_type, use_plugins
from irc_compiler.ir.support import plugins
from irc_compiler.passes.quantize.capabilities.files import to_toml
from support.needs import need_tool


@irdl_op_definition
class Double(IRDLOperation):
    name = "acme.double"
    input = operand_def(TensorType)
    result = result_def(TensorType)


@dataclass(frozen=True)
class LowerAcme(embed.FunctionPass):
    name = "lower-acme"

    def apply_to_function(self, ctx, function):
        for op in [op for op in function.body.ops if isinstance(op, Double)]:
            Rewriter.replace_op(op, [], [GraphBuilder(before=op).op("graph.add", op.input, op.input)])


@dataclass(frozen=True)
class CountOps(embed.Exporter):
    name = "count"
    suffix = ".txt"
    op: str = "graph.dense"

    def export(self, module):
        return str(sum(op.name == self.op for op in module.walk()))


def read_matrix(data, path):
    weights = np.loadtxt(data.splitlines()[1:], np.float32, ndmin=2)
    graph = GraphBuilder()
    x = graph.input("x", tensor_type([1, weights.shape[1]]))
    return graph.finish({"y": graph.op("graph.dense", x, graph.constant(weights))})


PLUGIN = Plugin(
    name="acme",
    passes=[LowerAcme],
    dialects=[Dialect("acme", [Double])],
    frontends=[Frontend("matrix", (".matrix",), read_matrix, magic=b"MATRIX")],
    targets=[
        Chip("acme-desk", "host", passes=[LowerAcme()]),
        Chip("acme-one", "cortex-m4", ram_bytes=1024),
        Chip("acme-broken", "z80"),
    ],
    exporters=[CountOps],
)
DOUBLES = """func.func @main(%x: tensor<3xf32>) -> tensor<3xf32> {
  %y = "acme.double"(%x) {layer = "twice"} : (tensor<3xf32>) -> tensor<3xf32>
  func.return %y : tensor<3xf32>
}"""


@pytest.fixture
def matrix(tmp_path):
    (path := tmp_path / "small.matrix").write_text("MATRIX\n1 2 3\n4 5 6\n")
    return path


def test_a_dialect_is_lowered_by_its_chip():
    with use_plugins(PLUGIN):
        module = embed.parse_module(DOUBLES)
        model = irc.compile(module, target="acme-desk")
        assert "acme.double" in embed.print_module(module)
        embed.PassManager.parse("lower-acme").run(module)
    assert model.target == "acme-desk"
    assert model(np.float32([1, 2, 3])).tolist() == [2, 4, 6]
    assert 'graph.add %x, %x {layer = "twice"}' in embed.print_module(module)


def test_every_command_sees_a_model_as_its_chip_lowers_it(tmp_path, capsys):
    (model := tmp_path / "doubles.mlir").write_text(DOUBLES)

    def command(name, *flags):
        with use_plugins(PLUGIN):
            main([name, str(model), "--json", *flags])
        return json.loads(capsys.readouterr().out)

    chip = ("--target", "acme-desk")
    assert "passes for the target acme-desk" in command("inspect")["unsupported"][0]["reason"]
    assert "passes for the target acme-desk" in command("run")["error"]
    assert [(x["kind"], x["status"]) for x in command("inspect", *chip)["layers"]] == [("add", "supported")]
    verified = command("verify", *chip)
    assert (verified["agrees"], verified["layers_compared"]) == (True, 1)
    command("compile", *chip, "--emit", "count{op=graph.add}", "-o", str(tmp_path))
    assert (tmp_path / "model.txt").read_text() == "1"


def test_a_model_is_quantised_and_trained_after_its_chip_lowers_it(tmp_path, capsys):
    def read(data, path):
        graph, random = GraphBuilder(), np.random.default_rng(0)
        value = graph.input("x", tensor_type([1, 8]))
        for graph.layer in ("first", "second"):
            weights, bias = (graph.constant(np.float32(random.normal(size=n))) for n in ((8, 8), 8))
            dense = graph.op("graph.dense", value, weights, bias)
            dense.owner.parent.add_op(double := Double(operands=[dense], result_types=[dense.type]))
            value = graph.op("graph.tanh", double.result)
        return graph.finish({"y": value})

    (model := tmp_path / "model.net").write_text("net")
    np.save(samples := tmp_path / "samples.npy", np.eye(8, dtype=np.float32))
    flags = ["--target=acme-desk", f"--calibration={samples}", "--train", "--update=bias:2,weights:-1"]
    flags.append("--loss=squared-error")
    with use_plugins(PLUGIN, Plugin(name="net", frontends=[Frontend("net", (".net",), read)])):
        assert main(["compile", str(model), *flags, "--json", "-o", str(tmp_path)]) == 0
    figures = json.loads(capsys.readouterr().out)
    assert figures["activation_bytes"] > 0 and figures["saved_tensor_bytes"] > 0


def test_a_driver_with_its_own_registry_gains_the_passes_of_its_plugins(tmp_path, capsys):
    (model := tmp_path / "doubles.mlir").write_text(DOUBLES)
    registry = embed.Registry()
    assert embed.opt_main([str(model), "--lower-acme"], registry, plugins=[PLUGIN]) == 0
    assert "graph.add" in capsys.readouterr().out and not list(registry)


def test_a_file_imports_its_neighbour(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "plugin_neighbour.py").write_text("from irc_compiler.embed import *\nP = Plugin(name='near')")
    (file := tmp_path / "near.py").write_text("from plugin_neighbour import P as PLUGIN")
    with use_plugins(file, file):
        assert [plugin.name for plugin in plugins.plugins_in_use()] == ["near"]
    del sys.modules["plugin_neighbour"]


@pytest.mark.parametrize("name", ["small.NET", "small.net.json", "small.txt"])
def test_any_suffix_serves_irc_opt_too(name, matrix, capsys):
    frontend = Frontend("net", (".Net", ".net.json", ".txt"), read_matrix)
    path = matrix.rename(matrix.with_name(name))
    assert embed.opt_main([str(path)], plugins=[Plugin(name="net", frontends=[frontend])]) == 0
    assert "graph.dense" in capsys.readouterr().out


def test_what_a_plugin_reads_is_not_cached(matrix, tmp_path):
    path = matrix.rename(matrix.with_suffix(".onnx"))
    with use_plugins(PLUGIN):
        irc.compile(path, cache=tmp_path / "cache")
    assert not (tmp_path / "cache").exists()


def test_a_frontend_is_found_by_suffix_or_by_magic(matrix):
    (unnamed := matrix.with_suffix(".bin")).write_bytes(matrix.read_bytes())
    with use_plugins(PLUGIN):
        for path in (matrix, unnamed):
            assert irc.compile(path)([[1, 0, -1]]).tolist() == [[-2, -2]]


def test_a_chip_runs_on_its_core_and_outlives_the_block(matrix):
    need_tool("arm-none-eabi-gcc"), need_tool("qemu-system-arm")
    with use_plugins(PLUGIN):
        model = irc.compile(matrix, target="acme-one")
    assert model([[1, 1, 1]]).tolist() == [[6, 15]]
    assert " for acme-one. Edits" in model.export(matrix.parent)[0].read_text()


def test_a_chip_has_a_ram_budget_and_a_real_core(matrix):
    matrix.write_text("MATRIX\n" + "1 " * 500)
    with use_plugins(PLUGIN):
        with pytest.raises(IrcError, match="does not fit 1,024 bytes"):
            irc.compile(matrix, target="acme-one")
        assert irc.compile(matrix, target="acme-one", ram_budget="4K").arena_bytes > 2000
        with pytest.raises(IrcError, match=r"core of 'acme-broken' must be one of host.*found 'z80'"):
            irc.compile(matrix, target="acme-broken")


def test_a_capability_description_goes_by_name(tmp_path):
    (path := tmp_path / "npu.toml").write_text(to_toml(irc.load_capabilities("imx500")))
    with use_plugins(Plugin(name="npu", capabilities={"npu": path})):
        assert irc.load_capabilities("npu") == irc.load_capabilities("imx500")
    with pytest.raises(IrcError, match="no such capability file"):
        irc.load_capabilities("npu")


def test_the_command_line_loads_a_file(matrix, tmp_path, capsys):
    common = [str(matrix), "--load-plugin", __file__]
    assert embed.opt_main([*common, "--emit", "count{op=graph.add}"]) == 0
    assert capsys.readouterr().out == "0\n"
    assert main(["compile", *common, "--emit", "count", "-o", str(tmp_path)]) == 0
    assert (tmp_path / "model.txt").read_text() == "1"
    for flags, message in (
        (["--target", "acme"], "the targets are host, .*, acme-one"),
        (["--emit", "c"], "unknown format 'c'"),
        (["--emit", "count{ops=x}"], "did you mean 'op'"),
        (["--emit", "count", "--cmake"], "cannot go with --emit"),
    ):
        assert main(["compile", *common, *flags, "-o", str(tmp_path)]) == 2
        assert re.search(message, capsys.readouterr().err)


def test_a_plugin_is_seen_in_its_block_and_thread_alone():
    seen = []
    with use_plugins(PLUGIN):
        thread = threading.Thread(target=lambda: seen.append("lower-acme" in embed.Registry.default()))
        thread.start(), thread.join()
        seen.append("lower-acme" in embed.Registry.default())
    assert [*seen, "lower-acme" in embed.Registry.default()] == [False, True, False]
    with pytest.raises(IrcError, match="not registered"):
        embed.parse_module(DOUBLES)


def test_a_name_has_one_meaning():
    with (
        use_plugins(PLUGIN, Plugin(name="rival", passes=[LowerAcme])),
        pytest.raises(IrcError, match="'rival' adds the pass 'lower-acme', which plugin 'acme' has"),
    ):
        embed.Registry.default()
    with (
        use_plugins(Plugin(name="rival", dialects=[Dialect("graph")])),
        pytest.raises(IrcError, match="the dialect 'graph', which irc itself has"),
    ):
        embed.new_context()


@pytest.mark.parametrize(
    ("source", "message"),
    [("absent_module", "ModuleNotFoundError"), ("absent.py", "FileNotFoundError"), ("json", "named PLUGIN")],
)
def test_a_plugin_that_cannot_be_loaded(source, message):
    with pytest.raises(IrcError, match=f"cannot load the plugin {source}: .*{message}"), use_plugins(source):
        pass


def test_installed_plugins_are_found_and_a_broken_one_is_left_out(tmp_path, monkeypatch):
    (info := tmp_path / "sample-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: sample\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(
        "[irc_compiler.plugins]\ngood = sample_plugin\nbad = absent_module\n"
    )
    (tmp_path / "sample_plugin.py").write_text(
        "from irc_compiler.embed import *\nPLUGIN = Plugin(name='sample')"
    )
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.warns(UserWarning, match="absent_module.*left out"):
        assert "sample" in [plugin.name for plugin in plugins._installed.__wrapped__()]
    del sys.modules["sample_plugin"]


def test_graphs_are_built_and_read_by_name():
    graph = GraphBuilder()
    x = graph.input("x", tensor_type([1, 2, 2, 1], np.int8, scale=0.5, zero_point=1))
    graph.layer = "scale"
    filters = graph.constant([[[[2]]], [[[-4]]]], tensor_type([2, 1, 1, 1], np.int8, scale=[1, 0.25], axis=0))
    y = graph.op(
        "graph.conv2d", x, filters, strides=(2, 1), type=tensor_type([1, 1, 2, 2], np.int8, scale=0.5)
    )
    result, weights = embed.tensor_info(y), embed.tensor_info(filters)
    assert (result.name, str(result)) == ("scale", "int8[1, 1, 2, 2], scale 0.5, zero point 0")
    assert (weights.scale, weights.scales, weights.axis, weights.bits) == (None, (1, 0.25), 0, 8)
    quantiser = {"scale": weights.scales, "zero_point": weights.zero_points, "axis": weights.axis}
    assert tensor_type(weights.shape, weights.dtype, **quantiser) == filters.type
    assert (embed.constant_of(filters).ravel().tolist(), embed.constant_of(y)) == ([2, -4], None)
    assert embed.properties_of(y.owner)["strides"] == (2, 1)
    model = irc.compile(graph.finish({"y": y}))
    assert model(np.int8([2, 4, 9, 9]).reshape(1, 2, 2, 1)).ravel().tolist() == [2, -1, 6, -3]


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda graph, x: graph.op("graph.conv", x, x), "did you mean 'graph.conv2d'"),
        (lambda graph, x: graph.op("graph.add", x), "does not take 1 operands"),
        (lambda graph, x: graph.op("graph.softmax", x, bet=1), "no property 'bet'"),
        (lambda graph, x: graph.op("graph.add", x, graph.constant(np.float32([1, 2]))), "do not broadcast"),
        (lambda graph, x: graph.constant([300], tensor_type([1], np.int8)), "do not fit int8"),
        (lambda graph, x: graph.op("graph.add", x, np.ones(3)), r"found ndarray; constant\(\) makes one"),
        (lambda graph, x: graph.finish([x]), "outputs by name"),
        (lambda graph, x: tensor_type([2], np.int8, scale=1, zero_point=0.5), "whole zero point"),
        (lambda graph, x: tensor_type([2], np.float16), "not a supported element type"),
        (lambda graph, x: tensor_type([2], np.int8, scale=[1, 2]), "scale"),
    ],
)
def test_the_builder_names_a_mistake(attempt, message):
    graph = GraphBuilder()
    with pytest.raises(IrcError, match=message):
        attempt(graph, graph.input("x", tensor_type([3])))
