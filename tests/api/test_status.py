"""Data on which the source framework raises must never give a silent answer."""

import numpy as np
import pytest

import irc_compiler as irc
from irc_compiler.backends.runner import run_c
from support.needs import need_module, need_tool

torch = need_module("torch")
functional = torch.nn.functional
TABLE = torch.arange(24.0).reshape(4, 6)


class Net(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, i):
        return self.function(i)


def compiled(function, **options):
    return irc.compile(Net(function), example_inputs=(torch.tensor([1, 2]),), **options)


SPELLINGS = {
    "embedding": lambda i: functional.embedding(i, TABLE),
    "index_select": lambda i: TABLE.index_select(1, i),
    "subscript": lambda i: TABLE[i],
    "two subscripts": lambda i: TABLE[i[:1], i[1:]],
    "gather": lambda i: TABLE.gather(1, i[None]),
    "take": lambda i: TABLE[0].take(i),
    "scatter": lambda i: TABLE[0].scatter(0, i, 9.0),
    "one_hot": lambda i: functional.one_hot(i, 4),
    "floor division": lambda i: 7 // i,
    "remainder": lambda i: torch.remainder(i + 3, i),
    "true division": lambda i: 7 / i,
    "branch": lambda i: torch.cond(i[0] < 3, lambda i: i.float() * 2, lambda i: i.float()[i - 3], (i,)),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_it_raises_where_pytorch_does(name):
    function = SPELLINGS[name]
    model = compiled(function)
    for first in (-7, -6, -5, -4, -1, 0, 3, 4, 5, 6, 2**32 + 1):
        for second in (3, -1, 0, 5, 6):
            i = torch.tensor([first, second])
            try:
                with torch.compiler.set_stance("force_eager"):
                    expected = function(i) if name != "branch" else i * 2 if first < 3 else i[i - 3]
            except (IndexError, RuntimeError):
                with pytest.raises(irc.IrcError, match=r"layer .*(out of range|division by zero)"):
                    model(i)
            else:
                np.testing.assert_allclose(model(i), expected, rtol=1e-6)


@pytest.mark.parametrize("target", ["host", "c", "cortex-m4"])
def test_a_batch_names_the_sample(target):
    if target != "host":
        need_tool("qemu-system-arm" if target == "cortex-m4" else "cc")
    model = compiled(SPELLINGS["embedding"], target=target, threads=2 if target == "host" else 1)
    with pytest.raises(irc.IrcError, match=r"sample 2: layer .*out of range"):
        model.batch([[0, 1], [2, 3], [3, 4], [0, 0]])


def test_the_status_is_that_of_the_last_run():
    need_tool("cc")
    program = compiled(lambda i: TABLE[i // i[1]], target="c")._program
    runs = [[np.array(i)] for i in ([9, 1], [1, 1], [9, 0], [2, 2])]
    assert [word & 255 for word in run_c(program, runs).statuses] == [1, 0, 5, 0]


def test_an_index_that_cannot_be_out_of_range_costs_nothing():
    for safe in (
        lambda i: TABLE[i.clamp(0, 3)],
        lambda i: TABLE[i.argmax(0, keepdim=True)],
        lambda i: i // 2,
    ):
        assert not compiled(safe)._program.watches


def test_a_known_negative_index_is_refused_where_pytorch_refuses_it():
    with pytest.raises(irc.IrcError, match="outside an axis"):
        compiled(lambda i: i.index_select(0, torch.tensor([-1])))


def test_a_quantised_model_keeps_its_checks():
    model = torch.nn.Sequential(torch.nn.Embedding(5, 4), torch.nn.Linear(4, 3))
    quantized = irc.compile_torch_model(model, torch.randint(5, (20, 2)))
    assert quantized(np.array([[0, 4]])).shape == (1, 2, 3)
    with pytest.raises(irc.IrcError, match="out of range"):
        quantized(np.array([[0, 5]]))


def test_onnx_follows_onnx_runtime():
    onnx, runtime = need_module("onnx"), need_module("onnxruntime")
    runtime.set_default_logger_severity(4)
    bodies = [
        "g (int64[2] i) => (float[2,6] y) { y = Gather(table, i) }",
        "g (int64[2] i) => (float y) { y = GatherND(table, i) }",
        "g (int64[2] i) => (float[2] y) { row = Gather(table, one)  y = GatherElements(row, i) }",
    ]
    for body in bodies:
        source = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> {body}')
        constants = {"table": TABLE.numpy(), "one": np.array(1)}
        source.graph.initializer.extend(onnx.numpy_helper.from_array(v, k) for k, v in constants.items())
        model, session = irc.compile(source), runtime.InferenceSession(source.SerializeToString())
        for i in map(np.array, ([0, 3], [-4, -1], [1, 5], [4, 0], [0, 6], [0, -7], [-5, 0])):
            try:
                (expected,) = session.run(None, {"i": i})
            except Exception:
                with pytest.raises(irc.IrcError, match="out of range"):
                    model(i)
            else:
                np.testing.assert_array_equal(model(i), expected)
