"""Log directories made by hand, for tests of streamctl's own logic. What Kafka does is tested on a broker."""

import json
import struct

from kafka.record.default_records import DefaultRecordBatchBuilder

from tests.harness.cli import report
from tests.harness.client import Sent

APP = "app"
COMPACTED = None
"""Stands for a record that the cleaner has removed."""


def as_bytes(data):
    return data.encode() if isinstance(data, str) else data


def encode_batch(records, base_offset):
    builder = DefaultRecordBatchBuilder(2, 0, False, -1, -1, -1, 1 << 30)
    for delta, record in enumerate(records):
        if record is COMPACTED:
            continue
        key, value, timestamp, _, headers = Sent(*record)
        builder.append(delta, timestamp, as_bytes(key), as_bytes(value), headers or [])
    return struct.pack(">q", base_offset) + bytes(builder.build())[8:]


class Workspace:
    """A log directory, a layout file and a state directory for one application."""

    def __init__(self, home):
        self.home = home
        self.logs, self.state, self.layout = home / "logs", home / "state", home / "layout.toml"
        self.application_dir = self.state / APP
        self.stores = {}
        self.logs.mkdir(parents=True)

    def declare(self, store, kind="timestamped-key-value", **facts):
        self.stores[store] = {"subtopology": 0, "kind": kind, "logged": True, "partitions": 1} | facts
        lines = ["version = 1", f'application_id = "{APP}"']
        for name, table in self.stores.items():
            lines += [f'[stores."{name}"]', *(f"{k} = {json.dumps(v)}" for k, v in table.items() if v is not None)]
        self.layout.write_text("\n".join(lines))

    def write(self, store, records, partition=0, start=0, topic=None):
        """Replaces a partition's log."""
        directory = self.logs / f"{topic or f'{APP}-{store}-changelog'}-{partition}"
        directory.mkdir(exist_ok=True)
        for old in directory.glob("*.log"):
            old.unlink()
        batches = [encode_batch(records[at : at + 50], start + at) for at in range(0, len(records), 50)]
        segment = directory / f"{start:020}.log"
        segment.write_bytes(b"".join(batches))
        return segment

    def flags(self, **flags):
        defaults = {"from_log_dir": self.logs, "layout": self.layout, "state_dir": self.state}
        return defaults | {"kafka_version": "4.4", "jobs": 1} | flags

    def restore(self, **flags):
        return report("restore", **self.flags(**flags))

    def rows(self, store, **flags):
        return report("inspect-store", **{"state_dir": self.state, "store": store} | flags)["rows"]

    def pairs(self, store, **flags):
        return [(row["key"], row["value"]) for row in self.rows(store, **flags)]


def window_key(key, start, sequence=0):
    return as_bytes(key) + struct.pack(">qi", start, sequence)


def session_key(key, start, end):
    return as_bytes(key) + struct.pack(">qq", end, start)
