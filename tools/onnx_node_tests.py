"""Runs the `onnx` package's node tests through the whole compiler: `python tools/onnx_node_tests.py host`."""

import argparse
import sys
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from irc_compiler.backends.runner import run_c
from irc_compiler.ir.support.errors import IrcError
from support.backends import STRICT, lower, run_jit
from support.onnx_cases import assert_case_outputs, import_case, is_unattainable, node_cases


def outcome(case, target):
    try:
        imported = import_case(case)
    except IrcError:
        return "refused"
    if is_unattainable(case):
        return "unattainable"
    try:
        program = lower(imported.module, target)
        if target == "host":
            found = run_jit(program, imported.inputs)
        else:
            found = run_c(program, [imported.inputs], flags=[*STRICT, "-O1"]).outputs[0]
        assert_case_outputs(case, found)
    except Exception as error:  # one fault must not hide the others
        print(f"{case.name}: {type(error).__name__}: {' '.join(str(error).split())[:300]}", flush=True)
        return "failed"
    return "passed"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target")
    parser.add_argument("--only", default="", help="a part of the cases' names")
    arguments = parser.parse_args()
    counts = Counter(outcome(case, arguments.target) for case in node_cases() if arguments.only in case.name)
    print(", ".join(f"{count} {name}" for name, count in sorted(counts.items())))
    return bool(counts["failed"])


if __name__ == "__main__":
    sys.exit(main())
