"""The two ways to group passes: under a name, and per function."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass


@dataclass(frozen=True)
class NamedPipeline(ModulePass):
    """A pass that stands for a list of others. The manager runs, times and prints them one by one."""

    @abstractmethod
    def passes(self) -> Sequence[ModulePass]: ...

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for inner in self.passes():
            inner.apply(ctx, op)
