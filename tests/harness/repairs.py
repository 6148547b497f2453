"""An application to repair, made by hand on a real broker, and the commands that a repair prints."""

import json
import os
import random
import shlex
import struct

from kafka import KafkaConsumer
from kafka import TopicPartition as Partition

from tests.harness.application import unique
from tests.harness.cli import report, streamctl
from tests.harness.client import Sent
from tests.harness.killing import killed_at
from tests.harness.orders import START
from tests.harness.stores import dump_state
from tests.harness.sweep import IS_WHOLE

DAY = 86_400_000
COMPACTED = {"cleanup.policy": "compact"}
SETTINGS = {
    "window": {"cleanup.policy": "compact,delete", "retention.ms": str(DAY + 180_000)},
    "session": {"cleanup.policy": "compact,delete", "retention.ms": str(DAY + 180_000)},
    "versioned": COMPACTED | {"min.compaction.lag.ms": str(DAY + 180_000)},
}


def long(number):
    return struct.pack(">q", number)


def follow(command, **flags):
    """Runs a command as a repair has printed it."""
    program, *words = shlex.split(command)
    assert program == "streamctl"
    return report(*words, **flags)


class Handmade:
    """It has one input, on which its group has a commit, and a layout file that names its stores."""

    def __init__(self, client, home, partitions=1):
        self.client, self.id, self.input, self.partitions = client, unique("made"), unique("input"), partitions
        self.home = home / self.id
        self.home.mkdir(parents=True)
        self.layout, self.state_dir, self.stores = self.home / "layout.toml", self.home / "state", []
        self.layout.write_text(f'version = 1\napplication_id = "{self.id}"\n')
        self.journal = f"{self.id}-streamctl-repair"
        client.create_topic(self.input, partitions)
        self.process(3)

    def process(self, count):
        """Sends input to the first partition, and commits it."""
        self.client.send(self.input, [Sent("k", "v", START, 0)] * count)
        self.client.commit(self.id, {(self.input, 0): self.client.end(self.input)})

    def add_store(self, store, records=(), kind="timestamped-key-value", **facts):
        settings = SETTINGS.get(kind.rpartition("-")[2], COMPACTED)
        facts = {"subtopology": 0, "kind": kind, "partitions": self.partitions} | facts
        facts |= {} if settings == COMPACTED else {"retention": "3m"}
        with self.layout.open("a") as file:
            file.writelines([f'[stores."{store}"]\n', *(f"{name} = {json.dumps(v)}\n" for name, v in facts.items())])
        self.client.create_topic(self.changelog(store), self.partitions, settings)
        self.stores.append(store)
        self.write(store, records)
        return self

    def changelog(self, store):
        return f"{self.id}-{store}-changelog"

    def write(self, store, records):
        if records:
            self.client.send(self.changelog(store), records)

    def log(self, store):
        """Every record as (key, value, timestamp)."""
        return [(each.key(), each.value(), each.timestamp()[1]) for each in self.client.read(self.changelog(store))]

    def latest(self, store):
        return {key: value for key, value in {key: value for key, value, _ in self.log(store)}.items() if value}

    def raw_timestamps(self, store):
        """Of the first partition. librdkafka would hide those that are not positive."""
        partition = Partition(self.changelog(store), 0)
        with KafkaConsumer(bootstrap_servers=self.client.address, auto_offset_reset="earliest") as consumer:
            consumer.assign([partition])
            return [next(consumer).timestamp for _ in self.log(store)]

    def flags(self, **flags):
        return {"b": self.client.address, "layout": self.layout} | flags

    def restore(self, state_dir=None, **flags):
        where = {"state_dir": state_dir or self.state_dir, "kafka_version": "4.4"}
        return report("restore", **self.flags(**where | flags))

    def rows(self, state_dir=None):
        """Those of every database on disk that has any."""
        state = dump_state((state_dir or self.state_dir) / self.id)
        return {path: rows for path, rows in state.items() if any(rows.values())}

    def logged_rows(self):
        """The rows that a new disk gets from the changelogs."""
        self.restore(state_dir := self.home / unique("new"))
        return self.rows(state_dir)

    def contents(self):
        """By changelog, its number of partitions and what it has not deleted."""
        own = {
            t: count
            for t, count in self.client.topics().items()
            if t.startswith(f"{self.id}-") and t.endswith("-changelog")
        }
        latest = {topic: {(e.partition(), e.key()): e.value() for e in self.client.read(topic)} for topic in own}
        return {topic: (own[topic], {at: value for at, value in latest[topic].items() if value}) for topic in own}

    def journal_records(self):
        return self.client.read(self.journal) if self.journal in self.client.topics() else []

    def snapshot(self):
        return report("snapshot", "create", **self.flags(to=self.home / "snapshots"))

    def settings(self, store):
        return self.client.settings(self.changelog(store), ("cleanup.policy", "retention.ms", "min.compaction.lag.ms"))

    def findings(self, state_dir=None):
        """The checks on which doctor fails the application."""
        flags = self.flags(state_dir=state_dir or self.state_dir, kafka_version="4.4", missing_ok=True, output="json")
        result = streamctl("doctor", processing_guarantee="at_least_once", expect=(0, 3), **flags)
        return {each["check"] for each in result.json["findings"] if each["effect"] != "warning"}


def placed(records):
    """By key, the partition and the value of each key that a changelog has not deleted."""
    latest = {(each.key(), each.partition()): each.value() for each in records}
    live = [(key, (partition, value)) for (key, partition), value in latest.items() if value is not None]
    assert len(dict(live)) == len(live)
    return dict(live)


def killed_and_finished(prepare, within, *words, sample=5):
    """Kills a command at a seeded sample of its steps, or at all, and runs it again. Yields what `prepare` made.

    `prepare` returns a new application and the command's flags. Until the rerun the journal, by which doctor fails
    the application, must hold the plan, unless nothing has changed. About one step in `sample` is taken.
    """
    chance, step, unfinished = random.Random(f"{words} {os.environ.get('SWEEP_SEED', 0)}"), 0, 0
    while True:
        app, flags = prepare()
        before = app.contents()
        if not killed_at(step, within, *words, **flags):
            break
        is_unfinished = any(each.key() == b"end" for each in app.journal_records())
        assert is_unfinished or app.contents() == before, step
        unfinished += is_unfinished
        yield app, report(*words, **flags)
        assert not app.journal_records()
        step += 1 if IS_WHOLE else chance.randrange(1, 2 * sample)
    assert unfinished >= 2
