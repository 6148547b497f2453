import os
import shutil

import pytest

from tests.harness.cli import report, streamctl
from tests.harness.client import Sent
from tests.harness.logs import window_key
from tests.harness.orders import START
from tests.harness.stores import flip_byte, put_rows, snapshot

MINUTE = 60_000


@pytest.fixture
def space(workspace):
    workspace.declare("s")
    workspace.declare("w", "indexed-time-ordered-window", retention="4m")
    workspace.write("s", [Sent("a", "1", START), Sent("b", "a long value", START + 1), Sent("c", "3", START)])
    workspace.write("s", [Sent((7).to_bytes(8), b"\xff", START)], partition=1)
    workspace.write("w", [Sent(window_key("k", START + n * MINUTE), str(n), START) for n in range(6)])
    workspace.write("w", [], partition=1)
    workspace.restore()
    return workspace


def test_stores_are_listed_with_kind_rows_and_offset(space):
    listed = report("inspect-store", state_dir=space.state, task="0_0")["stores"]

    assert [
        (each["application_id"], each["task"], each["store"], each["kind"], each["rows"], each["offset"])
        for each in listed
    ] == [
        ("app", "0_0", "s", "timestamped-key-value", 3, 2),
        ("app", "0_0", "w", "indexed-time-ordered-window", 5, 5),
    ]
    assert listed[0]["size"] == sum(path.stat().st_size for path in (space.application_dir / "0_0/rocksdb/s").iterdir())


def test_rows_come_from_every_task_and_say_how_to_read_them_back(space):
    rows = space.rows("s")

    assert [(row["task"], row["key"], row["key_format"], row["timestamp"]) for row in rows[1:]] == [
        ("0_0", "b", "string", START + 1),
        ("0_0", "c", "string", START),
        ("0_1", "0000000000000007", "hex", START),
    ]
    assert space.pairs("s", key=7, key_format="long", value_format="base64") == [(7, "/w==")]


def test_limit_count_and_reverse(space):
    assert space.pairs("s", task="0_0", reverse=True, limit=2) == [("c", "3"), ("b", "a long value")]
    assert streamctl("inspect-store", space.state, store="s", count=True).out == "4\n"
    assert streamctl("inspect-store", space.state, store="s", count=True, key="absent").out == "0\n"


@pytest.mark.parametrize("path", ["app", "app/0_0", "app/0_0/rocksdb/s"])
def test_any_level_of_the_directory_can_be_named_or_copied_away(space, path):
    copy = shutil.copytree(space.state / path, space.home / "elsewhere" / "s")

    for directory in (space.state / path, copy):
        assert space.pairs("s", state_dir=directory, key="a") == [("a", "1")]


def test_the_path_of_a_store_needs_no_name(space):
    assert len(report("inspect-store", space.application_dir / "0_0" / "w")["rows"]) == 5
    assert report("inspect-store", space.application_dir / "0_1" / "rocksdb" / "s", count=True)["count"] == 1


def test_several_applications_are_listed_but_must_be_told_apart_for_rows(space):
    shutil.copytree(space.application_dir, space.state / "other")
    (space.state / "lost+found").mkdir()

    assert {each["application_id"] for each in report("inspect-store", space.state)["stores"]} == {"app", "other"}
    assert "Pass --application-id" in streamctl("inspect-store", space.state, store="s", expect=2).err
    assert len(space.rows("s", application_id="other")) == 4


def test_expired_and_index_rows_are_hidden_unless_asked_for(space):
    assert [value for _, value in space.pairs("w")] == list("12345")
    assert [value for _, value in space.pairs("w", include_expired=True)] == list("012345")
    assert [row["key"][:2] for row in space.rows("w", raw=True)].count("01") == 6
    (raw,) = space.rows("s", raw=True, key="a")
    assert (raw["family"], raw["key"], raw["value"]) == ("keyValueWithTimestamp", "61", START.to_bytes(8).hex() + "31")


def test_statistics(space):
    measured = report("inspect-store", space.state, store="s", stats=True)

    assert [(each["task"], each["rows"], each["key_bytes"], each["value_bytes"]) for each in measured["databases"]] == [
        ("0_0", 3, 3, 14),
        ("0_1", 1, 8, 1),
    ]
    assert (measured["row_skew"], measured["byte_skew"]) == (1.5, 1.31)
    assert (measured["largest_keys"][0]["key_size"], measured["largest_values"][0]["key"]) == (8, "b")
    segments = report("inspect-store", space.state, store="w", stats=True, task="0_0")["databases"]
    assert [(each["segment"] - START, each["rows"]) for each in segments] == [(0, 1), (2 * MINUTE, 2), (4 * MINUTE, 2)]


@pytest.mark.parametrize(
    ("flags", "code", "message"),
    [
        ({"store": "ss"}, 5, "no store ss"),
        ({"store": "s", "key": "zz"}, 5, "nothing for key zz"),
        ({"task": "9_9"}, 5, "no task 9_9"),
        ({"application_id": "apq"}, 5, "no state of application apq"),
        ({"task": "zero"}, 2, "not a task id"),
        ({"prefix": "a"}, 2, "needs one --store"),
        ({"key": "a", "stats": True}, 2, "needs one --store"),
        ({"store": "s", "key": "x", "key_format": "long"}, 2, "not a key in the format long"),
        ({"store": "s", "value_format": "long", "save_formats": True}, 2, "needs --layout"),
        ({"store": "s", "disk_only": True, "from_changelog": True}, 2, "cannot be combined"),
        ({"store": "s", "as_of": 1}, 2, "keeps no versions"),
        ({"store": "s", "from_time": 1}, 2, "do not apply"),
        ({"store": "s", "from_key": "b", "to_key": "a"}, 2, "ends before it starts"),
        ({"store": "s", "value_format": "thrift"}, 2, "no format 'thrift'"),
        ({"store": "s", "until_offset": 1}, 2, "--from-changelog"),
    ],
)
def test_a_wrong_question_gets_a_clear_answer(space, flags, code, message):
    assert message in streamctl("inspect-store", space.state, expect=code, **flags).err


def test_a_missing_directory_is_not_created(tmp_path):
    streamctl("inspect-store", tmp_path / "absent", expect=5)
    streamctl("inspect-store", tmp_path / "absent", missing_ok=True)

    assert not list(tmp_path.iterdir())


def test_reading_leaves_no_trace_in_the_state_or_the_scratch_directory(space, tmp_path_factory):
    scratch, before = tmp_path_factory.mktemp("scratch"), snapshot(space.state)

    for flags in ({}, {"store": "w", "stats": True}, {"store": "s", "limit": 1}):
        streamctl("inspect-store", space.state, scratch_dir=scratch, **flags)
    streamctl("inspect-store", store="w", from_log_dir=space.logs, layout=space.layout, scratch_dir=scratch, jobs=1)

    assert snapshot(space.state) == before
    assert not list(scratch.iterdir())


@pytest.fixture
def large_table(workspace):
    workspace.declare("s")
    workspace.write("s", [(f"{number:05}", "v" * 50) for number in range(5_000)])
    workspace.restore(kafka_version="3.9")
    return next(workspace.state.rglob("*.sst"))


@pytest.mark.parametrize("flags", [{}, {"reverse": True}, {"raw": True}])
def test_damage_in_the_middle_ends_the_rows_with_an_error(workspace, large_table, flags):
    flip_byte(large_table, large_table.stat().st_size // 2)

    failed = streamctl("inspect-store", workspace.state, store="s", output="json", expect=7, **flags).json

    assert 0 < len(failed["rows"]) < 5_000
    assert failed["error"]["code"] == "damaged"


@pytest.mark.parametrize(
    "spoil",
    [
        lambda table: table.unlink(),
        lambda table: table.write_bytes(table.read_bytes()[:-100]),
        lambda table: table.with_name("CURRENT").unlink(),
        lambda table: next(table.parent.glob("MANIFEST-*")).write_bytes(b"junk"),
        lambda table: os.truncate(manifest := next(table.parent.glob("MANIFEST-*")), manifest.stat().st_size - 10),
    ],
)
def test_a_database_that_is_not_whole_is_an_error(workspace, large_table, spoil):
    spoil(large_table)

    streamctl("inspect-store", workspace.state, store="s", count=True, expect=7)


def test_a_table_that_a_crash_left_unlisted_is_a_warning(workspace, large_table):
    large_table.with_name("000099.sst").touch()

    counted = streamctl("inspect-store", workspace.state, store="s", count=True)

    assert (counted.out, "Rows may be missing" in counted.err) == ("5000\n", True)


@pytest.mark.parametrize("path", ["2026_12/state", "global/state", "2026_11"])
def test_a_state_directory_may_lie_under_names_that_look_like_tasks(space, path):
    assert len(space.rows("s", state_dir=shutil.copytree(space.state, space.home / path))) == 4


def test_a_store_in_two_sub_topologies_is_pointed_out(space):
    shutil.copytree(space.application_dir / "0_0", space.application_dir / "3_0")

    assert "several sub-topologies" in streamctl("inspect-store", space.state, store="s").err


def test_times_mean_the_same_in_a_key_s_history(space):
    flags = {"from_log_dir": space.logs, "key": "k", "from_time": START + MINUTE, "to_time": START + MINUTE, "jobs": 1}

    assert space.pairs("w", history=True, **flags) == space.pairs("w", **flags) == [("k", "1")]


def test_a_custom_rocksdb_store_is_listed_and_read_raw(tmp_path):
    put_rows(tmp_path / "app" / "0_0" / "rocksdb" / "mine", "my-family", {b"k": b"v"})

    assert report("inspect-store", tmp_path)["stores"][0]["kind"] == "custom"
    assert "custom store" in streamctl("inspect-store", tmp_path, store="mine", expect=7).err
    assert report("inspect-store", tmp_path, store="mine", raw=True)["rows"][0]["family"] == "my-family"


def test_a_changelog_key_that_is_no_window_key_is_shown_as_it_is(workspace):
    workspace.declare("w", "window", retention="1h")
    workspace.write("w", [Sent(b"\x01", "short", START)])

    flags = {"from_log_dir": workspace.logs, "layout": workspace.layout, "key": "01", "key_format": "hex"}
    (row,) = report("inspect-store", store="w", history=True, **flags)["rows"]

    assert (row["key"], row["window_start"], row["value"]) == ("01", None, "short")
