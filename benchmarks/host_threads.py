"""Times a .tflite model on one and two threads, beside LiteRT and OpenVINO on one.

    python benchmarks/host_threads.py mobilenet_v2.tflite

The runtimes take turns, so that drift hits all alike. On a busy machine, trust the minimum.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import openvino
from ai_edge_litert.interpreter import Interpreter

import irc_compiler as irc

CALLS_PER_TURN = 5


def peers(model: Path, x: np.ndarray) -> dict[str, Callable[[], object]]:
    litert = Interpreter(model_path=str(model), num_threads=1)
    litert.allocate_tensors()
    first, last = litert.get_input_details()[0]["index"], litert.get_output_details()[0]["index"]
    core = openvino.Core()
    graph = core.read_model(model)
    graph.reshape(list(x.shape))
    settings = {"INFERENCE_NUM_THREADS": 1, "INFERENCE_PRECISION_HINT": "f32"}
    request = core.compile_model(graph, "CPU", settings).create_infer_request()
    request.set_input_tensor(openvino.Tensor(x))
    return {
        "LiteRT": lambda: (litert.set_tensor(first, x), litert.invoke(), litert.get_tensor(last)),
        "OpenVINO": lambda: request.infer(share_outputs=True),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--turns", type=int, default=40)
    options = parser.parse_args()

    alone, shared = (irc.compile(options.model, threads=count) for count in (1, options.threads))
    (info,) = alone.inputs
    x = np.random.default_rng(0).integers(-128, 128, info.shape).astype(info.dtype)
    np.testing.assert_equal(shared(x), alone(x))
    one, several = "irc, 1 thread", f"irc, {options.threads} threads"
    calls = {one: lambda: alone(x), several: lambda: shared(x), **peers(options.model, x)}
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(options.turns):
        for name, call in calls.items():
            for _ in range(CALLS_PER_TURN):
                started = time.perf_counter()
                call()
                times[name].append(time.perf_counter() - started)

    for summary in (min, statistics.median):
        ms = {name: summary(samples) * 1e3 for name, samples in times.items()}
        print(f"{summary.__name__}: " + "; ".join(f"{name} {value:.3f} ms" for name, value in ms.items()))
        lead, gain = min(ms["LiteRT"], ms["OpenVINO"]) / ms[one], ms[one] / ms[several]
        print(f"  {lead:.2f}x the best peer on one thread, and {gain:.2f}x faster on {options.threads}")


if __name__ == "__main__":
    main()
