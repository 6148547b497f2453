"""The listing, from log directories."""

import random

from tests.harness.cli import report, streamctl
from tests.harness.logs import session_key
from tests.harness.orders import START


def test_every_tombstone_of_a_long_log_is_listed_by_partition_and_key(workspace):
    chance = random.Random(1)
    logs = [[(f"k{chance.randrange(900)}", chance.choice([None, "v"]), START) for _ in range(2500)] for _ in range(2)]
    for partition, records in enumerate(logs):
        workspace.write(None, records, partition, topic="t")
    flags = {"from_log_dir": workspace.logs, "topic": "t"}

    listed = report("tombstones", **flags, jobs=2, scratch_dir=workspace.home)

    expected = [(p, key, at) for p, log in enumerate(logs) for at, (key, value, _) in enumerate(log) if value is None]
    assert [(row["partition"], row["key"], row["offset"]) for row in listed["tombstones"]] == sorted(expected)
    assert list(workspace.home.iterdir()) == [workspace.logs]
    limited = report("tombstones", **flags, partition=1, limit=3)
    assert (len(limited["tombstones"]), limited["count"]) == (3, listed["partitions"][1]["tombstones"])
    assert "readable. --limit cuts the list to 3." in streamctl("tombstones", **flags, limit=3).out


def test_a_store_s_key_is_shown_without_its_frame(workspace):
    workspace.declare("s", "session")
    key = session_key((42).to_bytes(8), START, START + 5)
    workspace.write("s", [(key, "v", START), (key, None, START + 9)])

    listed = report("tombstones", from_log_dir=workspace.logs, layout=workspace.layout, key_format="long")

    (row,) = listed["tombstones"]
    assert (row["key"], row["session_start"], row["session_end"]) == (42, START, START + 5)
    assert (row["record_key"], row["age_ms"]) == (key.hex(), listed["now"] - START - 9)
    assert (row["earliest_removal"], row["waits_for"]) == (None, "segment-roll")


def test_settings_that_a_log_directory_lacks_can_be_given(workspace):
    workspace.write(None, [("k", None, START)], topic="t")
    flags = {"from_log_dir": workspace.logs, "topic": "t"}

    listed = report("tombstones", **flags, topic_setting="delete.retention.ms=5000")

    assert listed["tombstones"][0]["earliest_removal"] == listed["now"] + 5000
    for wrong in ("delete.retention.ms=1d", "delete.retention=5", "cleanup.policy=compacted", "5000"):
        streamctl("tombstones", **flags, topic_setting=wrong, expect=2)


def test_an_empty_partition_has_no_tombstones(workspace):
    workspace.write(None, [], topic="t")

    assert "0 tombstones in 1 partition." in streamctl("tombstones", from_log_dir=workspace.logs, topic="t").out


def test_an_absent_topic_exits_5_unless_that_is_expected(workspace):
    workspace.write(None, [], topic="orders")
    flags = {"from_log_dir": workspace.logs, "topic": "order"}

    assert "Did you mean orders?" in streamctl("tombstones", **flags, expect=5).err
    assert report("tombstones", **flags, missing_ok=True)["missing"]


def test_a_negative_retention_keeps_a_tombstone_for_ever(workspace):
    """Redpanda reports that."""
    workspace.write(None, [("k", None, START)], topic="t")
    flags, never = {"from_log_dir": workspace.logs, "topic": "t"}, "delete.retention.ms=-1"

    (kept,) = report("tombstones", **flags, topic_setting=never)["tombstones"]
    (expiring,) = report("tombstones", **flags, topic_setting=[never, "cleanup.policy=compact,delete"])["tombstones"]

    assert (kept["earliest_removal"], kept["waits_for"]) == (None, "delete.retention.ms")
    assert (expiring["earliest_removal"], expiring["waits_for"]) == (START + 604_800_000, "retention.ms")
