import io
import itertools
import re

import pytest

from irc_compiler.ir.support.errors import OpError
from irc_compiler.ir.text import new_context, parse_module, print_module
from irc_compiler.passes.manager import (
    Instrumentation,
    PassFailure,
    PassManager,
    PipelineError,
    PrintIR,
    Timing,
)


@pytest.fixture
def run(registry, program):
    def run(pipeline, *instrumentations, text=program, verify_each=False):
        module = parse_module(text)
        manager = PassManager.parse(
            pipeline, registry, instrumentations=instrumentations, verify_each=verify_each
        )
        manager.run(module)
        return module

    return run


def traces(module):
    return re.findall(r'trace = "(.*?)"', print_module(module))


class Recorder(Instrumentation):
    def __init__(self, label, events):
        self.note = lambda event, pass_: events.append(f"{label} {event} {pass_.name}")

    def before_pass(self, pass_, module):
        self.note("before", pass_)

    def after_pass(self, pass_, module):
        self.note("after", pass_)

    def after_failure(self, pass_, module, error):
        self.note("failed", pass_)


def test_passes_run_in_order_and_skip_declarations(run):
    assert traces(run("mark,everything{target=c},func.func(mark-function)")) == ["m<c", "12f"]


@pytest.mark.parametrize(
    "pipeline", ["everything", "builtin.module(mark{text=a},builtin.module(mark,twice))"]
)
def test_groups_do_the_same_without_a_manager(run, registry, program, pipeline):
    text = f"{program}builtin.module {{ {program} }}"
    module = parse_module(text)
    for pass_ in PassManager.parse(pipeline, registry).passes:
        pass_.apply(new_context(), module)
    assert traces(module) == traces(run(pipeline, text=text))


def test_text_or_a_class_is_not_taken_for_a_pass(registry):
    for passes, found in (("mark", "'mark'"), ([registry["mark"]], "<class")):
        with pytest.raises(PipelineError, match=f"expected pass objects, found {found}"):
            PassManager(passes)


def test_nested_modules(run):
    text = "builtin.module { builtin.module @a {} builtin.module @b {} }"
    assert traces(run("builtin.module(mark{text=top},builtin.module(mark))", text=text)) == ["top", "m", "m"]


def test_hooks_nest_and_a_failure_stops_the_pipeline(run):
    events = []
    with pytest.raises(PassFailure, match="pass 'fail' failed: gave up"):
        run("mark,fail{how=diagnostic},mark", Recorder("a", events), Recorder("b", events))
    assert events == [
        *("a before mark", "b before mark", "b after mark", "a after mark"),
        *("a before fail", "b before fail", "b failed fail", "a failed fail"),
    ]


def test_a_bug_keeps_its_type_and_names_the_pass(run):
    with pytest.raises(KeyError) as caught:
        run("fail{how=bug}")
    assert caught.value.__notes__ == ["in pass 'fail'"]


def test_verify_each_blames_the_pass(run):
    assert traces(run("fail{how=invalid-ir},mark")) == ["m"]
    with pytest.raises(OpError, match=r"before its definition \(after pass 'fail'\)") as caught:
        run("mark,fail{how=invalid-ir},mark", verify_each=True)
    assert caught.value.op.name == "arith.addi"


@pytest.mark.parametrize(
    ("settings", "titles"),
    [
        ({}, []),
        ({"after": "all"}, ["After tune", "After mark-function{text=1}", "After mark-function{text=2}"]),
        ({"before": ["tune"], "after": ["twice"]}, ["Before tune", "After twice"]),
        ({"after": ["tune", "twice"], "only_changed": True}, ["After twice"]),
    ],
)
def test_which_dumps_are_printed(run, settings, titles):
    stream = io.StringIO()
    run("tune,twice", PrintIR(stream=stream, **settings))
    assert re.findall(r"IR Dump (.*) //-", stream.getvalue()) == titles


def test_a_dump_parses_back(run):
    stream = io.StringIO()
    module = run("everything", PrintIR(after=["everything"], stream=stream))
    assert print_module(parse_module(stream.getvalue())) == print_module(module)


def test_invalid_ir_is_dumped_in_generic_form(run):
    stream = io.StringIO()
    with pytest.raises(OpError):
        run("fail{how=invalid-ir}", PrintIR(on_failure=True, stream=stream), verify_each=True)
    assert "IR Dump After fail{how=invalid-ir} Failed" in stream.getvalue()
    assert '"arith.addi"(%two, %one)' in stream.getvalue()


def test_timing_sums_by_name_and_counts_a_failed_pass_once(run):
    timing = Timing(clock=itertools.count().__next__)
    with pytest.raises(OpError):
        run("twice,mark,fail{how=invalid-ir}", timing, verify_each=True)
    assert [line.split() for line in timing.report().splitlines()[2:]] == [
        ["2.0000", "50.0%", "2", "mark-function"],
        ["1.0000", "25.0%", "1", "mark"],
        ["1.0000", "25.0%", "1", "fail"],
        ["4.0000", "100.0%", "Total"],
    ]
