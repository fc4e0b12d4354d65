"""Small sound files of each format, for the fuzzer to damage."""

import numpy as np

from irc_compiler.ir.text import print_module
from irc_compiler.passes.manager import PassManager
from support.backends import from_tflite
from support.random_graphs import rewrite_graph
from support.random_models import random_model
from support.training_graphs import GraphWriter

PIPELINES = (
    b"builtin.module(simplify,func.func(cse,dce),builtin.module(canonicalize))",
    b"builtin.module(compile{target=cortex-m4 optimize=ram ram-budget=65536 tuned=false})",
    b'builtin.module(prepare{io-layout=nhwc},fuse,compile{target="host" features=none threads=2})',
    b"builtin.module(select-kernels{target=c},schedule,plan-memory{share=false},lower-to-loops)",
    b"builtin.module(train{update=all learning-rate=0.5 rounding=nearest},compile{target=c})",
    b"builtin.module(quantize{data=samples.npy n-bits=8 weight-bits=4 capabilities=affine})",
)

_ONNX_GRAPHS = (
    """(float[1,2,6,6] x) => (float[1,3] y) <int64[2] s = {1, -1}> {
        a = Conv<strides=[1,1], pads=[1,1,1,1], dilations=[1,1], group=1>(x, w, b)
        c = BatchNormalization<epsilon=0.001>(a, b, b, b, v)
        d = MaxPool<kernel_shape=[2,2], strides=[2,2], ceil_mode=0>(c)
        e = AveragePool<kernel_shape=[3,3], pads=[0,0,0,0], count_include_pad=1>(d)
        f = Reshape(e, s)
        g = Gemm<alpha=1.0, beta=1.0, transB=1>(f, m, b)
        y = Softmax<axis=1>(g) }""",
    """(float[2,3,4] x) => (float[?,?,?] y)
        <int64[1] i = {1}, int64[1] n = {3}, int64[6] p = {0,1,0,0,1,2}, int64[3] r = {1,2,1}> {
        a = Transpose<perm=[0,2,1]>(x)
        c = Slice(a, i, n, i, i)
        d = Pad<mode="reflect">(c, p)
        e = Tile(d, r)
        f, g = Split<axis=1>(e)
        h = Concat<axis=2>(f, g)
        j = Gather<axis=1>(h, r)
        y = ReduceMean<axes=[1], keepdims=1>(j) }""",
    """(float[1,2,4,4] x) => (float[?,?,?,?] y) <float s = {0.05}, int8 z = {3}, float[4] k = {1,1,2,2}> {
        a = QuantizeLinear(x, s, z)
        c = DequantizeLinear(a, s, z)
        d = DequantizeLinear(q, s)
        e = Conv(c, d)
        f = QuantizeLinear(e, s, z)
        g = DequantizeLinear(f, s, z)
        y = Resize<mode="linear">(g, "", k) }""",
    """(float[2,3] x) => (float[?,?] y) <int64[1] i = {0}> {
        s = Shape(x)
        a = ConstantOfShape<value=float[1] {2}>(s)
        c = Expand(b, s)
        d = MatMul(x, m)
        e = LayerNormalization<axis=-1>(d, v, b)
        f = Greater(e, c)
        g = Where(f, a, e)
        h = Unsqueeze(g, i)
        j = LeakyRelu<alpha=0.1>(h)
        y = Flatten<axis=2>(j) }""",
    """(float[1,3,3,3] x) => (float[?,?,?,?] y) {
        a = ConvTranspose<strides=[2,2], output_padding=[1,1], group=1>(x, w)
        c = SpaceToDepth<blocksize=2>(a)
        d = HardSigmoid<alpha=0.2, beta=0.5>(c)
        e = GlobalAveragePool(d)
        y = Mul(d, e) }""",
)


def tflite_files(count):
    """The smaller half of twice as many, since a change to a weight tells little."""
    return sorted((random_model(seed) for seed in range(2 * count)), key=len)[:count]


def onnx_files():
    from support.onnx_models import parse

    given = {"w": (3, 2, 3, 3), "b": (3,), "m": (3, 3), "v": np.ones(3, np.float32)}
    given["q"] = np.arange(-4, 4, dtype=np.int8).reshape(4, 2, 1, 1)
    models = []
    for text in _ONNX_GRAPHS:
        used = {name: value for name, value in given.items() if f" {name}" in text or f"({name}," in text}
        models.append(parse(text, **used).SerializeToString())
    return models


def training_files(folder):
    """The paths of a graph with its backward pass, of its parameters, and of its scales."""
    g = GraphWriter()
    x, label = g.feed("input", g.bytes(1, 2, 2, 2)), g.feed("label", g.floats(1, 3))
    wide = g.int8_convolution("0", x, (3, 2, 2, 2), strides=(1, 1), padding=(0, 0, 0, 0), groups=1)[0]
    y = g.cast(g.reshape(g.truncate(wide), 0, 0))
    g.result("fwd@output", g.node("nn.cross_entropy_with_logits", [y, label], np.float32(0)))
    error = g.reshape(g.node("subtract", [y, label], y.value - label.value), 1, 3, 1, 1)
    g.result("0_bias", g.node("sum", [error], error.value.ravel(), axis=[1], exclude=1, keepdims=0))
    g.result("0_weight", g.weight_gradient(error, g.cast(x), 2))
    return g.write(folder)


def graph_texts(count):
    modules = [*map(from_tflite, tflite_files(count)), rewrite_graph(0, 4)]
    return [print_module(module, generic=at % 4 == 3).encode() for at, module in enumerate(modules)]


def loop_texts(count):
    texts = []
    for at, data in enumerate(tflite_files(4 * count)[::2]):
        module = from_tflite(data)
        target = ("c", "cortex-m4", "host")[at % 3]
        PassManager.parse(f"builtin.module(compile{{target={target}}})").run(module)
        texts.append(print_module(module).encode())
    return sorted(texts, key=len)[:count]
