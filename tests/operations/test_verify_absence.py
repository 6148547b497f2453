"""Verify passes nothing that it has not compared. Each case has its healthy twin."""

import shutil

import pytest

from streamctl import api
from streamctl.errors import StaleError
from streamctl.operations.verify.run import verify_state
from streamctl.operations.verify.values import VerifyRequest
from tests.harness.cli import streamctl
from tests.harness.logs import APP, window_key
from tests.harness.orders import START
from tests.harness.stores import put_rows
from tests.harness.verification import allowances, edit, faults, only, restored, verify, write_compacted

MINUTE = 60_000


@pytest.fixture
def space(workspace):
    """Two stores in two tasks. Java's partitioner puts the key a into partition 0, and d into 1."""
    for store in "st":
        workspace.declare(store, "key-value", partitions=2)
        for partition, key in enumerate("ad"):
            workspace.write(store, [(key, "1", START)], partition)
    workspace.restore(kafka_version="4.4")
    shutil.rmtree(workspace.application_dir / ".streamctl")
    return workspace


def verdicts(found):
    return {(each["task"], each["store"]): each["verdict"] for each in found["stores"] if each["verdict"] != "matches"}


@pytest.mark.parametrize("layout", [{}, {"layout": None}], ids=["declared", "seen in another task"])
def test_a_store_that_is_lost_with_its_offset_does_not_pass_unless_its_changelog_is_empty(space, layout):
    shutil.rmtree(space.application_dir / "0_1" / "rocksdb" / "t")

    found = verify(space, 8, **layout)
    assert verdicts(found) == {("0_1", "t"): "unchecked"}
    assert "neither rows nor an offset, though its changelog has records" in found["error"]["hint"]

    space.write("t", [("d", None, START)], 1)
    assert verdicts(verify(space, **layout)) == {}


def test_a_store_that_is_lost_with_its_changelog_is_known_by_its_offset(workspace):
    workspace.declare("s")
    workspace.declare("t")
    workspace.write("s", [("a", "1", START)])
    restored(workspace, "t", [("a", "1", START)])
    shutil.rmtree(workspace.application_dir / "0_0" / "rocksdb" / "t")
    shutil.rmtree(workspace.logs / f"{APP}-t-changelog-0")

    assert verdicts(verify(workspace, 8, layout=None)) == {("0_0", "t"): "unchecked"}

    topology = workspace.home / "topology.txt"
    topology.write_text(
        "Sub-topology: 0\nSource: in (topics: [in])\n--> p\nProcessor: p (stores: [s])\n--> none\n<-- in"
    )
    assert verdicts(verify(workspace, layout=None, topology=topology)) == {}


def test_a_store_of_which_only_the_offset_file_is_left_is_not_taken_for_a_custom_one(space):
    shutil.rmtree(space.application_dir / "0_1" / "rocksdb" / "t")
    (space.application_dir / "0_1" / ".checkpoint_t").write_text(f"0\n1\n{APP}-t-changelog 1 0\n")
    assert verdicts(verify(space, 8)) == {("0_1", "t"): "unchecked"}

    space.declare("t", "custom", partitions=2)
    assert set(verdicts(verify(space)).values()) == {"skipped"}


def test_tasks_and_stores_that_the_instance_does_not_hold_are_named(space):
    assert [verify(space)[name] for name in ("absent_tasks", "absent_stores")] == [[], []]
    space.declare("cache", "in-memory-key-value", partitions=2)
    shutil.rmtree(space.application_dir / "0_1")
    (space.application_dir / "0_1").mkdir()

    found = verify(space)

    assert (found["absent_tasks"], found["absent_stores"], verdicts(found)) == (["0_1"], ["cache"], {})
    assert "so not checked: task 0_1" in streamctl("verify", **space.flags(kafka_version=None)).out


def test_a_store_or_task_that_is_named_must_have_been_checked(space):
    for task in ("0_0", "1_0"):
        put_rows(space.application_dir / task / "rocksdb" / f"unlogged-{task}", "default", {b"k": b"v"})
        space.declare(f"unlogged-{task}", "key-value", subtopology=int(task[0]), logged=False)

    assert verify(space, task="0_0")["ok"]
    assert "Could not check unlogged-0_0" in verify(space, 8, store="s,unlogged-0_0")["error"]["message"]
    assert "Could not check unlogged-1_0" in verify(space, 8, task="0_0,1_0")["error"]["message"]


def test_a_copy_that_lacks_a_task_or_a_store_does_not_pass_for_an_equal_one(space, tmp_path):
    other = shutil.copytree(space.state, tmp_path / "other")
    shutil.rmtree(other / APP / "0_1")

    found = verify(space, 8, against=other)
    assert (set(verdicts(found)), "--task" in found["error"]["hint"]) == ({("0_1", "s"), ("0_1", "t")}, True)
    assert verify(space, against=other, task="0_0")["ok"]
    assert verify(space, state_dir=other, against=space.state, from_log_dir=None)["absent_tasks"] == ["0_1"]

    shutil.rmtree(other / APP / "0_0" / "rocksdb" / "t")
    assert verdicts(verify(space, 8, against=other, task="0_0")) == {("0_0", "t"): "unchecked"}


def test_an_empty_copy_does_not_pass_for_one_that_is_behind(workspace, tmp_path):
    workspace.declare("w", "window", retention="2m")
    restored(workspace, "w", [(window_key("k", START), "v", START)], kafka_version="4.4")
    other = shutil.copytree(workspace.state, tmp_path / "other")
    shutil.rmtree(other / APP / "0_0" / "w" / f"w.{START}")

    assert only(workspace, 8, against=other)["notes"][0].startswith("The other copy has neither rows nor an offset")


def test_a_log_that_retention_has_emptied_confirms_no_row(workspace):
    workspace.declare("s", "key-value")
    records = [("a", "1"), ("b", "1")]
    restored(workspace, "s", records)
    workspace.write("s", records[1:], start=1)
    assert allowances(only(workspace)) == {"not_checkable": 1}

    workspace.write("s", [], start=2)
    assert "Not one row could be compared" in only(workspace, 8)["notes"][0]


def test_compaction_before_the_offsets_of_two_copies_excuses_no_difference_between_them(workspace, tmp_path):
    workspace.declare("s", "key-value")
    records = [("old", "1"), ("old", "2"), ("k", "1"), ("kept", "1")]
    restored(workspace, "s", records)
    other = shutil.copytree(workspace.state, tmp_path / "other")
    edit(other / APP / "0_0" / "rocksdb" / "s", "default", {b"k": b"2"})

    write_compacted(workspace, "s", [*records, ("k", "3")])
    assert faults(only(workspace, 3, against=other)) == {"differing": 1}

    write_compacted(workspace, "s", [*records, ("k", "2"), ("k", "3")])
    assert allowances(only(workspace, against=other)) == {"not_checkable": 1}


def test_without_a_retention_only_rows_older_than_any_that_the_segments_allow_have_expired(workspace):
    workspace.declare("s", "window", retention="2m")
    restored(workspace, "s", [(window_key("k", START + n * MINUTE), "v", START + n * MINUTE) for n in range(5)])
    workspace.declare("s", "window")
    assert allowances(only(workspace)) == {"expired": 2}

    shutil.rmtree(workspace.application_dir / "0_0" / "s" / f"s.{START + 2 * MINUTE}")
    assert "whether 1 row older than its oldest segment expired or got lost" in only(workspace, 8)["notes"][0]


def test_checksums_do_not_pass_a_database_whose_manifest_has_lost_a_table(workspace):
    path = workspace.application_dir / "0_0" / "rocksdb" / "s"
    workspace.declare("s")
    restored(workspace, "s", [("k", "v", START)])
    flags = {"checksums": True, "from_log_dir": None, "layout": None}
    assert only(workspace, **flags)["rows"] == 1

    (manifest,) = path.glob("MANIFEST-*")
    manifest.write_bytes(manifest.read_bytes()[:-5])

    assert "MANIFEST is cut short" in only(workspace, 7, **flags)["notes"][0]


def test_a_changelog_that_is_made_anew_during_the_run_voids_the_answer(client, workspace):
    topic = f"{APP}-s-changelog"

    def make_topic():
        client.create_topic(topic)
        client.send(topic, [("a", "1", START)])

    def once_read(progress):
        if progress.done == progress.total and not made_anew:
            made_anew.append(client.delete_topic(topic))
            make_topic()

    made_anew = []
    make_topic()
    workspace.declare("s")
    restored(workspace, "s", [("a", "1", START)])
    request = VerifyRequest(state_dir=workspace.state)
    with api.open_cluster(api.Connection(client.address)) as cluster:
        assert verify_state(cluster, request).ok
        with pytest.raises(StaleError, match="while it was being read"):
            verify_state(cluster, request, on_progress=once_read)
