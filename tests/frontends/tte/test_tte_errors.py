"""Parameter files, and what bad input is told."""

import copy
import json
import os
import pickle
from collections import OrderedDict

import numpy as np
import pytest

from irc_compiler.frontends import load
from irc_compiler.frontends.common.options import ReadOptions
from irc_compiler.frontends.tte import read_training_graph
from irc_compiler.frontends.tte.parameters import read_parameters
from irc_compiler.ir.support.errors import IrcError
from support.training_graphs import GraphWriter


@pytest.fixture
def g():
    g = GraphWriter()
    x, label = g.feed("input", g.bytes(1, 2, 1, 1)), g.feed("label", g.floats(1, 3))
    y = g.cast(g.reshape(g.truncate(g.int8_convolution("0", x, (3, 2, 1, 1))[0]), 0, 0))
    g.result("fwd@output", g.node("nn.cross_entropy_with_logits", [y, label], np.float32(0)))
    g.result("0_bias", g.node("sum", [label], label.value[0], axis=[1], exclude=1))
    return g


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_pickles_of_every_protocol(protocol, tmp_path):
    block = np.arange(24, dtype=np.int8).reshape(2, 3, 4)
    given = OrderedDict(
        a=block, b=block.T, c=block.astype(">f4"), d=np.float32(2), e=[1, 2], f=block.swapaxes(0, 1)
    )
    (tmp_path / "p").write_bytes(pickle.dumps(given, protocol))
    found = read_parameters(tmp_path / "p")
    assert list(found) == [f"v{name}" for name in given]
    assert all(map(np.array_equal, found.values(), given.values()))


def test_a_pickle_runs_no_code(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    for value, message in (
        (MakesFolder(), "mkdir; only NumPy arrays"),
        (np.array([None]), "array of object"),
    ):
        (tmp_path / "p").write_bytes(pickle.dumps({"w": value}))
        with pytest.raises(IrcError, match=message):
            read_parameters(tmp_path / "p")
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    "data", [b"", b"PK\3\4", b"text", pickle.dumps([1]), pickle.dumps({"w": np.ones(9)})[:-9]]
)
def test_damaged_parameters(data, tmp_path):
    (tmp_path / "p").write_bytes(data)
    with pytest.raises(IrcError, match="cannot read parameters from"):
        read_parameters(tmp_path / "p")


def test_a_small_pickle_cannot_ask_for_much_memory(tmp_path):
    doubled, circular = [0], []
    for _ in range(50):
        doubled = [doubled, doubled]
    circular += [circular, circular]
    for data, message in (
        (b"}r\0\0\0\x40.", "memo index"),
        (b"\x8e" + (1 << 40).to_bytes(8, "little"), "expected 1099511627776 bytes"),
        (pickle.dumps({"w": doubled}), "repeats its parts"),
        (pickle.dumps({"w": circular}), "repeats its parts"),
    ):
        (tmp_path / "p").write_bytes(data)
        with pytest.raises(IrcError, match=message):
            read_parameters(tmp_path / "p")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[{", "not valid JSON"),
        ("{}", "list of nodes"),
        ("[]", "no results"),
        ("[{}]", "node 0: 'name' is missing"),
    ],
)
def test_malformed_graphs(text, message, tmp_path):
    (tmp_path / "graph.json").write_text(text)
    with pytest.raises(IrcError, match=f"graph.json: .*{message}"):
        load(tmp_path / "graph.json")


def test_missing_files_and_entries(g, tmp_path):
    graph, params, _ = g.write(tmp_path)
    with pytest.raises(IrcError, match="give --params"):
        load(graph)
    with pytest.raises(IrcError, match="give --scales"):
        load(graph, ReadOptions(params=params, train=True))
    del g.scales["0_y_scale"]
    with pytest.raises(IrcError, match="the scales lack 'v0_y_scale'"):
        g.read(tmp_path, train=True)
    g.parameters["0_weight"] = g.parameters["0_weight"].swapaxes(0, 1)
    with pytest.raises(IrcError, match=r"'v0_weight' must have the shape \[3, 2, 1, 1\]"):
        g.read(tmp_path)
    del g.parameters["0_bias"], g.parameters["0_scale"]
    with pytest.raises(IrcError, match="lacks the parameters 'v0_bias', 'v0_scale'"):
        g.read(tmp_path)


def test_unsupported_operators_are_named_together(g, tmp_path):
    g.nodes[1]["type"], g.nodes[-1]["type"] = "nn.pad", "argsort"
    with pytest.raises(
        IrcError, match=r"2 layers .*\n  nn.pad is not supported .*\n  argsort is not supported"
    ):
        g.read(tmp_path)


def places(entry, path=()):
    for key, value in entry.items() if isinstance(entry, dict) else enumerate(entry):
        yield (*path, key)
        if isinstance(value, dict | list) and key != "shape":
            yield from places(value, (*path, key))


@pytest.mark.sweep
@pytest.mark.parametrize("wrong", [None, "x", [], [0], [-7, 2]])
def test_a_wrong_field_never_gives_a_traceback(g, wrong, tmp_path):
    files, sound, refused = g.write(tmp_path), json.loads(json.dumps(g.nodes)), 0
    for *path, last in places(sound):
        entry = nodes = copy.deepcopy(sound)
        for key in path:
            entry = entry[key]
        entry[last] = wrong
        files[0].write_text(json.dumps(nodes))
        try:
            read_training_graph(*files, train=True)
        except IrcError:
            refused += 1
    assert refused > 50
