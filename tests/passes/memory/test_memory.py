"""Orders are as good as claimed, plans run in a real arena, and the checker finds those that do not."""

import networkx as nx
import numpy as np
import pytest

from irc_compiler.ir.core.function import main_function
from irc_compiler.ir.graph.base import View
from irc_compiler.ir.graph.interpreter import interpret
from irc_compiler.ir.schedule import plan
from irc_compiler.ir.support.errors import OpError
from irc_compiler.ir.text import parse_module, print_module
from irc_compiler.passes.memory.dataflow import Dataflow
from irc_compiler.passes.memory.lifetimes import Lifetime, Tenancy
from irc_compiler.passes.memory.ordering import dependency_graph
from irc_compiler.passes.memory.peaks import peak_of
from irc_compiler.passes.memory.placement import Effort, Placer
from support.execution import (
    BENCHMARKS,
    OPTIMIZE,
    assert_plan_runs,
    assert_same,
    benchmark,
    inputs_for,
    lit_functions,
    lit_module,
    random_tflite,
    run_in_arena,
    run_passes,
)
from support.random_graphs import memory_graph


def peak(module):
    flow = Dataflow(main_function(module))
    return peak_of(flow, range(len(flow.steps)))


@pytest.mark.parametrize("seed", range(30))
def test_schedule_is_optimal_on_small_graphs(seed):
    module = memory_graph(seed, steps=8)
    flow = Dataflow(main_function(module))
    best = min(peak_of(flow, order) for order in nx.all_topological_sorts(dependency_graph(flow)))
    assert peak(run_passes(module, "schedule")) == best


@pytest.mark.sweep
@pytest.mark.parametrize("beam", [0, 16])
@pytest.mark.parametrize("seed", range(4))
def test_schedule_never_raises_the_peak(seed, beam):
    module = memory_graph(seed, steps=60, reach=12)
    before = peak(module)
    once = peak(run_passes(module, f"schedule{{beam={beam}}}"))
    assert peak(run_passes(module, "schedule{beam=0}")) <= once <= before


@pytest.mark.parametrize(("name", "function"), lit_functions("schedule", "plan-memory"))
def test_lit_cases_run_in_their_arena(name, function):
    assert_plan_runs(lit_module(name, function), "schedule,plan-memory")


@pytest.mark.sweep
@pytest.mark.parametrize("pipeline", ["plan-memory", "schedule,plan-memory", "plan-memory{share=false}"])
@pytest.mark.parametrize("seed", range(15))
def test_random_graphs_run_in_their_arena(seed, pipeline):
    assert_plan_runs(memory_graph(seed, steps=20), pipeline)


@pytest.mark.parametrize("seed", range(20))
def test_random_tflite_models_run_in_their_arena(seed, tmp_path):
    assert_plan_runs(random_tflite(seed, tmp_path), f"{OPTIMIZE},schedule,plan-memory")


@pytest.mark.sweep
@pytest.mark.parametrize("name", BENCHMARKS)
def test_benchmark_models_need_only_their_peak_of_live_bytes(name):
    module = benchmark(name)
    assert_plan_runs(module, f"{OPTIMIZE},schedule,plan-memory")
    assert 0 <= plan.arena_bytes(main_function(module)) - peak(module) <= 2 * plan.ARENA_ALIGNMENT


def test_without_sharing_no_two_tensors_meet():
    function = main_function(run_passes(memory_graph(1, steps=30), "plan-memory{share=false}"))
    flow = Dataflow(function)
    buffers = [*flow.initial, *(step.writes for step in flow.steps)]
    ranges = [(plan.offset_of(buffer.values[0]), buffer.size) for buffer in buffers]
    ranges += [(plan.scratch_offset(step.op), step.scratch) for step in flow.steps]
    used = [byte for start, size in ranges for byte in range(start, start + size)]
    assert len(used) == len(set(used))


def test_a_plan_survives_printing_and_replanning():
    text = print_module(run_passes(memory_graph(2, steps=20), "schedule,plan-memory"))
    assert print_module(run_passes(parse_module(text), "check-memory-plan,plan-memory")) == text


def test_scheduling_drops_a_plan_that_it_may_have_broken():
    with pytest.raises(OpError, match="plan-memory sets it"):
        run_passes(memory_graph(2, steps=5), "plan-memory,schedule,check-memory-plan")


@pytest.mark.sweep
@pytest.mark.parametrize("seed", range(8))
def test_the_checker_refuses_every_plan_that_gives_wrong_results(seed):
    """Move one tensor or scratch at a time. Whatever the checker lets through must still run correctly."""
    module, rng = run_passes(memory_graph(seed, steps=14), "plan-memory"), np.random.default_rng(seed)
    function, inputs = main_function(module), inputs_for(module)
    expected = interpret(module, inputs)
    ops = [op for op in list(function.body.ops)[:-1] if op.operands and not isinstance(op, View)]
    refused = 0
    for op in rng.choice(ops, 40):
        sound = dict(op.attributes)
        offset = 4 * int(rng.integers(plan.arena_bytes(function) // 4))
        if plan.scratch_bytes(op) and rng.random() < 0.5:
            plan.set_scratch_offset(op, offset)
        else:
            plan.set_offset(op.result, offset)
        try:
            run_passes(module, "check-memory-plan")
        except OpError:
            refused += 1
        else:
            assert_same(run_in_arena(module, inputs), expected)
        op.attributes = sound
    assert refused


def test_placement_stops_when_its_effort_is_spent():
    # Three lifetimes of 20 bytes that must each start on a multiple of 16 cannot reach their floor.
    slots = [[Lifetime(20, 16, first=0, last=1)] for _ in range(3)]
    placer, ample, scant = Placer(Tenancy(slots), 4), Effort(), Effort(1)
    assert placer.best(scant).size == placer.best(ample).size > placer.floor
    assert Effort().left - ample.left > 10 * (1 - scant.left)
