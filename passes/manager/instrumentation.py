"""Observers of a running pipeline."""

from __future__ import annotations

from typing import TYPE_CHECKING

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from irc_compiler.ir.core.verify import verify_module
from irc_compiler.ir.support.errors import OpError
from irc_compiler.passes.manager.base import Analysis, name_of

if TYPE_CHECKING:
    from irc_compiler.passes.manager.manager import PassManager
    from irc_compiler.passes.manager.pipeline import NamedPipeline


class Instrumentation:
    """Hooks that do nothing until overridden.

    They nest: `before_*` hooks are called in the order of the manager's list, and `after_*` hooks in reverse.
    """

    def before_run(self, manager: PassManager, module: ModuleOp) -> None:
        """Called once in each run, before all other hooks."""

    def before_pass(self, pass_: ModulePass, module: ModuleOp) -> None:
        """Called for each pass, including those inside named pipelines."""

    def after_pass(self, pass_: ModulePass, module: ModuleOp) -> None:
        """Called when a pass has returned. Raising here fails the pass."""

    def after_failure(self, pass_: ModulePass, module: ModuleOp, error: Exception) -> None:
        """Called when a pass or an `after_pass` hook has raised. The module may be invalid."""

    def before_pipeline(self, pipeline: NamedPipeline, module: ModuleOp) -> None:
        """Called before the first pass of a named pipeline."""

    def after_pipeline(self, pipeline: NamedPipeline, module: ModuleOp) -> None:
        """Called when the last pass of a named pipeline has succeeded."""

    def before_analysis(self, analysis: Analysis, op: Operation) -> None:
        """Called when a result is not in the cache and must be computed."""

    def after_analysis(self, analysis: Analysis, op: Operation) -> None:
        """Called when the analysis has returned or raised."""


class VerifyEach(Instrumentation):
    """Verify after every pass, so that invalid IR is blamed on the pass that made it."""

    def after_pass(self, pass_: ModulePass, module: ModuleOp) -> None:
        try:
            verify_module(module)
        except OpError as error:
            raise OpError(error.op, f"{error.reason} (after pass '{name_of(pass_)}')") from error
