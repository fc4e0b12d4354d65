"""Chooses a self-test's inputs, and finds what they must give without running the code under test."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from irc_compiler.backends.c.self_test import Expected, KnownAnswers, Pattern, Step
from irc_compiler.backends.llvm.jit import JitProgram
from irc_compiler.backends.runner import run_c
from irc_compiler.ir.core.function import TRAIN_STEP, main_function
from irc_compiler.ir.core.types import Array, Quant, Spec
from irc_compiler.ir.graph.base import GraphOp, Literal, View
from irc_compiler.ir.graph.convert import Dequantize, Quantize
from irc_compiler.ir.graph.interpreter import interpret
from irc_compiler.ir.graph.state import Assign, states_of
from irc_compiler.ir.loop.program import Program
from irc_compiler.ir.schedule import plan
from irc_compiler.passes.codegen.targets import target_of
from irc_compiler.passes.graph.rewriting import Rearrangement

FLOAT_TOLERANCE = 1e-4
"""As a share of the tensor's range, with zero included."""
_ROUNDING_NOISE = 1e-5
"""Relative, and well above what another order of summing or another libm does to a float32."""
_SHARES = (1, 1 / 2, 1 / 4, 1 / 8)
"""Of an input's range. The test has one run for each."""
_SEARCH_MACS = 400_000_000
_FEWEST_TRIES, _MOST_TRIES = 2, 12

Results = list[list[Expected]]
"""For each step."""
Reference = Callable[[Sequence[Step]], Results]
"""Takes the steps in turn, from the first state."""


def known_answers(program: Program, graph: ModuleOp | None) -> KnownAnswers:
    """`graph` is the one that was lowered to `program`, if it is still known."""
    reference: Reference
    if graph is not None:
        source, reference = "irc's NumPy interpreter", partial(_interpreted, program, graph)
    elif target_of(program).backend == "c":
        source, reference = "the same loops built by LLVM", partial(_jitted, program, JitProgram(program))
    else:
        source, reference = "the same loops built as C", partial(_built_as_c, program)
    steps = _choose_steps(program, _whole_ranges(program, graph), reference)
    results = reference(steps)
    noisy = []
    if graph is not None and any(_rounds_its_own_way(op) for op in graph.walk()):
        noisy = [_interpreted(program, graph, steps, sign * _ROUNDING_NOISE) for sign in (1, -1)]
    runs = [
        (step, [_with_tolerance(*versions) for versions in zip(*groups, strict=True)])
        for step, *groups in zip(steps, results, *noisy, strict=True)
    ]
    if program.inputs and len({b"".join(e.values.tobytes() for e in group) for group in results}) == 1:
        reason = "every input that was tried gives the same result"
        warnings.warn(f"{reason}, so the self-test checks the weights but little of the code", stacklevel=2)
    return KnownAnswers(source, runs)


def _outputs(arrays: Sequence[Array], step: Step) -> list[Expected]:
    if step.trains:
        return [Expected("loss", 0, arrays[0])]
    return [Expected("output", index, array) for index, array in enumerate(arrays)]


def _rounds_its_own_way(op: object) -> bool:
    """Whether a correct build may differ from the interpreter in the last bits of this op's result."""
    exact = Literal | View | Rearrangement | Dequantize | Assign
    return isinstance(op, GraphOp) and op.output.is_float and not isinstance(op, exact)


def _interpreted(program: Program, graph: ModuleOp, steps: Sequence[Step], noise: float = 0) -> Results:
    rng, arguments = np.random.default_rng(0), len(main_function(graph).args)

    def disturb(value: SSAValue, array: Array) -> None:
        if noise and _rounds_its_own_way(value.owner) and array.flags.writeable:
            with np.errstate(all="ignore"):
                array *= 1 + noise * rng.choice((-1, 1), array.shape) * (array != np.rint(array))

    state: dict[str, Array] = {}
    results = []
    for step in steps:
        entry, inputs = TRAIN_STEP if step.trains else "run", step.tensors(program)
        outputs = interpret(
            graph, inputs if step.trains else inputs[:arguments], disturb, state=state, entry=entry
        )
        results.append(_outputs([output.copy() for output in outputs], step))
    # A recurrent state or a small update may take many runs to show in an output.
    written = [op for op in states_of(graph).values() if op.key in state]
    results[-1] += [Expected("state", plan.offset_of(op.result), state[op.key]) for op in written]
    return results


def _jitted(program: Program, jit: JitProgram, steps: Sequence[Step]) -> Results:
    arena, results = jit.arena, []
    jit.init(arena.address)
    for step in steps:
        inputs = step.tensors(program)
        if step.trains:
            for slot, array in zip(arena.inputs, inputs, strict=True):
                slot[...] = array
            jit.entry_points[TRAIN_STEP](arena.address)
            results.append(_outputs([np.array(jit.entry_points["loss"](arena.address), np.float32)], step))
        else:
            results.append(_outputs(jit(inputs), step))
    return results


def _built_as_c(program: Program, steps: Sequence[Step]) -> Results:
    state = b""
    results: Results = []
    for trains, group in groupby(steps, lambda step: step.trains):
        alike = list(group)
        ran = run_c(program, [step.tensors(program) for step in alike], target="c", train=trains, state=state)
        results += map(_outputs, ran.outputs, alike)
        state = ran.state
    return results


def _with_tolerance(expected: Expected, *noisy: Expected) -> Expected:
    """Integers are exact, unless they come from floats and rounding noise is seen to move them."""
    values = expected.values.astype(np.float64)
    finite = np.isfinite(values)
    changes = np.array([other.values[finite] - values[finite] for other in noisy])
    drift = np.abs(changes[np.isfinite(changes)]).max(initial=0)
    spread = np.ptp(np.append(values[finite], 0))
    floor = FLOAT_TOLERANCE * spread if expected.values.dtype.kind == "f" else 0
    return replace(expected, tolerance=float(max(floor, 2 * drift)))


def _quantizer_of(value: SSAValue) -> Quant | None:
    for user in (use.operation for use in value.uses):
        if isinstance(user, Quantize) and user.output.q.axis is None:
            return user.output.q
        if isinstance(user, Rearrangement) and (quant := _quantizer_of(user.result)):
            return quant
    return None


def _whole_ranges(program: Program, graph: ModuleOp | None) -> list[Pattern]:
    """For each input, a pattern of all the values that make sense."""
    quantizers = dict(enumerate(map(_quantizer_of, main_function(graph).args))) if graph is not None else {}
    patterns = []
    for index, port in enumerate(program.inputs):
        spec, unit = port.spec, 1.0
        if port.limits:
            low, high = port.limits
        elif not spec.is_float:  # wide plain integers tend to be indices
            low, high = map(int, spec.range) if spec.quant or spec.dtype.itemsize <= 2 else (0, 15)
        elif (quant := quantizers.get(index)) and quant.bits <= 16:
            (low, high), unit = (end - quant.zero_point for end in quant.range), quant.scale
        elif TRAIN_STEP in program.entry_points and port is program.inputs[-1]:
            low, high, unit = 0, 255, 1 / (128 * spec.size)  # a label, whose shares add up to about 1
        else:
            low, high, unit = -4096, 4096, 1 / 1024
        count = min(high - low + 1, 1 << 31)
        patterns.append(Pattern(0, 1, low + (high - low + 1 - count) // 2, count, unit))
    return patterns


def _narrowed(whole: Pattern, spec: Spec, share: float, rng: np.random.Generator) -> Pattern:
    count = max(int(whole.count * share), min(whole.count, 4))
    spare = whole.count - count
    zero = spec.zero_point if spec.quant and spec.q.axis is None else 0
    around_zero = min(max(zero - count // 2 - whole.low, 0), spare)
    start = int(rng.integers(spare + 1)) if rng.integers(2) else around_zero
    hold = int(max(spec.size / 8, 1) ** rng.random())
    return Pattern(int(rng.integers(1 << 32)), hold, whole.low + start, count, whole.unit)


def _liveliness(program: Program, results: Results) -> Array:
    """For each step, how far its outputs are from saturation. For a softmax, this is its slope."""
    scores = np.zeros(len(results))
    for index, port in enumerate(program.outputs):
        values = np.array([group[index].values.ravel() for group in results], np.float64)
        finite = np.isfinite(values)
        seen = values[finite] if finite.any() else np.zeros(1)
        low, high = port.spec.range if port.spec.quant else (seen.min(), seen.max())
        place = (np.where(finite, values, low) - low) / (high - low or 1)
        scores += np.where(finite, place * (1 - place), -1).mean(axis=1)
    return scores


def _choose_steps(program: Program, ranges: Sequence[Pattern], reference: Reference) -> list[Step]:
    rng = np.random.default_rng(0)
    affordable = _SEARCH_MACS // (len(_SHARES) * max(program.model.macs, 1))
    tries = min(max(affordable, _FEWEST_TRIES), _MOST_TRIES)
    pairs = list(zip(ranges, program.inputs, strict=True))
    candidates = [
        Step([_narrowed(whole, port.spec, share, rng) for whole, port in pairs])
        for share in _SHARES
        for _ in range(tries)
    ]
    scores = _liveliness(program, reference(candidates)).reshape(len(_SHARES), tries)
    chosen = [candidates[row * tries + best] for row, best in enumerate(scores.argmax(axis=1))]
    if TRAIN_STEP in program.entry_points:  # the second loss and the last run show the updates
        liveliest = chosen[scores.max(axis=1).argmax()]
        label = replace(ranges[-1], seed=liveliest.inputs[-1].seed)  # over its whole range, for a large error
        return [*chosen, *[Step([*liveliest.inputs[:-1], label], trains=True)] * 2, liveliest]
    return chosen
