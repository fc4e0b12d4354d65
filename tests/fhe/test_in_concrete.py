"""Exported programs give the JIT's integers in Concrete. `make test-fhe` sets that up and runs these."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

from support.fhe_programs import NAMES, NETWORKS, case, random_case
from support.needs import missing

RUNNER = Path(__file__).parents[2] / "examples/fhe/run_in_concrete.py"
pytestmark = pytest.mark.concrete


def assert_same_in_concrete(program, folder, *flags):
    (folder / "program.mlir").write_text(program.text)
    np.savez(folder / "inputs.npz", *program.inputs)
    python = os.environ.get("CONCRETE_PYTHON") or missing("CONCRETE_PYTHON is not set; run make test-fhe")
    command = [os.path.abspath(python), "-Wignore", RUNNER]
    subprocess.run([*command, "program.mlir", "inputs.npz", "outputs.npz", *flags], cwd=folder, check=True)
    for found, expected in zip(np.load(folder / "outputs.npz").values(), program.outputs, strict=True):
        np.testing.assert_array_equal(found, expected.astype(np.int64), strict=True)


@pytest.mark.parametrize("name", NAMES)
def test_simulated(name, tmp_path):
    # A simulation adds the noise too, so its chance of a wrong answer must be far below one in 500.
    assert_same_in_concrete(case(name, 500), tmp_path, "--simulate", "--error=1e-9")


@pytest.mark.parametrize("seed", range(20))
def test_random_programs_simulated(seed, tmp_path):
    program = next(filter(None, (random_case(later, 50) for later in range(seed, 1000, 20))))
    assert_same_in_concrete(program, tmp_path, "--simulate", "--error=1e-9")


@pytest.mark.parametrize("name", ["float_subgraph", "clear_weights", *NETWORKS[:2], "convolutions"])
def test_encrypted(name, tmp_path):
    assert_same_in_concrete(case(name, 3), tmp_path)
