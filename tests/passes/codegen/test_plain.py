"""The plain kernel of every op that TFLite's random graphs do not reach, against the interpreter."""

import itertools

import numpy as np
import pytest

from irc_compiler.ir.core.types import ELEMENT_TYPES, Quant, Spec
from irc_compiler.ir.graph.builder import ModelBuilder
from irc_compiler.ir.graph.dialect import GRAPH
from irc_compiler.ir.graph.elementwise import Function, LeakyRelu
from irc_compiler.ir.graph.functions import Gelu
from irc_compiler.ir.graph.indexing import Broadcast, Gather, GatherElements, ResizeLinear, Slice
from irc_compiler.ir.graph.interpreter import interpret
from irc_compiler.ir.graph.logic import Cast, Compare, Plain, Select
from irc_compiler.ir.graph.products import ConvTranspose2D, MatMul
from irc_compiler.ir.graph.reduce import Mean, Product, ReduceMax, ReduceMin, Softmax, Sum
from irc_compiler.ir.graph.rowwise import CumSum, LogSoftmax, Normalize, TopIndices
from irc_compiler.ir.support.errors import OpError
from support.backends import assert_matches_interpreter, random_arguments, run_on

pytestmark = pytest.mark.parametrize("target", ["host", "c"])
INT8 = Quant.per_tensor(0.05, -3)


def awkward(dtype):
    if dtype.kind == "f":
        return np.array([0, -0.0, 1, -1, 0.3, -2.5, 1e-4, 7, 87.5, -95, 1e19, np.inf, -np.inf, np.nan], dtype)
    low, high = Spec.of((), dtype).range
    return np.array([low, high, *np.array([0, 1, -1, 2, -7, 3, 8, 31, 64]).astype(dtype)], dtype)


def finish(b, outputs):
    return b.finish({f"y{index}": value for index, value in enumerate(outputs)})


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ELEMENT_TYPES, ids=str)
def test_every_function_on_awkward_values(target, dtype):
    values, b, outputs = awkward(dtype), ModelBuilder(), {}
    inputs = [np.tile(values, (values.size, 1)), values[:, None]]
    x, y = (b.input(f"x{i}", Spec.of(array.shape, dtype)) for i, array in enumerate(inputs))
    for kind in GRAPH.operations:
        if issubclass(kind, Function | Plain) and kind is not Select:
            settings = {"alpha": 0.2} if kind is LeakyRelu else {}
            try:
                element = bool if issubclass(kind, Compare) else None
                outputs[kind.name] = b.add(kind, *(x, y)[: kind.arity[0]], element=element, **settings)
            except OpError:
                assert dtype.kind != "f" or issubclass(kind, Plain)
    outputs |= {f"cast to {to}": b.add(Cast, x, element=to) for to in ELEMENT_TYPES}
    outputs["select"] = b.add(Select, outputs["graph.less"], x, y, element=dtype)
    if dtype.kind == "f":
        outputs["gelu by tanh"] = b.add(Gelu, x, approximate=True)
    module = b.finish(outputs)
    found = run_on(module, target, inputs, tuned=False)
    for name, ours, expected in zip(outputs, found, interpret(module, inputs), strict=True):
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(ours, expected, 2e-6, 1e-6, err_msg=name, strict=True)
        else:
            np.testing.assert_array_equal(ours, expected, name, strict=True)


@pytest.mark.slow
@pytest.mark.parametrize("element", [np.float32, np.int16, INT8], ids=str)
def test_indexing_and_reductions(target, element):
    b = ModelBuilder()
    x = b.input("x", Spec.of([2, 5, 3, 11], element))
    wild = b.input("indices", Spec.of([2, 4, 2, 7], np.int8))
    outputs = [
        b.add(Slice, x, shape=(2, 2, 3, 4), starts=(0, 1, 2, 10), steps=(1, 3, -1, -3)),
        b.add(Broadcast, b.add(ReduceMax, x, axes=(1, 3), keep_dims=True), shape=(3, 2, 5, 3, 9)),
        *(b.add(kind, x, wild, axis=axis) for kind in (Gather, GatherElements) for axis in (1, 3)),
        b.add(Gather, x, b.constant(np.array([-1, 2**40, 1, -(2**63)])), axis=2),
        *(b.add(TopIndices, x, element=np.int64, count=n, largest=up) for n in (1, 11) for up in (0, 1)),
    ]
    kinds = [ReduceMax, ReduceMin] + ([Mean] if element is not np.int16 else [])
    kinds += [Sum, Product] if element is not INT8 else []
    outputs += [b.add(kind, x, axes=axes) for kind in kinds for axes in [(), (3,), (0, 2), (0, 1, 2, 3)]]
    if element is not INT8:
        outputs.append(b.add(CumSum, x))
    if element is not np.int16:
        outputs.append(b.add(ResizeLinear, x, rows=(0, 0.3, 2.5, 4), columns=(0.25, 1, 1.99, 2, 0)))
    assert_matches_interpreter(finish(b, outputs), target, tolerance=1e-5, tuned=False)


def test_top_indices_with_ties_and_nan(target):
    b = ModelBuilder()
    x = b.input("x", Spec.of([6], np.float32))
    module = finish(b, [b.add(TopIndices, x, element=np.int32, count=6, largest=up) for up in (1, 0)])
    inputs = [np.float32([1, np.nan, 3, 1, np.nan, -np.inf])]
    for results in (interpret(module, inputs), run_on(module, target, inputs)):
        assert [y.tolist() for y in results] == [[1, 4, 2, 0, 3, 5], [1, 4, 5, 0, 3, 2]]


@pytest.mark.sweep
def test_rows_on_both_sides_of_a_vector(target):
    b = ModelBuilder()
    rows = [b.input(f"x{n}", Spec.of([3, n], np.float32)) for n in (1, 7, 8, 9, 40)]
    settings = {Softmax: {"beta": 2.0}, LogSoftmax: {}, Normalize: {"epsilon": 1e-5}}
    module = finish(b, [b.add(kind, x, **given) for x in rows for kind, given in settings.items()])
    assert_matches_interpreter(module, target, [x * 30 for x in random_arguments(module)], tolerance=1e-5)


def test_a_long_sum_keeps_its_precision(target):
    b = ModelBuilder()
    module = finish(b, [b.add(Mean, b.input("x", Spec.of([1 << 20], np.float32)), axes=(0,))])
    assert run_on(module, target, [np.full(1 << 20, 0.1, np.float32)])[0] == np.float32(0.1)


@pytest.mark.parametrize("element", [np.float32, INT8], ids=str)
def test_products(target, element):
    b, outputs, numbers = ModelBuilder(), [], itertools.count()
    result = Quant.per_tensor(1.5, 4) if element is INT8 else element

    def operand(*shape):
        return b.input(f"x{next(numbers)}", Spec.of(shape, element))

    outputs.append(b.add(MatMul, operand(2, 1, 3, 5), operand(4, 5, 6), element=result, clamp=(-2, 90)))
    outputs.append(b.add(MatMul, operand(3, 5), operand(2, 1, 5), element=result, transposed=True))
    for settings in [{}, {"strides": (2, 3), "pads": (1, 0, -1, 2), "dilations": (2, 1)}]:
        operands = operand(2, 3, 4, 4), operand(6, 3, 2, 2)
        outputs.append(b.add(ConvTranspose2D, *operands, element=result, groups=2, **settings))
    assert_matches_interpreter(finish(b, outputs), target, tolerance=1e-5, tuned=False)
