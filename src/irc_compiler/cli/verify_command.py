"""`irc verify`."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from xdsl.ir import SSAValue

from irc_compiler.api.compilation import Compilation
from irc_compiler.api.compiled import CompiledModel
from irc_compiler.api.entry import lower
from irc_compiler.cli.arrays import random_inputs, read_inputs
from irc_compiler.cli.model_options import pipeline_of, read_options
from irc_compiler.frontends.references import reference_for
from irc_compiler.ir.errors import IrcError
from irc_compiler.ir.function import main_function, outputs_of
from irc_compiler.ir.graph.convert import Dequantize
from irc_compiler.ir.layers import also_return
from irc_compiler.ir.types import Array, spec_of

FLOAT_TOLERANCE = 1e-4
"""As a share of a tensor's range."""


def difference(found: Array, expected: Array, steps: float) -> str | None:
    """`steps` is the slack that the framework's other rounding needs, in the tensor's own units."""
    if found.size != expected.size:
        return f"its shape is {list(found.shape)}, not {list(expected.shape)}"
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
    return f"{wrong.sum():,} of {wrong.size:,} elements; {example}"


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
    if arguments.calibration or arguments.quantized_io or arguments.io_layout != "model":
        raise IrcError(
            "--calibration, --quantized-io and --io-layout change the model, so it cannot be verified"
        )
    with _framework_errors():
        reference = reference_for(arguments.model, read_options(arguments))
    # Reading every layer changes what is fused and streamed, so the code that ships is checked as well.
    shipped, probed = reference.module.clone(), reference.module
    checked = [*reference.layers.values(), *outputs_of(main_function(probed))]
    slacks = [reference.steps * _step(value) for value in checked]
    also_return(probed, reference.layers)
    with Compilation(origin=str(arguments.model)) as compilation:
        lower(shipped, pipeline_of(arguments), compilation)
        lower(probed, pipeline_of(arguments, ram_budget=None), compilation)
    model = CompiledModel(shipped, load=False)
    runs = [random_inputs(model.inputs, seed) for seed in range(arguments.runs)]
    runs = [read_inputs(arguments.input, model.inputs)] if arguments.input else runs
    results = zip(model._run(runs).outputs, CompiledModel(probed, load=False)._run(runs).outputs, strict=True)
    count = len(model.outputs)
    for number, (inputs, (outputs, everything)) in enumerate(zip(runs, results, strict=True), start=1):
        with _framework_errors():
            expected = reference.run(inputs)
        labels = [
            *(f"layer {name!r}" for name in reference.layers),
            *(f"output {y.name!r}" for y in model.outputs),
        ]
        pairs = zip([*everything[count:], *outputs], [*expected[count:], *expected[:count]], strict=True)
        for label, slack, (ours, theirs) in zip(labels, slacks, pairs, strict=True):
            if found := difference(ours, theirs, slack):
                raise IrcError(
                    f"in run {number}, {label} is the first to differ from {reference.framework}: {found}"
                )
    summary = (
        f"{len(reference.layers)} layers and {count} outputs, over {len(runs)} runs on {arguments.target}"
    )
    print(f"{summary}, agree with {reference.framework}")
