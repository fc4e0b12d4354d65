"""From a model to a compiled model."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from xdsl.dialects.builtin import ModuleOp

from irc_compiler.api.compiled import CompiledModel
from irc_compiler.api.session import Artifacts, Session
from irc_compiler.api.sources import import_source, is_lowered, origin_of
from irc_compiler.frontends.options import ReadOptions
from irc_compiler.ir.errors import IrcError
from irc_compiler.ir.loop.program import Program
from irc_compiler.ir.sizes import parse_size
from irc_compiler.passes.pipelines.standard import Compile


def compile(
    model: Any,
    example_inputs: Any = None,
    *,
    target: str = "host",
    input_shapes: Mapping[str, Sequence[int]] | None = None,
    io_layout: Literal["model", "nhwc"] = "model",
    quantized_io: bool = False,
    optimize: Literal["speed", "ram"] = "speed",
    ram_budget: int | str | None = None,
    stream_input: bool = False,
    features: str = "native",
    artifacts: Artifacts = None,
    show_mlir: bool = False,
) -> CompiledModel:
    """Compile a file (.tflite, .onnx, .pt2 or IR text), an ONNX model, or a PyTorch module.

    A PyTorch module needs `example_inputs`. `input_shapes` fixes a file's symbolic dimensions, by name.
    `io_layout="nhwc"` makes channels-first inputs and outputs channels-last. `quantized_io` drops the
    conversions at the model's float boundary. `features` replaces the host's detected CPU features:
    `none`, or names joined by `+`. `artifacts` is a folder, or a CompilationArtifacts, to record the
    compilation in, and `show_mlir` prints the final graph. `optimize="ram"` trades a little time for
    the smallest arena, `ram_budget` (such as "64K") takes the fastest plan that fits, and with
    `stream_input` the C takes its picture a few rows at a time.
    """
    pipeline = Compile(
        target=target,
        features=features,
        quantized_io=quantized_io,
        io_layout=io_layout,
        optimize=optimize,
        ram_budget=None if ram_budget is None else parse_size(ram_budget),
        stream_input=stream_input,
    )
    options = ReadOptions({name: tuple(shape) for name, shape in (input_shapes or {}).items()})
    with Session(artifacts, show_mlir, origin_of(model)) as session:
        module = import_source(model, session, example_inputs, options)
        lower(module, pipeline, session)
        return CompiledModel(module)


def lower(module: ModuleOp, pipeline: Compile, session: Session) -> None:
    if not is_lowered(module):
        session.run([pipeline], module)
    elif (target := Program.of(module).model.target) != pipeline.target:
        raise IrcError(f"{session.origin}: this is already lowered for {target}, not {pipeline.target}")
