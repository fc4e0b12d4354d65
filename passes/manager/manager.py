"""Runs passes in order, under instrumentation."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.utils.exceptions import DiagnosticException

from irc_compiler.ir.text import new_context
from irc_compiler.passes.manager.errors import PassFailure
from irc_compiler.passes.manager.instrumentation import Instrumentation, VerifyEach
from irc_compiler.passes.manager.pipeline import InNestedModules, NamedPipeline
from irc_compiler.passes.manager.registry import Registry
from irc_compiler.passes.manager.text import format_pipeline, parse_pipeline


class PassManager:
    """A pipeline and its observers. It keeps nothing between runs, and shares nothing with other managers."""

    def __init__(
        self,
        passes: Iterable[ModulePass] = (),
        *,
        instrumentations: Iterable[Instrumentation] = (),
        verify_each: bool = False,
    ) -> None:
        self.passes = list(passes)
        self.instrumentations = list(instrumentations)
        self.verify_each = verify_each

    @classmethod
    def parse(
        cls,
        text: str,
        registry: Registry | None = None,
        *,
        instrumentations: Iterable[Instrumentation] = (),
        verify_each: bool = False,
    ) -> PassManager:
        """Build a manager from MLIR's pipeline syntax, or raise PipelineError."""
        passes = parse_pipeline(text, Registry.default() if registry is None else registry)
        return cls(passes, instrumentations=instrumentations, verify_each=verify_each)

    def run(self, module: ModuleOp, ctx: Context | None = None) -> None:
        """Transform `module` in place. An exception from a pass gains a note that names the pass."""
        # The verifier is outermost: its time is charged to no pass, and IR is printed before it is rejected.
        observers = [VerifyEach(), *self.instrumentations] if self.verify_each else self.instrumentations
        _run_all(self.passes, module, new_context() if ctx is None else ctx, observers)

    def __str__(self) -> str:
        return format_pipeline(self.passes)


def _run_all(
    passes: Iterable[ModulePass], module: ModuleOp, ctx: Context, observers: Sequence[Instrumentation]
) -> None:
    for pass_ in passes:
        if isinstance(pass_, NamedPipeline):
            for observer in observers:
                observer.before_pipeline(pass_, module)
            _run_all(pass_.passes(), module, ctx, observers)
            for observer in reversed(observers):
                observer.after_pipeline(pass_, module)
        elif isinstance(pass_, InNestedModules):
            for nested in pass_.modules_in(module):
                _run_all(pass_.passes, nested, ctx, observers)
        else:
            _run_one(pass_, module, ctx, observers)


def _run_one(pass_: ModulePass, module: ModuleOp, ctx: Context, observers: Sequence[Instrumentation]) -> None:
    for observer in observers:
        observer.before_pass(pass_, module)
    try:
        _apply(pass_, module, ctx)
        for observer in reversed(observers):
            observer.after_pass(pass_, module)
    except Exception as error:
        for observer in reversed(observers):
            observer.after_failure(pass_, module, error)
        raise


def _apply(pass_: ModulePass, module: ModuleOp, ctx: Context) -> None:
    try:
        pass_.apply(ctx, module)
    except DiagnosticException as error:
        raise PassFailure(f"pass '{pass_.name}' failed: {error}") from error
    except Exception as error:
        error.add_note(f"in pass '{pass_.name}'")
        raise
