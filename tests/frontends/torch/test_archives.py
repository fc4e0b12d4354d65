""".pt2 files: they give what the module gives, and they are only ever data."""

import io
import json
import zipfile
from pathlib import Path

import pytest

from irc_compiler.cli.main import main
from irc_compiler.frontends import load
from irc_compiler.frontends.common.options import ReadOptions
from irc_compiler.frontends.torch import import_module
from irc_compiler.ir.support.errors import IrcError
from irc_compiler.ir.text import print_module
from support.torch_checks import Calling, assert_agrees, normal, torch

# isort: split
# These need torch, without which the import above skips the file.
from irc_compiler.frontends.torch.parameters import import_program
from irc_compiler.frontends.torch.program import Graph, Input, Program, Ref, Step

nn, Dim = torch.nn, torch.export.Dim
GRAPH, WEIGHTS = "models/model.json", "data/weights/model_weights_config.json"


class Mixed(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Conv1d(2, 4, 3), nn.BatchNorm1d(4), nn.ReLU(inplace=True))
        self.turned = nn.Parameter(normal(3, 4).t())
        self.register_buffer("shift", normal(3), persistent=False)

    def forward(self, signal, Bias, gain=2):
        y = self.body(signal).max(-1).values @ self.turned + self.shift * gain
        with torch.no_grad():
            y = y + Bias.sum(0) * torch.tensor([1.0, 2.0, 3.0])
        y = y.masked_fill(y > 50, float("-inf"))
        return {"parts": y.unbind(1), "flat": y.view(signal.shape[0] * 3), "best": y.topk(2).indices}


def inputs_for(batch, length=6):
    return normal(batch, 2, length), normal(2 * batch, 3)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    model, path, batch = Mixed().eval(), tmp_path_factory.mktemp("pt2") / "mixed.pt2", Dim("batch", max=8)
    shapes = [{0: batch}, {0: 2 * batch}, None]
    exported = torch.export.export(model, (*inputs_for(2), 2), dynamic_shapes=shapes)
    torch.export.save(exported, path)
    return model, exported, path


def rewritten(path, destination, edits):
    """A copy of the archive. Each edit changes an entry's JSON in place, or is the entry's new bytes."""
    with zipfile.ZipFile(path) as source, zipfile.ZipFile(destination, "w") as copy:
        for name in source.namelist():
            data = edits.get(name.partition("/")[2], source.read(name))
            if callable(data):
                data(tree := json.loads(source.read(name)))
                data = json.dumps(tree)
            copy.writestr(name, data)
    return destination


def test_a_file_gives_the_same_graph_as_its_program(saved):
    model, exported, path = saved
    module = assert_agrees(model, *inputs_for(2), module=load(path))
    assert print_module(module) == print_module(import_module(exported))


@pytest.mark.parametrize(("shapes", "batch"), [({"signal": (1, 2, 6)}, 1), ({"Bias": (10, 3)}, 5)])
def test_one_shape_fixes_a_symbol_everywhere(saved, shapes, batch):
    model, _, path = saved
    assert_agrees(model, *inputs_for(batch), module=load(path, ReadOptions(shapes)))


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ({"signal": (9, 2, 6)}, r"within 1\.\.8"),
        ({"signal": (2, 2, 7)}, r"cannot be \[2, 2, 7\]"),
        ({"signal": (2,)}, r"cannot be \[2\]"),
        ({"Bias": (5, 3)}, r"cannot be \[5, 3\]"),
        ({"signal": (2, 2, 6), "Bias": (6, 3)}, "the same in every input"),
        ({"x": (2,)}, "it has signal, Bias"),
    ],
)
def test_shapes_that_the_export_does_not_cover(saved, shapes, message):
    with pytest.raises(IrcError, match=message):
        load(saved[2], ReadOptions(shapes))


def test_a_branch_on_a_size_is_held_to(tmp_path):
    class Parity(nn.Module):
        def forward(self, x):
            return x + 1 if x.shape[0] % 2 == 0 else x - 1

    path = tmp_path / "parity.pt2"
    torch.export.save(torch.export.export(Parity(), (normal(4),), dynamic_shapes=[{0: Dim.AUTO}]), path)
    assert_agrees(Parity(), normal(6), module=load(path, ReadOptions({"x": (6,)})))
    with pytest.raises(IrcError, match=r"holds only where|cannot be"):
        load(path, ReadOptions({"x": (5,)}))


def test_a_refusal_names_the_file_the_layer_and_the_line(tmp_path):
    model = nn.Sequential(Calling(torch.linalg.matrix_exp))
    torch.export.save(torch.export.export(model, (normal(2, 2),)), tmp_path / "m.pt2")
    with pytest.raises(IrcError, match=r"(?s)m\.pt2: .*matrix_exp is not.*layer '0', at .*torch_checks.py"):
        load(tmp_path / "m.pt2")


class Touches:
    """Unpickling it creates a file."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def pickled(value):
    torch.save(value, buffer := io.BytesIO())
    return buffer.getvalue()


def with_pickled_weight(path, destination, value):
    def mark(tree):
        tree["config"]["turned"].update(use_pickle=True)

    with zipfile.ZipFile(path) as archive:
        entry = json.loads(archive.read(f"{path.stem}/{WEIGHTS}"))["config"]["turned"]["path_name"]
    return rewritten(path, destination, {WEIGHTS: mark, f"data/weights/{entry}": pickled(value)})


def test_only_plain_tensors_are_unpickled(saved, tmp_path):
    (model, _, path), marker, copy = saved, tmp_path / "ran", tmp_path / "copy.pt2"
    assert_agrees(model, *inputs_for(2), module=load(with_pickled_weight(path, copy, model.turned)))
    with pytest.raises(IrcError, match="turned is a pickled object other than a plain tensor"):
        load(with_pickled_weight(path, copy, Touches(marker)))
    assert main(["verify", str(copy)]) == 1
    load(rewritten(path, copy, {"data/sample_inputs/model.pt": pickled(Touches(marker))}))
    assert main(["verify", str(copy), "--runs", "1"]) == 0
    assert not marker.exists()


def test_text_in_the_graph_is_never_run(saved, tmp_path):
    marker = tmp_path / "ran"
    code = f"open({str(marker)!r}, 'w')"

    def as_size(tree):
        tree["graph_module"]["graph"]["tensor_values"]["signal"]["sizes"][0]["as_expr"]["expr_str"] = code

    def as_guard(tree):
        tree["guards_code"] = [f"{code}.size()"]

    def as_target(target):
        name = {"name": "filename", "arg": {"as_string": str(marker)}, "kind": 1}
        return lambda tree: tree["graph_module"]["graph"]["nodes"][0].update(target=target, inputs=[name])

    for edit in (as_size, as_guard, *map(as_target, ("builtins.open", "torch.ops.aten.from_file.default"))):
        with pytest.raises(IrcError, match=r"cannot work out|is not supported"):
            load(rewritten(saved[2], tmp_path / "copy.pt2", {GRAPH: edit}), ReadOptions({"Bias": (6, 3)}))
    assert not marker.exists()


def stretch_a_weight(tree):
    tree["config"]["turned"]["tensor_meta"].update(sizes=[{"as_int": 10**6}] * 2, strides=[{"as_int": 0}] * 2)


@pytest.mark.parametrize(
    ("edits", "message"),
    [
        ({GRAPH: b"{"}, "malformed"),
        ({GRAPH: lambda tree: tree.pop("graph_module")}, "malformed"),
        ({GRAPH: lambda tree: tree["schema_version"].update(major=99)}, "version 99"),
        ({GRAPH: lambda tree: tree["graph_module"]["graph"]["nodes"].reverse()}, "before its definition"),
        ({WEIGHTS: lambda tree: tree["config"].pop("turned")}, "lacks the tensor turned"),
        ({"data/weights/weight_0": b"1234"}, "malformed"),
        ({WEIGHTS: stretch_a_weight}, "over the limit"),
    ],
)
def test_damaged_archives(saved, tmp_path, edits, message):
    with pytest.raises(IrcError, match=message):
        load(rewritten(saved[2], tmp_path / "copy.pt2", edits))


@pytest.mark.parametrize(
    ("shape", "target", "args", "message"),
    [
        ((2,), "repeat.default", [Ref("w"), [10**6, 10**6]], "bytes is over the limit"),
        ((2,), "expand.default", [Ref("w"), [10**6, 10**6]], "bytes is over the limit"),
        ((10**7,), "unbind.int", [Ref("x")], "pieces are over"),
        ((10**7,), "split.Tensor", [Ref("x"), 2], "pieces are over"),
        ((2,), "tensor_split.sections", [Ref("w"), 10**9], "pieces are over"),
        ((1, 1, 2, 2), "upsample_bilinear2d.default", [Ref("x"), [2, 10**6], False], "a resized axis"),
        ((1, 1, 1, 50_000), "upsample_bicubic2d.default", [Ref("x"), [1, 2], False], "bytes of filter"),
        ((10**6, 1, 1), "gru.input", [Ref("x"), Ref("x"), [], False, 1, 0.0, False, False, False], "1 rows"),
        (
            (10**6, 1, 1),
            "gru.input",
            [Ref("x"), Ref("w"), [], False, 1, 0.0, False, False, False],
            "time steps",
        ),
    ],
)
def test_sizes_are_refused_before_torch_works_on_them(shape, target, args, message):
    graph = Graph(["x", "w"], [Step("y", f"aten.{target}", args, {}, Ref("y"))], [Ref("y")])
    inputs = [Input("x", Ref("x"), torch.float32, shape, {})]
    with pytest.raises(IrcError, match=message):
        import_program(Program(graph, inputs, {"w": torch.ones(1)}, [("y", Ref("y"))]), {})


def test_other_files(saved, tmp_path):
    path = tmp_path / "other.pt2"
    for data, message in [(saved[2].read_bytes()[:500], "damaged"), (pickled({}), "torch.export.save")]:
        path.write_bytes(data)
        with pytest.raises(IrcError, match=message):
            load(path)
