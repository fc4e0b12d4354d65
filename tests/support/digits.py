"""scikit-learn's digits and a small depthwise network for them, which is hard to quantise narrowly."""

from functools import cache
from typing import NamedTuple

import numpy as np

from support.needs import need_module

torch = need_module("torch")
datasets = need_module("sklearn.datasets")
nn = torch.nn

# Inputs, outputs, kernel size, stride, groups.
BLOCKS = (1, 16, 3, 1, 1), (16, 16, 3, 1, 16), (16, 32, 1, 1, 1), (32, 32, 3, 2, 32), (32, 64, 1, 1, 1)


class Split(NamedTuple):
    images: np.ndarray
    labels: np.ndarray

    def accuracy(self, logits):
        """In percent."""
        return 100 * float((np.asarray(logits).argmax(1) == self.labels).mean())


class Splits(NamedTuple):
    train: Split
    calibration: Split
    test: Split


@cache
def load():
    digits = datasets.load_digits()
    order = np.random.RandomState(0).permutation(len(digits.target))
    images, labels = (digits.images[order, None] / 16).astype(np.float32), digits.target[order]
    parts = slice(1200), slice(256), slice(1200, None)
    return Splits(*(Split(images[part], labels[part]) for part in parts))


def network():
    layers = []
    for inputs, outputs, size, stride, groups in BLOCKS:
        convolution = nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False)
        layers += [convolution, nn.BatchNorm2d(outputs), nn.ReLU()]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 10))


@cache
def train(seed, epochs=30, batch=50):
    """A trained network in eval mode. Callers share it, so they must not change it."""
    images, labels = map(torch.from_numpy, load().train)
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        model = network()
        optimizer = torch.optim.Adam(model.parameters())
        steps = epochs * -(-len(images) // batch)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.02, total_steps=steps)
        for _ in range(epochs):
            for chosen in torch.randperm(len(images)).split(batch):
                optimizer.zero_grad()
                nn.functional.cross_entropy(model(images[chosen]), labels[chosen]).backward()
                optimizer.step()
                schedule.step()
    return model.eval().requires_grad_(False)
