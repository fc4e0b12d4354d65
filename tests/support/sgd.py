"""A trainer beside torch.optim.SGD, and random small modules to compare them on."""

import copy
import random

import numpy as np

import irc_compiler as irc
from support.torch_checks import torch

nn, functional = torch.nn, torch.nn.functional
RATE, WIDTH = 0.2, 4


class Made(nn.Module):
    def __init__(self, function, **parts):
        super().__init__()
        self.function = function
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, x):
        return self.function(self, x)


def samples(shape, count=3):
    return torch.randn(count, *shape, generator=torch.Generator().manual_seed(1))


def assert_follows_sgd(model, inputs, source=None, update="all", learning=None, atol=2e-5, **options):
    """Cross-entropy on each of `inputs` in turn. `learning` names the parameters, if not all."""
    model = model.eval()
    if source is None:
        source, options = model, {"example_inputs": (inputs[0],), **options}
    trainer = irc.compile_trainer(source, update, loss="cross-entropy", learning_rate=RATE, **options)
    twin = copy.deepcopy(model) if not getattr(model, "in_place", False) else model
    parameters = [x for name, x in twin.named_parameters() if learning is None or name in learning]
    optimizer, generator = torch.optim.SGD(parameters, RATE), torch.Generator().manual_seed(2)
    for x in inputs:
        y = twin(x)
        classes = torch.randint(y.shape[1], (len(y), *y.shape[2:]), generator=generator)
        optimizer.zero_grad()
        (loss := functional.cross_entropy(y, classes)).backward()
        optimizer.step()
        np.testing.assert_allclose(trainer.step(x[None], classes[None]), loss.item(), 1e-4, atol)
    expected = torch.stack([twin(x) for x in inputs]).detach().numpy()
    np.testing.assert_allclose(trainer.predict(inputs).reshape(expected.shape), expected, 1e-4, atol)
    return trainer


def _without_gradient(function, x):
    with torch.no_grad():
        return function(x)


_USES = (
    lambda layer, x: layer(x),
    lambda layer, x: layer(x).relu() + x,
    lambda layer, x: layer(layer(x).tanh()),
    lambda layer, x: layer(x.detach()) + x,
    lambda layer, x: layer(x).detach() * x + layer(x),
    lambda layer, x: _without_gradient(layer, x) + x,
)
_DENSE_USES = (
    lambda layer, x: x @ layer.weight,
    lambda layer, x: functional.linear(x, layer.weight.detach(), layer.bias),
    lambda layer, x: functional.linear(x, layer.weight * layer.weight.sigmoid()),
    lambda layer, x: layer(x) + layer.weight[1],
    lambda layer, x: layer(x) + 0.5,
)


def _new_layer(rng, earlier):
    kind = rng.choice(["dense", "dense", "conv", "layer-norm", "batch-norm", "copy", "again", "tied"])
    if kind in ("copy", "again") and earlier:
        return copy.deepcopy(rng.choice(earlier)) if kind == "copy" else rng.choice(earlier)
    bias = rng.random() < 0.6
    if kind == "conv":
        layer = nn.Conv1d(WIDTH, WIDTH, 3, padding=1, bias=bias, groups=rng.choice([1, WIDTH]))
    elif kind.endswith("norm"):
        layer = nn.LayerNorm(WIDTH) if kind == "layer-norm" else nn.BatchNorm1d(WIDTH)
    else:
        layer = nn.Linear(WIDTH, WIDTH, bias)
        if kind == "tied" and (dense := [each for each in earlier if isinstance(each, nn.Linear)]):
            layer.weight = rng.choice(dense).weight
    for parameter in layer.parameters():
        if rng.random() < 0.15:
            parameter.requires_grad_(False)
        elif rng.random() < 0.15:
            nn.init.zeros_(parameter)
    return layer


def random_module(seed):
    """Takes and gives [1, WIDTH, WIDTH]."""
    rng, layers, uses = random.Random(seed), [], []
    torch.manual_seed(seed)
    for _ in range(rng.randint(2, 5)):
        layers.append(layer := _new_layer(rng, layers))
        uses.append((rng.choice(_USES + _DENSE_USES * isinstance(layer, nn.Linear)), rng.random() < 0.3))

    def forward(self, x):
        before = x = self.first(x)
        for layer, (use, is_branch) in zip(self.layers, uses, strict=True):
            before, x = x, use(layer, before).sin() + x if is_branch else use(layer, x)
        return x + 0.5 * before

    return Made(forward, first=nn.Linear(WIDTH, WIDTH), layers=nn.ModuleList(layers))
