"""State that is there, but cannot be seen or read, passes neither for absent nor for damaged."""

import os
import shutil
import subprocess

import pytest

import streamctl as api
from streamctl.errors import RunningError
from tests.harness.cli import command_line, report, streamctl
from tests.harness.logs import window_key
from tests.harness.orders import START
from tests.harness.stores import put_rows

READERS = [
    "inspect-store --store s --key k",
    "checkpoint show",
    "doctor --kafka-version 4.4 --processing-guarantee at_least_once",
    "verify --from-log-dir {logs} --jobs 1",
    "restore --from-log-dir {logs} --layout {layout} --kafka-version 4.4 --dry-run",
]


@pytest.fixture
def space(workspace):
    workspace.declare("s", partitions=2)
    workspace.declare("w", "window", retention="2m", partitions=2)
    for partition in (0, 1):
        workspace.write("s", [("k", "v")], partition)
        workspace.write("w", [(window_key("k", START), "v", START)], partition)
    workspace.restore()
    return workspace


@pytest.mark.parametrize(
    "hidden", [".", "app", "app/0_1", "app/0_1/rocksdb", "app/0_1/rocksdb/s", f"app/0_1/w/w.{START}"]
)
def test_a_link_to_a_volume_that_is_not_mounted_is_named(space, hidden):
    shutil.rmtree(link := space.state / hidden)
    link.symlink_to(space.home / "unmounted")

    for line in READERS:
        words = line.format(logs=space.logs, layout=space.layout).split()
        failed = streamctl(*words, state_dir=space.state, application_id="app", missing_ok=True, expect=1)
        assert "unmounted, which does not exist" in failed.err, line


def test_a_dangling_link_that_can_be_no_state_of_the_application_is_ignored(space):
    for link in (space.state / "other", space.application_dir / "latest.log"):
        link.symlink_to(space.home / "nowhere")

    assert len(space.rows("s")) == 2
    shutil.rmtree(space.application_dir)
    streamctl("checkpoint", "show", state_dir=space.state, application_id="app", missing_ok=True)


@pytest.mark.slow
@pytest.mark.parametrize("hidden", ["0_1/w", "0_1/rocksdb/s", "0_1/rocksdb/s/*.sst"])
def test_state_that_may_not_be_read_is_neither_absent_nor_damaged(space, hidden):
    next(space.application_dir.glob(hidden)).chmod(0)
    unprivileged = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []

    line = [*unprivileged, *command_line("checkpoint", "show", state_dir=space.state)]
    done = subprocess.run(line, capture_output=True, text=True, check=False)

    assert (done.returncode, "Permission denied" in done.stderr) == (1, True), done.stderr


def test_a_task_that_is_removed_during_a_read_is_not_taken_for_empty(space):
    rows = api.open_store(api.LocalState(path=space.state), "w").entries(api.Query())
    shutil.rmtree(space.application_dir / "0_1")

    with pytest.raises(RunningError, match="removed during the read"):
        list(rows)


def test_segments_are_not_hidden_by_a_key_value_store_of_the_same_name(space):
    shutil.copytree(space.application_dir / "0_0/rocksdb/s", space.application_dir / "0_0/rocksdb/w")

    assert "lies both in" in streamctl("inspect-store", space.state, store="w", expect=7).err

    space.restore(rebuild=True)
    assert len(space.rows("w")) == 2


def test_an_answer_says_where_it_has_not_looked(space):
    shutil.rmtree(space.application_dir / "0_1")
    put_rows(space.application_dir / "0_0/rocksdb/s", "offsets", {b"status": (1).to_bytes(8)})

    failed = streamctl("inspect-store", space.state, store="s", key="other", expect=5)

    assert "Only task 0_0 of this instance" in failed.err
    assert "not closed cleanly in task 0_0" in failed.err


def test_only_a_task_that_is_made_wholly_current_gets_a_new_time(space):
    task, long_ago = space.application_dir / "0_0", 10**18
    os.utime(task, ns=(long_ago, long_ago))
    space.write("s", [("k", "v"), ("k", "newer")])

    report("checkpoint", "migrate", state_dir=space.state, kafka_version="3.9", execute=True)
    assert ((task / ".checkpoint").exists(), task.stat().st_mtime_ns) == (True, long_ago)
    space.restore(kafka_version="3.9", store="s")
    assert (space.pairs("s")[0], task.stat().st_mtime_ns) == (("k", "newer"), long_ago)
    space.restore(kafka_version="3.9", rebuild=True)
    assert task.stat().st_mtime_ns > long_ago
