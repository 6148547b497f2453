"""Tasks that are published together, and writes that fail for another cause than a full disk."""

import resource
import signal
import subprocess

import pytest

from streamctl.operations.restore import apply
from streamctl.state.staging import Staging
from tests.harness.cli import command_line


@pytest.mark.parametrize(("failure", "code"), [(KeyboardInterrupt(), 130), (OSError(5, "Input/output error"), 9)])
def test_every_task_that_is_in_place_has_its_notes_when_a_batch_stops_halfway(workspace, monkeypatch, failure, code):
    workspace.declare("s", partitions=8)
    for partition in range(8):
        workspace.write("s", [("key", "value")], partition)
    swap = Staging._swap

    def swap_five(staging, task):
        if task.task.partition == 5:
            raise failure
        return swap(staging, task)

    monkeypatch.setattr(apply, "_BETWEEN_CHECKS", 10**9)
    monkeypatch.setattr(Staging, "_swap", swap_five)
    workspace.restore(jobs=1, expect=code)

    in_place = {path.name for path in workspace.application_dir.glob("0_*")}
    assert len(in_place) == 5
    assert {path.stem for path in workspace.application_dir.glob(".streamctl/notes/*")} == in_place


@pytest.mark.slow
def test_a_write_that_fails_names_the_store(workspace, fold_path):
    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))

    workspace.declare("s")
    workspace.write("s", [(str(number), "v" * 1_000) for number in range(2_000)])

    line = command_line("restore", **workspace.flags(jobs=1))
    ended = subprocess.run(line, capture_output=True, text=True, preexec_fn=limit_files)

    assert ended.returncode == 1
    assert "0_0/rocksdb/s: " in ended.stderr
    assert "File too large" in ended.stderr
