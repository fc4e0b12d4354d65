"""Wall time per pass."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from irc_compiler.passes.manager.instrumentation import Instrumentation


class Timing(Instrumentation):
    """Sum the time of each pass by name. List it last, so that it times no other instrumentation."""

    def __init__(self, clock: Callable[[], float] = time.perf_counter) -> None:
        self.seconds: dict[str, float] = defaultdict(float)
        self.runs: Counter[str] = Counter()
        self._clock = clock
        self._pass_started: float | None = None

    def before_pass(self, pass_: ModulePass, module: ModuleOp) -> None:
        self._pass_started = self._clock()

    def after_pass(self, pass_: ModulePass, module: ModuleOp) -> None:
        if self._pass_started is not None:
            self._record(pass_.name, self._pass_started)
            self._pass_started = None

    def after_failure(self, pass_: ModulePass, module: ModuleOp, error: Exception) -> None:
        self.after_pass(pass_, module)

    @contextmanager
    def measure(self, name: str) -> Iterator[None]:
        """Give a row to work that is not a pass, such as parsing."""
        started = self._clock()
        try:
            yield
        finally:
            self._record(name, started)

    def report(self) -> str:
        """A table with a row for each name, in the order in which they first ran."""
        total = sum(self.seconds.values())
        lines = ["===- Execution time report -===", "  Seconds   Share  Runs  Name"]
        for name, seconds in self.seconds.items():
            share = seconds / total if total else 0.0
            lines.append(f"{seconds:9.4f} {share:7.1%} {self.runs[name]:5}  {name}")
        lines.append(f"{total:9.4f} {1:7.1%} {'':5}  Total")
        return "\n".join(lines) + "\n"

    def _record(self, name: str, started: float) -> None:
        self.seconds[name] += self._clock() - started
        self.runs[name] += 1
