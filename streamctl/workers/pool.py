"""Runs jobs side by side. Workers write only to staging or scratch, and none outlives its parent."""

import gc
import pickle
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future
from contextlib import closing, suppress
from dataclasses import replace
from functools import cache, partial
from queue import Empty, SimpleQueue
from typing import Protocol, TypeVar, cast

from streamctl.errors import StreamctlError
from streamctl.fold.context import JobContext
from streamctl.model.progress import OnProgress, Progress
from streamctl.state.views import reusing_views
from streamctl.workers.processes import Processes, add_progress, take_early
from streamctl.workers.resources import divide_memory

Result_co = TypeVar("Result_co", covariant=True)
Result = TypeVar("Result")

_PROGRESS_INTERVAL = 0.1
"""In seconds."""
_BUNDLES_PER_WORKER, _MOST_IN_A_BUNDLE = 8, 32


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
    early = take_early()
    if early and (count == 1 or min(early.count, len(jobs)) != count):
        early.close()  # The jobs need no workers, or the memory was divided for another number of workers.
        early = None
    if count == 1:
        yield from _run_here(jobs, job_context, on_progress)
        return
    shared = replace(job_context, source=job_context.source.shared_by(count))
    with closing(early or Processes(count)) as processes:
        yield from _run_in_workers(jobs, shared, processes, on_progress)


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
    jobs: Sequence[Job[Result]], job_context: JobContext, processes: Processes, on_progress: OnProgress
) -> Generator[tuple[int, Result]]:
    total, pickled = sum(job.length for job in jobs), pickle.dumps(job_context)
    bundles = {at: partial(_work, pickled, jobs[at:stop]) for at, stop in _bundles(jobs, processes.count)}
    try:
        pending = dict(zip(processes.submit(list(bundles.values())), bundles, strict=True))
        ended: SimpleQueue[Future[list[Result]]] = SimpleQueue()
        for future in pending:
            future.add_done_callback(ended.put)
        next_report = 0.0
        while pending:
            done = None
            with suppress(Empty):
                done = ended.get(timeout=_PROGRESS_INTERVAL)
            if time.monotonic() >= next_report or len(pending) == 1:
                on_progress(Progress(processes.progress, total))
                next_report = time.monotonic() + _PROGRESS_INTERVAL
            if done:
                yield from enumerate(done.result(), start=pending.pop(done))
    except BrokenExecutor as error:
        raise StreamctlError(
            "A worker process died.",
            "If the system killed it for lack of memory, run again with a lower --memory or --jobs.",
        ) from error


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


def _work(pickled_context: bytes, jobs: Sequence[Job[Result]]) -> list[Result]:
    job_context = _unpickled(pickled_context)
    _announce(jobs, job_context)
    with reusing_views(job_context.scratch):
        return [_run(job, job_context, _Reporter()) for job in jobs]


@cache
def _unpickled(job_context: bytes) -> JobContext:
    """Once in each worker, so that its jobs share their connections and their limit of bytes a second."""
    return cast(JobContext, pickle.loads(job_context))


class _Reporter:
    """A job reports how many offsets it has read so far. This adds the increase to the progress of all workers."""

    def __init__(self) -> None:
        self._read = 0

    def __call__(self, read: int) -> None:
        add_progress(read - self._read)
        self._read = read


def _run(job: Job[Result], job_context: JobContext, report: Callable[[int], None]) -> Result:
    """Records form no cycles, and the garbage collector would walk millions of them again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        return job.run(job_context, report)
    finally:
        if was_enabled:
            gc.enable()
