"""The committed project in Windows' Python, under Wine. `make test-windows` runs these.

References run here, on Linux, and the folder's name has a space and letters outside Windows' code page.
"""

import json
import runpy
import struct
import subprocess
from types import SimpleNamespace

import numpy as np
import pytest

import irc_compiler as irc
from irc_compiler.backends.runner.run import _request
from irc_compiler.backends.runner.tools import HARNESS
from irc_compiler.cli.main import main as irc_main
from irc_compiler.embed import opt_main
from irc_compiler.ir.text import print_module
from irc_compiler.passes.codegen.targets import TARGETS
from irc_compiler.passes.codegen.targets.host.features import detected_features
from support import int8_layers, stateful_layers
from support.backends import assert_same
from support.libm_program import libm_case
from support.needs import need_module, need_tool, shared_model
from support.readers_files import ROOT, classifier
from support.reference import random_inputs, run_tflm, run_tflm_calls
from support.tflite_writer import ModelWriter

pytestmark = pytest.mark.windows

PRELUDE = """
import os, sys
import numpy as np
import irc_compiler as irc
assert sys.platform == "win32" and "site-packages" in irc.__file__
sys.path.append(sys.argv[1])
"""
FLOAT_GRAPH = """(float[1, 8, 24, 24] image) => (float[1, 16, 1, 1] scores) {
    features = Conv <pads = [1, 1, 1, 1]> (image, w)
    waves = Sin (features)
    bent = Erf (features)
    both = Add (waves, bent)
    scores = GlobalAveragePool (both)
}"""
NAMED = """// Écrit sous Windows.
func.func @main(%x: tensor<3xf32> {irc.name = "entrée"}) -> tensor<3xf32> {
  %y = graph.add %x, %x {layer = "層"} : tensor<3xf32>
  func.return %y : tensor<3xf32>
}
"""


@pytest.fixture(scope="module")
def tool():
    tool = SimpleNamespace(**runpy.run_path(str(ROOT / "tools/windows_python.py")))
    for name in tool.TOOLS:
        need_tool(name)
    tool.set_up()
    with tool.kept_running():
        yield tool


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (folder := tmp_path / "modèles 模型").mkdir()
    (folder / "model.tflite").write_bytes(classifier())
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def python(tool, folder):
    """Runs a script, and gives the arrays that it leaves in `results`."""

    def run(script):
        (folder / "script.py").write_text(f"{PRELUDE}{script}\nnp.savez('results', *results)", "utf-8")
        done = tool.wine(tool.PYTHON, "-X", "faulthandler", "script.py", f"Z:{ROOT}/tests")
        assert done.returncode == 0, done.stderr.decode(errors="replace")
        with np.load("results.npz") as results:
            return list(results.values())

    return run


@pytest.fixture
def command(tool, folder):
    """Runs an installed command, and gives its standard output, or its errors if it is meant to fail."""

    def run(name, *words, status=0, given=b""):
        done = tool.wine(tool.SCRIPTS / f"{name}.exe", *words, given=given)
        assert done.returncode == status, done.stderr.decode(errors="replace")
        return done.stderr if status else done.stdout

    return run


EVERY_WAY = """
x, results = np.load("x.npy"), []
for options in ({{}}, {{"threads": 2}}, {{"features": "none"}}):
    model = irc.compile({model!r}, cache=False, **options)
    results += [np.array([model(sample) for sample in x]), model.batch(x)]
"""


def check_every_way(python, model, samples, expected):
    np.save("x.npy", samples)
    assert_same(python(EVERY_WAY.format(model=model)), [np.array(expected)] * 6, tolerance=1e-4)


@pytest.mark.parametrize("name", [None, "benchmark/kws.tflite", "tflite/resnet8_float.tflite"])
def test_tflite_models_match_tflite_micro(python, folder, name):
    data = shared_model(name).read_bytes() if name else classifier()
    (folder / "model.tflite").write_bytes(data)
    samples = [random_inputs(data, seed)[0] for seed in range(5)]
    check_every_way(python, "model.tflite", samples, [run_tflm(data, [x])[0] for x in samples])


def test_a_float_model_matches_onnx_runtime(python, folder):
    need_module("onnx")
    from support.onnx_models import parse, run_onnxruntime

    model = parse(FLOAT_GRAPH, w=(16, 8, 3, 3))
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    samples = np.random.default_rng(0).normal(size=(5, 1, 8, 24, 24)).astype(np.float32)
    check_every_way(python, "model.onnx", samples, [run_onnxruntime(model, [x])[0] for x in samples])


def test_libm_stack_probes_and_cpu_features(python):
    found, features = python("""
from irc_compiler.backends.llvm.jit import JitProgram
from irc_compiler.passes.codegen.targets.host.features import detected_features
from support.libm_program import libm_case
program, operands, _ = libm_case()
results = [*JitProgram(program)([operands]), sorted(detected_features())]
""")
    np.testing.assert_allclose(found, libm_case()[2], rtol=1e-6)
    assert set(features) == detected_features()


def test_workers_share_layers_with_several_callers(python, folder):
    module = int8_layers.convolution((1, 23, 21, 16), 24, (3, 3), pads=(1, 1, 1, 1))
    (folder / "model.mlir").write_text(print_module(module))
    np.save("x.npy", x := np.random.default_rng(0).integers(-128, 128, (200, 1, 23, 21, 16), np.int8))
    found = python("""
import threading
from concurrent.futures import ThreadPoolExecutor
model = irc.compile("model.mlir", threads=2, cache=False)
with ThreadPoolExecutor(3) as pool:
    results = [np.array(list(pool.map(model, np.load("x.npy"))))]
assert model._jit._shares_layers
assert os.cpu_count() == 1 or any(thread.name == "irc-worker" for thread in threading.enumerate())
""")
    assert_same(found, [irc.compile("model.mlir").batch(x)])


def test_state_is_kept_and_reset(python, folder):
    writer = ModelWriter()
    data = writer.finish([stateful_layers.add_lstm(writer, np.random.default_rng(0), np.int8)])
    (folder / "lstm.tflite").write_bytes(data)
    calls = [random_inputs(data, seed) for seed in range(4)]
    np.save("x.npy", [x for (x,) in calls])
    found = python("""
model, x = irc.compile("lstm.tflite", cache=False), np.load("x.npy")
results = [np.array([model(sample) for sample in x])]
model.reset()
results.append(model.batch(x))
""")
    assert_same(found, [np.array([y for (y,) in run_tflm_calls(data, calls)])] * 2)


TRAINING = """
trainer = irc.compile_trainer("model.tflite", "all", learning_rate=0.01)
x = np.random.default_rng(0).integers(-128, 128, (6, 16, 16, 1), np.int8)
results = [np.array(trainer.step(x, np.arange(6) % 4)), np.frombuffer(trainer.state, np.uint8)]
"""


def test_training_learns_what_it_does_on_linux(python):
    exec(TRAINING, here := {"irc": irc, "np": np})
    assert_same(python(TRAINING), here["results"], tolerance=1e-5)


def test_a_second_process_loads_from_the_cache(python, folder):
    (x,) = random_inputs(classifier())
    np.save("x.npy", x)
    script = "results = [irc.compile('model.tflite', cache='kept')(np.load('x.npy'))]"
    no_llvm = "import irc_compiler.backends.llvm.image as image; image.compile_object = None\n"
    assert_same(python(script) + python(no_llvm + script), run_tflm(classifier(), [x]) * 2)
    assert [path.suffix for path in (folder / "kept").iterdir()] == [".irc-code"]


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_every_target_gets_the_files_that_it_does_on_linux(python, folder):
    script = f"""
from irc_compiler.cli.main import main
flags = ["compile", "model.tflite", "--self-test", "--cmake"]
results = [main([*flags, "--target", target, "-o", f"{{place}}/{{target}}"]) for target in {list(TARGETS)}]
"""
    exec(script, {"place": "linux"})
    assert python(f"place = 'windows'{script}") == [0] * len(TARGETS)
    for target in TARGETS:
        ours, theirs = (files_in(folder / place / target) for place in ("windows", "linux"))
        assert ours.keys() == theirs.keys()
        assert [name for name in ours if ours[name] != theirs[name]] == ["model.o"] * (target == "host")


def test_commands_print_and_write_what_they_do_on_linux(command, folder, capsysbinary):
    (folder / "層.mlir").write_bytes(NAMED.replace("\n", "\r\n").encode())
    for words in (
        ["inspect", "層.mlir"],
        ["inspect", "model.tflite", "--json"],
        ["report", "層.mlir", "--target=cortex-m4", "-o", "page.html"],
        ["run", "model.tflite", "--output", "y.npy"],
    ):
        given = files_in(folder)
        assert irc_main(words) == 0
        printed, written = capsysbinary.readouterr().out, files_in(folder)
        for name in written.keys() - given.keys():
            (folder / name).unlink()
        assert command("irc", *words) == printed
        assert files_in(folder) == written
    command("irc", "run", "層.mlir", "--output", "y.npy")  # it replaces its own file
    assert files_in(folder)["y.npy"] != written["y.npy"]
    pipeline = "--pass-pipeline=compile{target=cortex-m4}"
    assert opt_main(["層.mlir", pipeline]) == 0
    assert command("irc-opt", pipeline, given=NAMED.encode()) == capsysbinary.readouterr().out


def test_the_host_is_profiled_and_recorded(command, folder):
    layers = json.loads(command("irc", "profile", "model.tflite", "--json", "--artifacts=stages"))["layers"]
    assert len(layers) == 4 and (folder / "stages/final.mlir").is_file()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["run", "model.tflite", "--target=c"], "needs gcc, not found on PATH; install MinGW-w64"),
        (["run", "model.tflite", "--target=cortex-m4"], "install the Arm GNU Toolchain and QEMU"),
        (["run", "model.pt2"], 'python.exe -m pip install "torch>='),
        (["inspect", "absent\\層.tflite"], "absent\\層.tflite"),
        (["compile", "model.tflite", "-o", "what?"], "cannot write what?"),
    ],
)
def test_failures_are_explained(command, folder, words, message):
    (folder / "model.pt2").write_bytes(b"never read")
    assert message in command("irc", *words, status=1).decode()


def test_a_closed_pipe_ends_quietly(python):
    status, errors = python("""
import subprocess
reader, writer = os.pipe()
os.close(reader)
words = [os.path.join(sys.prefix, "Scripts", "irc.exe"), "inspect", "model.tflite"]
done = subprocess.run(words, stdout=writer, stderr=subprocess.PIPE)
results = [done.returncode, len(done.stderr)]
""")
    assert (status, errors) == (141, 0)


@pytest.mark.parametrize("target", ["host", "c"])
def test_exports_build_with_mingw(tool, python, folder, target):
    """With every libm function, a large stack frame, and the harness that `irc run` builds."""
    compiler = need_tool("x86_64-w64-mingw32-gcc")
    python(f"""
from irc_compiler.api.export import generated_files
from irc_compiler.ir.support.files import write_files
from pathlib import Path
from support.libm_program import libm_case
program, results = libm_case()[0], []
program.model.target = {target!r}
write_files({{Path(name): content for name, content in generated_files(program, "model").items()}})
""")
    program, operands, expected = libm_case()
    sources = [HARNESS / "harness.c", HARNESS / "native.c", "model.o" if target == "host" else "model.c"]
    subprocess.run([compiler, "-O2", "-I.", *sources, "-o", "model.exe"], check=True)
    one_run = struct.pack("<4If", 1, 0, 0, 0, 0)
    (folder / "inputs.bin").write_bytes(one_run + _request(program, [[operands]], b""))
    assert tool.wine("model.exe").returncode == 0
    np.testing.assert_allclose(np.fromfile("outputs.bin", np.float64, expected.size), expected, rtol=1e-6)
