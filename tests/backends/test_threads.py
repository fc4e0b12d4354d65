"""Threads and batches give what one call on one thread gives."""

import gc
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import irc_compiler as irc
from irc_compiler.backends.llvm.image import Image
from irc_compiler.backends.llvm.jit import JitProgram
from irc_compiler.ir.graph.interpreter import interpret
from irc_compiler.ir.graph.pool import MaxPool2D
from irc_compiler.ir.text import parse_module, print_module
from support import float_layers, int8_layers
from support.backends import assert_same, lower, random_arguments, run_jit

SAME = {"pads": (1, 1, 1, 1)}
IN_PLACE = """
func.func @main(%x: tensor<96x512xf32>, %y: tensor<96x512xf32>) -> tensor<96x512xf32> {
  %z = graph.mul %x, %y : tensor<96x512xf32>
  func.return %z : tensor<96x512xf32>
}"""
RUNNING_SUM = """
func.func @main(%x: tensor<3xf32>, %y: tensor<1xi32>) -> (tensor<3xf32>, tensor<1xi32>) {
  %total = graph.state dense<[1.0, 2.0, 3.0]> {key = "total"} : tensor<3xf32>
  %sum = graph.add %total, %x : tensor<3xf32>
  %new = graph.assign %total, %sum : tensor<3xf32>
  %twice = graph.add %y, %y : tensor<1xi32>
  func.return %new, %twice : tensor<3xf32>, tensor<1xi32>
}"""
LAYERS = {
    "convolution": lambda: int8_layers.convolution((1, 23, 21, 16), 24, (3, 3), **SAME),
    "winograd": lambda: int8_layers.convolution((1, 13, 14, 64), 64, (3, 3), **SAME),
    "two rows": lambda: int8_layers.convolution((1, 2, 400, 8), 32),
    "depthwise": lambda: int8_layers.depthwise((1, 57, 55, 32), strides=(2, 2), **SAME),
    "pool": lambda: int8_layers.pool(MaxPool2D, (1, 31, 31, 32), (3, 3)),
    "in place": lambda: parse_module(IN_PLACE),
}


def saved(module, folder):
    (path := folder / "model.mlir").write_text(print_module(module))
    return path


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    """A file, its model on two threads, and some samples with their results."""
    module = LAYERS["convolution"]()
    path = saved(module, tmp_path_factory.mktemp("threads"))
    xs = np.random.default_rng(0).integers(-128, 128, (5, 1, 23, 21, 16), np.int8)
    return path, irc.compile(path, threads=2), xs, np.array([interpret(module, [x])[0] for x in xs])


@pytest.mark.parametrize("name", LAYERS)
def test_split_layers_are_exact(name):
    module = LAYERS[name]()
    image, inputs = Image.of(lower(module, threads=3)), random_arguments(module)
    assert image.splits
    for threads in (1, 3):
        jit = JitProgram(image, threads)
        jit.arena.bytes[:] = 0x5A
        assert_same(jit(inputs), interpret(module, inputs))


def test_winograd_rounds_as_on_one_thread():
    module = float_layers.model_of([float_layers.convolution((1, 13, 14, 32), 32, **SAME)])
    image, inputs = Image.of(lower(module, threads=2)), random_arguments(module)
    assert image.splits
    np.testing.assert_array_equal(JitProgram(image, 2)(inputs), run_jit(lower(module), inputs))


@pytest.mark.parametrize("count", [0, 1, 5])
def test_a_batch_equals_its_calls(case, count):
    _, model, xs, ys = case
    np.testing.assert_array_equal(model.batch(xs[::-1][:count]), ys[::-1][:count], strict=True)


def test_a_batch_carries_state_in_order(tmp_path):
    model = irc.compile(saved(parse_module(RUNNING_SUM), tmp_path), threads=2)
    totals, twice = model.batch(np.ones((50, 3)), np.arange(50)[:, None])
    np.testing.assert_array_equal(totals, np.arange(1, 51)[:, None] + [1, 2, 3])
    np.testing.assert_array_equal(twice[:, 0], np.arange(0, 100, 2))
    assert model(np.ones(3), [0])[0].tolist() == [52, 53, 54]
    with pytest.raises(irc.IrcError, match="differ in size"):
        model.batch(np.ones((2, 3)), [[1]])
    with pytest.raises(irc.IrcError, match=r"must have shape \[N, 3\], found \[3\]"):
        model.batch(np.ones(3), [[1]])


def test_several_callers_share_one_model(case):
    _, model, xs, ys = case

    def agrees(turn):
        at = turn % len(xs)
        return np.array_equal(model(xs[at]), ys[at]) and np.array_equal(model.batch(xs), ys)

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(agrees, range(200)))


def test_workers_end_with_their_model(case):
    path, _, xs, _ = case
    before = set(threading.enumerate())
    irc.compile(path, threads=2)(xs[0])
    gc.collect()
    assert set(threading.enumerate()) <= before


FORKING = """
import os, sys, numpy as np, irc_compiler as irc
model = irc.compile(sys.argv[1], threads=2)
x = np.ones(model.inputs[0].shape, np.int8)
y = model(x)
child = os.fork()
assert np.array_equal(model(x), y) and np.array_equal(model.batch([x, x]), [y, y])
if child:
    assert os.waitpid(child, 0)[1] == 0
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
def test_fork_and_exit_are_clean(case):
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", FORKING, case[0]]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("threads", [0, 1.5, True, "2", 1000])
def test_bad_thread_counts_are_refused(case, threads):
    with pytest.raises(irc.IrcError, match="threads must be a whole number"):
        irc.compile(case[0], threads=threads)
