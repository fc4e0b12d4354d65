"""Clamp masks, and biases and weights in RAM, in every family of kernels."""

import numpy as np
import pytest

from irc_compiler.ir.core.function import main_function
from irc_compiler.ir.core.types import Spec
from irc_compiler.ir.graph.base import Constant
from irc_compiler.ir.graph.convert import Requantize
from irc_compiler.ir.graph.elementwise import Add, Clamp, Mul, Sub
from irc_compiler.ir.graph.interpreter import interpret
from irc_compiler.ir.graph.linear import Conv2D, Dense, Linear
from irc_compiler.ir.graph.logic import Select
from irc_compiler.ir.graph.masks import ClampMask, WithinClamp
from irc_compiler.ir.graph.pool import AvgPool2D, MaxPool2D
from irc_compiler.ir.graph.shape import Pad
from irc_compiler.passes.codegen.kernel import RowKernel
from irc_compiler.passes.codegen.lowering.select import KERNEL, SelectKernels
from irc_compiler.passes.manager import PassManager
from support.backends import assert_matches_interpreter, random_arguments
from support.dsp_layers import Layers, assert_computes, int8, streamed

SAME = {"pads": (1, 1, 1, 1)}


def watch(layers, op, kind=ClampMask):
    element = np.uint8 if kind is ClampMask else bool
    layers.results.append(layers.model.add(kind, op.result, *op.operands, element=element))
    return layers.results[-1]


def learning_layers(rounding, *, masks=True, in_ram=()):
    """`in_ram` lists the operands that become states."""
    layers = Layers()
    wide = {"multipliers": 0.004, "rounding": rounding}
    makers = [
        lambda: layers.conv((2, 3, 3, 12), (1, 1), 16, rounding=rounding),
        lambda: layers.conv((1, 3, 5, 3), (3, 3), 11, **SAME, **wide),
        lambda: layers.conv((1, 2, 2, 200), (1, 1), 32, **wide),
        lambda: layers.linear(Conv2D, (1, 3, 3, 4), (6, 2, 2, 2), groups=2, **wide),
        lambda: layers.depthwise((2, 4, 7, 16), (3, 3), **SAME, **wide),
        lambda: layers.depthwise((1, 5, 5, 3), (3, 3), 3, strides=(2, 2), **wide),
        lambda: layers.depthwise((1, 6, 1, 104), (3, 1), **wide),
        lambda: layers.linear(Dense, (1, 37), (10, 37), **wide),
        lambda: layers.linear(Dense, (3, 16), (3, 16), multipliers=0.5, rounding=rounding),
    ]
    for make in makers:
        op = make()
        for index in in_ram:
            constant = op.operands[index].owner
            assert isinstance(constant, Constant)
            state = layers.model.state(
                f"s{len(layers.results)}.{index}", constant.array, constant.output.element
            )
            state.owner.detach()
            op.parent.insert_op_before(state.owner, op)
            op.operands[index] = state
        if masks:
            watch(layers, op)
    return layers.finish()


def kernels_of(module, target):
    module = module.clone()
    PassManager([SelectKernels(target)]).run(module)
    return {op.attributes[KERNEL].data for op in main_function(module).body.ops if isinstance(op, Linear)}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rounding", "masks", "in_ram"),
    [
        ("half_away", False, ()),
        ("half_away", True, (2,)),
        ("half_away", True, (1, 2)),
        ("tflite", True, (1,)),
    ],
)
def test_dsp_layers(rounding, masks, in_ram):
    module = learning_layers(rounding, masks=masks, in_ram=in_ram)
    assert {"dsp_conv", "dsp_depthwise", "dsp_dense"} <= kernels_of(module, "cortex-m4")
    inputs = random_arguments(module)
    assert_computes(module, [inputs], [interpret(module, inputs)])


@pytest.mark.sweep
@pytest.mark.parametrize(("target", "family"), [("host", "vector"), ("c", "portable")])
@pytest.mark.parametrize(("rounding", "masks"), [("half_away", True), ("tflite", True), ("tflite", False)])
def test_tuned_layers_take_masks_and_biases_in_ram(target, family, rounding, masks):
    module = learning_layers(rounding, masks=masks, in_ram=(2,))
    assert sum(name.startswith(family) for name in kernels_of(module, target)) >= 3
    assert_matches_interpreter(module, target)


@pytest.mark.sweep
@pytest.mark.parametrize("target", ["host", "c", "cortex-m4"])
def test_masks_over_row_ranges_and_rings(monkeypatch, target):
    monkeypatch.setattr(RowKernel, "emit", streamed(2, True, True))
    assert_matches_interpreter(
        learning_layers("half_away", in_ram=(1, 2) if "m4" in target else (2,)), target
    )


def test_plain_layers():
    assert_matches_interpreter(learning_layers("half_even", in_ram=(1, 2)), "host", tuned=False)


@pytest.mark.slow
@pytest.mark.parametrize("target", ["host", "c", "cortex-m4"])
def test_other_producers(target):
    layers = Layers()
    model, shape = layers.model, (1, 4, 4, 11)
    for rounding in ("tflite", "half_away", "half_even"):
        for kind, other in ((Add, shape), (Sub, shape), (Mul, (11,))):
            x, y = layers.input(shape, int8(0.031, 3)), layers.input(other, int8(0.047, -9))
            watch(layers, layers.add(kind, x, y, element=int8(0.04, 5), rounding=rounding), WithinClamp)
        watch(layers, layers.add(Requantize, x, element=int8(0.02, 5), rounding=rounding), WithinClamp)
    real = model.input("real", Spec.of(shape, np.float32))
    for source, clamp in ((x, (-20, 60)), (real, (0, 1))):
        watch(layers, layers.add(Clamp, source, clamp=clamp), WithinClamp)
        padded = model.add(Pad, source, before=(0, 1, 1, 0), after=(0, 0, 0, 0), value=clamp[0])
        watch(layers, layers.add(MaxPool2D, padded, window=(2, 2), clamp=clamp), WithinClamp)
        watch(layers, layers.add(AvgPool2D, source, window=(2, 2), clamp=clamp), WithinClamp)
    weights = model.constant(layers.rng.normal(size=(9, 11)).astype(np.float32))
    watch(layers, layers.add(Dense, real, weights, clamp=(0, np.inf)), WithinClamp)
    assert_matches_interpreter(layers.finish(), target, tolerance=1e-6)


def test_a_result_on_a_bound_is_within_and_one_step_beyond_is_not():
    layers = Layers()
    weights = np.ones((1, 1))
    op = layers.linear(
        Dense,
        (6, 1),
        weights,
        multipliers=1.5,
        bias=0,
        zero_points=(0, 0),
        rounding="half_away",
        clamp=(-3, 127),
    )
    watch(layers, op, WithinClamp)
    module, x = layers.finish(), np.array([[-3], [-2], [-1], [84], [85], [127]], np.int8)
    assert interpret(module, [x])[1].ravel().tolist() == [False, True, True, True, False, False]
    assert_matches_interpreter(module, "host", [x])


@pytest.mark.sweep
@pytest.mark.parametrize("target", ["host", "c", "cortex-m4"])
def test_masked_gradients(target):
    layers = Layers()
    model = layers.model
    for channels, scaled in ((7, True), (8, False), (19, True)):
        x = layers.input((2, 3, 3, 4), int8(1, 0))
        padded = model.add(Pad, x, before=(0, 1, 1, 0), after=(0, 0, 0, 0), value=0)
        weights = model.constant(layers.rng.integers(-127, 128, (channels, 2, 2, 4)), int8(0.01))
        op = model.add(Conv2D, padded, weights, element=int8(1, -128), rounding="half_away").owner
        keep = model.add(WithinClamp, op.result, *op.operands, element=bool)
        gradient = model.input(f"g{channels}", Spec.of(op.output.shape, np.float32))
        result = model.add(Select, keep, gradient, model.constant(np.float32(0)), element=np.float32)
        if scaled:
            result = model.add(
                Mul, result, model.constant(layers.rng.normal(size=channels).astype(np.float32))
            )
        layers.results.append(result)
    assert_matches_interpreter(layers.finish(), target)
