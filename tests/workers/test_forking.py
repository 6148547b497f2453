"""Which workers run the jobs. Each case has a process of its own, since pytest's has threads."""

import multiprocessing
import os
import threading
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

import pytest

from streamctl.fold.context import JobContext
from streamctl.log.directory import LogDirectories
from streamctl.workers.pool import run_jobs
from streamctl.workers.processes import forking_early
from tests.harness.waiting import PATIENCE

pytestmark = pytest.mark.slow


class Reading(NamedTuple):
    """A job that reports its offsets in two steps."""

    length: int

    def run(self, _, report):
        report(self.length // 2)
        report(self.length)
        return os.getpid()


class Outcome(NamedTuple):
    forked: set
    used: set
    left: set
    progress: list


def children():
    return {each.pid for each in multiprocessing.active_children()}


def run_on_two_workers(logs, forks, has_thread):
    if has_thread:
        threading.Thread(target=threading.Event().wait, daemon=True).start()
    jobs, progress = [Reading(10 * number) for number in range(1, 41)], []
    with forking_early(forks):
        forked = children()
        ran_in = dict(run_jobs(jobs, JobContext(LogDirectories([logs]), logs), 2, progress.append))
        assert sorted(ran_in) == list(range(40))
        return Outcome(forked, set(ran_in.values()), children(), progress)


@pytest.fixture
def outcome_of(workspace):
    def outcome_of(forks, has_thread=False):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            return process.submit(run_on_two_workers, workspace.logs, forks, has_thread).result(PATIENCE)

    workspace.write("s", [("k", "v")])
    return outcome_of


def test_the_forked_workers_run_the_jobs_and_report_each_offset_once(outcome_of):
    forked, used, left, progress = outcome_of(forks=2)

    assert (len(forked), used <= forked, left) == (2, True, set())
    done = [each.done for each in progress]
    assert done == sorted(done)
    assert 0 < done[-1] <= progress[-1].total == 8_200


def test_no_more_workers_run_than_the_memory_was_divided_for(outcome_of):
    forked, used, left, _ = outcome_of(forks=5)

    assert (len(forked), used & forked, left) == (5, set(), set())
    assert len(used) <= 2


def test_a_process_with_a_thread_does_not_fork(outcome_of):
    assert outcome_of(forks=2, has_thread=True).forked == set()
