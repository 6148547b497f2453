"""What a healthy store may differ in, and where each allowance ends."""

import shutil
import struct

from tests.harness.client import Sent
from tests.harness.logs import window_key
from tests.harness.orders import START
from tests.harness.stores import put_rows
from tests.harness.verification import allowances, edit, faults, only, restored, save_offset, verify, write_compacted

STAMPED, MINUTE = "keyValueWithTimestamp", 60_000


def stamped(value, time=START):
    return struct.pack(">q", time) + value


def database(space, segment=None):
    task = space.application_dir / "0_0"
    return task / "rocksdb" / "s" if segment is None else task / "s" / f"s.{segment}"


def test_a_row_beyond_the_offset_must_be_one_that_the_log_has(workspace):
    workspace.declare("s", "key-value")
    restored(workspace, "s", [("a", "1"), ("b", "1"), ("a", "2"), ("b", None), ("c", "1")])
    save_offset(workspace, "s", 1)
    assert allowances(only(workspace)) == {"ahead": 3}

    edit(database(workspace), "default", {b"a": b"never logged", b"c": b"2"})
    assert faults(only(workspace, 3)) == {"differing": 1, "extra": 1}


def test_a_key_that_outlived_its_compacted_tombstone_is_found(workspace):
    workspace.declare("s", "key-value")
    records = [("gone", "1"), ("rewritten", "1"), ("kept", "1"), ("gone", None), ("rewritten", "2")]
    restored(workspace, "s", records[:3])
    write_compacted(workspace, "s", records, drop=[3])

    found = verify(workspace, 3)

    assert [(each["difference"], each["key"]) for each in found["differences"]] == [("extra", "gone")]
    assert allowances(found["stores"][0]) == {"not_checkable": 1}
    assert "1 row of s cannot be checked" in found["warnings"][0]


def test_retention_excuses_only_rows_that_are_old_enough_to_have_been_deleted(workspace):
    workspace.declare("s", "window", retention="10m")
    times = [START + step * MINUTE // 20 for step in range(600)]
    records = [(window_key("k", time), "v", time) for time in times]
    restored(workspace, "s", records)
    workspace.write("s", records[400:], start=400)
    assert allowances(only(workspace)) == {"not_checkable": 100}

    workspace.write("s", records[10:], start=10)
    edit(database(workspace, START + 25 * MINUTE), "default", {window_key("new", times[-1]): b"v"})
    assert faults(only(workspace, 3)) == {"extra": 1}


def test_rows_from_before_a_lazy_upgrade_have_no_timestamp_to_compare(workspace):
    workspace.declare("s")
    restored(workspace, "s", [(key, "v", START) for key in ("old", "moved", "new")])
    edit(database(workspace), STAMPED, {b"old": None, b"moved": stamped(b"v", -1)})
    edit(database(workspace), "default", {b"old": b"v"})
    assert allowances(only(workspace)) == {"equivalent": 2}

    edit(database(workspace), "default", {b"old": b"other"})
    edit(database(workspace), STAMPED, {b"new": stamped(b"v", START + 1)})
    found = verify(workspace, 3)["differences"]
    assert [(each["key"], each["found"], each["found_timestamp"]) for each in found] == [
        ("new", "v", START + 1),
        ("old", "other", None),
    ]


def test_headers_may_be_added_on_the_way_to_the_log_but_not_changed(workspace):
    workspace.declare("s", "headers-key-value")
    restored(workspace, "s", [Sent("k", "v", START, headers=[("h", b"1")])], kafka_version="4.4")

    workspace.write("s", [Sent("k", "v", START, headers=[("h", b"1"), ("traceparent", b"x")])])
    assert allowances(only(workspace)) == {"equivalent": 1}
    workspace.write("s", [Sent("k", "v", START, headers=[("h", b"2")])])
    assert faults(only(workspace, 3)) == {"differing": 1}


def test_the_timestamps_of_a_global_table_come_from_an_extractor(workspace):
    workspace.declare("s", subtopology="global", logged=None, source_topic="prices", partitions=2, verbatim=True)
    for partition, key in enumerate("ab"):
        workspace.write("s", [(key, "1", START)], partition, topic="prices")
    workspace.restore()
    workspace.write("s", [("b", "1", START), ("b", "2", START)], 1, topic="prices")
    path = workspace.application_dir / "global" / "rocksdb" / "s"

    edit(path, STAMPED, {b"a": stamped(b"1", 7)})
    assert allowances(only(workspace)) == {"equivalent": 1}
    edit(path, STAMPED, {b"a": stamped(b"2", 7)})
    assert faults(only(workspace, 3)) == {"differing": 1}


def test_duplicates_are_paired_by_value_when_their_numbers_have_drifted(workspace):
    workspace.declare("s", "window", retention="2m")
    values = [None, "a", "a", "b"]
    restored(workspace, "s", [(window_key("k", START, n + 1), value, START) for n, value in enumerate(values)])
    live = {window_key("k", START, n + 1): value for n, value in enumerate([b"a", b"a", b"b", None])}
    edit(database(workspace, START), "default", live)
    assert allowances(only(workspace)) == {"equivalent": 2}

    edit(database(workspace, START), "default", {window_key("k", START, 1): None})
    assert faults(only(workspace, 3)) == {"missing": 1}


def test_an_index_row_may_dangle_only_where_a_row_was_deleted(workspace):
    workspace.declare("s", "indexed-time-ordered-window", retention="2m")
    kept, deleted, unknown = (window_key(key, START) for key in ("kept", "deleted", "unknown"))
    restored(workspace, "s", [(kept, "1", START), (deleted, "1", START), (deleted, None, START)])
    edit(database(workspace, START), "default", {b"\x01" + deleted: b""})
    assert allowances(only(workspace)) == {"equivalent": 1}

    edit(database(workspace, START), "default", {b"\x01" + unknown: b"", b"\x01" + kept: None})
    found = verify(workspace, 3)["differences"]
    assert [(each["difference"], each["key"], each["index_row"]) for each in found] == [
        ("missing", "kept", True),
        ("extra", "unknown", True),
    ]


def test_an_expired_segment_may_linger_but_a_live_one_may_not_be_lost(workspace):
    workspace.declare("s", "window", retention="2m")
    restored(workspace, "s", [(window_key("k", START + n * MINUTE), "v", START + n * MINUTE) for n in range(5)])
    put_rows(database(workspace, START), "default", {window_key("k", START): b"v"})
    assert allowances(only(workspace)) == {"expired": 1}

    for minutes in (0, 2):
        shutil.rmtree(database(workspace, START + minutes * MINUTE))
    assert faults(only(workspace, 3)) == {"missing": 1}

    workspace.declare("s", "window")
    guessed = only(workspace, 8)
    assert allowances(guessed) == {"expired": 3}
    assert "retention is not known" in guessed["notes"][0]


def test_a_versioned_store_may_have_taken_a_late_record_after_a_restart(workspace):
    records = [("a", "1", START + 20 * MINUTE), ("late", "1", START), ("a", "0", START)]
    workspace.declare("s", "versioned", retention="1h", segment_interval="1m")
    restored(workspace, "s", records)
    workspace.declare("s", "versioned", retention="5m", segment_interval="1m")
    assert allowances(only(workspace)) == {"equivalent": 2}

    edit(database(workspace), "default", {b"\xff" * 8 + b"late": stamped(b"2")})
    assert faults(only(workspace, 3)) == {"extra": 1}


def test_a_lost_version_and_a_missed_delete_are_found(workspace):
    workspace.declare("s", "versioned", retention="5m")
    records = [("a", "1", START), ("a", "2", START + 1), ("b", "1", START), ("b", None, START + 1)]
    restored(workspace, "s", records)
    history = struct.pack(">q", START // MINUTE)
    edit(
        database(workspace), "default", {history + b"a": None, history + b"b": None, b"\xff" * 8 + b"b": stamped(b"1")}
    )

    found = verify(workspace, 3)["differences"]

    assert [(each["difference"], each["key"], each["valid_to"]) for each in found] == [
        ("missing", "a", START + 1),
        ("missing", "b", START + 1),
        ("extra", "b", None),
    ]
