"""What restore --shard puts into a directory. That Streams assigns alike is tested in tests/streams."""

import json
import os
import shutil
import struct
import uuid

import pytest

import streamctl as api
from streamctl.errors import RunningError
from streamctl.model.task import Shard
from streamctl.state.lock import hold_lock
from tests.harness.cli import streamctl
from tests.harness.stores import snapshot

OLD, NEW = [("a", "1"), ("b", "1")], [("c", "2")]
PROCESS_FILE = "kafka-streams-process-metadata"


def add_store(space, name, subtopology, count, **facts):
    space.declare(name, **{"subtopology": subtopology, "partitions": count} | facts)
    for partition in range(count):
        space.write(name, OLD, partition)


@pytest.fixture
def space(workspace):
    add_store(workspace, "first", 0, 3)
    add_store(workspace, "second", 3, 2)
    workspace.declare("rates", subtopology="global", logged=None, source_topic="rates", verbatim=True)
    workspace.write("rates", OLD, topic="rates")
    return workspace


def held(space):
    return sorted(path.name for path in space.application_dir.glob("[0-9g]*"))


def process_id(state_dir):
    return json.loads((state_dir / "app" / PROCESS_FILE).read_text())["processId"]


def dealt(space, shard, **flags):
    return space.restore(shard=shard, dry_run=True, **flags)["shard_tasks"]


def plan(space, source):
    request = api.RestoreRequest(state_dir=space.state, clues=api.Clues(layout=space.layout), shard=Shard(0, 2))
    return api.plan_restore(source, request)


@pytest.mark.parametrize(("shard", "tasks"), [("0/2", ["0_0", "0_2", "3_1"]), ("1/2", ["0_1", "3_0"]), ("5/6", [])])
def test_a_shard_gets_its_tasks_the_global_stores_and_a_process_id(space, shard, tasks):
    restored = space.restore(shard=shard)

    assert held(space) == [*tasks, "global"]
    assert (restored["shard"], restored["shard_tasks"], restored["shard_dealt"]) == (shard, tasks, True)
    assert restored["process_id"] == process_id(space.state)
    assert not restored["warnings"]


def test_tasks_are_dealt_in_the_order_of_their_numbers(space):
    add_store(space, "third", 10, 12)

    assert dealt(space, "1/5") == ["0_1", "10_1", "10_6", "10_11"]


def test_process_ids_sort_by_shard_as_java_sorts_them_and_never_repeat(workspace):
    add_store(workspace, "s", 0, 1)
    ids = []
    for run, index in enumerate([1, 1, 2, 9, 10, 128, 40_000, 999_999]):
        assert not workspace.restore(shard=f"{index}/1000000", state_dir=workspace.home / str(run))["stores"]
        ids.append(struct.unpack(">qq", uuid.UUID(process_id(workspace.home / str(run))).bytes))

    assert sorted(ids)[2:] == ids[2:]
    assert len(set(ids)) == len(ids)


@pytest.mark.parametrize(
    ("text", "warning"),
    [('{"processId":"c0ffee00-0000-4000-8000-000000000000"}', "not made for shard 0/2"), ("{", "no process id")],
)
def test_a_process_file_is_never_replaced(space, text, warning):
    space.application_dir.mkdir(parents=True)
    (space.application_dir / PROCESS_FILE).write_text(text)

    assert warning in space.restore(shard="0/2")["warnings"][0]
    assert (space.application_dir / PROCESS_FILE).read_text() == text


def test_the_process_id_is_written_only_under_the_lock_and_not_over_one_newer_than_the_plan(space):
    with api.open_log_dirs([space.logs]) as source:
        planned = plan(space, source)
        with hold_lock(space.application_dir), pytest.raises(RunningError):
            api.apply_restore(source, planned)
        assert not (space.application_dir / PROCESS_FILE).exists()

        own = uuid.uuid4()
        (space.application_dir / PROCESS_FILE).write_text(json.dumps({"processId": str(own)}))
        assert api.apply_restore(source, planned).process_id == own


def test_the_process_file_is_owned_like_the_directory(space):
    space.application_dir.mkdir(parents=True)
    if os.geteuid() == 0:
        os.chown(space.application_dir, 1234, 1234)
    space.restore(shard="0/2")

    assert (space.application_dir / PROCESS_FILE).stat().st_uid == space.application_dir.stat().st_uid


def test_a_directory_that_holds_tasks_has_those_caught_up_instead(space):
    first = space.restore(shard="0/2")
    space.restore(task="0_1")
    shutil.rmtree(space.application_dir / "0_2")
    space.write("first", OLD + NEW, partition=1)

    again = space.restore(shard="0/2")

    assert held(space) == ["0_0", "0_1", "3_1", "global"]
    assert {each["task"]: each["records"] for each in again["stores"] if each["records"]} == {"0_1": len(NEW)}
    assert (again["shard_dealt"], again["process_id"]) == (False, first["process_id"])
    assert not again["warnings"]
    assert "was filled as shard 0" in space.restore(shard="1/2")["warnings"][0]


def test_global_stores_and_empty_or_obsolete_tasks_do_not_stand_in_for_a_share(space):
    space.restore(task=["global", "0_0"])
    (space.application_dir / "0_0").rename(space.application_dir / "7_0")
    (space.application_dir / "0_2").mkdir()

    assert dealt(space, "1/2") == ["0_1", "3_0"]


def test_a_rerun_fills_what_an_interrupted_first_run_left_half_filled(space):
    def interrupt(_):
        if "0_0" in held(space):
            raise KeyboardInterrupt

    with api.open_log_dirs([space.logs]) as source, pytest.raises(KeyboardInterrupt):
        api.apply_restore(source, plan(space, source), on_progress=interrupt)
    assert held(space) == ["0_0", "global"]
    first_id = process_id(space.state)
    assert "only part of shard 0/2" in space.restore(shard="0/3")["warnings"][0]

    assert space.restore(shard="0/2")["process_id"] == first_id
    assert held(space) == ["0_0", "0_2", "3_1", "global"]


@pytest.mark.parametrize(
    ("only", "tasks"),
    [({"task": ["0_1", "0_2"]}, ["0_2"]), ({"partition": 1}, ["3_1", "global"]), ({"store": "second"}, ["3_1"])],
)
def test_a_filter_narrows_the_share_and_a_later_run_adds_the_rest(space, only, tasks):
    warnings = space.restore(shard="0/2", **only)["warnings"]
    assert held(space) == tasks
    assert warnings == (["Skipped task 0_1, which shard 0/2 does not have."] if "task" in only else [])

    space.restore(shard="0/2")
    assert held(space) == ["0_0", "0_2", "3_1", "global"]


def test_a_dry_run_names_the_share_and_writes_nothing(space):
    before = snapshot(space.home)

    assert "Shard 1/2 is assigned tasks 0_1, 3_0." in streamctl("restore", **space.flags(shard="1/2", dry_run=True)).out
    assert snapshot(space.home) == before


@pytest.mark.parametrize(
    ("facts", "question"),
    [
        ({"subtopology": None}, "which sub-topology holds it?"),
        ({"partitions": None}, "how many partitions does it have?"),
    ],
)
def test_a_store_that_could_shift_the_deal_is_not_guessed_at_in_silence(space, facts, question):
    add_store(space, "cache", **{"subtopology": 1, "count": 3, "kind": "in-memory-key-value"} | facts)

    assert f"cache: {question}" in streamctl("restore", expect=8, **space.flags(shard="0/2")).err
    assert not space.state.exists()
    assert "are a guess" in space.restore(shard="0/2", assume_defaults=True)["warnings"][0]


def test_a_store_that_may_have_no_changelog_leaves_the_deal_open(space):
    space.declare("notes", subtopology=1, logged=None, partitions=3)

    assert "notes: does it have a changelog?" in streamctl("restore", expect=8, **space.flags(shard="0/2")).err


def test_an_unplaced_store_that_cannot_shift_the_deal_is_no_obstacle(space):
    add_store(space, "cache", None, 4, kind="in-memory-key-value")
    assert dealt(space, "1/2") == ["0_1", "3_0"]

    add_store(space, "second", 1, 2)  # No sub-topology is now left for it but these and later ones.
    assert dealt(space, "1/3") == ["0_1", "1_1"]


def test_the_variable_names_the_shard_also_by_a_pod_and_the_flag_beats_it(space, monkeypatch):
    monkeypatch.setenv("STREAMCTL_SHARD", "shop-v2-1/2")

    assert dealt(space, None) == ["0_1", "3_0"]
    assert dealt(space, "2/3") == ["0_2"]


@pytest.mark.parametrize("text", ["2/2", "0/0", "-1/2", "0-1/2", "1", "/2", "", "shop/2", "$(POD)/2", "0/1000001"])
def test_a_malformed_shard_is_wrong_usage(space, text):
    assert "shard" in streamctl("restore", f"--shard={text}", expect=2, **space.flags()).err
    assert not space.state.exists()
