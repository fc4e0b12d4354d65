"""A small network for scikit-learn's handwritten digits (E. Alpaydin and C. Kaynak, UCI)."""

import numpy as np
import torch
from sklearn.datasets import load_digits
from torch import nn


def load():
    """(images, labels) to train on, and to test on."""
    digits = load_digits()
    order = np.random.RandomState(0).permutation(len(digits.images))
    images, labels = (digits.images[order, None] / 16).astype(np.float32), digits.target[order]
    return (images[:1200], labels[:1200]), (images[1200:], labels[1200:])


def train(images, labels, epochs=12):
    torch.manual_seed(0)
    network = nn.Sequential(
        *(nn.Conv2d(1, 16, 3, padding=1), nn.BatchNorm2d(16), nn.ReLU()),
        *(nn.Conv2d(16, 32, 3, stride=2, padding=1), nn.BatchNorm2d(32), nn.ReLU()),
        *(nn.Flatten(), nn.Linear(32 * 4 * 4, 10)),
    )
    optimizer = torch.optim.Adam(network.parameters(), 3e-3)
    for _ in range(epochs):
        for batch in torch.randperm(len(images)).split(32):
            optimizer.zero_grad()
            scores = network(torch.tensor(images[batch]))
            nn.functional.cross_entropy(scores, torch.tensor(labels[batch])).backward()
            optimizer.step()
    return network.eval()


def accuracy(scores, labels):
    return float(np.mean(np.argmax(scores, axis=1) == labels))
