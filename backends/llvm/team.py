"""A model's worker threads. They wait in native code during a call, and sleep between calls."""

import ctypes
import os
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from irc_compiler.backends.llvm.runtime import Board, runtime

_JOIN_SECONDS = 1


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class _Worker(threading.Thread):
    def __init__(self, board: Board) -> None:
        super().__init__(name="irc-worker", daemon=True)
        self._board, self._runtime = board, runtime()
        self._asleep = threading.Lock()
        self._asleep.acquire()
        self.dismissed = False

    def run(self) -> None:
        while self._asleep.acquire() and not self.dismissed:
            self._runtime.serve(ctypes.addressof(self._board))

    def wake(self) -> None:
        with suppress(RuntimeError):  # it has yet to answer the last call
            self._asleep.release()


def _dismiss(workers: list[_Worker]) -> None:
    for worker in workers:
        worker.dismissed = True
        worker.wake()
    for worker in workers:
        if worker is not threading.current_thread():  # the garbage collector runs on any thread
            worker.join(_JOIN_SECONDS)


class Team:
    """Serves one call at a time, and only in the process that made it."""

    def __init__(self, threads: int) -> None:
        self.process = os.getpid()
        self._board = Board()
        self._busy = threading.Lock()
        self._workers: list[_Worker] = []
        weakref.finalize(self, _dismiss, self._workers)  # this runs at exit too
        with suppress(RuntimeError):  # the system grants no more threads
            for _ in range(min(threads, usable_cores()) - 1):
                (worker := _Worker(self._board)).start()
                self._workers.append(worker)

    @property
    def size(self) -> int:
        """With the caller."""
        return len(self._workers) + 1

    @contextmanager
    def at_work(self) -> Iterator[int | None]:
        """The board's address, or None if another caller has the team, so that this one works alone."""
        if not self._busy.acquire(blocking=False):
            yield None
            return
        try:
            self._board.needed = 1
            for worker in self._workers:
                worker.wake()
            yield ctypes.addressof(self._board)
        finally:
            self._board.needed = 0
            self._busy.release()
