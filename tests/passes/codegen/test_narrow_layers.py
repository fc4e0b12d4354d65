"""Packed weights, every epilogue and groups, in the portable, vector and plain kernels."""

import numpy as np
import pytest

from irc_compiler.ir.graph.builder import ModelBuilder
from irc_compiler.ir.graph.interpreter import interpret
from irc_compiler.ir.graph.linear import Conv2D, Dense, DepthwiseConv2D
from irc_compiler.ir.graph.products import ConvTranspose2D
from irc_compiler.ir.loop.structure import Call, Global
from irc_compiler.passes.codegen.targets.host.features import detected_features
from support.backends import assert_same, lower, random_arguments, run_emulated, run_jit, run_sanitized
from support.packed_layers import ENDINGS, WEIGHTS, add_layer

SAME = {"pads": (1, 1, 1, 1)}
LAYERS = [
    (Conv2D, (1, 11, 5, 3), (19, 3, 3, 3), SAME),
    (Conv2D, (1, 3, 3, 6), (18, 2, 3, 3), {"groups": 2, **SAME}),
    (DepthwiseConv2D, (1, 4, 4, 17), (1, 3, 3, 17), SAME),
    (Dense, (1, 13), (11, 13), {}),
    (Dense, (1, 37), (3, 37), {}),
]
MACHINES = ["avx2", "none", "c", "cortex-m0"]


def check(model, results, machine, **options):
    """Returns the kernels that ran."""
    module = model.finish({f"y{i}": result for i, result in enumerate(results)})
    if machine in ("avx2", "none"):
        features = machine if machine in detected_features() else "none"
        program, run = lower(module, features=features, **options), run_jit
    else:
        program, run = lower(module, machine, **options), run_sanitized if machine == "c" else run_emulated
    inputs = random_arguments(module)
    assert_same(run(program, inputs), interpret(module, inputs))
    return [op.symbol for op in program.functions[-1].walk() if isinstance(op, Call)]


CASES = [
    ("i4", "tflite"),
    ("i2", "curve"),
    ("table4", "half_even"),
    ("table2", "i5"),
    ("affine4", "half_away"),
    ("affine8", "tflite"),
    ("i8", "accumulator"),
]


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("machine", "weights", "ending"),
    # The second instruction set differs only in how it unpacks and in its width.
    [(machine, *case) for machine in MACHINES for case in (CASES[1:3] if machine == "none" else CASES)],
)
def test_tuned_kernels_are_exact(machine, weights, ending):
    model = ModelBuilder()
    results = [add_layer(model, *layer, weights, ending) for layer in LAYERS]
    assert not [name for name in check(model, results, machine) if name.startswith("plain")]


@pytest.mark.slow
@pytest.mark.parametrize("machine", MACHINES)
def test_transposed_convolutions_are_exact(machine):
    model = ModelBuilder()
    cases = [
        ((9, 3, 2, 4), {"strides": (2, 2), "pads": (3, 0, 1, -1)}, "table4", "tflite"),
        ((6, 2, 3, 2), {"strides": (3, 1), "dilations": (2, 2), "groups": 2}, "unsigned3", "i16"),
    ]
    results = [add_layer(model, ConvTranspose2D, (2, 4, 3, 4), *case) for case in cases]
    assert all(name.startswith("phased") for name in check(model, results, machine))


@pytest.mark.sweep
@pytest.mark.parametrize("machine", ["avx2", "c"])
def test_plain_kernels_are_exact(machine):
    model = ModelBuilder()
    layers = [*LAYERS, (ConvTranspose2D, (1, 3, 4, 3), (5, 3, 2, 3), {"strides": (2, 2)})]
    cases = zip(layers * 2, WEIGHTS * 2, ENDINGS * 2, strict=False)
    results = [add_layer(model, *layer, weights, ending) for layer, weights, ending in cases]
    assert all(name.startswith("plain") for name in check(model, results, machine, tuned=False))


@pytest.mark.sweep
@pytest.mark.parametrize("target", ["host", "c", "cortex-m0"])
@pytest.mark.parametrize(
    "layer",
    [
        (Conv2D, (1, 4, 4, 64), (32, 3, 3, 64), SAME),
        (DepthwiseConv2D, (1, 8, 8, 64), (1, 7, 7, 64), {}),
        (Dense, (1, 512), (32, 512), {}),
        (ConvTranspose2D, (1, 3, 3, 128), (16, 3, 3, 128), {"strides": (2, 2)}),
    ],
    ids=lambda layer: layer[0].name,
)
def test_packed_weights_take_their_share_of_the_bytes(target, layer):
    def constant_bytes(weights):
        model = ModelBuilder()
        program = lower(model.finish({"y": add_layer(model, *layer, weights, "tflite")}), target)
        return sum(
            op.array.nbytes for op in program.functions[0].parent_op().walk() if isinstance(op, Global)
        )

    # Biases and scales are the same at every width, so what is saved is all weights.
    whole, count = constant_bytes("i8"), np.prod(layer[2])
    for weights, share in [("i4", 0.55), ("table4", 0.55), ("affine4", 0.55), ("i2", 0.3), ("table2", 0.3)]:
        assert whole - constant_bytes(weights) >= (1 - share) * count, weights
