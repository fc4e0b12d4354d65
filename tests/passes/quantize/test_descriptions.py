"""Capability descriptions, in Python and as files."""

import re

import pytest

import irc_compiler as irc
from irc_compiler.passes.quantize.capabilities.files import BUILT_IN, to_toml

CHIP = """\
version = 1
name = "chip"
activations = { method = "symmetric" }
chains = [["Conv", "ReLU"]]

[[sets]]
name = "Conv"
ops = ["conv2d"]
weights = { method = "symmetric", bits = [8, 4], per_channel = true }

[[sets]]
name = "ReLU"
ops = [{ op = "clamp", where = { min = 0 } }]
"""


def load(tmp_path, data):
    (path := tmp_path / "chip.toml").write_bytes(data.encode() if isinstance(data, str) else data)
    return irc.load_capabilities(path)


@pytest.mark.parametrize("name", BUILT_IN)
def test_built_in_descriptions_survive_writing(tmp_path, name):
    assert load(tmp_path, to_toml(irc.load_capabilities(name))) == irc.load_capabilities(name)


def test_python_and_files_as_people_save_them_agree(tmp_path):
    in_python = irc.Capabilities(
        name="chip",
        activations={"method": "symmetric"},
        chains=[["Conv", "ReLU"]],
        sets=[
            {
                "name": "Conv",
                "ops": "conv2d",
                "weights": {"method": "symmetric", "bits": [8, 4], "per_channel": True},
            },
            {"name": "ReLU", "ops": {"op": "clamp", "where": {"min": 0}}},
        ],
    )
    for data in (CHIP, CHIP.replace("\n", "\r\n").encode("utf-8-sig")):
        assert load(tmp_path, data) == in_python
    with pytest.raises(irc.IrcError, match="saved as UTF-8"):
        load(tmp_path, CHIP.encode("utf-16"))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("version = 1", "", "version: expected 1, found none"),
        ("version = 1", "version = 2", "version: expected 1, found 2"),
        ("[8, 4]", "[8, 9]", "sets[0].weights[0].bits[1]: "),
        ("per_channel", "perchannel", "sets[0].weights[0].perchannel: unknown key"),
        ("= true", '= "no"', "sets[0].weights[0].per_channel: "),
        ('"conv2d"', '"conv2"', "sets[0].ops[0]: unknown op 'conv2'; did you mean 'conv2d'?"),
        ("min = 0", "minimum = 0", "sets[1].ops[0]: unknown property of clamp 'minimum'"),
        ('"ReLU"]]', '"Relu6"]]', "chains[0]: unknown set 'Relu6'"),
        ('name = "ReLU"', 'name = "Conv"', "sets[1].name: 'Conv' is used twice"),
        ('{ method = "symmetric" }', '{ method = "table" }', "activations: expected"),
        ("[[sets]]", "[[sets]", "line 6"),
    ],
)
def test_errors_name_the_key(tmp_path, old, new, message):
    with pytest.raises(irc.IrcError, match=f"chip.toml: .*{re.escape(message)}"):
        load(tmp_path, CHIP.replace(old, new, 1))


def test_unary_stands_for_every_function_of_one_number(tmp_path):
    chip = load(tmp_path, CHIP + '[[sets]]\nname = "Tables"\nops = "unary"\n')
    found = {
        name: chip.set_named(name) for name in ("tanh", "cbrt", "leaky_relu", "add", "softmax", "absent")
    }
    assert [name for name, group in found.items() if group] == ["tanh", "cbrt", "leaky_relu"]
