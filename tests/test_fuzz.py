"""A short seeded run of the fuzzer, in a process of its own since it limits memory and may crash."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from irc_compiler import frontends
from irc_compiler.ir.core.function import main_function
from support import fuzz_seeds
from support.needs import need_module

FUZZ = Path(__file__).parents[1] / "tools/fuzz.py"


def test_the_seeds_are_sound(tmp_path):
    """Or every case made from one would be refused for the same reason, and try nothing."""
    need_module("onnx")
    for suffix, seeds in (("onnx", fuzz_seeds.onnx_files()), ("tflite", fuzz_seeds.every_tflite_file(4))):
        for data in seeds:
            (path := tmp_path / f"seed.{suffix}").write_bytes(data)
            assert main_function(frontends.load(path)).args


@pytest.mark.slow
def test_damaged_files_load_or_are_refused():
    need_module("onnx"), need_module("torch")
    command = [sys.executable, FUZZ, "--cases", "20", "--variety", "1", "--compile-share", "0.05"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert len(re.findall(r"20 cases,.* refused", done.stdout)) == 13, done.stdout
    assert done.stdout.count(" loaded") >= 10 and " ran" in done.stdout, done.stdout
