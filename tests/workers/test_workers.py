import os
import signal
import subprocess
from pathlib import Path

import pytest

from tests.harness.cli import command_line, report
from tests.harness.waiting import PATIENCE, wait_for


def workers_of(pid):
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return [child for child in children if b"spawn_main" in Path(f"/proc/{child}/cmdline").read_bytes()]


def has_ended(pid):
    try:
        return ") Z " in Path(f"/proc/{pid}/stat").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return True


@pytest.mark.slow
@pytest.mark.parametrize(("sent", "code"), [(signal.SIGKILL, -9), (signal.SIGTERM, 130), (signal.SIGINT, 130)])
def test_no_worker_outlives_its_parent_and_a_rerun_finishes(workspace, sent, code):
    workspace.declare("s", partitions=2)
    for partition in (0, 1):
        workspace.write("s", [(str(number), "v") for number in range(50_000)], partition)
    # A shell's background job inherits SIGINT ignored.
    line = ["env", "--default-signal=INT", *command_line("restore", **workspace.flags(jobs=2))]
    with subprocess.Popen(line, stderr=subprocess.PIPE, text=True, process_group=0) as parent:
        workers = wait_for(
            lambda: len(found := workers_of(parent.pid)) == 2 and found, "two workers", longest_pause=0.01
        )
        (os.killpg if sent == signal.SIGINT else os.kill)(parent.pid, sent)  # A terminal signals the whole group.
        assert parent.wait(PATIENCE) == code
        wait_for(lambda: all(map(has_ended, workers)), "the workers to end")
        assert code < 0 or parent.stderr.read() == "error: Interrupted.\n"

    workspace.restore()
    assert report("inspect-store", workspace.state, store="s", count=True)["count"] == 100_000
