"""Runs jobs side by side. Workers write only to staging or scratch, and none outlives its parent."""

import gc
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Generator, Iterator, MutableSequence, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, ProcessPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from multiprocessing.connection import Connection
from typing import Protocol, TypeVar, cast

from streamctl.errors import StreamctlError
from streamctl.fold.context import JobContext
from streamctl.model.progress import OnProgress, Progress
from streamctl.workers.resources import available_cores as available_cores
from streamctl.workers.resources import share

Result_co = TypeVar("Result_co", covariant=True)
Result = TypeVar("Result")

_TICK = 0.1

_bench: JobContext
_offsets_read: MutableSequence[int]


class Job(Protocol[Result_co]):
    """It and its result can be pickled."""

    @property
    def length(self) -> int:
        """How many offsets it reads."""

    def run(self, job_context: JobContext, report: Callable[[int], None]) -> Result_co:
        """`report` is told how many offsets have been read so far."""


def run_jobs(
    jobs: Sequence[Job[Result]], job_context: JobContext, workers: int, on_progress: OnProgress
) -> Generator[tuple[int, Result]]:
    """Yields the index of each job as it ends. Once the generator is closed, no worker is left."""
    workers, memory = share(job_context.memory, min(workers, len(jobs)))
    if workers == 1:
        return _run_here(jobs, replace(job_context, memory=memory), on_progress)
    return _run_in_workers(
        jobs, JobContext(job_context.source.shared_by(workers), job_context.scratch, memory), workers, on_progress
    )


def _run_here(
    jobs: Sequence[Job[Result]], job_context: JobContext, on_progress: OnProgress
) -> Generator[tuple[int, Result]]:
    done, total = 0, sum(job.length for job in jobs)

    def report(read: int) -> None:
        on_progress(Progress(done + read, total))

    for index, job in enumerate(jobs):
        yield index, _run(job, job_context, report)
        done += job.length


def _run_in_workers(
    jobs: Sequence[Job[Result]], job_context: JobContext, workers: int, on_progress: OnProgress
) -> Generator[tuple[int, Result]]:
    context = multiprocessing.get_context("spawn")  # librdkafka's threads do not survive a fork.
    lifeline, held_end = context.Pipe(duplex=False)
    read = cast(MutableSequence[int], context.RawArray("q", len(jobs)))
    total = sum(job.length for job in jobs)
    pool = ProcessPoolExecutor(workers, context, _start_worker, (job_context, read, lifeline))
    try:
        with _signals_held():
            pending = {pool.submit(_work, index, job): index for index, job in enumerate(jobs)}
        while pending:
            ended, _ = wait(pending, _TICK, FIRST_COMPLETED)
            on_progress(Progress(sum(read), total))
            for future in sorted(ended, key=pending.__getitem__):
                yield pending.pop(future), future.result()
    except BrokenExecutor as error:
        raise StreamctlError("A worker process died.", "If memory ran out, try fewer --jobs.") from error
    finally:
        held_end.close()
        pool.shutdown()
        lifeline.close()


@contextmanager
def _signals_held() -> Iterator[None]:
    """No worker is left half started, and workers inherit the mask: Ctrl-C is for the parent alone."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGTERM])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _start_worker(job_context: JobContext, offsets_read: MutableSequence[int], lifeline: Connection) -> None:
    global _bench, _offsets_read
    _bench, _offsets_read = job_context, offsets_read
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])
    threading.Thread(target=_exit_when_cut, args=(lifeline,), daemon=True).start()


def _exit_when_cut(lifeline: Connection) -> None:
    """The parent's end closes when it gives up, and also when it is killed."""
    lifeline.poll(None)
    os._exit(1)


def _work(index: int, job: Job[Result]) -> Result:
    return _run(job, _bench, partial(_offsets_read.__setitem__, index))


def _run(job: Job[Result], job_context: JobContext, report: Callable[[int], None]) -> Result:
    """Records form no cycles, and the garbage collector would walk millions of them again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        return job.run(job_context, report)
    finally:
        if was_enabled:
            gc.enable()
