import os
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.harness.cli import command_line, report, streamctl
from tests.harness.waiting import PATIENCE, wait_for


def workers_of(pid, start):
    """Workers that are spawned have a sibling, which tracks their semaphores."""
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return [each for each in children if start == "fork" or b"spawn_main" in Path(f"/proc/{each}/cmdline").read_bytes()]


def has_ended(pid):
    try:
        return ") Z " in Path(f"/proc/{pid}/stat").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return True


@contextmanager
def held(pids):
    for pid in pids:
        os.kill(int(pid), signal.SIGSTOP)
    try:
        yield
    finally:
        for pid in pids:
            os.kill(int(pid), signal.SIGCONT)


def write_changelog(workspace, partitions, records):
    workspace.declare("s", partitions=partitions)
    for partition in range(partitions):
        workspace.write("s", [(str(number), "v") for number in range(records)], partition)


@pytest.mark.slow
@pytest.mark.parametrize(("start", "moment"), [("fork", "start"), ("fork", "staging"), ("spawn", "start")])
@pytest.mark.parametrize(("sent", "code"), [(signal.SIGKILL, -9), (signal.SIGTERM, 130), (signal.SIGINT, 130)])
def test_no_worker_outlives_its_parent_and_a_rerun_finishes(workspace, monkeypatch, sent, code, start, moment):
    write_changelog(workspace, 2, 50_000)
    monkeypatch.setenv("STREAMCTL_NATIVE", "0")  # The kernel could be done before the signal.
    monkeypatch.setenv("TEST_STREAMCTL_PORTABLE", str(int(start == "spawn")))
    # A shell's background job inherits SIGINT ignored.
    line = ["env", "--default-signal=INT", *command_line("restore", **workspace.flags(jobs=2))]
    with subprocess.Popen(line, stderr=subprocess.PIPE, text=True, process_group=0) as parent:
        workers = wait_for(
            lambda: len(found := workers_of(parent.pid, start)) == 2 and found, "two workers", longest_pause=0.01
        )
        if moment == "staging":
            with held(workers):  # Staging would otherwise come and go.
                wait_for(lambda: any(workspace.state.glob("*/.streamctl/staging/0_1")), "the tasks to be staged")
        (os.killpg if sent == signal.SIGINT else os.kill)(parent.pid, sent)  # A terminal signals the whole group.
        assert parent.wait(PATIENCE) == code
        wait_for(lambda: all(map(has_ended, workers)), "the workers to end")
        assert code < 0 or parent.stderr.read() == "error: Interrupted.\n"

    workspace.restore()
    assert report("inspect-store", workspace.state, store="s", count=True)["count"] == 100_000


@pytest.mark.slow
@pytest.mark.parametrize(("partitions", "jobs"), [(1, 2), (3, 2), (3, 4), (5, 4), (3, None)])
def test_forked_workers_suit_any_plan(workspace, partitions, jobs):
    """Only a new process forks workers, before it knows whether it needs all of them, some or none."""
    write_changelog(workspace, partitions, 100)
    flags = workspace.flags(jobs=jobs)

    for line in (command_line("restore", **flags), command_line("verify", **flags | {"kafka_version": None})):
        ended = subprocess.run(line, capture_output=True, text=True, timeout=PATIENCE, check=False)
        assert (ended.returncode, ended.stderr) == (0, "")

    assert report("inspect-store", workspace.state, store="s", count=True)["count"] == 100 * partitions


@pytest.mark.slow
def test_forked_workers_end_without_a_word_if_the_plan_fails(workspace):
    write_changelog(workspace, 2, 1)
    line = command_line("restore", **workspace.flags(jobs=2, store="absent"))

    ended = subprocess.run(line, capture_output=True, text=True, timeout=PATIENCE, check=False)

    in_process = streamctl("restore", expect=5, **workspace.flags(store="absent"))
    assert (ended.returncode, ended.stderr) == (5, in_process.err)
