"""Where in a state directory the erasure check finds a key."""

import fcntl
import random
import shutil
import struct

import pytest

from streamctl.formats.kinds import FORMATS
from tests.harness.cli import streamctl
from tests.harness.erasure import check, found, verdicts
from tests.harness.histories import CONTEXT, KEYS, prepare, random_history
from tests.harness.logs import window_key
from tests.harness.orders import START
from tests.harness.stores import flip_byte, put_rows, snapshot


def check_state(space, key, expect, **flags):
    return check(space, key, expect, state_dir=space.state, **flags)


def leave(space, path, rows, family="default"):
    (space.application_dir / path).parent.mkdir(parents=True, exist_ok=True)
    put_rows(space.application_dir / path, family, rows)


@pytest.fixture
def space(workspace):
    """A store that holds alice, who has been compacted out of its changelog."""
    workspace.declare("s")
    workspace.write("s", [("alice", "1"), ("bob", "1")])
    workspace.restore()
    workspace.write("s", [("bob", "1")], start=1)
    return workspace


@pytest.mark.slow
@pytest.mark.parametrize("kind", [kind for kind, form in FORMATS.items() if not form.in_memory])
def test_each_kind_of_store_shows_the_keys_that_a_query_finds(tmp_path, kind):
    space, store = prepare(tmp_path, kind)
    space.write(store, random_history(random.Random(kind), FORMATS[kind].shape, 120))
    space.restore()
    space.write(store, [], start=120)
    rows = [row["key"] for row in space.rows(store, key_format="hex", include_expired=True, layout=space.layout)]
    keys = [key.hex() for key in KEYS[1:]]

    answer = check_state(space, [*keys, "616263"], 3, key_format="hex")

    assert [found(answer, key=key).get("row", 0) for key in keys] == [rows.count(key) for key in keys]
    assert verdicts(answer)["616263"] == "gone"


def test_a_row_that_outlived_its_tombstone_is_live_and_nothing_is_changed(space):
    before = snapshot(space.home)

    assert check(space, "alice", 0)["gone"]
    answer = check_state(space, ["alice", "carol", "status", "app-s-changelog-0"], 3)

    assert list(verdicts(answer).values()) == ["live", "gone", "gone", "gone"]
    assert [(row["area"], row["place"]) for row in answer["traces"]] == [("store", "0_0/rocksdb/s")]
    assert snapshot(space.home) == before
    assert check(space, "alice", 3, state_dir=space.application_dir)["traces"] == answer["traces"]


def test_a_row_that_lags_behind_its_tombstone_is_an_old_value(space):
    space.write("s", [("alice", None)], start=2)

    assert verdicts(check_state(space, "alice", 3)) == {"alice": "values-remain"}


def test_a_deleted_key_remains_in_versioned_history(workspace):
    workspace.declare("s", "versioned", retention="1h")
    workspace.write("s", [("alice", "1", START), ("alice", None, START + 1), ("bob", "1", START)])
    workspace.restore()
    workspace.write("s", [], start=3)

    answer = check_state(workspace, "alice", 3)

    assert (verdicts(answer), found(answer)) == ({"alice": "values-remain"}, {"history": 1})


def test_a_dangling_index_row_shows_its_key(space):
    base = b"\0" + struct.pack(">q", START) + b"bob" + bytes(4)
    index = {b"\1" + window_key(key, START): b"" for key in ("bob", "carol")}
    leave(space, f"0_0/w/w.{START}", {base: bytes(9), **index})

    assert found(check_state(space, "carol", 3)) == {"index": 1}


def test_a_buffer_row_that_streams_own_restore_cut_in_two_shows_its_key(space):
    logged = struct.pack(">bq", 0, START) + b"a-long-customer-name" + struct.pack(">i", 1)
    stored = b"\0" + logged[-12:-4] + logged[:-12] + logged[-4:]
    leave(space, "0_0/j-Buffer/j-Buffer.0", {stored: CONTEXT + bytes(4) + bytes(8)})

    answer = check_state(space, ["a-long-customer-name", "carol"], 3)

    assert (found(answer), verdicts(answer)["carol"]) == ({"row": 1}, "gone")


@pytest.mark.parametrize(
    ("path", "family", "area"),
    [
        ("0_0/rocksdb/s", "default", "store"),
        ("0_0/rocksdb/renamed", "default", "store"),
        ("7_0/rocksdb/s", "default", "orphan"),
        ("0_0/custom/deep/db", "its-own", "store"),
        ("0_0/w/w-202601010000", "default", "store"),
        ("0_0.old/rocksdb/s", "default", "orphan"),
        (".streamctl/staging/0_0/rocksdb/s", "default", "staging"),
    ],
)
def test_every_database_and_column_family_is_searched(space, path, family, area):
    leave(space, path, {b"carol": b"v"}, family)

    assert [(row["area"], row["place"]) for row in check_state(space, "carol", 3)["traces"]] == [(area, path)]


def test_a_task_on_another_volume_is_searched(space):
    (space.application_dir / "0_0").symlink_to(shutil.move(space.application_dir / "0_0", space.home / "volume"))
    (space.home / "volume" / "loop").symlink_to(space.application_dir)

    assert found(check_state(space, "alice", 3)) == {"row": 1}


def test_a_backup_keeps_a_key_after_the_topics_are_gone(space):
    streamctl("reset", application_id="app", state_dir=space.state, local_only=True, execute=True)
    (space.logs / "app-s-changelog-0").rename(space.logs / "other-0")

    answer = check_state(space, "alice", 3, layout=None)

    assert verdicts(answer) == {"alice": "values-remain"}
    assert [(row["area"], row["place"]) for row in answer["traces"]] == [("backup", ".streamctl/backup/0_0/rocksdb/s")]
    flags = {"layout": None, "all_partitions": True}
    assert "--missing-ok" in check_state(space, "carol", 8, **flags)["error"]["hint"]
    assert check_state(space, "carol", 0, missing_ok=True, **flags)["gone"]


def test_a_custom_store_s_files_can_show_a_key_but_not_its_absence(space):
    (space.application_dir / "0_0" / "custom").mkdir()
    (space.application_dir / "0_0" / "custom" / "data").write_bytes(bytes((1 << 20) - 2) + b"carol")

    assert found(check_state(space, "carol", 3)) == {"bytes": 1}
    assert "0_0/custom/data is not a RocksDB" in check_state(space, "dave", 8)["error"]["message"]
    assert "leaves out: custom" in str(check_state(space, "dave", 0, store="s")["not_searched"])


def test_the_format_must_fit_a_store_s_keys_too(space):
    leave(space, "0_0/rocksdb/numbers", {struct.pack(">q", 42): b"v"})

    assert "store numbers" in check_state(space, "forty-two", 8)["error"]["message"]


def test_no_key_is_gone_from_a_damaged_store(space):
    flip_byte(next(space.application_dir.rglob("*.sst")), 10)

    assert verdicts(check_state(space, "carol", 7)) == {"carol": "undecided"}


def test_no_key_is_gone_while_an_instance_may_hold_it_unflushed(space):
    with (space.application_dir / ".lock").open("w") as lock:
        fcntl.fcntl(lock, fcntl.F_OFD_SETLK, struct.pack("hhqqi4x", fcntl.F_WRLCK, 0, 0, 0, 0))

        assert verdicts(check_state(space, "carol", 4)) == {"carol": "undecided"}
        assert verdicts(check_state(space, "alice", 3)) == {"alice": "live"}


def test_absent_state_is_an_error_unless_that_is_expected(space):
    flags = {"state_dir": space.home / "elsewhere"}

    assert check(space, "carol", 5, **flags)["error"]["code"] == "not-found"
    assert verdicts(check(space, "bob", 3, missing_ok=True, **flags)) == {"bob": "live"}
    assert check(space, "bob", 5, missing_ok=True, like=flags["state_dir"])["error"]["code"] == "not-found"


@pytest.mark.parametrize("path", ["0_1", "0_0/rocksdb/other", ".streamctl/backup"])
def test_no_key_is_gone_from_a_volume_that_is_not_mounted(space, path):
    (space.application_dir / path).symlink_to(space.home / "volume")

    assert f"{path} is a symbolic link to" in check_state(space, "carol", 1)["error"]["message"]


def test_a_copy_of_a_store_outside_any_task_is_searched_with_that_store(space):
    leave(space, "0_0.old/rocksdb/s", {b"carol": b"v"})

    assert found(check_state(space, "carol", 3, store="s")) == {"row": 1}
