"""What a release offered still works, and what it stored still opens. Stored files are never rewritten."""

from pathlib import Path

import numpy as np
import pytest

import irc_compiler as irc
from support.needs import need_tool
from support.public_interface import RECORD, promises

VERSION_1 = Path(__file__).parent / "released" / "version-1"


@pytest.fixture(scope="module")
def recorded():
    return dict(np.load(VERSION_1 / "answers.npz"))


def test_no_public_name_has_gone():
    def pairs(entries):
        return {(name, word) for name, words in entries for word in ["", *words]}

    lines = (line.split() for line in RECORD.read_text().splitlines())
    assert pairs((name, words) for name, *words in lines) - pairs(promises()) == set()


@pytest.mark.parametrize(("file", "target"), [("graph.mlir", "host"), ("loops.mlir", "c")])
def test_ir_text(file, target, recorded):
    if target == "c":
        need_tool("cc")
    found = irc.compile(VERSION_1 / file, target=target)(recorded["x"])
    np.testing.assert_array_equal(found, recorded["y"])


def test_trained_state(recorded):
    trainer = irc.compile_trainer(VERSION_1 / "graph.mlir", "bias:2,weights:-1")
    trainer.state = (VERSION_1 / "trained.state").read_bytes()
    np.testing.assert_array_equal(trainer.predict(recorded["x"]), recorded["trained_y"])
    assert not np.array_equal(recorded["trained_y"], recorded["y"])


def test_capability_file():
    chip = irc.load_capabilities(VERSION_1 / "capabilities.toml")
    assert chip.fuses(chip.set_named("conv2d"), chip.set_named("silu"))
    assert [quantizer.bits for quantizer in chip.set_named("dense").weights] == [(8,), (4, 2)]
