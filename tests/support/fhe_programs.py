"""Programs to export to Concrete, each with inputs and the JIT's integers for them."""

from dataclasses import dataclass

import numpy as np

import irc_compiler as irc
from irc_compiler.ir.support.errors import OpError
from support.needs import need_module
from support.numpy_programs import INTEGERS, random_program

W = np.array([[1, -1, 0], [2, 1, -1], [0, 1, 1], [-1, 0, 1]])
TABLE = irc.LookupTable([3, 0, -2, 7, 1, 1, 5, -4])
SMALL, SIGNED = ((4,), 0, 7), ((2, 4), -2, 1)

FUNCTIONS = {
    "float_subgraph": (
        lambda x, y: (5 * np.sin(x @ W / 3) + 0.5).astype(np.int64) - y[:3],
        [SIGNED, SMALL],
        None,
    ),
    "levelled": (lambda x, y: (3 * x - y + 100, -x, 7 - y), [SMALL, SIGNED], None),
    "wide_sums": (lambda x, y: x @ W - y[1:], [((4,), -3000, 3000), ((4,), 0, 40000)], None),
    "clear_inputs": (
        lambda x, y: (x * y + y, y - x, x - y, np.dot(x, y), y + 1),
        [SMALL, ((4,), -2, 3)],
        "x",
    ),
    "clear_weights": (lambda x, w: (TABLE[x + 2] @ w, w @ x[:, :3].T), [SIGNED, ((4, 3), -1, 1)], [0]),
    "clear_moves": (lambda x, y: (x[:2] * y.T, x + y[:, ::-1], x[[1, 1]] * [2, 3]), [SMALL, SIGNED], "x"),
    "negative_factors": (lambda x: x * np.array([-1, -300, 200, 2]), [SMALL], None),
    "one_term_many_times": (
        lambda x: (x[[0] * 64].sum(), np.abs(x[[1] * 16].sum()) % 3),
        [((4,), 0, 1)],
        None,
    ),
    "zero_beside_a_clear_input": (lambda x, y: (x // 8 * y, x // 8 + y, y - x // 8), [SMALL, SIGNED], "x"),
    "clear_factor_at_its_lowest": (
        lambda x, y: (x * y * y * y * y * y, x - y),
        [((4,), 0, 1), ((4,), -2, 1)],
        "x",
    ),
    "derived_clear_factor": (lambda x, y: x * (y + 1), [SMALL, ((4,), 0, 2)], "x"),
    "constant_on_the_left": (lambda x: np.abs(W.T @ x.T), [SIGNED], None),
    "sums": (lambda x: (x.sum(), x.sum(axis=0) // 2, x.sum(axis=1, keepdims=True) + x), [SIGNED], None),
    "moves": (
        lambda x: (x.T[::-1], x.reshape(4, 2)[[3, 0, 0], 1], np.pad(x * x, 1, constant_values=9), x[1, 2], x),
        [SIGNED],
        None,
    ),
    "joins": (lambda x, y: np.concatenate([TABLE[x][None], y, W.T]) % 3, [SMALL, SIGNED], None),
    "scalars": (lambda x, y: (x + y) // 2 + y * 3, [((), 0, 7), ((), -2, 2)], "x"),
    "table_for_each_element": (
        lambda x: (x * np.array([0.5, 1.5, -1, 2.2]) + 0.3).astype(np.int32),
        [SMALL],
        None,
    ),
    "narrow_table_beside_a_wide_sum": (lambda x: (TABLE[x], x * 30 - 100), [SMALL], None),
    "offset_inputs": (lambda x: (x * 1000) % 7, [((4,), 100, 107)], None),
    "two_encrypted": (lambda x, y: (x * y, np.where(x > y, x, 2)), [((4,), 0, 3), SIGNED], None),
    "wrapping": (lambda x, y: (x.astype(np.int8) + y.astype(np.int8)) // 64, [((4,), 120, 127), SMALL], None),
    "widest_table": (lambda x: (x @ W) // 37 % 5, [((4,), -127, 127)], None),
    "extremes": (lambda x: (x.max(axis=1), x.min(axis=0), (x < 1).all()), [SIGNED], None),
    "lowest_clear_value": (lambda x, y: (x - y, np.minimum(x, y)), [((4,), -50, 100), SIGNED], "x"),
    "wide_comparisons": (
        lambda x, y: (x > y, x == y, np.maximum(x, y), np.minimum(y, x)),
        [((4,), 0, 100), ((2, 4), -30, 100)],
        None,
    ),
    "mean_of_integers": (lambda x: (x.mean(axis=1) * 2.5).astype(np.int64), [SIGNED], None),
}
"""The function, each argument's shape and bounds, and which are encrypted."""


def _networks(nn):
    class Residual(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.second = nn.Linear(4, 4), nn.Linear(4, 2)

        def forward(self, x):
            return self.second((self.first(x).relu() + x).relu())

    def two_layers(activation):
        return lambda: nn.Sequential(nn.Linear(6, 4), activation(), nn.Linear(4, 2))

    def convolutions():
        depthwise = nn.Conv2d(2, 4, 2, groups=2, dilation=2)
        return nn.Sequential(nn.Conv2d(1, 2, (3, 2), (1, 2), (1, 0)), nn.ReLU(), depthwise, nn.Flatten())

    def pools():
        pooling = nn.MaxPool2d(2, padding=1), nn.AvgPool2d(2, 1, 1), nn.AdaptiveAvgPool2d(1)
        return nn.Sequential(nn.Conv2d(2, 2, 1), *pooling)

    return {
        "two_layers_2_bits": (two_layers(nn.ReLU), (6,), {"n_bits": 2}),
        "two_layers_3_bits": (two_layers(nn.ReLU), (6,), {"n_bits": 3}),
        "affine_sigmoid": (two_layers(nn.Sigmoid), (6,), {"n_bits": 3, "capabilities": "affine"}),
        "residual": (Residual, (4,), {"n_bits": 2}),
        "convolutions": (convolutions, (1, 4, 6), {"n_bits": 2}),
        "pools": (pools, (2, 3, 3), {"n_bits": 3}),
    }


NETWORKS = ["two_layers_2_bits", "two_layers_3_bits", "affine_sigmoid", "residual", "convolutions", "pools"]
NAMES = [*FUNCTIONS, *NETWORKS]


@dataclass
class Case:
    text: str
    inputs: list
    """Each with a leading axis of samples, as the outputs have."""
    outputs: list


def _samples(rng, count, shape, low, high):
    """Many lie in the corners, where sums are largest."""
    values = rng.integers(low, high, (count, *shape), endpoint=True)
    values[::2] = rng.choice([low, high], values[::2].shape)
    values[-1], values[-2] = low, high
    return values


def _function_case(function, inputs, encrypted, count):
    samples = list(zip(*inputs, strict=True))
    compiled = irc.compile_numpy_function(function, samples)
    results = [y if isinstance(y, tuple) else (y,) for y in (compiled(*x) for x in samples[:count])]
    outputs = [np.array(each) for each in zip(*results, strict=True)]
    return Case(compiled.to_fhe(encrypted=encrypted), [x[:count] for x in inputs], outputs)


def _network_case(name, count):
    torch = need_module("torch")
    torch.manual_seed(1)
    make, shape, options = _networks(torch.nn)[name]
    quantized = irc.compile_torch_model(make(), torch.randn(64, *shape), **options)
    half = 1 << options["n_bits"] - 1
    x = _samples(np.random.default_rng(0), max(count, 10), (1, *shape), -half, half - 1)[:count]
    return Case(quantized.to_fhe(), [x], [quantized.forward(x[:, 0])[:, None]])


def case(name, count):
    if name not in FUNCTIONS:
        return _network_case(name, count)
    (function, arguments, encrypted), rng = FUNCTIONS[name], np.random.default_rng(0)
    return _function_case(function, [_samples(rng, max(count, 10), *x) for x in arguments], encrypted, count)


def random_case(seed, count):
    """A random NumPy program on small integers, or None if it is refused."""
    rng, inputs = np.random.default_rng(seed), []
    for shape in [(3, 3), [(3, 3), (3,), (3, 1), ()][seed % 4]]:
        dtype, low = INTEGERS[rng.integers(8)], int(rng.choice([-4, -1, 0, 0, 120]))
        low = abs(low) if dtype.kind == "u" else low
        inputs.append(_samples(rng, max(count, 10), shape, low, low + rng.choice([1, 3, 7])).astype(dtype))
    source, function = random_program(rng, [x[0] for x in inputs], length=5)
    print(source)
    try:
        return _function_case(function, inputs, [None, [0], [1]][seed % 3], count)
    except OpError:
        return None
