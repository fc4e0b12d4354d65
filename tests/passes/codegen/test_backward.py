"""The backward kernels against the interpreter, and the interpreter against PyTorch."""

from dataclasses import dataclass

import numpy as np
import pytest

from irc_compiler.ir.core.function import main_function
from irc_compiler.ir.core.types import Spec
from irc_compiler.ir.graph.builder import ModelBuilder
from irc_compiler.ir.graph.elementwise import Add, Mul
from irc_compiler.ir.graph.gradients import Descend, DescendWeights, InputGradient, WeightGradient
from irc_compiler.ir.graph.interpreter import interpret
from irc_compiler.ir.graph.reduce import Sum
from irc_compiler.ir.graph.shape import Concat, Reshape
from irc_compiler.ir.graph.window import Sweep
from irc_compiler.passes.manager import PassManager
from irc_compiler.passes.memory.dataflow import Dataflow
from irc_compiler.passes.memory.peaks import peak_of
from irc_compiler.passes.memory.schedule import Schedule
from irc_compiler.passes.training.updates.fuse import FuseUpdate
from irc_compiler.passes.training.updates.hoist import HoistUpdates
from irc_compiler.passes.training.updates.parts import FuseWeightParts
from support.backends import (
    assert_matches_interpreter,
    assert_same,
    lower,
    random_arguments,
    run_on,
    run_sanitized,
)
from support.needs import need_module

TARGETS = ["host", "c", "cortex-m4", "cortex-m0"]
ROUNDINGS = ["stochastic", "nearest", "truncate"]


@dataclass
class Layer:
    x: tuple
    filters: int
    window: tuple = (1, 1)
    strides: tuple = (1, 1)
    dilations: tuple = (1, 1)
    pads: tuple = (0, 0, 0, 0)
    groups: int = 1
    depthwise: bool = False
    dtype: type = np.int8

    @property
    def geometry(self):
        return {name: getattr(self, name) for name in ("strides", "dilations", "pads", "groups", "depthwise")}

    @property
    def w(self):
        if self.depthwise:
            return (1, *self.window, self.filters)
        return (self.filters, *self.window, self.x[3] // self.groups)

    @property
    def y(self):
        axes = zip(
            self.x[1:3], self.window, self.strides, self.dilations, self.pads[:2], self.pads[2:], strict=True
        )
        return (self.x[0], *(Sweep(*axis).outputs for axis in axes), self.filters)


LAYERS = [
    Layer((1, 4, 4, 19), 12),
    Layer((1, 3, 7, 8), 7),
    Layer((1, 1, 1, 33), 10, dtype=np.float32),
    Layer((2, 5, 5, 3), 4, strides=(2, 3), dtype=np.uint8),
    Layer((2, 5, 11, 6), 4, (3, 3), (2, 1), (2, 1), (1, 1, 2, 0), groups=2),
    Layer((1, 2, 12, 2), 3, (1, 4), (1, 2), (1, 3), (0, 5, 0, 1), dtype=np.float32),
    Layer((1, 4, 4, 9), 9, (5, 5), pads=(2, 2, 2, 2), depthwise=True),
    Layer((1, 8, 8, 4), 4, (7, 7), (2, 2), pads=(3, 3, 3, 3), depthwise=True, dtype=np.float32),
    Layer((2, 3, 20, 2), 6, (2, 9), dilations=(2, 1), pads=(3, 1, 0, 0), depthwise=True),
    Layer((1, 3, 3, 5), 301, dtype=np.float32),
    Layer((2, 2, 3, 1400), 6, dtype=np.uint8),
    Layer((1, 1, 40, 2), 3, (1, 25), pads=(0, 12, 0, 12)),
]


def gradients_of(layers):
    b, results = ModelBuilder(), []
    for n, layer in enumerate(layers):
        g = b.input(f"g{n}", Spec.of(layer.y, np.float32))
        x, w = (b.input(f"{name}{n}", Spec.of(getattr(layer, name), layer.dtype)) for name in "xw")
        results.append(b.add(InputGradient, g, w, shape=layer.x, **layer.geometry))
        results.append(b.add(WeightGradient, g, x, shape=layer.w, zero_point=3, **layer.geometry))
    return b.finish({f"y{n}": value for n, value in enumerate(results)})


@pytest.mark.parametrize("layer", LAYERS)
def test_the_definitions_match_pytorch(layer):
    torch = need_module("torch")
    module = gradients_of([layer])
    arguments = random_arguments(module)
    g, x, w = (torch.tensor(array.astype(np.float64), requires_grad=True) for array in arguments)
    top, left, bottom, right = layer.pads
    padded = torch.nn.functional.pad((x - 3).permute(0, 3, 1, 2), (left, right, top, bottom))
    filters = w.permute(3, 0, 1, 2) if layer.depthwise else w.permute(0, 3, 1, 2)
    groups = layer.x[3] if layer.depthwise else layer.groups
    y = torch.nn.functional.conv2d(padded, filters, None, layer.strides, 0, layer.dilations, groups)
    y.permute(0, 2, 3, 1).backward(g)
    assert_same(interpret(module, arguments), [v.grad.float().numpy() for v in (x, w)], 1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("target", TARGETS)
def test_gradients(target):
    assert_matches_interpreter(gradients_of(LAYERS), target, tolerance=1e-5)


@pytest.mark.parametrize("target", TARGETS)
def test_bias_gradients(target):
    b = ModelBuilder()
    g = b.input("g", Spec.of((1, 3, 4, 101), np.float32))
    sums = {str(axes): b.add(Sum, g, axes=axes) for axes in [(0, 1, 2), (1,), (2,)]}
    assert_matches_interpreter(b.finish(sums), target, tolerance=1e-6)


def test_the_assembly_has_a_portable_twin():
    module = gradients_of(LAYERS[:2])
    arguments = random_arguments(module)
    assert_same(run_sanitized(lower(module, "cortex-m4"), arguments), interpret(module, arguments), 1e-5)


@pytest.mark.parametrize("target", TARGETS)
def test_updates_are_exact(target):
    rng, b, results = np.random.default_rng(0), ModelBuilder(), {}
    g, seed = b.input("g", Spec.of((11, 19), np.float32)), b.input("seed", Spec.of((), np.uint32))
    for rounding, steps in zip(ROUNDINGS, [(11, 1), (19,), ()], strict=True):
        for dtype in (np.int8, np.int32):
            limits = np.iinfo(dtype)
            first = rng.integers(limits.min, limits.max, (11, 19), dtype, endpoint=True)
            first[:, 0], first[:, 1] = limits.min, limits.max
            key, step = f"{rounding}{limits.bits}", b.constant(np.float32(rng.uniform(0.5, 2, steps)))
            results[key] = b.add(Descend, b.state(key, first), g, step, seed, rounding=rounding)
    gradient = np.float32(rng.normal(size=(11, 19)) * 10.0 ** rng.integers(-8, 4, (11, 19)))
    gradient[:7, :4] = np.array([np.nan, np.inf, -np.inf, 3e9, -3e9, 0, -0.0])[:, None]
    assert_matches_interpreter(b.finish(results), target, [gradient, np.array(4_000_000_123, np.uint32)])


def training_step():
    """Partly trained layers whose updates all come last. Whole numbers make every sum exact."""
    rng, b = np.random.default_rng(1), ModelBuilder()
    seed, results, updates, arguments = b.constant(np.uint32(7)), {}, [], []
    for n, layer in enumerate(LAYERS[index] for index in (0, 2, 6, 8)):
        g, x = b.input(f"g{n}", Spec.of(layer.y, np.float32)), b.input(f"x{n}", Spec.of(layer.x, layer.dtype))
        arguments += [
            np.float32(rng.integers(-9, 9, layer.y)),
            rng.integers(-99, 99, layer.x).astype(layer.dtype),
        ]
        whole, count = rng.integers(-128, 128, layer.w).astype(layer.dtype), layer.w[3] // 2
        whole = whole[:, 0, 0] if layer.x[1:3] == (1, 1) else whole
        state = b.state(f"w{n}", whole[..., :count])
        joined = b.add(Concat, state, b.constant(whole[..., count:]), axis=whole.ndim - 1)
        weights = b.add(Reshape, joined, shape=layer.w)
        results[f"dx{n}"] = b.add(InputGradient, g, weights, shape=layer.x, **layer.geometry)
        sums = b.add(WeightGradient, g, x, shape=(*layer.w[:3], count), zero_point=-5, **layer.geometry)
        shape = (*whole.shape[:-1], count)
        steps = 2.0 ** rng.integers(-9, -4, count if layer.depthwise else (shape[0], *[1] * (len(shape) - 1)))
        updates.append((state, b.add(Reshape, sums, shape=shape), b.constant(np.float32(steps)), seed))
    for n, operands in enumerate(updates):
        results[f"w{n}"] = b.add(Descend, *operands, rounding=ROUNDINGS[n % 3])
    return b.finish(results), arguments


@pytest.mark.sweep
@pytest.mark.parametrize("target", TARGETS)
def test_the_rewrites_change_no_result(target):
    module, arguments = training_step()
    expected = interpret(module, arguments)
    PassManager([FuseWeightParts(), FuseUpdate(), HoistUpdates()]).run(module)
    kinds = [type(op) for op in module.walk()]
    assert (kinds.count(DescendWeights), kinds.count(WeightGradient), kinds.count(Concat)) == (4, 0, 0)
    assert_same(interpret(module, arguments), expected)
    assert_same(run_on(module, target, arguments), expected)


def test_work_on_states_waits_until_it_is_needed():
    b = ModelBuilder()
    x = b.input("x", Spec.of((1, 8, 8, 4), np.float32))
    steps = [
        b.add(Mul, b.state(f"s{n}", np.ones(4, np.float32)), b.constant(np.float32(n))) for n in range(40)
    ]
    x = b.add(Sum, b.add(Concat, x, x, axis=1), axes=(1, 2))
    for step in steps:
        x = b.add(Add, x, step)
    module = b.finish({"y": x})
    PassManager([Schedule()]).run(module)
    flow = Dataflow(main_function(module))
    assert peak_of(flow, range(len(flow.steps))) == 3 * 8 * 8 * 4 * 4
