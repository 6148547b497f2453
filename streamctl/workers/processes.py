"""Worker processes. None outlives its parent, and Ctrl-C is for the parent alone."""

import gc
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from contextlib import closing, contextmanager
from contextvars import ContextVar
from multiprocessing.connection import Connection
from typing import TYPE_CHECKING, TypeVar

from streamctl import system

if TYPE_CHECKING:
    from multiprocessing.sharedctypes import Synchronized

Result = TypeVar("Result")

_MOST_FORKED = 16
"""Each fork takes milliseconds, and there may turn out to be no work for it."""
_USUAL_GC_THRESHOLD = 700

_progress: "Synchronized[int]"
_early: ContextVar["Processes | None"] = ContextVar("early processes", default=None)


class Processes:
    """A pool of at most `count` workers. Unless `forked`, each is a new Python process that starts when needed."""

    def __init__(self, count: int, *, forked: bool = False) -> None:
        self.count = count
        context = multiprocessing.get_context("fork") if forked else multiprocessing.get_context("spawn")
        self._pipe = context.Pipe(duplex=False)
        self._progress: Synchronized[int] = context.Value("q")
        self._pool = ProcessPoolExecutor(count, context, _start, (self._progress, *self._pipe))

    @property
    def progress(self) -> int:
        """The sum of all `add_progress`. It is read without the lock, which a process that died may hold."""
        return int(self._progress.get_obj().value)

    def submit(self, work: Sequence[Callable[[], Result]]) -> list[Future[Result]]:
        with _signals_held():
            return [self._pool.submit(each) for each in work]

    def close(self) -> None:
        """Ends the processes at once, whatever they are doing."""
        workers_end, parent_end = self._pipe
        parent_end.close()
        self._pool.shutdown()
        workers_end.close()


@contextmanager
def forking_early(count: int) -> Iterator[None]:
    """Forks `count` processes now, which then have no imports to do. No lock or connection may be open yet.

    The threads of librdkafka, RocksDB and obstore do not survive a fork, so with any thread running it does nothing.
    """
    if not (1 < count <= _MOST_FORKED and system.can_fork()):
        yield
        return
    with closing(processes := Processes(count, forked=True)):
        processes.submit([os.getpid])  # A forking pool starts all its workers when it is first given work.
        token = _early.set(processes)
        try:
            yield
        finally:
            _early.reset(token)


def take_early() -> Processes | None:
    """The processes that `forking_early` started. Only the first caller gets them, and later callers get None."""
    processes = _early.get()
    _early.set(None)
    return processes


def add_progress(more: int) -> None:
    """For work that runs in one of the processes."""
    with _progress.get_lock():
        _progress.value += more


@contextmanager
def _signals_held() -> Iterator[None]:
    """No process is left half started, and each inherits the mask."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGTERM])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _start(progress: "Synchronized[int]", workers_end: Connection, parent_end: Connection) -> None:
    global _progress
    _progress = progress
    parent_end.close()
    # A forked worker inherits the parent's objects, and the gc threshold and SIGTERM handler that `__main__` set.
    gc.freeze()
    gc.set_threshold(_USUAL_GC_THRESHOLD)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])
    threading.Thread(target=_exit_with_parent, args=(workers_end,), daemon=True).start()


def _exit_with_parent(workers_end: Connection) -> None:
    """The parent's end of the pipe closes when the parent gives up, and also when it is killed."""
    workers_end.poll(None)
    os._exit(1)
