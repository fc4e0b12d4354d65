"""Run with `lit lit_tests`. RUN lines may use `irc-opt`, `irc`, `filecheck`, `not` and `%python`."""

import os
import sys
import sysconfig
from pathlib import Path

import lit.formats

config = globals()["config"]  # lit puts it there before it runs this file
tests = Path(__file__).resolve().parent

config.name = "irc"
config.suffixes = [".mlir"]
config.excludes = ["Inputs"]
config.test_format = lit.formats.ShTest()  # lit's own shell, which has `not` built in
config.test_source_root = str(tests)
config.test_exec_root = str(tests.parent / "build" / "lit")
config.substitutions.append(("%python", f'"{sys.executable}"'))

# The tools are found beside the interpreter, so its environment need not be activated.
folders = [str(Path(sys.executable).parent), sysconfig.get_path("scripts"), config.environment["PATH"]]
config.environment["PATH"] = os.pathsep.join(folders)
