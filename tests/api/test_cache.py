"""The disk cache of host code."""

import os

import numpy as np
import pytest

import irc_compiler as irc
from irc_compiler import ir
from irc_compiler.api import cache, entry
from irc_compiler.ir.text import print_module
from support.int8_layers import dense

X = np.arange(8, dtype=np.int8)[None]


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr(ir, "IMPORTED_AT", float("inf"))  # the source may be edited during a run
    (path := tmp_path / "model.mlir").write_text(print_module(dense((1, 8), 4)))
    return path


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "cache"


@pytest.fixture
def builds(monkeypatch):
    """Grows with each real compilation."""
    seen, lower = [], entry.lower
    monkeypatch.setattr(entry, "lower", lambda *arguments: seen.append(lower(*arguments)))
    return seen


def test_a_cached_model_is_like_the_first(path, folder, builds, tmp_path):
    first, second = irc.compile(path, cache=folder), irc.compile(path, cache=folder)
    assert len(builds) == 1
    np.testing.assert_array_equal(second(X), first(X), strict=True)
    for fact in ("inputs", "outputs", "target", "threads", "arena_bytes", "constant_bytes", "macs"):
        assert getattr(second, fact) == getattr(first, fact)
    path.unlink()
    ours, theirs = second.export(tmp_path / "second"), first.export(tmp_path / "first")
    assert [file.read_bytes() for file in ours] == [file.read_bytes() for file in theirs]


def test_model_options_and_compiler_are_in_the_key(path, folder, monkeypatch):
    irc.compile(path, cache=folder)
    irc.compile(path, cache=folder, features="none")
    path.write_text(print_module(dense((1, 8), 4, seed=1)))
    irc.compile(path, cache=folder)
    monkeypatch.setattr(cache, "_compiler_digest", lambda: "another")
    irc.compile(path, cache=folder)
    assert len(list(folder.iterdir())) == 4


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:-9], lambda b: b[:900] + b"??" + b[902:]])
def test_a_damaged_entry_is_replaced(path, folder, builds, damage):
    expected = irc.compile(path, cache=folder)(X)
    (file,) = folder.iterdir()
    file.write_bytes(damage(file.read_bytes()))
    for _ in range(2):
        np.testing.assert_array_equal(irc.compile(path, cache=folder)(X), expected)
    assert len(builds) == 2


def test_only_our_oldest_entries_are_removed(path, folder, monkeypatch):
    folder.mkdir()
    old, foreign = folder / f"{'0' * 64}.irc-code", folder / "notes.irc-code"
    for file in (old, foreign):
        file.write_bytes(bytes(100_000))
        os.utime(file, (1, 1))
    monkeypatch.setattr(cache, "MOST_BYTES", 100_001)
    irc.compile(path, cache=folder)
    assert foreign.exists() and not old.exists() and len(list(folder.iterdir())) == 2


def test_an_unwritable_folder_is_no_error(path):
    assert irc.compile(path, cache=path / "below a file")(X).shape == (1, 4)


def test_what_is_not_stored(path, folder, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(folder))
    irc.compile(path, cache=False)
    irc.compile(path, show_mlir=True)
    irc.compile(path, target="c")
    monkeypatch.setattr(ir, "IMPORTED_AT", 0)  # as if the source had been edited since
    irc.compile(path)
    assert not folder.exists()
    (split := tmp_path / "split.onnx").write_bytes(b"\x0a\x08location\x12\x05w.bin")
    assert cache.CacheEntry.of(split, (), folder) is None


def test_a_hit_gives_the_same_warnings(tmp_path):
    source = tmp_path / "floats.mlir"
    source.write_text(
        "func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> { func.return %x : tensor<2xf32> }"
    )
    for _ in range(2):
        with pytest.warns(UserWarning, match="stay floats"):
            irc.compile(source, quantized_io=True, cache=tmp_path / "cache")
        assert len(list((tmp_path / "cache").iterdir())) == 1
