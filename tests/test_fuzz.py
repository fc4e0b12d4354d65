"""A short seeded run of the fuzzer, in a process of its own since it limits memory and may crash."""

import re
import subprocess
import sys
from pathlib import Path

from support.needs import need_module

FUZZ = Path(__file__).parents[1] / "tools/fuzz.py"


def test_damaged_files_load_or_are_refused():
    need_module("onnx"), need_module("torch")
    command = [sys.executable, FUZZ, "--cases", "30", "--variety", "2", "--compile-share", "0.05"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert len(re.findall(r"30 cases,.* loaded,.* refused", done.stdout)) == 7, done.stdout
