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
from functools import partial
from importlib import import_module
from multiprocessing.connection import Connection
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from multiprocessing.sharedctypes import Synchronized

Result = TypeVar("Result")

_STARTED_EARLY = 2
"""There may turn out to be work for no more."""

_progress: "Synchronized[int]"
_early: ContextVar["list[Processes] | None"] = ContextVar("early processes", default=None)


class Processes:
    """At most `count`. One starts whenever there is more work than there are idle processes."""

    def __init__(self, count: int) -> None:
        self.count = count
        context = multiprocessing.get_context("spawn")  # librdkafka's threads do not survive a fork.
        self._parent_pipe, self._parent_end = context.Pipe(duplex=False)
        self._progress: Synchronized[int] = context.Value("q")
        self._pool = ProcessPoolExecutor(count, context, _start, (self._progress, self._parent_pipe))

    @property
    def progress(self) -> int:
        """The sum of all `add_progress`. It is read without the lock, which a process that died may hold."""
        return int(self._progress.get_obj().value)

    def submit(self, work: Sequence[Callable[[], Result]]) -> list[Future[Result]]:
        with _signals_held():
            return [self._pool.submit(each) for each in work]

    def close(self) -> None:
        """Ends the processes at once, whatever they are doing."""
        self._parent_end.close()
        self._pool.shutdown()
        self._parent_pipe.close()


@contextmanager
def starting_early(count: int, modules: Sequence[str]) -> Iterator[None]:
    """Lets the first of `count` processes import `modules` on an idle core, while their work is still being planned."""
    with closing(processes := Processes(count)):
        processes.submit([partial(_import, modules)] * min(count, _STARTED_EARLY))
        token = _early.set([processes])
        try:
            yield
        finally:
            _early.reset(token)


def take_early() -> Processes | None:
    """The processes of `starting_early`, for the first to ask."""
    return waiting.pop() if (waiting := _early.get()) else None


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


def _start(progress: "Synchronized[int]", parent_pipe: Connection) -> None:
    global _progress
    _progress = progress
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])
    threading.Thread(target=_exit_with_parent, args=(parent_pipe,), daemon=True).start()


def _import(modules: Sequence[str]) -> None:
    """One process at a time, so that the parent keeps a core to itself."""
    gc.disable()  # The objects of an import are never garbage.
    with _progress.get_lock():
        for name in modules:
            import_module(name)
    gc.freeze()
    gc.enable()


def _exit_with_parent(parent_pipe: Connection) -> None:
    """The parent's end closes when it gives up, and also when it is killed."""
    parent_pipe.poll(None)
    os._exit(1)
