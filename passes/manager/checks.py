"""Mistakes in passes that others have written."""

from collections.abc import Collection

from xdsl.passes import ModulePass

from irc_compiler.ir.support.foreign_code import class_problem
from irc_compiler.ir.support.plugins import owner_of
from irc_compiler.passes.manager.base import XDSL_PREFIX, name_of
from irc_compiler.passes.manager.errors import PipelineError


def is_ours(pass_: ModulePass) -> bool:
    return type(pass_).__module__.startswith("irc_compiler.")


def check_pass(member: object) -> None:
    if not isinstance(member, ModulePass):
        hint = f"write {member.__name__}()" if isinstance(member, type) else "PassManager.parse reads text"
        raise PipelineError(f"expected pass objects, found {member!r}; {hint}")
    if is_ours(member):
        return
    if problem := class_problem(type(member), ModulePass):
        raise PipelineError(problem)
    preserved = getattr(member, "preserves", ())
    if preserved != "all" and not (isinstance(preserved, Collection) and all(map(callable, preserved))):
        raise PipelineError(f"'{member.name}' must preserve \"all\" or a tuple of analyses")


def outside_culprit(pass_: ModulePass) -> str | None:
    """None for our passes and the caller's own, whose exceptions the caller should get as they are."""
    subject = f"pass '{name_of(pass_)}'"
    if name_of(pass_).startswith(XDSL_PREFIX):
        return subject
    plugin = None if is_ours(pass_) else owner_of(pass_)
    return f"{subject} of plugin {plugin.name!r}" if plugin else None
