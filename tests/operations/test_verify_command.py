"""What verify shows, what it cannot check, and its checksums."""

import shutil

import pytest

from streamctl.state.lock import hold_lock
from tests.harness.cli import streamctl
from tests.harness.logs import window_key
from tests.harness.orders import START
from tests.harness.stores import flip_byte, put_rows, snapshot
from tests.harness.verification import edit, faults, only, restored, save_offset, verify


@pytest.fixture
def space(workspace):
    workspace.declare("s")
    restored(workspace, "s", [("a", "1", START), ("b", "2", START)])
    workspace.task = workspace.application_dir / "0_0"
    return workspace


def table(space, expect, **flags):
    return streamctl("verify", expect=expect, **space.flags(kafka_version=None) | flags)


def test_a_row_that_the_store_lacks_is_reported_missing(space):
    edit(space.task / "rocksdb" / "s", "keyValueWithTimestamp", {b"b": None})

    found = verify(space, 3, layout=None)

    assert (found["ok"], found["error"]["code"], faults(found["stores"][0])) == (False, "check-failed", {"missing": 1})
    (example,) = found["differences"]
    assert [example[name] for name in ("difference", "key", "expected", "found")] == ["missing", "b", "2", None]
    assert verify(space, 3, examples=0)["differences"] == []


def test_a_window_key_is_shown_as_key_and_start_or_else_as_hex(workspace):
    workspace.declare("w", "window", retention="2m")
    restored(workspace, "w", [(window_key("k", 60_000), (7).to_bytes(8), 60_000)])
    changes = {window_key("k", 60_000): (8).to_bytes(8), b"\x00\xff": b"?"}
    edit(workspace.application_dir / "0_0" / "w" / "w.60000", "default", changes)

    lines = [line.split() for line in table(workspace, 3, value_format="long").out.splitlines()]

    assert ["0_0", "w", "differing", "k", "1970-01-01T00:01:00.000Z", "7", "8"] in lines
    assert ["0_0", "w", "extra", "0x00ff", "-", "-", "0x3f"] in lines


def test_a_malformed_row_does_not_hide_the_kind_of_its_store(space):
    restored(space, "s", [(key, "1", START) for key in "abcd"], rebuild=True)
    edit(space.task / "rocksdb" / "s", "keyValueWithTimestamp", {b"a": b"cut"})

    assert faults(only(space, 3, layout=None)) == {"differing": 1}


def test_a_store_that_lost_its_directory_but_not_its_offset_lacks_every_row(space):
    shutil.rmtree(space.task / "rocksdb")

    store = only(space, 3)

    assert faults(store) == {"missing": 2}
    assert "directory is gone" in store["notes"][0]


@pytest.mark.parametrize(
    ("mishap", "reason"),
    [
        (lambda space: (space.task / ".checkpoint").unlink(), "no saved offset"),
        (lambda space: save_offset(space, "s", 5), "beyond the log's end"),
        (lambda space: space.write("s", [("a", "1")], start=9), "now starts at 9"),
        (lambda space: (space.logs / "app-s-changelog-0").rename(space.logs / "app-s-changelog-1"), "is not in"),
    ],
)
def test_a_store_that_cannot_be_checked_does_not_pass(space, mishap, reason):
    mishap(space)

    found = verify(space, 8)

    assert (found["ok"], found["stores"][0]["verdict"]) == (False, "unchecked")
    assert reason in found["error"]["hint"]


def test_a_store_without_a_changelog_is_named_and_proves_nothing(space):
    put_rows(space.task / "rocksdb" / "scratch", "default", {b"k": b"v"})

    assert "Skipped the stores that have nothing to be checked against: scratch" in table(space, 0).err
    assert "No store was checked" in table(space, 8, store="scratch").err


def test_a_running_instance_is_refused_on_either_side(space, tmp_path):
    other = shutil.copytree(space.state, tmp_path / "other")

    with hold_lock(space.application_dir):
        table(space, 4)
        table(space, 4, checksums=True, from_log_dir=None)
        table(space, 4, state_dir=other, against=space.state)


def test_bad_requests_say_what_is_wrong(space, tmp_path):
    assert "--against or --checksums" in table(space, 2, from_log_dir=None).err
    assert "both name" in table(space, 2, against=space.state).err
    assert "no store t in" in table(space, 5, store="t").err
    assert "task 0_7" in table(space, 5, task="0_7").err
    assert "no directory" in table(space, 5, against=tmp_path / "none", missing_ok=True).err
    assert "Nothing to do" in table(space, 0, state_dir=tmp_path / "none", missing_ok=True).err


def test_a_copy_that_missed_an_update_differs_though_the_row_is_the_same_in_both(space, tmp_path):
    standby = shutil.copytree(space.state, tmp_path / "standby")
    space.write("s", [("a", "1", START), ("b", "2", START), ("a", "3", START)])
    save_offset(space, "s", 2)

    (example,) = verify(space, 3, against=standby)["differences"]

    assert (example["key"], example["expected"], example["found"]) == ("a", "3", "1")


def test_checksums_find_every_damaged_database_in_any_block_and_family(workspace):
    names = ["data", "filter", "manifest", "offsets", "whole"]
    for name in names:
        workspace.declare(name)
        workspace.write(name, [(f"{n:05}", "v" * 20, START) for n in range(2_000)])
    workspace.restore()
    flags = {"checksums": True, "from_log_dir": None, "layout": None}
    assert {each["verdict"] for each in verify(workspace, **flags)["stores"]} == {"intact"}
    home = workspace.application_dir / "0_0" / "rocksdb"
    tables = {name: sorted((home / name).glob("*.sst"), key=lambda path: path.stat().st_size) for name in names}
    flip_byte(tables["data"][-1], 30_000)
    flip_byte(tables["filter"][-1], tables["filter"][-1].read_bytes().rindex(b"v" * 20) + 1_000)
    flip_byte(tables["offsets"][0], 5)
    flip_byte(next((home / "manifest").glob("MANIFEST-*")), 20)
    before = snapshot(workspace.state)

    found = verify(workspace, 7, **flags)

    assert [each["store"] for each in found["databases"] if each["damage"]] == names[:-1]
    assert "filter" in found["databases"][1]["damage"].rpartition(":")[2]
    assert snapshot(workspace.state) == before
    compared = {each["store"]: each["verdict"] for each in verify(workspace, 7)["stores"]}
    assert (compared["data"], compared["whole"]) == ("damaged", "matches")
