"""`compile_torch_model`, `--calibration` and the example, as a user meets them."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest

import irc_compiler as irc
from irc_compiler.cli.main import main
from support.needs import need_module, need_tool

torch = need_module("torch")
nn = torch.nn
X = np.random.default_rng(0).normal(size=(40, 2, 6, 5)).astype(np.float32)


class TwoWays(nn.Module):
    def __init__(self):
        super().__init__()
        self.left, self.right = nn.Linear(4, 3), nn.Linear(2, 3)

    def forward(self, a, b):
        return self.left(a) + self.right(b), torch.tanh(self.left(a))


@pytest.fixture(scope="module")
def net():
    torch.manual_seed(0)
    return nn.Sequential(
        nn.Conv2d(2, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Flatten(), nn.Linear(96, 5)
    ).eval()


@pytest.fixture(scope="module")
def quantized(net):
    return irc.compile_torch_model(net, X)


def decibels(found, expected):
    expected = expected.detach().numpy()
    assert found.shape == expected.shape
    return 10 * np.log10((expected**2).sum() / ((found - expected) ** 2).sum())


def test_floats_in_floats_out_and_integers_between(net, quantized):
    assert decibels(quantized(torch.tensor(X)), net(torch.tensor(X))) > 30
    stored = quantized.quantize_input(X[:3])
    assert stored.dtype == quantized.forward(stored).dtype == np.int8
    assert np.array_equal(quantized.dequantize_output(quantized.forward(stored)), quantized(X)[:3])
    assert np.array_equal(quantized.forward_and_dequant(stored), quantized(X[:3]))
    assert quantized(X[:0]).shape == (0, 5)
    with pytest.raises(irc.IrcError, match=r"batch of shape \[N, 2, 6, 5\]"):
        quantized(X[0])


def test_every_form_of_inputset_gives_the_same_model(net, quantized):
    labelled = torch.utils.data.TensorDataset(torch.tensor(X), torch.arange(len(X)))
    forms = [
        (x.astype(np.float64) for x in X),
        [(torch.tensor(x),) for x in X],
        labelled,
        torch.utils.data.DataLoader(labelled, batch_size=7),
        np.split(X, 4),
    ]
    for inputset in forms:
        assert np.array_equal(irc.compile_torch_model(net, inputset)(X), quantized(X))


def test_several_inputs_and_outputs():
    model, (a, b) = TwoWays(), (torch.randn(50, n) for n in (4, 2))
    found = irc.compile_torch_model(model, zip(a, b, strict=True))(a, b)
    assert min(map(decibels, found, model(a, b))) > 30


def test_saved_modules_load_and_compile(quantized, tmp_path):
    quantized.save(path := tmp_path / "saved.mlir")
    assert "irc.version = 1" in path.read_text()
    loaded = irc.QuantizedModule.load(path, target="c")
    assert np.array_equal(loaded(X), quantized(X))
    assert np.array_equal(irc.compile(path)(X[:1]), quantized(X[:1]))
    assert loaded.report() == quantized.report()
    assert [file.name for file in quantized.export(tmp_path, "net")] == ["net.h", "net.c"]


def test_the_report_puts_the_worst_layer_first(net):
    report = irc.compile_torch_model(net, X, n_bits=6, weight_bits=4).report()
    ratios = [row.snr for row in report.layers]
    assert ratios == sorted(ratios) and 5 < ratios[0] < 35
    assert {row.op: row.weight_bytes for row in report.layers if row.weight_bits == 4} == {
        "conv2d": 72,
        "dense": 240,
    }


@pytest.mark.parametrize(
    ("inputset", "options", "cause"),
    [
        ([], {}, "empty"),
        (X[:, :1], {}, "does not take the inputset's first item"),
        ([X[0], X[1, :, :3]], {}, "item 1 of the inputset has samples of shape"),
        ([X[0], X[1] * np.inf], {}, "item 1 of the inputset holds NaN or infinity"),
        (X, {"n_bits": 9}, "n_bits must be"),
        (X, {"weight_budget": 100}, "156"),
        (X, {"capabilities": "imx"}, "the names are tflite-int8"),
        (X, {"ranges": "best"}, "best"),
    ],
)
def test_bad_input_is_named(net, inputset, options, cause):
    with pytest.raises(irc.IrcError, match=cause):
        irc.compile_torch_model(net, inputset, **options)


def test_the_command_line_gives_the_same_integers(net, quantized, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    torch.export.save(torch.export.export(net, (torch.tensor(X[:1]),)), "net.pt2")
    np.save("data.npy", X), np.save("x.npy", X[:1])
    assert main(["run", "net.pt2", "--calibration", "data.npy", "--input", "x.npy", "--output", "y.npy"]) == 0
    assert np.array_equal(np.load("y.npy"), quantized(X[:1]))
    assert "SNR dB" in capsys.readouterr().out
    with pytest.raises(SystemExit, match="2"):
        main(["run", "net.pt2", "--n-bits", "4"])


@pytest.mark.slow
def test_the_example_keeps_its_accuracy(tmp_path, monkeypatch, capsys):
    need_module("sklearn"), need_tool("arm-none-eabi-gcc"), need_tool("qemu-system-arm")
    example = Path(__file__).parents[2] / "examples/digits"
    monkeypatch.chdir(tmp_path), monkeypatch.syspath_prepend(example)
    runpy.run_path(str(example / "quantize.py"))
    before, after = map(float, re.findall(r"([\d.]+)%", capsys.readouterr().out))
    assert before > 95 and after > before - 1.5
