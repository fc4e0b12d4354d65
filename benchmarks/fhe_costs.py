"""What two-layer networks cost under encryption. Its argument is a Python that has concrete-python."""

import argparse
import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import torch
from torch import nn

import irc_compiler as irc

RUNNER = Path(__file__).resolve().parents[1] / "examples/fhe/run_in_concrete.py"
NETWORKS = [(4, 4, 2), (6, 4, 2), (16, 8, 2), (6, 4, 3)]
"""Inputs, hidden units and bits. Each has two outputs."""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", type=Path)
    python = parser.parse_args().python.absolute()
    for inputs, hidden, bits in NETWORKS:
        torch.manual_seed(1)
        network = nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, 2))
        samples = torch.randn(64, inputs)
        quantized = irc.compile_torch_model(network, samples, n_bits=bits)
        x = quantized.quantize_input(samples[:3])
        with tempfile.TemporaryDirectory() as folder:
            text = quantized.to_fhe(Path(folder, "network.mlir"))
            print(f"{inputs}-{hidden}-2 at {bits} bits;", re.search("table look-ups.*", text)[0], flush=True)
            np.savez(Path(folder, "x.npz"), x[:, None])
            subprocess.run(
                [python, "-Wignore", RUNNER, "network.mlir", "x.npz", "y.npz"], cwd=folder, check=True
            )
            np.testing.assert_array_equal(np.load(Path(folder, "y.npz"))["arr_0"][:, 0], quantized.forward(x))


if __name__ == "__main__":
    main()
