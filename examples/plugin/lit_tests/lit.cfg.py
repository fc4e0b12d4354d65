"""Run with `lit lit_tests`, with `curves-opt` and `filecheck` on PATH."""

import os
from pathlib import Path

import lit.formats

config = globals()["config"]  # lit puts it there before it runs this file
tests = Path(__file__).resolve().parent

config.name = "irc-curves"
config.suffixes = [".mlir"]
config.test_format = lit.formats.ShTest()
config.test_source_root = str(tests)
config.test_exec_root = str(tests.parent / "build" / "lit")
config.environment["PYTHONPATH"] = os.environ.get("PYTHONPATH", "")  # for `pip install --target`
