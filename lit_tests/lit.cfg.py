"""Run with `lit lit_tests`. RUN lines may use `irc-opt`, `irc`, `xdsl-opt`, `filecheck`, `not` and `%python`.

A test with `REQUIRES: mlir-opt` may use `%mlir-opt`.
"""

import os
import shutil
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

if "PYTHONPATH" in os.environ:  # as for a second checkout that shares an environment
    config.environment["PYTHONPATH"] = os.environ["PYTHONPATH"]

# What the tests write is remembered beside it, not in the user's records.
config.environment["XDG_STATE_HOME"] = config.test_exec_root

# With IRC_REQUIRE_ALL=1 a test that needs a missing tool runs and fails, so that a full run hides nothing.
mlir_opt = shutil.which("mlir-opt-19") or shutil.which("mlir-opt")
if mlir_opt or os.environ.get("IRC_REQUIRE_ALL") == "1":
    config.available_features.add("mlir-opt")
config.substitutions.append(("%mlir-opt", f'"{mlir_opt or "mlir-opt"}" --allow-unregistered-dialect'))
