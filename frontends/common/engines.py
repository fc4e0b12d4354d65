"""The script that `isolation` starts: `engines.py REQUEST ANSWER`. It imports nothing of ours, to start fast.

Each engine takes a model and the arrays to feed in each run, and gives the wanted tensors of each run.
"""

import copy
import importlib
import os
import pickle
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

Results = list[list[Any]]
Feeds = Sequence[Mapping[Any, Any]]


def tflite_micro(model: bytes, feeds: Feeds, wanted: Sequence[int], arena_bytes: int) -> Results:
    """Feeds go by the input's position, and `wanted` holds tensors' indices."""
    runtime = importlib.import_module("tflite_micro.python.tflite_micro.runtime")
    keep, results = runtime.InterpreterConfig.kPreserveAllTensors, []
    with tempfile.TemporaryFile() as log:  # its exceptions leave the cause to standard error
        os.dup2(log.fileno(), sys.stderr.fileno())
        try:
            interpreter = runtime.Interpreter.from_bytes(
                model, arena_size=arena_bytes, intrepreter_config=keep
            )
            for feed in feeds:
                for position, array in feed.items():
                    interpreter.set_input(np.array(array, order="C"), position)
                interpreter.invoke()
                results.append([np.array(interpreter.GetTensor(i, 0)["tensor_data"]) for i in wanted])
        except RuntimeError as error:
            log.seek(0)
            raise RuntimeError(log.read().decode(errors="replace").strip().split("\n")[0] or error) from None
    return results


def litert(model: bytes, feeds: Feeds, wanted: Sequence[int], inputs: Sequence[int], hybrid: bool) -> Results:
    """Feeds go by the tensor's index. Readers of a fed tensor that is not in `inputs` get what is fed."""
    api = importlib.import_module("ai_edge_litert.interpreter")
    content, places = _rewired_tflite(model, feeds[0], wanted, inputs)

    def run(kernels: Any) -> Results:
        interpreter = api.Interpreter(model_content=content, experimental_op_resolver_type=kernels)
        interpreter.allocate_tensors()
        results = []
        for feed in feeds:
            for index, array in feed.items():
                interpreter.set_tensor(places[index], array)
            interpreter.invoke()
            results.append([interpreter.get_tensor(index) for index in wanted])
        return results

    if hybrid:  # ours round as its default back end does
        return run(api.OpResolverType.AUTO)
    with suppress(RuntimeError, ValueError):  # a few operators have no reference kernel
        return run(api.OpResolverType.BUILTIN_REF)
    return run(api.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES)


def _rewired_tflite(
    data: bytes, feed: Mapping[int, Any], wanted: Sequence[int], inputs: Sequence[int]
) -> tuple[bytes, dict[int, int]]:
    """The model with `wanted` as its outputs, and the input that takes each fed array."""
    schema = importlib.import_module("ai_edge_litert.schema_py_generated")
    model = schema.ModelT.InitFromPackedBuf(data)
    graph, places = model.subgraphs[0], {}
    for index, array in feed.items():
        places[index] = index
        if index not in inputs:
            places[index] = len(graph.tensors)
            graph.tensors.append(copy.copy(graph.tensors[index]))
        graph.tensors[places[index]].shape = list(array.shape)
        graph.tensors[places[index]].shapeSignature = None
    for operator in graph.operators or ():
        if operator.inputs is not None:
            operator.inputs = [places.get(index, index) for index in operator.inputs]
    for tensor in graph.tensors:
        if tensor.shape is not None:
            tensor.shape = [1 if extent == -1 else extent for extent in tensor.shape]
        if tensor.quantization and tensor.shape is not None and len(tensor.shape) == 1:
            tensor.quantization.quantizedDimension = 0  # old converters gave a bias its weights' axis
    for buffer in model.buffers:
        if buffer.offset > 1:  # large models keep data after the flatbuffer
            buffer.data = np.frombuffer(data, np.uint8, buffer.size, buffer.offset)
            buffer.offset = buffer.size = 0
    graph.inputs, graph.outputs = list(places.values()), list(dict.fromkeys(wanted))
    model.signatureDefs = None
    builder = importlib.import_module("flatbuffers").Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output()), places


def onnxruntime(model: bytes, feeds: Feeds, wanted: Sequence[str]) -> Results:
    runtime = importlib.import_module("onnxruntime")
    settings = runtime.SessionOptions()
    settings.log_severity_level = 3
    settings.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    settings.add_session_config_entry("session.x64quantprecision", "1")  # or its AVX2 sums would saturate
    # Or it would round the float input of a product with quantised weights to 8 bits.
    settings.add_session_config_entry("session.qdq_matmulnbits_accuracy_level", "1")
    try:
        session = runtime.InferenceSession(model, settings, ["CPUExecutionProvider"])
    except Exception:  # its rewrites fail on some models, such as those whose layers share quantised weights
        settings.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
        session = runtime.InferenceSession(model, settings, ["CPUExecutionProvider"])
    return [session.run(wanted, feed) for feed in feeds]


def onnx_evaluator(model: bytes, feeds: Feeds, wanted: Sequence[str]) -> Results:
    evaluator = importlib.import_module("onnx.reference").ReferenceEvaluator(model)
    return [[np.asarray(y) for y in evaluator.run(wanted, feed)] for feed in feeds]


_ENGINES: list[Callable[..., Results]] = [tflite_micro, litert, onnxruntime, onnx_evaluator]


def _serve(request: Path, answer: Path) -> None:
    """The answer is the results, or the framework's complaint."""
    name, arguments = pickle.loads(request.read_bytes())
    engine = next(engine for engine in _ENGINES if engine.__name__ == name)
    try:
        content = pickle.dumps(engine(**arguments))
    except Exception as error:  # each framework has exceptions of its own
        content = pickle.dumps(str(error) or type(error).__name__)
    unfinished = answer.with_suffix(".part")
    unfinished.write_bytes(content)
    unfinished.rename(answer)


if __name__ == "__main__":
    _serve(*map(Path, sys.argv[1:]))
