"""compaction against a plain model, on a real broker and its cleaner."""

import random
import re
import time
from collections import Counter

import pytest

from tests.harness.application import unique
from tests.harness.cli import report, streamctl
from tests.harness.client import Sent
from tests.harness.logs import APP, window_key
from tests.harness.orders import START
from tests.harness.waiting import wait_for

COUNTS = ("records", "live_keys", "superseded", "tombstones", "null_keys", "aborted", "open", "garbage_bytes")
HOUR = 3_600_000
EAGER = {"segment.ms": "1", "min.cleanable.dirty.ratio": "0.0"}


def now():
    return int(time.time() * 1000)


def model(records):
    """From (key, value, fate) in the order of the log."""
    committed = [(key, value) for key, value, fate in records if fate == "committed"]
    latest = {key: value for key, value in committed if key is not None}
    live = {key: value for key, value in latest.items() if value is not None}
    nulls, fates = sum(key is None for key, _ in committed), Counter(fate for _, _, fate in records)
    closed = sum(len(key or b"") + len(value or b"") for key, value, fate in records if fate != "open")
    return {
        "records": len(records),
        "live_keys": len(live),
        "superseded": len(committed) - nulls - len(latest),
        "tombstones": len(latest) - len(live),
        "null_keys": nulls,
        "aborted": fates["aborted"],
        "open": fates["open"],
        "garbage_bytes": closed - sum(len(key) + len(value) for key, value in live.items()),
    }


def partition_of(client, topic, **flags):
    document = report("compaction", **{"b": client.address, "topic": topic, "jobs": 1} | flags)
    return document["partitions"][0], {each["cause"]: each for each in document["holds"]}


def write_history(client, topic, chance, codec, *, null_keys):
    """Returns what was written, and the producer of a transaction that is left open in the middle."""
    written, left_open = [], None
    for step in range(12):
        keys = [b"key-%d" % chance.randrange(25) for _ in range(chance.randrange(1, 30))] + [None] * null_keys
        pairs = [(key, None if chance.random() < 0.2 else chance.randbytes(3) * 40) for key in keys]
        fate = "open" if step == 8 else ("committed", "aborted", "plain")[chance.randrange(3) if step > 2 else step]
        records, settings = [Sent(*pair) for pair in pairs], {"compression.type": codec}
        if fate == "plain":
            client.send(topic, records, settings)
        elif fate == "open":
            left_open = client.begin({topic: records}, settings)
        else:
            producer, end = client.begin({topic: records}, settings), client.end(topic)
            (producer.commit_transaction if fate == "committed" else producer.abort_transaction)()
            wait_for(lambda end=end: client.end(topic) > end, "the marker")
        written += [(key, value, "committed" if fate == "plain" else fate) for key, value in pairs]
    return written, left_open


@pytest.mark.parametrize("codec", ["none", "gzip", "snappy", "lz4", "zstd"])
def test_the_counts_equal_a_plain_model_before_and_after_the_cleaner(broker, client, codec, monkeypatch):
    topic, chance = unique("history"), random.Random(codec)
    client.create_topic(topic, config={"segment.ms": "1", "cleanup.policy": "delete"})
    written, producer = write_history(client, topic, chance, codec, null_keys=codec == "none")

    def counted():
        found = [partition_of(client, topic, **flags)[0] for flags in ({}, {"from_log_dir": broker.log_dir})]
        with monkeypatch.context() as patched:
            patched.setenv("STREAMCTL_NATIVE", "0")
            found.append(partition_of(client, topic)[0])
        same = [{name: each[name] for name in (*COUNTS, "gaps", "markers", "size")} for each in found]
        assert same[0] == same[1] == same[2]
        return {name: found[0][name] for name in COUNTS}, found[0]

    counts, whole = counted()
    assert (counts, whole["gaps"]) == (model(written), 0)
    ranked = report("compaction", b=client.address, topic=topic, top=3)["most_rewritten"]
    writes = Counter(key.decode() for key, _, fate in written if key and fate == "committed")
    assert [(each["key"], each["records"]) for each in ranked] == sorted(writes.items(), key=lambda e: (-e[1], e[0]))[
        :3
    ]

    client.finish(producer, [topic], commit=True)
    client.send(topic, [Sent("last", "x", now() + 1_000)])
    client.configure(topic, {"cleanup.policy": "compact"} | EAGER)
    final = model([(key, value, fate.replace("open", "committed")) for key, value, fate in written])
    checkpoint = broker.log_dir / "cleaner-offset-checkpoint"
    wait_for(lambda: f"{topic} 0 {client.end(topic) - 1}\n" in checkpoint.read_text(), "the cleaner")

    counts, cleaned = counted()
    assert counts == model([(each.key(), each.value(), "committed") for each in client.read(topic)])
    assert (counts["live_keys"], counts["tombstones"], counts["superseded"]) == (
        final["live_keys"] + 1,
        final["tombstones"],
        0,
    )
    assert cleaned["gaps"] == client.end(topic) - counts["records"] - cleaned["markers"] > 0


def test_each_setting_holds_the_garbage_in_turn_and_changing_it_lets_the_cleaner_on(broker, client):
    topic, start = unique("held"), now() - 2 * HOUR
    client.create_topic(topic, config={"cleanup.policy": "delete", "min.compaction.lag.ms": str(9 * HOUR)})
    client.send(topic, [Sent("k", "old", start), Sent("k", None, start + 1)])

    def held():
        return {cause: hold["records"] for cause, hold in partition_of(client, topic)[1].items()}

    assert held() == {"cleanup-policy": 2}
    client.configure(topic, {"cleanup.policy": "compact"})
    counts, holds = partition_of(client, topic)
    assert (counts["tombstones"], counts["superseded"], held()) == (1, 1, {"active-segment": 2})
    assert counts["oldest_tombstone"] == pytest.approx(2 * HOUR, abs=HOUR / 10)
    assert "segment.ms (7d)" in holds["active-segment"]["reason"]
    assert holds["active-segment"]["estimate"]

    client.configure(topic, {"segment.ms": "1", "min.cleanable.dirty.ratio": "1.0"})
    client.send(topic, [Sent("other", "x")])
    assert held() == {"min-compaction-lag": 2}
    client.configure(topic, {"min.compaction.lag.ms": "0"})
    assert held() == {"dirty-ratio": 2}
    client.configure(topic, {"max.compaction.lag.ms": str(HOUR)})
    checkpoint = broker.log_dir / "cleaner-offset-checkpoint"
    wait_for(lambda: f"{topic} 0 2\n" in checkpoint.read_text(), "the cleaner")
    assert held() == {"delete-retention": 1}

    on_disk = report("compaction", from_log_dir=broker.log_dir, topic=topic)
    assert on_disk["partitions"][0]["cleaned_to"] == 2
    assert [(each["base_offset"], each["state"], each["records"]) for each in on_disk["segments"]] == [
        (0, "clean", 1),
        (2, "active", 1),
    ]
    assert on_disk["segments"][0]["delete_horizon"] == pytest.approx(now() + 24 * HOUR, abs=HOUR / 10)


def test_old_duplicates_in_one_partition_are_shown_there_with_their_age(client):
    topic = unique("skewed")
    client.create_topic(topic, 2, {"cleanup.policy": "compact"})
    client.send(topic, [Sent("a", "x", now() - 50 * HOUR, 1)] * 9 + [Sent(f"key-{n}", "x", 0, 0) for n in range(30)])
    flags = {"b": client.address, "topic": topic}

    document = report("compaction", **flags, max_garbage_ratio=0.5, expect=3)

    assert [(each["superseded"], (each["oldest_superseded"] or 0) // HOUR) for each in document["partitions"]] == [
        (0, 0),
        (8, 50),
    ]
    assert document["error"]["message"] == f"88.9% of the records of {topic}-1 are garbage."
    assert [(each["partition"], each["cause"]) for each in document["holds"]] == [
        (0, "live-keys"),
        (1, "active-segment"),
    ]
    assert [(each["live"], each["garbage"]) for each in document["ages"] if each["live"]] == [(30, 0), (1, 8)]
    assert "under 7d   █░░░░░░░░" in streamctl("compaction", **flags, max_garbage_ratio=0.9).out


def test_an_open_transaction_is_named_with_its_producer_and_age(client):
    topic = unique("stuck")
    client.create_topic(topic, config={"cleanup.policy": "compact"})
    client.send(topic, [Sent(f"key-{n}", "x") for n in range(5)])
    producer = client.begin({topic: [Sent("key-0", "doubtful")]})
    client.send(topic, [Sent("key-1", "y")] * 3)

    counts, holds = partition_of(client, topic)
    client.finish(producer, [topic], commit=False)

    assert (counts["stable_offset"], counts["log_end"], counts["open"], holds["open-transaction"]["records"]) == (
        5,
        9,
        1,
        3,
    )
    assert all(words in holds["open-transaction"]["reason"] for words in ("of producer ", "open for ", "at 5 of 9"))


def test_a_rate_below_the_size_of_a_batch_changes_no_explanation(client):
    topic = unique("large")
    client.create_topic(
        topic, config={"cleanup.policy": "compact", "segment.bytes": "1048576", "min.compaction.lag.ms": str(HOUR)}
    )
    for _ in range(7):
        client.send(topic, [Sent("k", "v" * 300_000)])

    for flags in ({}, {"max_rate": "2MiB"}):
        holds = partition_of(client, topic, **flags)[1]
        assert {cause: hold["records"] for cause, hold in holds.items()} == {
            "min-compaction-lag": 5,
            "active-segment": 1,
        }


def test_an_application_s_topics_are_read_but_not_those_of_a_longer_id(client):
    name = unique("shop")
    for topic in ("a-changelog", "b-repartition", "bar-c-changelog"):
        client.create_topic(f"{name}-{topic}")
        client.send(f"{name}-{topic}", [Sent("k", "v")] * 2)
    client.commit(f"{name}-bar", {(f"{name}-bar-c-changelog", 0): 0})

    document = report("compaction", b=client.address, application_id=name, max_garbage_ratio=0, jobs=1)

    assert [each["topic"] for each in document["topics"]] == [f"{name}-a-changelog", f"{name}-b-repartition"]
    assert not any("set cleanup.policy" in each["fix"] for each in document["holds"])
    streamctl("compaction", b=client.address, application_id=f"{name}x", expect=5)
    streamctl("compaction", b=client.address, topic="no-such-topic", expect=5)


def test_a_log_that_has_long_been_due_seems_stalled(workspace):
    workspace.write("s", [("k", "v", START)] * 4)
    active = workspace.write("t", [("k", "v", START + 1)], start=4)
    active.rename(workspace.logs / f"{APP}-s-changelog-0" / active.name)
    flags = {"from_log_dir": workspace.logs, "topic": f"{APP}-s-changelog"}

    unknown = report("compaction", **flags)["holds"][0]
    stalled = report("compaction", **flags, topic_setting="cleanup.policy=compact")["holds"][0]
    patient = report("compaction", **flags, topic_setting="min.cleanable.dirty.ratio=1")["holds"][0]

    assert (stalled["cause"], stalled["records"], stalled["estimate"]) == ("cleaner-stalled", 3, True)
    assert patient["cause"] == "dirty-ratio"
    assert (unknown["cause"], unknown["records"]) == ("unknown-settings", 3)


def test_a_window_store_s_key_is_shown_with_its_window_and_old_tombstones_fail_the_check(workspace):
    workspace.declare("w", "window", retention="1h")
    workspace.write("w", [(window_key("k", START), value, START) for value in ("a", "b", None)])
    flags = {"from_log_dir": workspace.logs, "layout": workspace.layout}

    (row,) = report("compaction", **flags, max_tombstone_age="1d")["most_rewritten"]

    assert (row["key"], row["window_start"], row["records"]) == ("k", START, 3)
    failed = streamctl("compaction", **flags, max_tombstone_age="1h", expect=3)
    assert re.search("has a tombstone that is [23]h", failed.err), "START is on the hour, which may pass during a run"


@pytest.mark.parametrize(
    "flags",
    [
        {"topic": None},
        {"max_garbage_ratio": "nan"},
        {"max_garbage_ratio": 50},
        {"topic_setting": "segment.ms=soon"},
        {"topic_setting": "segment=1"},
    ],
)
def test_bad_flags_are_usage_errors(workspace, flags):
    workspace.write("s", [("k", "v")])

    streamctl("compaction", **{"from_log_dir": workspace.logs, "topic": f"{APP}-s-changelog"} | flags, expect=2)


@pytest.mark.parametrize(
    ("setting", "words"),
    [(None, "(not known)"), ("delete.retention.ms=-1", "(unlimited). Tombstones are never removed")],
)
def test_no_default_stands_in_for_the_life_of_a_tombstone(workspace, setting, words):
    closed = workspace.write(None, [("k", None, START)], topic="t")
    closed.with_name(f"{1:020}.log").touch()
    (workspace.logs / "cleaner-offset-checkpoint").write_text("0\n1\nt 0 1\n")

    (hold,) = report("compaction", from_log_dir=workspace.logs, topic="t", topic_setting=setting)["holds"]

    assert f"delete.retention.ms {words}" in hold["reason"]


def test_no_limit_is_met_by_what_could_not_be_measured(workspace):
    workspace.write(None, [("k", None, -1)], partition=1, topic="t")
    flags = {"from_log_dir": workspace.logs, "topic": "t"}

    assert "no timestamps" in streamctl("compaction", **flags, max_tombstone_age="1d", expect=3).err
    assert "Partition 0 of t is not in" in streamctl("compaction", **flags, partition=0, expect=5).err


def test_a_repartition_topic_with_unknown_settings_is_not_held_to_a_limit(workspace):
    workspace.write(None, [("k", "v")] * 3, topic=f"{APP}-r-repartition")

    assert report("compaction", from_log_dir=workspace.logs, application_id=APP, max_garbage_ratio=0)["ok"]
