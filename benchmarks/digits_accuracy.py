"""Test accuracy of the digits network in real integers, for each target and weight width."""

import argparse
import sys
from pathlib import Path

import numpy as np
import torch

import irc_compiler as irc

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from support import digits

MOST_LOSS_AT_8_BITS = 0.3
LEAST_ACCURACY = {4: 97.9, 2: 80.0}


def show(label, scores):
    print(f"{label:22}{np.mean(scores):7.2f}   ({', '.join(f'{score:.2f}' for score in scores)})", flush=True)
    return np.mean(scores)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weights", type=Path, help="an .npz state dict, in place of three trainings")
    weights = parser.parse_args().weights
    torch.set_num_threads(1)
    if weights:
        models = [digits.network().eval().requires_grad_(False)]
        models[0].load_state_dict({name: torch.from_numpy(array) for name, array in np.load(weights).items()})
    else:
        models = [digits.train(seed) for seed in range(3)]
    _, calibration, test = digits.load()
    exact = show("float", [test.accuracy(model(torch.from_numpy(test.images))) for model in models])
    missed = []
    for capabilities in ("tflite-int8", "imx500"):
        for bits in (8, 4, 2):
            options = {"weight_bits": bits, "capabilities": capabilities}
            compiled = [irc.compile_torch_model(model, calibration.images, **options) for model in models]
            label = f"{capabilities}, {bits} bits"
            found = show(label, [test.accuracy(each(test.images)) for each in compiled])
            if found < LEAST_ACCURACY.get(bits, exact - MOST_LOSS_AT_8_BITS):
                missed.append(label)
    return f"below the goal: {'; '.join(missed)}" if missed else 0


if __name__ == "__main__":
    sys.exit(main())
