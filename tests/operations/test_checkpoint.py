"""checkpoint show and migrate on state that restore made. tests/streams has real applications judge them."""

import errno
import multiprocessing
import os
import struct
from pathlib import Path

import pytest

from streamctl.errors import PartlyAppliedError
from streamctl.model.topics import TopicPartition
from streamctl.model.version import KafkaVersion
from streamctl.operations.checkpoint.apply import apply_migration
from streamctl.operations.checkpoint.plan import plan_migration
from streamctl.operations.checkpoint.values import MigrationRequest
from streamctl.state import files
from streamctl.state.offsets_family import pack_position, unpack_position
from streamctl.state.staging import Staging
from streamctl.state.tuning import table_formats
from tests.harness.cli import at_terminal, report, streamctl
from tests.harness.logs import APP, window_key
from tests.harness.orders import START
from tests.harness.stores import dump_database, dump_state, put_rows, snapshot

LOG, WINDOW_LOG = f"{APP}-s-changelog", f"{APP}-w-changelog"


def build(workspace, version):
    workspace.declare("s", partitions=2)
    workspace.declare("w", "window", retention="2m", partitions=2)
    for partition in (0, 1):
        workspace.write("s", [(f"k{n}", "v") for n in range(10)], partition)
        workspace.write("w", [(window_key("k", START + n * 60_000), "v", START) for n in range(2)], partition)
    workspace.restore(kafka_version=version)
    return workspace.application_dir / "0_0"


def migrate(workspace, version, **flags):
    return report(
        "checkpoint", "migrate", **{"state_dir": workspace.state, "execute": True} | flags, kafka_version=version
    )


def show(workspace, store, **flags):
    (row,) = report("checkpoint", "show", state_dir=workspace.state, task="0_0", store=store, **flags)["offsets"]
    return row


def set_offset(database, topic, offset):
    put_rows(database, "offsets", {f"{topic}-0".encode(): struct.pack(">q", offset)})


@pytest.mark.parametrize(
    ("entry", "version", "expected"),
    [
        (3, None, (3, ".checkpoint", {"s": 9})),
        (-4, None, (9, "store", {".checkpoint": -4})),
        (-1, None, (9, "store", {".checkpoint": -1})),
        (-4, "4.2", (-4, ".checkpoint", {"s": 9})),
    ],
)
def test_show_says_which_of_file_and_store_streams_will_use(workspace, entry, version, expected):
    (build(workspace, "4.4") / ".checkpoint").write_text(f"0\n1\n{LOG} 0 {entry}\n")

    row = show(workspace, "s", kafka_version=version)

    assert (row["offset"], row["saved_in"], row["other_copies"]) == expected


def test_of_segments_that_disagree_streams_uses_the_newest_and_a_downgrade_the_lowest(workspace):
    oldest = min((build(workspace, "4.4") / "w").iterdir())
    set_offset(oldest, WINDOW_LOG, 0)

    told = streamctl("checkpoint", "show", state_dir=workspace.state).out
    migrate(workspace, "4.2")

    assert f"0_0 w: Streams will use 1 (w.{START + 60_000}), not 0 ({oldest.name})." in told
    assert show(workspace, "w")["offset"] == 0


@pytest.mark.parametrize(
    ("text", "code", "words"),
    [
        (None, 0, "no .checkpoint"),
        ("", 7, "line 1: the file is empty"),
        (f"0\n2\n{LOG} 0 9\n{WINDOW_LOG[:5]}", 7, "line 4: the file is cut short"),
        (f"0\n3\n{LOG} 0 9\n{WINDOW_LOG} 0 1\n", 7, "line 2: it announces 3 entries but has 2"),
        (f"0\n2\n{LOG} 0 9\n{WINDOW_LOG} 0 -1\n", 0, "-1 is no offset (.checkpoint, line 4)"),
        (f"0\n2\n{LOG} 0 -4\n{WINDOW_LOG} 0 1\n", 0, "unknown (.checkpoint, line 3)"),
    ],
)
def test_each_fault_of_a_checkpoint_is_told_apart_and_the_other_tasks_are_still_shown(workspace, text, code, words):
    checkpoint = build(workspace, "3.9") / ".checkpoint"
    checkpoint.unlink() if text is None else checkpoint.write_text(text)

    result = streamctl("checkpoint", "show", state_dir=workspace.state, expect=code)

    assert words in result.out + result.err
    assert [line.split()[2] for line in result.out.splitlines() if line.startswith("0_1")] == ["9", "1"]


def test_a_relative_path_with_a_symlink_in_it_is_migrated_like_any_other(workspace):
    database = build(workspace, "4.4") / "rocksdb" / "s"
    Path("link").symlink_to(workspace.state)

    migrate(workspace, "3.9", state_dir="link")

    assert "offsets" not in dump_database(database)


def test_showing_and_previewing_change_nothing(workspace):
    build(workspace, "4.4")
    before = snapshot(workspace.state)

    show(workspace, "s")
    preview = migrate(workspace, "3.9", execute=False, dry_run=True)
    streamctl("checkpoint", "migrate", state_dir=workspace.state, kafka_version="3.9", expect=2)

    assert (preview["changed_tasks"], preview["dry_run"]) == (["0_0", "0_1"], True)
    assert snapshot(workspace.state) == before


@pytest.mark.slow
@pytest.mark.parametrize(("typed", "code", "saved_in"), [("y\n", 0, ".checkpoint"), ("\n", 1, "store")])
def test_at_a_terminal_it_asks(workspace, typed, code, saved_in):
    build(workspace, "4.4")

    ended, shown = at_terminal("checkpoint", "migrate", state_dir=workspace.state, kafka_version="4.2", typed=typed)

    assert (ended, show(workspace, "s")["saved_in"]) == (code, saved_in)
    assert "Would migrate 2 tasks" in shown


def test_table_files_are_kept_as_they_are_unless_the_version_cannot_read_them(workspace):
    database = build(workspace, "4.2") / "rocksdb" / "s"
    put_rows(database, "keyValueWithTimestamp", {b"new": bytes(9)})
    tables, rows = {path.stat().st_ino for path in database.glob("*.sst")}, dump_state(workspace.application_dir)

    migrate(workspace, "4.4")
    migrate(workspace, "4.0")
    assert {path.stat().st_ino for path in database.glob("*.sst")} == tables
    rewritten = migrate(workspace, "3.0")

    assert [each["action"] for each in rewritten["stores"]] == ["rewrite", "none", "none", "none"]
    assert table_formats(database) == {(5, 3)}
    assert dump_state(workspace.application_dir) == rows
    assert "offsets" not in dump_database(database)


def test_old_state_does_not_come_out_looking_fresh(workspace):
    task = build(workspace, "3.9")
    for path in files.walk(task):
        os.utime(path, (1_000_000, 1_000_000))

    for version in ("4.4", "3.9"):
        migrate(workspace, version)
        assert {path.stat().st_mtime for pattern in ("*.sst", ".checkpoint") for path in task.rglob(pattern)} == {1e6}


def test_a_damaged_task_is_refused_before_any_other_is_changed(workspace):
    (build(workspace, "3.9").with_name("0_1") / ".checkpoint").write_text("nonsense")
    before = snapshot(workspace.state)

    assert "0_1" in migrate(workspace, "4.4", expect=7)["error"]["hint"]
    assert snapshot(workspace.state) == before
    assert migrate(workspace, "4.4", task="0_0")["changed_tasks"] == ["0_0"]


def test_tasks_that_were_staged_before_a_failure_are_migrated_and_named(workspace, monkeypatch):
    build(workspace, "4.4")
    before, clone = snapshot(workspace.application_dir / "0_1"), files.clone

    def fail_in_second_task(source, *rest):
        if source.name == "0_1":
            raise OSError(errno.EIO, "Input/output error", str(source))
        clone(source, *rest)

    monkeypatch.setattr(files, "clone", fail_in_second_task)
    plan = plan_migration(MigrationRequest(state_dir=workspace.state, kafka_version=KafkaVersion(4, 2)))
    with pytest.raises(PartlyAppliedError, match=r"the other tasks are unchanged: 0_0\."):
        apply_migration(plan)

    assert (workspace.application_dir / "0_0" / ".checkpoint").exists()
    assert snapshot(workspace.application_dir / "0_1") == before


@pytest.mark.parametrize(("spare", "groups"), [(0, [1, 1]), (1 << 30, [2])])
def test_tasks_are_staged_together_only_in_space_that_is_to_spare(workspace, monkeypatch, spare, groups):
    build(workspace, "4.4")
    plan = plan_migration(MigrationRequest(state_dir=workspace.state, kafka_version=KafkaVersion(4, 2)))
    published, publish = [], Staging.publish
    monkeypatch.setattr(files, "free_space", lambda _: plan.space_needed + spare)
    monkeypatch.setattr(Staging, "publish", lambda *given: published.append(len(given[1])) or publish(*given))

    assert len(apply_migration(plan)) == 2
    assert published == groups


def build_many(workspace, monkeypatch):
    """Nine tasks, which are staged in five groups. A task that is staged outside a worker fails the test."""
    workspace.declare("s", partitions=9)
    for partition in range(9):
        workspace.write("s", [("k", "v")] * (partition + 1), partition)
    workspace.restore(kafka_version="4.4")
    monkeypatch.setattr("streamctl.operations.checkpoint.apply._MOST_TOGETHER", 2)
    monkeypatch.setattr(files, "clone", lambda *_: pytest.fail("not in a worker"))
    return plan_migration(MigrationRequest(state_dir=workspace.state, kafka_version=KafkaVersion(4, 2)))


def checkpoints(workspace):
    return {path.parent.name: path.read_text() for path in workspace.application_dir.glob("0_*/.checkpoint")}


def test_a_worker_stages_many_small_tasks(workspace, monkeypatch):
    plan, reported = build_many(workspace, monkeypatch), []

    assert len(apply_migration(plan, jobs=2, on_progress=reported.append)) == 9

    assert checkpoints(workspace) == {f"0_{n}": f"0\n1\n{LOG} {n} {n}\n" for n in range(9)}
    assert [progress.done for progress in reported] == [2, 4, 6, 8, 9]
    assert not multiprocessing.active_children()


def test_no_task_after_the_one_that_fails_in_the_worker_is_migrated(workspace, monkeypatch):
    plan = build_many(workspace, monkeypatch)
    (workspace.application_dir / "0_5" / "link").symlink_to("elsewhere")
    monkeypatch.setattr("streamctl.operations.checkpoint.apply.require_unchanged", lambda *_: None)

    with pytest.raises(PartlyAppliedError, match=r"0_5/link is a symbolic link"):
        apply_migration(plan, jobs=2)

    assert sorted(checkpoints(workspace)) == [f"0_{n}" for n in range(5)]
    assert not (workspace.application_dir / ".streamctl" / "staging").exists()
    assert not multiprocessing.active_children()


def test_a_worker_that_dies_leaves_each_task_whole_and_a_rerun_finishes(workspace, monkeypatch):
    def kill_worker(_):
        for worker in multiprocessing.active_children():
            worker.kill()
            worker.join()

    with monkeypatch.context() as patched:
        plan = build_many(workspace, patched)
        with pytest.raises(PartlyAppliedError, match="A worker process died"):
            apply_migration(plan, jobs=2, on_progress=kill_worker)
    assert 2 <= len(checkpoints(workspace)) <= 4

    migrate(workspace, "4.2")

    assert checkpoints(workspace) == {f"0_{n}": f"0\n1\n{LOG} {n} {n}\n" for n in range(9)}


def test_no_worker_stages_ahead_without_space_for_two_groups(workspace, monkeypatch):
    plan = build_many(workspace, monkeypatch)
    monkeypatch.setattr(files, "free_space", lambda _: plan.space_needed + (100 << 20))

    with pytest.raises(pytest.fail.Exception, match="not in a worker"):
        apply_migration(plan, jobs=2)


def test_space_is_checked_first(workspace, monkeypatch):
    build(workspace, "3.9")
    before = snapshot(workspace.state)
    monkeypatch.setattr(files, "free_space", lambda path: 1_000)

    assert "1000 B free" in migrate(workspace, "4.4", expect=1)["error"]["message"]
    assert snapshot(workspace.state) == before


def test_a_custom_store_that_has_no_directory_keeps_its_offset_in_both_directions(workspace):
    task = build(workspace, "3.9")
    text = f"0\n3\n{APP}-elsewhere-changelog 0 -4\n{LOG} 0 9\n{WINDOW_LOG} 0 1\n"
    (task / ".checkpoint").write_text(text)

    migrate(workspace, "4.4")
    assert [path.name for path in task.glob(".checkpoint*")] == [".checkpoint_elsewhere"]
    migrate(workspace, "3.9")

    assert [(path.name, path.read_text()) for path in task.glob(".checkpoint*")] == [(".checkpoint", text)]


def test_a_position_reads_back_with_or_without_padding():
    position = {TopicPartition("b", 1): 5, TopicPartition("a", 0): 2**40, TopicPartition("b", 0): 0}

    assert unpack_position(pack_position(position)) == unpack_position(pack_position(position) + bytes(99)) == position
