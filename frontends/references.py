"""Runs a model file in the framework that it comes from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from irc_compiler import frontends
from irc_compiler.frontends.options import ReadOptions
from irc_compiler.frontends.packages import need_package
from irc_compiler.ir.function import input_names, main_function, outputs_of
from irc_compiler.ir.interpreter import interpret
from irc_compiler.ir.layers import layer_results
from irc_compiler.ir.types import Array, spec_of


@dataclass(frozen=True)
class Reference:
    framework: str
    module: ModuleOp
    layers: dict[str, SSAValue]
    """In the order computed."""
    run: Callable[[Sequence[Array]], list[Array]]
    """Gives the model's outputs and then each layer's result. State lasts from call to call."""
    steps: int = 0
    """How far an integer may lie from the framework's."""


def reference_for(
    path: Path, options: ReadOptions, to_graph_ops: Callable[[ModuleOp], None] | None = None
) -> Reference:
    """For files other than TFLite, ONNX and .pt2, it is our own interpreter, just after `to_graph_ops`."""
    module = frontends.load(path, options)
    if to_graph_ops:
        to_graph_ops(module)
    kind = frontends.format_name(path)
    if kind == "tflite":
        return _tflite_micro(path.read_bytes(), options)
    if kind == "torch":
        return _pytorch(path.read_bytes(), options)
    return _onnx_runtime(path, module) if kind == "onnx" else _interpreter(module)


def _interpreter(module: ModuleOp) -> Reference:
    original, state = module.clone(), dict[str, Array]()

    def run(inputs: Sequence[Array]) -> list[Array]:
        seen: dict[SSAValue, Array] = {}
        outputs = interpret(original, inputs, seen.__setitem__, state=state)
        return [*outputs, *(seen[value] for value in layer_results(original).values())]

    return Reference("irc's NumPy interpreter", module, layer_results(module), run)


def _tflite_micro(data: bytes, options: ReadOptions) -> Reference:
    from irc_compiler.frontends.tflite.importer import import_model
    from irc_compiler.frontends.tflite.reader import read_model

    runtime = need_package("tflite_micro.python.tflite_micro.runtime", "verifying a TFLite model")
    model = read_model(data, options.signature)
    imported, index_of = import_model(model, options), {tensor: i for i, tensor in enumerate(model.tensors)}
    computed = [index_of[tensor] for operator in model.operators for tensor in operator.outputs]
    indices = [index for index in computed if index in imported.values]
    room = 4 * len(data) + (1 << 20) + sum(4 * spec_of(value).bytes for value in imported.values.values())
    keep = runtime.InterpreterConfig.kPreserveAllTensors
    interpreter = runtime.Interpreter.from_bytes(data, arena_size=room, intrepreter_config=keep)

    def run(inputs: Sequence[Array]) -> list[Array]:
        for index, array in enumerate(inputs):
            interpreter.set_input(np.ascontiguousarray(array).reshape(array.shape), index)
        interpreter.invoke()
        wanted = [*(index_of[tensor] for tensor in model.outputs), *indices]
        return [np.array(interpreter.GetTensor(index, 0)["tensor_data"]) for index in wanted]

    layers = {f"{model.tensors[index].name} (tensor {index})": imported.values[index] for index in indices}
    return Reference("TensorFlow Lite Micro", imported.module, layers, run)


def _pytorch(data: bytes, options: ReadOptions) -> Reference:
    from irc_compiler.frontends.torch.archive import read_archive
    from irc_compiler.frontends.torch.eager import EagerProgram

    program = EagerProgram(read_archive(data), options.input_shapes)
    return Reference("PyTorch", program.module, program.layers, program.run)


def _onnx_runtime(path: Path, module: ModuleOp) -> Reference:
    from irc_compiler.frontends.onnx.importer import layer_of

    onnx, runtime = (need_package(name, "verifying an ONNX model") for name in ("onnx", "onnxruntime"))
    model, ours = onnx.load(path), layer_results(module)
    tensors = {layer_of(node): node.output[0] for node in model.graph.node if len(node.output) == 1}
    layers = {name: value for name, value in ours.items() if name in tensors}
    # Reading a quantised model's floats would keep its layers from becoming integer ones.
    layers = {name: value for name, value in layers.items() if spec_of(value).dtype.itemsize == 1} or layers
    outputs = [output.name for output in model.graph.output]
    added = dict.fromkeys(tensors[name] for name in layers if tensors[name] not in outputs)
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in added)
    settings = runtime.SessionOptions()
    settings.log_severity_level = 3
    settings.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    settings.add_session_config_entry("session.x64quantprecision", "1")  # or its AVX2 sums would saturate
    engine = runtime.InferenceSession(model.SerializeToString(), settings, ["CPUExecutionProvider"])
    function = main_function(module)
    names, wanted = (
        input_names(function),
        [*outputs[: len(outputs_of(function))], *(tensors[n] for n in layers)],
    )

    def run(inputs: Sequence[Array]) -> list[Array]:
        return list(engine.run(wanted, dict(zip(names, inputs, strict=True))))

    return Reference("ONNX Runtime", module, layers, run, steps=1)
