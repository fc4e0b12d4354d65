"""Installs the committed project as a new user would, and checks that it works away from the checkout.

    python tools/check_install.py python3.11 python3.12 python3.13

A fresh clone, without symbolic links as on Windows, gives a wheel, an sdist and a git URL. For each Python,
each of them goes into an environment of its own with no extras, and compiles and runs a .tflite file on the
host and on an emulated Cortex-M4. With --lowest, each dependency but torch is held to its lower bound,
and the tests that lean most on the dependencies run too.
It needs git, a package index, arm-none-eabi-gcc and qemu-system-arm.
"""

import argparse
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SOURCES = ("wheel", "sdist", "git")
TESTS_AT_LOWEST = (
    "tests/passes/quantize",
    "tests/frontends/numpy",
    "tests/frontends/onnx/test_onnx_errors.py",
    "tests/frontends/onnx/test_onnx_models.py",
    "tests/frontends/onnx/test_onnx_quantized.py",
    "tests/report/test_report_command.py",
    "tests/ir/test_array_files.py",
    "tests/api/test_cache.py",
    "tests/cli/test_command_line.py",
)

# A padded 3x3 convolution and a pool. The scales make requantising exact, so NumPy can give the answer.
MAKE_MODEL = """
import runpy, sys
from pathlib import Path
import numpy as np

rng = np.random.default_rng(0)
picture = rng.integers(-4, 5, (1, 8, 8, 4), np.int8)
weights, bias = rng.integers(-3, 4, (8, 3, 3, 4), np.int8), rng.integers(-9, 10, 8, np.int32)
windows = np.lib.stride_tricks.sliding_window_view(np.pad(picture[0], [(1, 1), (1, 1), (0, 0)]), (3, 3, 4))
sums = np.einsum("hwijc,oijc->hwo", windows[:, :, 0].astype(int), weights.astype(int)) + bias
expected = sums.clip(-128, 127).reshape(1, 4, 2, 4, 2, 8).max(axis=(2, 4))

writer = runpy.run_path(sys.argv[1])["ModelWriter"]()
x = writer.input(picture.shape, scale=0.5)
operands = [x, writer.constant(weights, scale=0.25), writer.constant(bias, scale=0.125)]
y = writer.tensor((1, 8, 8, 8), scale=0.125)
writer.op("CONV_2D", operands, y, padding="SAME", stride_h=1, stride_w=1)
window = dict(padding="VALID", stride_h=2, stride_w=2, filter_height=2, filter_width=2)
z = writer.op("MAX_POOL_2D", [y], writer.like(y, expected.shape), **window)
Path("model.tflite").write_bytes(writer.finish([z]))
np.save("x.npy", picture)
print(expected.tolist())
"""
CALL_LIBRARY = """
import irc_compiler as irc, numpy as np
print(irc.compile("model.tflite", cache=False)(np.load("x.npy")).tolist())
"""


def call(*words: str | Path, folder: Path, status: int = 0, **variables: str) -> str:
    """Its standard output, or standard error if it is meant to fail."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | variables
    command = [str(word) for word in words]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    complaint = f"status {done.returncode} from {shlex.join(command)}\n{done.stdout}{done.stderr}"
    require(done.returncode == status, complaint)
    return done.stderr if status else done.stdout


def require(holds: object, complaint: str) -> None:
    if not holds:
        sys.exit(f"check_install: {complaint}")


def build_sources(scratch: Path) -> dict[str, str]:
    """What to give `pip install`, for each way of getting the project."""
    call("git", "clone", "-q", "-c", "core.symlinks=false", ROOT, "clone", folder=scratch)
    call(sys.executable, "-m", "venv", "builder", folder=scratch)
    python = scratch / "builder/bin/python"
    call(python, "-m", "pip", "install", "-q", "build", folder=scratch)
    call(python, "-m", "build", "--sdist", "--wheel", "--outdir", "dist", "clone", folder=scratch)
    (wheel,), (sdist,) = (scratch.glob(f"dist/*{suffix}") for suffix in (".whl", ".tar.gz"))
    return {"wheel": str(wheel), "sdist": str(sdist), "git": f"git+{(scratch / 'clone').as_uri()}"}


def lowest_versions(project: Path) -> dict[str, list[str]]:
    """Requirements such as `numpy==2` for `numpy>=2`, for the base install and for the onnx extra."""
    settings = tomllib.loads((project / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    groups = {"base": settings["dependencies"], "onnx": settings["optional-dependencies"]["onnx"]}
    return {name: [re.sub(r">=([^,]+).*", r"==\1", line) for line in lines] for name, lines in groups.items()}


def check_tests_at_lowest(python: Path, clone: Path) -> None:
    pins = lowest_versions(clone)
    # The pins are repeated, or pip could upgrade a dependency to suit a test tool.
    packages = [*pins["base"], *pins["onnx"], "pytest", "onnxruntime"]
    call(python, "-m", "pip", "install", "-q", *packages, folder=clone)
    call(python, "-m", "pytest", "-q", "--tb=short", *TESTS_AT_LOWEST, folder=clone)


def check_use(programs: Path, folder: Path, clone: Path) -> None:
    python, irc = programs / "python", programs / "irc"
    expected = json.loads(
        call(python, "-c", MAKE_MODEL, clone / "tests/support/tflite_writer.py", folder=folder)
    )
    for target, file in (("host", "model.o"), ("cortex-m4", "model.c")):
        call(irc, "compile", "model.tflite", "--target", target, "-o", target, folder=folder)
        require((folder / target / file).exists(), f"no {file} was written for {target}")
        ran = call(irc, "run", "model.tflite", "--target", target, "--input=x.npy", "--json", folder=folder)
        require(json.loads(ran)["outputs"][0]["values"] == expected, f"the result on {target} is wrong")
    # These read templates, which a wheel could lack.
    call(irc, "compile", "model.tflite", "--target=c", "-o", "c", "--cmake", "--self-test", folder=folder)
    call(irc, "report", "model.tflite", "--target=cortex-m4", "-o", "report.html", folder=folder)
    require("<svg" in (folder / "report.html").read_text(encoding="utf-8"), "the report has no picture")
    require(json.loads(call(python, "-c", CALL_LIBRARY, folder=folder)) == expected, "irc.compile is wrong")
    require("graph.conv2d" in call(programs / "irc-opt", "model.tflite", folder=folder), "irc-opt is wrong")


def check_advice(programs: Path, folder: Path) -> None:
    """Whatever is missing must be named with the command that installs it."""
    irc, pip = programs / "irc", shlex.join([str(programs / "python"), "-m", "pip", "install"])
    for name in ("model.onnx", "model.pt2"):
        (folder / name).write_bytes(b"never read")
    for words, advice in (
        (["run", "model.onnx"], f"{pip} 'onnx>="),
        (["run", "model.pt2"], f"{pip} 'torch>="),
        (["verify", "model.tflite"], f"{pip} --pre tflite-micro"),
        (["run", "model.tflite", "--target=cortex-m4"], "apt install gcc-arm-none-eabi"),
    ):
        message = call(irc, *words, folder=folder, status=1, PATH=str(programs))
        require(advice in message, f"irc {shlex.join(words)} should advise `{advice}`, but said: {message}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("pythons", nargs="*", default=[sys.executable], metavar="PYTHON")
    parser.add_argument("--source", choices=SOURCES, action="append", help="only this one; may be repeated")
    parser.add_argument("--lowest", action="store_true", help="hold the dependencies to their lower bounds")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="irc-install-") as name:
        scratch = Path(name)
        sources = build_sources(scratch)
        pins = lowest_versions(scratch / "clone")["base"] if arguments.lowest else []
        for python in arguments.pythons:
            python = os.path.abspath(python) if os.sep in python else python
            version = call(python, "--version", folder=scratch).strip()
            for source in arguments.source or SOURCES:
                started = time.monotonic()
                with tempfile.TemporaryDirectory(dir=scratch) as home:
                    folder, programs = Path(home), Path(home, "venv/bin")
                    call(python, "-m", "venv", "venv", folder=folder)
                    wanted = [sources[source], *pins]
                    call(programs / "python", "-m", "pip", "install", "-q", *wanted, folder=folder)
                    check_use(programs, folder, scratch / "clone")
                    check_advice(programs, folder)
                    if arguments.lowest:
                        check_tests_at_lowest(programs / "python", scratch / "clone")
                print(f"{version}, from {source}: passed in {time.monotonic() - started:.0f} s", flush=True)


if __name__ == "__main__":
    main()
