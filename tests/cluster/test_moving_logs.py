"""Logs that change under a reader, and fetches that go wrong, on brokers with and without topic ids."""

import random
import struct
from pathlib import Path

import pytest

import streamctl as api
from streamctl.model.topics import Span, TopicPartition
from tests.harness.application import unique
from tests.harness.broker import OldBroker
from tests.harness.cli import report
from tests.harness.client import Client, Sent
from tests.harness.erasure import verdicts
from tests.harness.orders import START
from tests.harness.proxy import Proxy, edited, never_answer
from tests.harness.waiting import wait_for

RECORDS = [Sent(f"key-{n:03}", random.Random(n).randbytes(500).hex(), START) for n in range(400)]
COMPACT = {"cleanup.policy": "compact"}


@pytest.fixture(scope="module")
def old_client(java, tmp_path_factory):
    with OldBroker(tmp_path_factory.mktemp("old")) as old:
        yield Client(old.address)


@pytest.fixture
def log(request, java, workspace):
    client = request.getfixturevalue(getattr(request, "param", "client"))
    with Proxy(client.address) as proxy:
        yield Log(client, proxy, workspace)


with_and_without_ids = pytest.mark.parametrize("log", ["client", "old_client"], indirect=True)


class Log:
    """The changelog of an application's store, behind a proxy."""

    def __init__(self, client, proxy, space):
        self.client, self.proxy, self.space, self.id = client, proxy, space, unique("app")
        self.topic = f"{self.id}-s-changelog"
        space.declare("s")
        space.layout.write_text(space.layout.read_text().replace('"app"', f'"{self.id}"'))

    def write(self, records=RECORDS, topic=None, config=COMPACT):
        self.client.create_topic(topic or self.topic, config=config)
        self.client.send(topic or self.topic, records, {"batch.size": 16_384})

    def make_anew(self, records):
        self.client.delete_topic(self.topic)
        self.write(records)

    def in_mid_read(self, action):
        """Runs it once, while the first answer with more than a batch is on its way."""
        actions = [action]

        def fault(request, forward):
            if len(response := forward()) > 50_000 and actions:
                actions.pop()()
            return response

        self.proxy.inject(fault, "Fetch")

    def run(self, name, **flags):
        # The rate keeps the fetches small.
        own = {"b": self.proxy.address, "application_id": self.id, "timeout": "5m"}
        reading = own | {"layout": self.space.layout, "max_rate": "1MiB", "jobs": 1}
        state, store = {"state_dir": self.space.state}, {"store": "s", "from_changelog": True}
        command, usual = {
            "compaction": ("compaction", reading),
            "tombstones": ("tombstones", reading),
            "erasure": ("tombstones", reading | {"key": "nobody"}),
            "inspect": ("inspect-store", reading | store),
            "history": ("inspect-store", reading | store | {"key": "key-399", "history": True}),
            "restore": ("restore", reading | state | {"kafka_version": "4.4"}),
            "verify": ("verify", reading | state),
            "backup": ("reset", own | state | {"backup_dir": Path("backup"), "execute": True}),
        }[name]
        return report(command, **usual | flags)


@with_and_without_ids
@pytest.mark.parametrize(
    "name", ["compaction", "tombstones", "erasure", "inspect", "history", "restore", "verify", "backup"]
)
def test_no_command_mixes_a_topic_with_the_one_that_replaces_it(log, name):
    log.write()
    if name in ("verify", "backup"):
        log.run("restore")
    log.in_mid_read(lambda: log.make_anew([each._replace(value=each.value[::-1]) for each in RECORDS]))

    error = log.run(name, expect=8)["error"]

    assert error["code"] == "stale"
    assert f"Topic {log.topic} was deleted while it was being read and has been made anew" in error["message"]
    assert log.client.end(log.topic) == len(RECORDS)


@with_and_without_ids
@pytest.mark.parametrize("length", [10, len(RECORDS)], ids=["shorter", "as-long"])
def test_nor_does_a_replay_on_either_path(log, fold_path, length):
    log.write()
    log.in_mid_read(lambda: log.make_anew([each._replace(value="new") for each in RECORDS[:length]]))

    assert "made anew" in log.run("inspect", expect=8)["error"]["message"]
    assert len(log.run("inspect")["rows"]) == length


@pytest.mark.parametrize("log", ["old_client"], indirect=True)
def test_without_ids_a_topic_that_the_cleaner_has_changed_is_still_the_same(log):
    log.write([Sent(key, "old", START) for key in "ab"], config=COMPACT | {"min.cleanable.dirty.ratio": "0.0"})
    log.client.configure(log.topic, {"segment.ms": "1"})
    partition = TopicPartition(log.topic, 0)

    with api.open_cluster(api.Connection(log.client.address)) as cluster:
        start, _, end = cluster.bounds([partition])[partition]
        for step, (key, left) in enumerate([("a", [b"b"]), ("b", [])], start=1):
            for late, each in enumerate([key, "roll"]):
                log.client.send(log.topic, [Sent(each, "new", START + 100 * step + 10 * late)])
            wait_for(lambda n=step: [m.value() for m in log.client.read(log.topic)].count(b"old") == 2 - n, "cleaning")

            batches = cluster.batches(Span(partition, start, end))
            assert [record[0] for batch in batches for record in batch.records(start, end)] == left


def test_a_count_goes_on_from_where_a_purge_has_moved_the_start(log, fold_path):
    log.write(config={})
    log.in_mid_read(lambda: log.client.delete_records(log.topic, 0, 390))

    counted = log.run("compaction")

    (partition,) = counted["partitions"]
    assert [partition[name] for name in ("records", "gaps", "log_start", "skipped_offsets")] == [10, 0, 390, 390]
    assert "leaves out 390 offsets" in counted["warnings"][0]


@pytest.mark.parametrize(("purged", "keys"), [(401, ["late"]), (402, [])])
def test_so_does_a_listing(log, purged, keys):
    log.write([("early", None), *RECORDS, ("late", None)], config={})
    log.in_mid_read(lambda: log.client.delete_records(log.topic, 0, purged))

    listed = log.run("tombstones")

    assert [row["key"] for row in listed["tombstones"]] == keys
    assert listed["partitions"][0]["skipped_offsets"] == purged


def test_a_key_that_moves_on_from_a_purged_topic_is_not_gone(log):
    log.write([("bob", "1")])
    log.write([*RECORDS, ("alice", "1")], repartition := f"{log.id}-t-repartition", {})

    def process():
        log.client.send(log.topic, [("alice", "1")])
        log.client.delete_records(repartition, 0, len(RECORDS) + 1)

    log.in_mid_read(process)
    answer = log.run("erasure", key=["alice", "carol"], expect=3)

    assert verdicts(answer) == {"alice": "live", "carol": "gone"}
    assert [(row["count"], row["end_offset"], row["skipped_offsets"]) for row in answer["searched"]] == [
        (2, 2, 0),
        (0, 401, 401),
    ]


@pytest.mark.parametrize("name", ["restore", "backup"])
def test_but_a_copy_of_a_log_does_not_go_on(log, name):
    log.write([each._replace(value=each.value * 8) for each in RECORDS], config={})
    if name == "backup":
        (log.space.state / log.id / "0_0" / "rocksdb" / "s").mkdir(parents=True)
    log.in_mid_read(lambda: log.client.delete_records(log.topic, 0, 399))

    assert "were deleted while it was being read" in log.run(name, expect=8)["error"]["message"]
    assert log.topic in log.client.topics()


def _in_partitions(**fields):
    def edit(response):
        for partition in (each for topic in response.responses for each in topic.partitions):
            for name, value in fields.items():
                setattr(partition, name, value)

    return edited(edit)


@pytest.mark.parametrize(
    "fault", [never_answer, _in_partitions(error_code=-1, records=b"")], ids=["silence", "unknown-server-error"]
)
def test_a_fetch_that_goes_wrong_is_tried_again(log, fold_path, fault):
    log.write()
    log.proxy.inject(fault, "Fetch", 2)

    rows = log.run("inspect", timeout="10s")["rows"]

    assert [(row["key"], row["value"]) for row in rows] == [each[:2] for each in RECORDS]
    assert log.proxy.struck


def test_a_leader_that_never_answers_a_fetch_is_exit_6(log, fold_path):
    log.write(RECORDS[:1])
    log.proxy.inject(never_answer, "Fetch")

    assert f"Cannot read {log.topic}-0: timed out" in log.run("inspect", timeout="1s", expect=6)["error"]["message"]


def test_the_wait_grows_until_a_read_from_remote_storage_fits_into_it(log, fold_path):
    """Kafka 3.6 and 3.7 give such a read up when the fetch's wait ends, and send an empty answer."""

    def remote(request, forward):
        _, version, _, length = struct.unpack_from(">hhih", request.frame)
        wait = struct.unpack_from(">i", request.frame, 14 + length)[0] if version == 11 else 0
        return forward() if wait >= 2_000 else _in_partitions(records=b"")(request, forward)

    log.write()
    log.proxy.inject(remote, "Fetch")

    assert len(log.run("inspect", timeout="10s")["rows"]) == len(RECORDS)
