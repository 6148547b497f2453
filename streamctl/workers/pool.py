"""Runs jobs side by side. Workers write only to staging or scratch, and none outlives its parent."""

import gc
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable, Generator, Iterator, MutableSequence, Sequence
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from multiprocessing.connection import Connection
from queue import Empty, SimpleQueue
from typing import Protocol, TypeVar, cast

from streamctl.errors import StreamctlError
from streamctl.fold.context import JobContext
from streamctl.model.progress import OnProgress, Progress
from streamctl.state.views import reusing_views
from streamctl.workers.resources import divide_memory

Result_co = TypeVar("Result_co", covariant=True)
Result = TypeVar("Result")

_PROGRESS_INTERVAL = 0.1
"""In seconds."""
_BUNDLES_PER_WORKER, _MOST_IN_A_BUNDLE = 8, 32

_job_context: JobContext
_offsets_read: MutableSequence[int]


class Job(Protocol[Result_co]):
    """A job and its result must be picklable.

    A job may also have `spans`, the stable spans that it will read raw. A cluster then fetches small ones together.
    """

    @property
    def length(self) -> int:
        """How many offsets it reads."""

    def run(self, job_context: JobContext, report: Callable[[int], None]) -> Result_co:
        """`report` is told how many offsets have been read so far."""


def run_jobs(
    jobs: Sequence[Job[Result]], job_context: JobContext, workers: int, on_progress: OnProgress
) -> Generator[tuple[int, Result]]:
    """Yields the index of each job as it ends. Once the generator is closed, no worker is left."""
    count, memory = divide_memory(job_context.memory, min(workers, len(jobs)))
    job_context = replace(job_context, memory=memory, cores=max(workers // count, 1))
    if count == 1:
        return _run_here(jobs, job_context, on_progress)
    return _run_in_workers(jobs, replace(job_context, source=job_context.source.shared_by(count)), count, on_progress)


def _run_here(
    jobs: Sequence[Job[Result]], job_context: JobContext, on_progress: OnProgress
) -> Generator[tuple[int, Result]]:
    done, total = 0, sum(job.length for job in jobs)

    def report(read: int) -> None:
        on_progress(Progress(done + read, total))

    _announce(jobs, job_context)
    with reusing_views(job_context.scratch):
        for index, job in enumerate(jobs):
            yield index, _run(job, job_context, report)
            done += job.length


def _run_in_workers(
    jobs: Sequence[Job[Result]], job_context: JobContext, workers: int, on_progress: OnProgress
) -> Generator[tuple[int, Result]]:
    context = multiprocessing.get_context("spawn")  # librdkafka's threads do not survive a fork.
    parent_pipe, parent_end = context.Pipe(duplex=False)
    read = cast(MutableSequence[int], context.RawArray("q", len(jobs)))
    total = sum(job.length for job in jobs)
    pool = ProcessPoolExecutor(workers, context, _start_worker, (job_context, read, parent_pipe))
    try:
        with _signals_held():
            pending = {pool.submit(_work, at, jobs[at:stop]): at for at, stop in _bundles(jobs, workers)}
        ended: SimpleQueue[Future[list[Result]]] = SimpleQueue()
        for future in pending:
            future.add_done_callback(ended.put)
        next_report = 0.0
        while pending:
            done = None
            with suppress(Empty):
                done = ended.get(timeout=_PROGRESS_INTERVAL)
            # Summing takes a step for every job, so it is not done each time that one ends.
            if time.monotonic() >= next_report or len(pending) == 1:
                on_progress(Progress(sum(read), total))
                next_report = time.monotonic() + _PROGRESS_INTERVAL
            if done:
                yield from enumerate(done.result(), start=pending.pop(done))
    except BrokenExecutor as error:
        raise StreamctlError(
            "A worker process died.",
            "If the system killed it for lack of memory, run again with a lower --memory or --jobs.",
        ) from error
    finally:
        parent_end.close()
        pool.shutdown()
        parent_pipe.close()


def _bundles(jobs: Sequence[Job[Result]], workers: int) -> Iterator[tuple[int, int]]:
    """The starts and stops of runs of jobs that go to one worker together. Each is a small share of all the work."""
    shares = _BUNDLES_PER_WORKER * workers
    most_jobs = min(len(jobs) // shares, _MOST_IN_A_BUNDLE)
    most_offsets, start, offsets = sum(job.length for job in jobs) // shares, 0, 0
    for index, job in enumerate(jobs):
        if index > start and (index - start >= most_jobs or offsets + job.length > most_offsets):
            yield start, index
            start, offsets = index, 0
        offsets += job.length
    yield start, len(jobs)


def _announce(jobs: Sequence[Job[Result]], job_context: JobContext) -> None:
    if len(jobs) > 1 and (expect := getattr(job_context.source, "expect", None)):
        expect(span for job in jobs for span in getattr(job, "spans", ()))


@contextmanager
def _signals_held() -> Iterator[None]:
    """No worker is left half started, and workers inherit the mask: Ctrl-C is for the parent alone."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGTERM])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _start_worker(job_context: JobContext, offsets_read: MutableSequence[int], parent_pipe: Connection) -> None:
    global _job_context, _offsets_read
    _job_context, _offsets_read = job_context, offsets_read
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])
    threading.Thread(target=_exit_with_parent, args=(parent_pipe,), daemon=True).start()


def _exit_with_parent(parent_pipe: Connection) -> None:
    """The parent's end closes when it gives up, and also when it is killed."""
    parent_pipe.poll(None)
    os._exit(1)


def _work(first: int, jobs: Sequence[Job[Result]]) -> list[Result]:
    _announce(jobs, _job_context)
    with reusing_views(_job_context.scratch):
        return [_run(job, _job_context, partial(_offsets_read.__setitem__, at)) for at, job in enumerate(jobs, first)]


def _run(job: Job[Result], job_context: JobContext, report: Callable[[int], None]) -> Result:
    """Records form no cycles, and the garbage collector would walk millions of them again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        return job.run(job_context, report)
    finally:
        if was_enabled:
            gc.enable()
