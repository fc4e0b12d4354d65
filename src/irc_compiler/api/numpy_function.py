"""Compiling NumPy functions."""

import inspect
import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, Unpack

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from irc_compiler.api.compilation import Artifacts, Compilation
from irc_compiler.api.compiled import CompiledModel
from irc_compiler.api.export import ExportOptions
from irc_compiler.api.fhe import ExportsToFhe
from irc_compiler.api.sources import mark_origin
from irc_compiler.frontends.numpy import LookupTable, trace
from irc_compiler.frontends.numpy.signature import Signature, Slot
from irc_compiler.ir.core.function import input_names, main_function
from irc_compiler.ir.core.types import Array, DType, spec_of
from irc_compiler.ir.graph.base import Constant
from irc_compiler.ir.graph.bounds import ASSUMED, MEASURED, PROVED, read_bounds
from irc_compiler.ir.numerics.interval import Interval
from irc_compiler.ir.support.errors import IrcError
from irc_compiler.passes.codegen.targets import find_target
from irc_compiler.passes.graph.bounds.analysis import graph_ops
from irc_compiler.passes.graph.bounds.expand import ExpandUfuncs
from irc_compiler.passes.graph.bounds.fuse import FuseTables
from irc_compiler.passes.graph.bounds.measure import measure_bounds
from irc_compiler.passes.graph.bounds.narrow import NarrowIntegers
from irc_compiler.passes.graph.bounds.prove import ProveBounds, StripBounds
from irc_compiler.passes.graph.simplify.cse import Cse
from irc_compiler.passes.graph.simplify.fold_constants import FoldConstants
from irc_compiler.passes.pipelines.standard import Compile

__all__ = ["CompiledFunction", "LookupTable", "ValueBounds", "compile_numpy_function", "trace"]

FEWEST_SAMPLES = 10


@dataclass(frozen=True)
class ValueBounds:
    """What is known of one argument, or of one op's result."""

    name: str
    """The argument's, or the op's."""
    dtype: DType
    measured: Interval | None
    proved: Interval | None
    """For an argument, what is assumed."""
    layer: str = ""

    def __str__(self) -> str:
        proved = f"{self.proved} ({self.proved.bits} bits)" if self.proved else "-"
        columns = (
            f"{self.name:<20} {self.dtype!s:<8} measured {self.measured or '-'!s:<24} proved {proved:<28}"
        )
        return f"{columns} {self.layer}".rstrip()


class CompiledFunction(ExportsToFhe):
    """Call it as the function. `graph` is its IR after fusion and narrowing, with the proved bounds."""

    def __init__(self, signature: Signature, graph: ModuleOp, model: CompiledModel) -> None:
        self._signature = signature
        self._program = model._program
        self.graph = graph
        self.model = model
        self.bounds = _bounds_in(graph)
        assumed = (read_bounds(argument, ASSUMED) for argument in main_function(graph).args)
        self._assumed = [
            (index, slot, bounds)
            for index, (slot, bounds) in enumerate(zip(signature.parameters, assumed, strict=True))
            if bounds
        ]

    def _integer_graph(self) -> ModuleOp:
        return self.graph

    @property
    def input_bounds(self) -> dict[str, tuple[int, int]]:
        """The lowest and highest value that each integer argument may hold."""
        return {slot.name: bounds.ends for _, slot, bounds in self._assumed}

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        tensors = self._signature.tensors(args, kwargs)
        for index, slot, assumed in self._assumed:
            if not assumed.holds(found := Interval.of_array(tensors[index])):
                outlier = found.low if found.low < assumed.low else found.high
                raise IrcError(
                    f"argument {slot.name!r} holds {outlier}, outside the bounds {assumed} "
                    "that were assumed; compile with an inputset that covers it"
                )
        outputs = self.model(*tensors)
        return self._signature.returned(outputs if isinstance(outputs, tuple) else [outputs])

    def export(
        self, folder: str | os.PathLike[str], name: str = "model", **options: Unpack[ExportOptions]
    ) -> list[Path]:
        """As `CompiledModel.export`, with the assumed bounds in the header."""
        return self.model.export(folder, name, **options)

    def __repr__(self) -> str:
        parameters = ", ".join(f"{slot.name}: {slot}" for slot in self._signature.parameters)
        results = ", ".join(map(str, self._signature.results))
        return f"<CompiledFunction for {self.model.target}: ({parameters}) -> {results}>"


def compile_numpy_function(
    function: Callable[..., Any],
    inputset: Iterable[Any],
    *,
    target: str = "host",
    artifacts: Artifacts = None,
    show_mlir: bool = False,
) -> CompiledFunction:
    """Compile a function for arguments like those of `inputset`, which yields samples or tuples of them.

    Each integer argument is assumed to stay within the lowest and highest value that it has there.
    """
    with Compilation(artifacts, show_mlir) as compilation:
        compilation.note("function", _source_of(function))
        find_target(target, "native")
        samples = _argument_tuples(inputset)
        first = next(samples, None)
        if first is None:
            raise IrcError("the inputset is empty")
        traced = trace(function, *first)
        module, parameters = traced.module, traced.signature.parameters
        compilation.note("parameters", "\n".join(f"{slot.name}: {slot}" for slot in parameters))
        mark_origin(module, getattr(function, "__name__", type(function).__name__))
        compilation.stage("trace", module)
        compilation.run([Cse()], module)  # equal values must be one value for a table to find its source

        count = measure_bounds(module, _tensors(chain([first], samples), parameters))
        if count < FEWEST_SAMPLES:
            reason = f"the inputset has only {count} of the {FEWEST_SAMPLES} or more samples that bounds need"
            warnings.warn(f"{reason}, so calls may fall outside them", stacklevel=2)
        compilation.stage("measure-bounds", module)

        tables = [FuseTables(numpy_casts=True), ProveBounds(), FoldConstants(), ExpandUfuncs()]
        compilation.run([*tables, NarrowIntegers(), ProveBounds()], module)
        graph = module.clone()
        compilation.note("bounds", "\n".join(map(str, _bounds_in(graph))))
        # A folded scale could turn `(x @ w / 49).astype(int)` from 3 into 2.
        compilation.run([StripBounds(), Compile(target=target, fold_scales=False)], module)
        return CompiledFunction(traced.signature, graph, CompiledModel(module, graph=compilation.last_graph))


def _source_of(function: Callable[..., Any]) -> str:
    try:
        return inspect.getsource(function)
    except (OSError, TypeError):
        return repr(function)


def _argument_tuples(inputset: Iterable[Any]) -> Iterator[tuple[Any, ...]]:
    try:
        samples = iter(inputset)
    except TypeError:
        raise IrcError(f"the inputset must yield samples, found {type(inputset).__name__}") from None
    return (sample if isinstance(sample, tuple) else (sample,) for sample in samples)


def _tensors(samples: Iterable[tuple[Any, ...]], parameters: Sequence[Slot]) -> Iterator[list[Array]]:
    for number, sample in enumerate(samples):
        what = f"the inputset is inconsistent: sample {number}"
        if len(sample) != len(parameters):
            raise IrcError(f"{what} has {len(sample)} arguments, and the first has {len(parameters)}")
        pairs = list(zip(parameters, sample, strict=True))
        for slot, given in pairs:
            found = Slot.like(slot.name, given)
            if (found.shape, found.dtype) != (slot.shape, slot.dtype):
                raise IrcError(f"{what} has {found} for {slot.name!r}, and the first has {slot}")
        yield [slot.to_tensor(given) for slot, given in pairs]


def _bounds_in(module: ModuleOp) -> tuple[ValueBounds, ...]:
    def entry(name: str, value: SSAValue, proof: str, layer: str = "") -> ValueBounds:
        measured, proved = read_bounds(value, MEASURED), read_bounds(value, proof)
        return ValueBounds(name, spec_of(value).dtype, measured, proved, layer)

    function = main_function(module)
    arguments = zip(input_names(function), function.args, strict=True)
    ops = (op for op in graph_ops(function) if not isinstance(op, Constant))
    return (
        *(entry(name, argument, ASSUMED) for name, argument in arguments),
        *(entry(op.name, op.result, PROVED, op.layer) for op in ops),
    )
