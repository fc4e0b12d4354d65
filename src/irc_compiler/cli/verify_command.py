"""`irc verify`."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import numpy as np
from xdsl.ir import SSAValue

from irc_compiler.api.compilation import Compilation
from irc_compiler.api.compiled import CompiledModel
from irc_compiler.api.entry import lower
from irc_compiler.api.sources import lower_foreign_ops
from irc_compiler.cli.arrays import random_inputs, read_inputs
from irc_compiler.cli.model_options import pipeline_of, read_options
from irc_compiler.cli.output import show
from irc_compiler.frontends.references import reference_for
from irc_compiler.ir.errors import IrcError
from irc_compiler.ir.function import main_function, outputs_of
from irc_compiler.ir.graph.convert import Dequantize
from irc_compiler.ir.layers import also_return
from irc_compiler.ir.progress import activity
from irc_compiler.ir.types import Array, spec_of

FLOAT_TOLERANCE = 1e-4
"""As a share of a tensor's range."""
_RUNS = 3


@dataclass(frozen=True)
class Difference:
    """Where the shapes differ, every element counts as differing and there is no example."""

    description: str
    elements: int
    differing_elements: int
    index: tuple[int, ...] | None = None
    ours: float | None = None
    theirs: float | None = None


def difference(found: Array, expected: Array, steps: float) -> Difference | None:
    """`steps` is the slack that the framework's other rounding needs, in the tensor's own units."""
    if found.size != expected.size:
        shapes = f"its shape is {list(found.shape)}, not {list(expected.shape)}"
        return Difference(shapes, found.size, found.size)
    ours, theirs = (array.astype(np.float64).reshape(found.shape) for array in (found, expected))
    if found.dtype.kind == "f":
        finite = theirs[np.isfinite(theirs)]
        spread = np.ptp(np.append(finite, 0))
        wrong = ~np.isclose(ours, theirs, 0, FLOAT_TOLERANCE * spread + steps, equal_nan=True)
    else:
        wrong = np.abs(ours - theirs) > steps if steps else found != expected.reshape(found.shape)
    if not wrong.any():
        return None
    at = tuple(map(int, np.argwhere(wrong)[0]))
    example = f"at {list(at)} ours is {ours[at]:g} and theirs {theirs[at]:g}"
    description = f"{wrong.sum():,} of {wrong.size:,} elements; {example}"
    return Difference(description, wrong.size, int(wrong.sum()), at, ours[at], theirs[at])


def _step(value: SSAValue) -> float:
    if isinstance(value.owner, Dequantize):
        return max(value.owner.input.q.scales)
    return float(spec_of(value).dtype.itemsize == 1 and spec_of(value).dtype != bool)


@contextmanager
def _framework_errors() -> Iterator[None]:
    try:
        yield
    except IrcError:
        raise
    except Exception as error:  # each framework has exceptions of its own
        raise IrcError(f"the source framework cannot run this model: {error}") from None


def main(arguments: Namespace) -> None:
    with _framework_errors(), Compilation(origin=str(arguments.model)) as compilation:
        to_graph_ops = partial(lower_foreign_ops, target=arguments.target, compilation=compilation)
        reference = reference_for(arguments.model, read_options(arguments), to_graph_ops)
    # Reading every layer changes what is fused and streamed, so the code that ships is checked as well.
    shipped, probed = reference.module.clone(), reference.module
    checked = [*reference.layers.values(), *outputs_of(main_function(probed))]
    slacks = [reference.steps * _step(value) for value in checked]
    also_return(probed, reference.layers)
    with Compilation(arguments.artifacts, origin=str(arguments.model)) as compilation:
        compilation.stage("import", shipped)
        lower(shipped, pipeline_of(arguments), compilation)
    with Compilation(origin=str(arguments.model)) as compilation:
        lower(probed, pipeline_of(arguments, ram_budget=None), compilation)
    model, probe = (CompiledModel(x, load=False, threads=arguments.threads) for x in (shipped, probed))
    runs = [random_inputs(model.inputs, seed) for seed in range(arguments.runs or _RUNS)]
    runs = [read_inputs(arguments.input, model.inputs)] if arguments.input else runs
    results = zip(model._run(runs).outputs, probe._run(runs).outputs, strict=True)
    count = len(model.outputs)
    counts = {"layers_compared": len(reference.layers), "outputs_compared": count, "runs": len(runs)}
    show(arguments, target=model.target, reference=reference.framework, **counts)
    places = [*(("layer", name) for name in reference.layers), *(("output", y.name) for y in model.outputs)]
    for number, (inputs, (outputs, everything)) in enumerate(zip(runs, results, strict=True), start=1):
        with _framework_errors(), activity(f"Running {reference.framework}, {number} of {len(runs)}"):
            expected = reference.run(inputs)
        pairs = zip([*everything[count:], *outputs], [*expected[count:], *expected[:count]], strict=True)
        for (kind, name), slack, (ours, theirs) in zip(places, slacks, pairs, strict=True):
            if found := difference(ours, theirs, slack):
                fields = {"run": number, "kind": kind, "name": name, **vars(found)}
                show(arguments, agrees=False, first_difference=fields)
                where = f"in run {number}, {kind} {name!r} is the first to differ"
                raise IrcError(f"{where} from {reference.framework}: {found.description}")
    summary = f"{len(reference.layers)} layers and {count} outputs, over {len(runs)} runs on {model.target}"
    show(arguments, f"{summary}, agree with {reference.framework}", agrees=True, first_difference=None)
