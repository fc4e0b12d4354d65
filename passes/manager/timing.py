"""Wall time per pass and analysis."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from irc_compiler.passes.manager.base import Analysis, name_of
from irc_compiler.passes.manager.manager import Instrumentation


class Timing(Instrumentation):
    """Sum the time of each pass and analysis by name. List it last, so that it times no other hooks.

    A pass's row leaves out the analyses that it asked for, whose rows start with `(A)`.
    """

    def __init__(self, clock: Callable[[], float] = time.perf_counter) -> None:
        self.seconds: dict[str, float] = defaultdict(float)
        self.runs: Counter[str] = Counter()
        self._clock = clock
        self._open: list[tuple[object, str]] = []
        self._last_reading = 0.0

    def before_pass(self, pass_: ModulePass, module: ModuleOp) -> None:
        self._start(pass_, name_of(pass_))

    def after_pass(self, pass_: ModulePass, module: ModuleOp) -> None:
        self._stop(pass_)

    def after_failure(self, pass_: ModulePass, module: ModuleOp, error: Exception) -> None:
        self._stop(pass_)

    def before_analysis(self, analysis: Analysis, op: Operation) -> None:
        self._start(analysis, f"(A) {getattr(analysis, '__name__', type(analysis).__name__)}")

    def after_analysis(self, analysis: Analysis, op: Operation) -> None:
        self._stop(analysis)

    @contextmanager
    def measure(self, name: str) -> Iterator[None]:
        """Give a row to work that is not a pass, such as parsing."""
        self._start(name, name)
        try:
            yield
        finally:
            self._stop(name)

    def report(self) -> str:
        """A table with a row for each name, in the order in which they first ran."""
        total = sum(self.seconds.values())
        lines = ["===- Execution time report -===", "  Seconds   Share  Runs  Name"]
        for name, seconds in self.seconds.items():
            share = seconds / total if total else 0.0
            lines.append(f"{seconds:9.4f} {share:7.1%} {self.runs[name]:5}  {name}")
        lines.append(f"{total:9.4f} {1:7.1%} {'':5}  Total")
        return "\n".join(lines) + "\n"

    def _start(self, work: object, name: str) -> None:
        self._charge_innermost()
        self._open.append((work, name))
        self.runs[name] += 1

    def _stop(self, work: object) -> None:
        # A pass that fails in another instrumentation's `after_pass` has been stopped already.
        if self._open and self._open[-1][0] is work:
            self._charge_innermost()
            self._open.pop()

    def _charge_innermost(self) -> None:
        now = self._clock()
        if self._open:
            self.seconds[self._open[-1][1]] += now - self._last_reading
        self._last_reading = now
