"""What belongs to one run: its analyses and its diagnostics."""

import itertools
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from threading import Barrier

import pytest
from xdsl.dialects.builtin import StringAttr
from xdsl.passes import ModulePass

import irc_compiler as irc
from irc_compiler.cli.main import main as irc_main
from irc_compiler.embed import (
    Chip,
    Diagnostic,
    Instrumentation,
    IrcError,
    NamedPipeline,
    PassManager,
    PassWarning,
    Plugin,
    Timing,
    emit_remark,
    emit_warning,
    get_analysis,
    invalidate_analyses,
    parse_module,
    use_plugins,
)


@dataclass(frozen=True)
class Do(ModulePass):
    name = "do"
    action: Callable = field(default=lambda module: None)
    preserves: object = ()

    def apply(self, ctx, op):
        self.action(op)


class Fresh:
    """An analysis whose results are equal only if they came from the cache."""

    def __init__(self, op):
        self.op = op


class Other(Fresh):
    pass


@pytest.fixture
def module(program):
    return parse_module(program, "in.mlir")


def first_op(module):
    return next(op for op in module.walk() if op.parent_op() not in (None, module))


@pytest.mark.parametrize(
    ("preserves", "kept"), [((), [False, False]), ((Fresh,), [True, False]), ("all", [True, True])]
)
def test_a_result_lasts_until_a_pass_that_does_not_preserve_it(module, preserves, kept):
    seen = []

    def ask(module):
        seen.append([get_analysis(kind, module) for kind in (Fresh, Other)])
        assert get_analysis(Fresh, module) is seen[-1][0]
        assert get_analysis(Fresh, first_op(module)).op is first_op(module)

    manager = PassManager([Do(ask, "all"), Do(preserves=preserves), Do(ask, "all")])
    manager.run(module)
    assert [a is b for a, b in zip(*seen, strict=True)] == kept
    manager.run(module)
    assert seen[2][0] is not seen[1][0]


def test_invalidating_by_hand_reaches_inner_and_outer_ops_but_not_neighbours(module):
    function, neighbour = module.ops
    keys = [(Fresh, op) for op in (module, function, first_op(module), neighbour)] + [(Other, function)]

    def kept_by(*arguments, **settings):
        before = [get_analysis(*key) for key in keys]
        invalidate_analyses(*arguments, **settings)
        return [get_analysis(*key) is result for key, result in zip(keys, before, strict=True)]

    kept = []
    PassManager(
        [Do(lambda _: kept.extend([kept_by(function), kept_by(function, only=Other), kept_by()]))]
    ).run(module)
    assert kept == [[False, False, False, True, False], [True, True, True, True, False], [False] * 5]


def test_a_pipeline_applied_inside_a_pass_invalidates_as_it_goes(module):
    seen = []

    class Inner(NamedPipeline):
        def passes(self):
            return [Do(lambda module: seen.append(get_analysis(Fresh, module)))] * 2

    PassManager([Do(lambda module: Inner().apply(None, module))]).run(module)
    assert seen[0] is not seen[1]


def test_hooks_never_see_stale_results(registry, module):
    def trace(module):
        return module.attributes.get("trace", StringAttr("")).data

    seen = []

    class Watch(Instrumentation):
        def before_pass(self, pass_, module):
            seen.append(get_analysis(trace, module))

        after_pass = before_pass

    PassManager.parse("mark,mark", registry, instrumentations=[Watch()]).run(module)
    assert seen == ["", "m", "m", "mm"]


def test_outside_a_manager_asking_computes(module):
    invalidate_analyses()
    assert get_analysis(Fresh, module) is not get_analysis(Fresh, module)


def test_timing_gives_analyses_rows_of_their_own(module):
    def outer(module):
        return get_analysis(Fresh, module)

    timing = Timing(clock=itertools.count().__next__)
    ask = Do(lambda module: get_analysis(outer, module), "all")
    PassManager([ask, ask], instrumentations=[timing]).run(module)
    assert timing.seconds == {"do": 3, "(A) outer": 2, "(A) Fresh": 1}
    assert timing.runs == {"do": 2, "(A) outer": 1, "(A) Fresh": 1}


def complain(module):
    emit_remark(module, "looked")
    emit_warning(first_op(module), "is odd")


def test_diagnostics_arrive_in_order_and_an_error_is_still_raised(registry, module):
    op, found = first_op(module), []
    op.attributes["layer"] = StringAttr("one")
    with pytest.raises(IrcError, match="unwelcome"):
        PassManager([Do(complain), registry["fail"]("on-op")], on_diagnostic=found.append).run(module)
    place = {"op": op, "layer": "one", "file": "in.mlir", "line": 2, "column": 3}
    assert found == [
        Diagnostic("remark", "looked", op=module, pass_name="do"),
        Diagnostic("warning", "is odd", pass_name="do", **place),
        Diagnostic("error", "is unwelcome", pass_name="fail", **place),
    ]
    assert str(found[1]) == "in.mlir:2:3: warning: layer 'one': arith.constant: is odd"


@pytest.mark.parametrize(
    ("how", "text"),
    [
        ("bug", "error: KeyError: 'lost'"),
        ("no-op", "error: out of luck"),
        ("diagnostic", "error: pass 'fail' failed: gave up"),
        ("invalid-ir", "in.mlir:3:3: error: arith.addi: operand 0 is used before its definition"),
    ],
)
def test_every_kind_of_failure_is_one_diagnostic(registry, module, how, text):
    found = []
    with pytest.raises((IrcError, KeyError)):
        PassManager([registry["fail"](how)], verify_each=True, on_diagnostic=found.append).run(module)
    (error,) = found
    assert str(error).startswith(text) and error.pass_name == "fail"


def test_a_parse_error_has_its_place():
    with pytest.raises(IrcError) as caught:
        parse_module("\n  no.such_op", "bad.mlir")
    error = Diagnostic.from_error(caught.value)
    assert (error.severity, error.file, error.line, error.column) == ("error", "bad.mlir", 2, 3)


@pytest.mark.parametrize("run", [complain, PassManager([Do(complain)]).run])
def test_with_no_handler_a_warning_is_pythons_and_a_remark_is_dropped(module, run):
    with pytest.warns(PassWarning) as caught:
        run(module)
    (warning,) = caught
    assert str(warning.message) == "in.mlir:2:3: arith.constant: is odd" and warning.filename == __file__
    assert warning.message.diagnostic.op is first_op(module)


@pytest.mark.filterwarnings("default::UserWarning")
def test_a_warning_reaches_whoever_compiles(tmp_path, capsys):
    (model := tmp_path / "m.mlir").write_text(
        """func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
        %y = graph.add %x, %x {layer = "twice"} : tensor<2xf32>
        func.return %y : tensor<2xf32> }"""
    )
    message = f"{model}:2:9: layer 'twice': graph.add: is odd"
    with use_plugins(Plugin(name="fussy", targets=[Chip("fussy", "c", passes=[Do(complain)])])):
        with warnings.catch_warnings(record=True) as caught:
            irc.compile(model, target="fussy")
        assert irc_main(["compile", str(model), "--target", "fussy", "-o", str(tmp_path / "out")]) == 0
    assert [str(warning.message) for warning in caught] == [message]
    assert capsys.readouterr().err == f"irc: warning: {message}\n"


def test_a_run_inside_a_pass_has_its_own_cache_and_handler(registry, module):
    inner, outer, seen, timing = [], [], [], Timing()

    def ask(module):
        seen.append(get_analysis(Fresh, module))

    def run_another(module):
        ask(module)
        with pytest.raises(IrcError):
            passes = [Do(ask), Do(complain), registry["fail"]("no-op")]
            PassManager(passes, on_diagnostic=inner.append).run(module)
        ask(module)
        emit_remark(module, "done")

    class Outer(Do):
        name = "outer"

    PassManager([Outer(run_another)], instrumentations=[timing], on_diagnostic=outer.append).run(module)
    assert seen[0] is seen[2] is not seen[1]
    assert [found.severity for found in inner] == ["remark", "warning", "error"]
    assert [(found.message, found.pass_name) for found in outer] == [("done", "outer")]
    assert timing.runs == {"outer": 1, "(A) Fresh": 1}


def test_runs_in_two_threads_stay_apart(module):
    together = Barrier(2, timeout=60)

    def run(label):
        found, seen = [], []

        def work(module):
            seen.append(get_analysis(Fresh, module))
            together.wait()
            emit_warning(module, label)
            if label == "forgetful":
                invalidate_analyses()
            together.wait()
            seen.append(get_analysis(Fresh, module))

        PassManager([Do(work)], on_diagnostic=found.append).run(module)
        return [diagnostic.message for diagnostic in found], seen

    with ThreadPoolExecutor(2) as pool:
        (first, lost), (second, kept) = pool.map(run, ["forgetful", "careful"])
    assert (first, second) == (["forgetful"], ["careful"])
    assert kept[0] is kept[1] and kept[0] not in lost and lost[0] is not lost[1]
