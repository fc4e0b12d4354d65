"""How compile time and memory grow with a model's layers and with its weights.

Each figure comes from a process of its own. It covers reading a .tflite file, the passes, and the JIT
(`host`) or printing C (any other target). Memory is the peak beyond what the imports take.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from irc_compiler import frontends
from irc_compiler.backends.c.files import emit_single_file
from irc_compiler.backends.llvm.jit import JitProgram
from irc_compiler.ir.loop.program import Program
from irc_compiler.passes.manager import PassManager, Timing
from irc_compiler.passes.pipelines.standard import Compile

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.tflite_writer import ModelWriter

SIZES = {"layers": (100, 1000), "megabytes": (5, 50)}


def deep_model(layers):
    """Residual blocks of four layers, each with weights and scales of its own."""
    rng, writer = np.random.default_rng(0), ModelWriter()
    x = writer.input((1, 8, 8, 16), scale=0.05)

    def result():
        return writer.tensor(x.shape, scale=rng.uniform(0.04, 0.06), zero_point=-3)

    def convolve(kind, source, shape, **options):
        weights = writer.constant(rng.integers(-127, 128, shape, np.int8), scale=0.002)
        bias = writer.constant(rng.integers(-99, 99, 16, np.int32), scale=source.scale * 0.002)
        return writer.op(
            kind, [source, weights, bias], result(), padding="SAME", stride_h=1, stride_w=1, **options
        )

    for _ in range(layers // 4):
        y = convolve("CONV_2D", x, (16, 1, 1, 16), activation="RELU")
        y = convolve("DEPTHWISE_CONV_2D", y, (1, 3, 3, 16), depth_multiplier=1)
        x = writer.op("ADD", [x, convolve("CONV_2D", y, (16, 3, 3, 16))], result())
    return writer.finish([x])


def heavy_model(megabytes):
    """Five square dense layers."""
    rng, writer, width = np.random.default_rng(0), ModelWriter(), round((megabytes * 1e6 / 5) ** 0.5)
    x = writer.input((1, width), scale=0.05)
    for _ in range(5):
        weights = writer.constant(rng.integers(-127, 128, (width, width), np.int8), scale=0.0005)
        x = writer.op("FULLY_CONNECTED", [x, weights, None], writer.like(x))
    return writer.finish([x])


def status_megabytes(field):
    """From /proc, since `ru_maxrss` starts at the parent's peak."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def measure(path, target):
    timing, before = Timing(time.process_time), status_megabytes("VmRSS")
    with timing.measure("read"):
        module = frontends.load(path)
    PassManager([Compile(target=target)], instrumentations=[timing]).run(module)
    with timing.measure("back end"):
        (JitProgram if target == "host" else emit_single_file)(Program.of(module))
    slowest = sorted(timing.seconds.items(), key=lambda item: -item[1])[:4]
    listed = ", ".join(f"{name} {seconds:.1f}" for name, seconds in slowest)
    print(f"{sum(timing.seconds.values()):.1f} | {status_megabytes('VmHWM') - before:.0f} | {listed} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--targets", nargs="+", default=["host", "cortex-m4"])
    parser.add_argument("--kinds", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--model", type=Path, help="measure this file alone, on the first target")
    arguments = parser.parse_args()
    if arguments.model:
        return measure(arguments.model, arguments.targets[0])
    print("| Model | Target | CPU seconds | Peak MB | Slowest steps |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.tflite")
        for kind in arguments.kinds:
            for size in SIZES[kind]:
                path.write_bytes((deep_model if kind == "layers" else heavy_model)(size))
                for target in arguments.targets:
                    print(f"| {size} {kind} | {target} | ", end="", flush=True)
                    subprocess.run(
                        [sys.executable, __file__, "--model", path, "--targets", target], check=True
                    )


if __name__ == "__main__":
    main()
