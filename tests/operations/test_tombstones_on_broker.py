"""A real broker and its cleaner judge the listing and the erasure check."""

import random
import shutil
import time

import pytest

from tests.harness.application import unique
from tests.harness.cli import report, streamctl
from tests.harness.client import Sent
from tests.harness.erasure import found, verdicts
from tests.harness.orders import START
from tests.harness.proxy import Proxy, edited
from tests.harness.waiting import wait_for

HOUR, DAY = 3_600_000, 86_400_000
EAGER = {"segment.ms": "1", "min.cleanable.dirty.ratio": "0.0"}
FIELDS = ("partition", "key", "offset", "timestamp", "older_values", "rewritten")


def now():
    return time.time_ns() // 1_000_000


class Topic:
    def __init__(self, client, settings=None, partitions=1):
        self.client, self.name = client, unique("t")
        client.create_topic(self.name, partitions, {"cleanup.policy": "compact"} | (settings or {}))
        self._time = START + HOUR // 2

    def send(self, *records, **settings):
        self.client.send(self.name, records, settings)

    def roll(self, partitions=(0,)):
        """With segment.ms=1, a later timestamp starts a segment, and the cleaner then has work."""
        self._time += 10
        self.send(*(Sent("roll", "v", self._time, partition) for partition in partitions))

    def keys(self):
        return [(each.key().decode(), each.value()) for each in self.client.read(self.name) if each.key() != b"roll"]

    def ask(self, **flags):
        return report("tombstones", b=self.client.address, topic=self.name, jobs=1, **flags)

    def model(self):
        log, rows = self.client.read(self.name), []
        for each in (each for each in log if each.value() is None):
            place = each.partition(), each.key()
            values = [at.offset() for at in log if (at.partition(), at.key()) == place and at.value() is not None]
            older = sum(offset < each.offset() for offset in values)
            rows.append((place[0], place[1].decode(), each.offset(), each.timestamp()[1], older, older < len(values)))
        return sorted(rows)


def rows_of(listed):
    return [tuple(row[name] for name in FIELDS) for row in listed["tombstones"]]


def test_the_listing_equals_a_model_before_and_after_the_cleaner(client, broker):
    topic, chance = Topic(client, {"delete.retention.ms": str(DAY)}, partitions=2), random.Random(7)

    def some():
        keys = [chance.randrange(60) for _ in range(60)]
        return [Sent(f"k{n}", chance.choice([None, "", "v" * 99]), START + chance.randrange(999), n % 2) for n in keys]

    for codec in ("none", "gzip", "snappy", "lz4", "zstd"):
        topic.send(*some(), **{"compression.type": codec})
    for commit in (True, False):
        client.transact({topic.name: some()}, commit=commit)
    before, model = topic.ask(), topic.model()
    assert rows_of(before) == model
    assert rows_of(topic.ask(from_log_dir=broker.log_dir)) == model

    client.configure(topic.name, EAGER)
    topic.roll([0, 1])
    wait_for(lambda: len(keys := topic.keys()) == len(dict(keys)), "the cleaner")
    after = topic.ask()

    assert rows_of(after) == topic.model() != []
    assert len(after["tombstones"]) < len(before["tombstones"])
    kept = {(row["partition"], row["offset"]): row for row in after["tombstones"]}
    for row in before["tombstones"]:
        if dated := kept.get((row["partition"], row["offset"])):
            assert row["earliest_removal"] == before["now"] + DAY <= dated["delete_horizon"] <= after["now"] + DAY
            assert (dated["earliest_removal"], dated["waits_for"]) == (dated["delete_horizon"], "delete.retention.ms")
        else:
            assert row["earliest_removal"] == before["now"]
    from_files = topic.ask(from_log_dir=broker.log_dir)["tombstones"]
    assert [row["earliest_removal"] for row in from_files] == [row["delete_horizon"] for row in kept.values()]


def test_a_key_is_gone_only_once_the_cleaner_has_dropped_its_tombstone_and_no_sooner_than_said(client):
    topic = Topic(client, {"delete.retention.ms": "1500"})
    topic.send(("k", "secret", START), ("k", None, START + 1))
    client.commit(reader := unique("g"), {(topic.name, 0): 1})
    (fresh,) = topic.ask()["tombstones"]
    assert (fresh["older_values"], fresh["waits_for"]) == (1, "segment-roll")
    assert (
        "delete.retention.ms=1s500ms, segment.ms=7d" in streamctl("tombstones", b=client.address, topic=topic.name).out
    )
    assert verdicts(topic.ask(key="k", expect=3)) == {"k": "values-remain"}

    client.configure(topic.name, EAGER)
    topic.roll()
    wait_for(lambda: topic.keys() == [("k", None)], "the value to go")
    (dated,) = topic.ask()["tombstones"]
    assert verdicts(topic.ask(key="k", expect=3)) == {"k": "tombstone-remains"}
    wait_for(lambda: topic.roll() or not topic.keys(), "the tombstone to go")

    assert fresh["earliest_removal"] <= dated["delete_horizon"] <= now()
    client.configure(topic.name, {"min.cleanable.dirty.ratio": "1.0"})
    assert topic.ask(key="k")["gone"]
    assert [(row["group"], row["may_have_missed"]) for row in topic.ask()["groups"]] == [(reader, True)]


@pytest.mark.parametrize(
    ("settings", "delay", "waits_for"),
    [
        ({"min.compaction.lag.ms": str(DAY), "delete.retention.ms": "5", **EAGER}, DAY + 5, "min.compaction.lag.ms"),
        ({"cleanup.policy": "compact,delete", "retention.ms": str(9 * HOUR)}, 9 * HOUR, "retention.ms"),
        ({"cleanup.policy": "delete", "retention.ms": "-1"}, None, "cleanup.policy"),
    ],
)
def test_the_settings_that_hold_a_tombstone_date_it(client, settings, delay, waits_for):
    topic = Topic(client, settings)
    topic.send(("k", None, START))
    topic.roll()

    (row,) = topic.ask()["tombstones"]

    assert (row["earliest_removal"], row["waits_for"]) == (delay and START + delay, waits_for)


def test_only_groups_that_lag_behind_an_old_delete_are_named(client):
    topic = Topic(client, {"delete.retention.ms": str(HOUR)})
    topic.send(("a", "v", START), ("b", "v", START), ("a", None, START), ("b", None, now()))
    groups = {offset: unique(f"at{offset}-") for offset in (0, 2, 3, 4)}
    for offset, group in groups.items():
        client.commit(group, {(topic.name, 0): offset})

    listed = topic.ask()

    (row,) = listed["groups"]
    assert (row["group"], row["lag"], row["at_risk"], row["may_have_missed"]) == (groups[2], 2, 1, False)
    assert row["read_by"] == listed["now"] + HOUR


def test_aborted_and_open_records_show_their_keys_and_delete_nothing(client, broker):
    topic = Topic(client)
    topic.send(("kept", "v"))
    client.transact({topic.name: [("aborted", "v"), ("kept", None)]}, commit=False)
    producer = client.begin({topic.name: [("open", "v"), ("kept", None)]})
    topic.send(("late", None))

    for flags in ({}, {"from_log_dir": broker.log_dir}):
        answer = topic.ask(key=["aborted", "open", "kept", "late"], expect=3, **flags)
        assert [found(answer, key=key) for key in verdicts(answer)] == [
            {"aborted": 1},
            {"open": 1},
            {"live": 1, "aborted": 1, "open": 1},
            {"tombstone": 1},
        ]
        listed = topic.ask(**flags)["tombstones"]
        assert [(row["key"], row["waits_for"]) for row in listed] == [("late", "open-transaction")]
    client.finish(producer, [topic.name], commit=False)


def test_a_topic_that_also_fits_a_longer_id_is_searched_before_a_key_is_gone(client, tmp_path):
    """Group shop-orders is a plain consumer, and store orders-by-user is the application's."""
    name, source = unique("shop"), Topic(client)
    changelog, repartition = f"{name}-orders-by-user-changelog", f"{name}-orders-by-user-repartition"
    for topic, key in ((f"{name}-s-changelog", "bob"), (changelog, "alice"), (repartition, "dave")):
        client.create_topic(topic)
        client.send(topic, [(key, "1")])
    client.commit(f"{name}-orders", {(source.name, 0): 0})
    client.commit(name, {(repartition, 0): 0})
    flags = {"b": client.address, "application_id": name, "jobs": 1}

    assert changelog in report("tombstones", **flags, key="alice", expect=8)["error"]["message"]
    assert verdicts(report("tombstones", **flags, key="alice", topic=changelog, expect=3)) == {"alice": "live"}
    assert verdicts(report("tombstones", **flags, key=["carol", "dave"], expect=3)) == {
        "carol": "gone",
        "dave": "values-remain",
    }
    assert changelog in report("compaction", **flags)["warnings"][0]
    (layout := tmp_path / "layout.toml").write_text(f'version = 1\napplication_id = "{name}"\n[stores.s]\n')
    assert report("tombstones", **flags, key="alice", layout=layout)["gone"]


def test_with_unknown_settings_any_gap_may_have_held_a_tombstone(client):
    """The broker's answer is changed to that which a login without DescribeConfigs gets."""
    topic, group = Topic(client, EAGER), unique("group")
    topic.send(*(Sent(key, value, START) for key, value in (("a", "1"), ("b", "1"), ("b", "2"))))
    topic.roll()
    wait_for(lambda: len(topic.keys()) == 2, "the cleaner")
    client.commit(group, {(topic.name, 0): 1})

    def deny(response):
        response.results[0].error_code, response.results[0].configs = 29, []

    with Proxy(client.address) as proxy:
        proxy.inject(edited(deny), "DescribeConfigs")
        listed = report("tombstones", b=proxy.address, topic=topic.name, jobs=1)

    assert [(row["group"], row["may_have_missed"]) for row in listed["groups"]] == [(group, True)]
    assert topic.ask()["groups"] == []


@pytest.mark.parametrize(("lost", "cause"), [(0, "first segment at 1"), (1, "from 1 to 1"), (3, "had reached")])
def test_a_copy_of_a_log_directory_that_lacks_a_segment_is_refused(client, broker, tmp_path, lost, cause):
    topic = Topic(client, {"segment.ms": "1", "cleanup.policy": "delete"})
    for number in range(4):
        topic.send(Sent(f"k{number}", "v", START + 10 * number))
    home = broker.log_dir / f"{topic.name}-0"
    copy = shutil.copytree(home, tmp_path / home.name, ignore=shutil.ignore_patterns("*.tmp"))
    shutil.copy(broker.log_dir / "cleaner-offset-checkpoint", tmp_path)
    (tmp_path / "replication-offset-checkpoint").write_text(f"0\n1\n{topic.name} 0 4\n")
    flags = {"from_log_dir": tmp_path, "topic": topic.name, "key": f"k{lost}", "all_partitions": True}
    report("tombstones", **flags, expect=3)

    for path in copy.glob(f"{lost:020}.*"):
        path.unlink()

    assert cause in report("tombstones", **flags, expect=7)["error"]["message"]
