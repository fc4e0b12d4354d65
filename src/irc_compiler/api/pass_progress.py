"""Names the running pass on the terminal."""

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from irc_compiler.ir.support.progress import relabel
from irc_compiler.passes.manager import Instrumentation


class PassProgress(Instrumentation):
    """For a manager that runs within an `activity`."""

    def __init__(self) -> None:
        self._started = 0

    def before_pass(self, pass_: ModulePass, module: ModuleOp) -> None:
        self._started += 1
        relabel(f"Compiling, pass {self._started}: {pass_.name}")
