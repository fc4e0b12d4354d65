"""Facts about the IR that are computed once and kept until the IR changes."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar, cast

from xdsl.ir import Operation
from xdsl.passes import ModulePass

from irc_compiler.passes.manager.base import Analysis, Preserved

OpT = TypeVar("OpT", bound=Operation)
T = TypeVar("T")


class AnalysisObserver(Protocol):
    def before_analysis(self, analysis: Analysis, op: Operation) -> None: ...

    def after_analysis(self, analysis: Analysis, op: Operation) -> None: ...


@dataclass
class _Cache:
    observers: Sequence[AnalysisObserver]
    results: dict[tuple[Analysis, Operation], Any] = field(default_factory=dict)

    def compute(self, analysis: Analysis, op: Operation) -> None:
        for observer in self.observers:
            observer.before_analysis(analysis, op)
        try:
            self.results[analysis, op] = analysis(op)
        finally:
            for observer in reversed(self.observers):
                observer.after_analysis(analysis, op)


_cache: ContextVar[_Cache | None] = ContextVar("analyses", default=None)


def get_analysis(analysis: Callable[[OpT], T], op: OpT) -> T:
    """`analysis(op)`, from the cache of the running manager if there is one. Do not change the result."""
    cache = _cache.get()
    if cache is None:
        return analysis(op)
    if (analysis, op) not in cache.results:
        cache.compute(analysis, op)
    return cast(T, cache.results[analysis, op])


def invalidate_analyses(op: Operation | None = None, *, only: Analysis | None = None) -> None:
    """Forget what is known of `op`, of the ops in it and of those around it; with no `op`, of all ops."""

    def is_stale(analysis: Analysis, subject: Operation) -> bool:
        return only in (None, analysis) and (op is None or op.is_ancestor(subject) or subject.is_ancestor(op))

    _forget(is_stale)


def invalidate_after(pass_: ModulePass) -> None:
    """Forget all that the pass does not say it preserves."""
    preserved: Preserved = getattr(pass_, "preserves", ())
    if preserved != "all":
        _forget(lambda analysis, _: analysis not in preserved)


@contextmanager
def caching_analyses(observers: Sequence[AnalysisObserver]) -> Iterator[None]:
    """An empty cache for this block of this thread."""
    token = _cache.set(_Cache(observers))
    try:
        yield
    finally:
        _cache.reset(token)


def _forget(is_stale: Callable[[Analysis, Operation], bool]) -> None:
    if cache := _cache.get():
        cache.results = {key: result for key, result in cache.results.items() if not is_stale(*key)}
