import importlib
import sys

import pytest
from xdsl.transforms import get_all_passes

from irc_compiler.ir.text import parse_module, print_module
from irc_compiler.passes.manager import PassManager, PipelineError, Registry
from irc_compiler.passes.manager.listing import list_passes


def test_discovery_imports_a_pass_only_when_it_is_used(tmp_path, monkeypatch):
    for path, text in {
        "__init__.py": "",
        "helpers/__init__.py": "",
        "tidy/__init__.py": "PASSES = {'sweep': 'sweep:Sweep'}",
        "tidy/sweep.py": "class Sweep: name = 'sweep'",
    }.items():
        file = tmp_path / "outside_passes" / path
        file.parent.mkdir(exist_ok=True)
        file.write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    registry = Registry()
    registry.discover(importlib.import_module("outside_passes"))
    assert list(registry) == ["sweep"]
    assert "outside_passes.tidy.sweep" not in sys.modules
    assert registry["sweep"].name == "sweep"


def test_registries_share_nothing(registry):
    Registry.default().register(registry["mark"])
    assert "mark" not in Registry.default()
    with pytest.raises(PipelineError, match="unknown pass"):
        PassManager.parse("mark", Registry())


def test_a_name_is_registered_once(registry):
    with pytest.raises(ValueError, match="'mark' is already registered"):
        registry.register(registry["mark"])


def test_xdsl_passes_run(program):
    module = parse_module(program)
    PassManager.parse("canonicalize,dce", Registry(get_all_passes())).run(module)
    assert "arith.constant 2" in print_module(module)


def test_each_own_pass_has_its_table_name_and_a_description():
    registry = Registry.default()
    assert list(registry)
    for name in registry:
        assert registry[name].name == name
        assert not registry[name].__doc__.startswith(f"{registry[name].__name__}(")


def test_listing(registry):
    listing = " ".join(list_passes(registry).split())
    assert listing.startswith("Named pipelines: everything Mark the module around another pipeline.")
    assert (
        "mark Append text to the module's trace. text=<str> what to append (default: m) tune fast" in listing
    )
    assert "invalid-ir> (required)" in listing
    assert "budget=<int|none> (default: 64) sizes=<int,...> (default: {1})" in listing
    assert "func.func(...): mark-function" in listing
