"""The changelogs that are restored, and who restores them."""

import subprocess
import sys
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from tests.harness import jars
from tests.harness.broker import write_properties

JAVA = Path(__file__).parent / "java"
STREAMCTL = Path(sys.executable).with_name("streamctl")

TUNED = {
    "num.stream.threads": 2,
    "restore.consumer.max.poll.records": 20_000,
    "restore.consumer.max.partition.fetch.bytes": 8 << 20,
    "restore.consumer.receive.buffer.bytes": 2 << 20,
}


@dataclass(frozen=True)
class Workload:
    """Keys have 17 bytes, one record in 50 is a tombstone, and batches have 16 KiB."""

    records: int
    keys: int
    """How many there can be. 0 gives each record its own."""
    partitions: int = 4
    value_size: int = 100
    codec: str = "none"
    per_transaction: int = 0
    """One transaction in 20 is aborted."""
    windows: int = 0
    repetitive: bool = False
    """Its values are all zeros."""
    round_trip: float = 0
    """Seconds that a proxy adds to each request of whoever restores it."""


WORKLOADS = {
    "baseline": Workload(10_000_000, 4_000_000),
    "distinct": Workload(4_000_000, 0),
    "hot-keys": Workload(10_000_000, 1_000),
    "2kb-lz4": Workload(1_000_000, 400_000, value_size=2_048, codec="lz4"),
    "transactions": Workload(4_000_000, 1_600_000, per_transaction=100),
    "windows": Workload(4_000_000, 130_000, windows=12),
    "one-partition": Workload(5_000_000, 2_000_000, partitions=1),
    "200-partitions": Workload(2_000_000, 800_000, partitions=200),
    "distant": Workload(10_000_000, 4_000_000, round_trip=0.02),
}


class Changelog:
    """One workload on a broker, as the changelog of an application of the same name."""

    def __init__(self, client, home, name, workload):
        self.client, self.name, self.workload = client, name, workload
        self.servers = client.address
        """For those who restore it."""
        self.home, self.topic = home / name, f"{name}-store-changelog"
        self.home.mkdir(exist_ok=True)
        kind = 'kind = "timestamped-window"\nretention = "1h"' if workload.windows else 'kind = "timestamped-key-value"'
        self.layout = self.home / "layout.toml"
        self.layout.write_text(f'version = 1\napplication_id = "{name}"\n[stores.store]\nsubtopology = 0\n{kind}\n')

    def create(self):
        self.client.create_topic(f"{self.name}.input", self.workload.partitions)
        # The cleaner is kept off, so that every run reads the same records.
        config = {"cleanup.policy": "compact", "min.cleanable.dirty.ratio": "1"}
        self.client.create_topic(self.topic, self.workload.partitions, config)
        self.append(self.workload.records, seed=1)

    def append(self, records, seed):
        settings = asdict(replace(self.workload, records=records))
        settings |= {"servers": self.client.address, "topic": self.topic, "seed": seed}
        command = [*_java("Load"), *(f"{name}={value}" for name, value in settings.items())]
        subprocess.run(command, check=True, capture_output=True)
        self.client.wait_for_markers([self.topic])

    def streams(self, state_dir, *, tuned):
        workload = self.workload
        settings = {
            "application.id": self.name,
            "bootstrap.servers": self.servers,
            "state.dir": state_dir,
            "processing.guarantee": "exactly_once_v2" if workload.per_transaction else "at_least_once",
            "bench.input": f"{self.name}.input",
            "bench.partitions": workload.partitions,
            "bench.windowed": bool(workload.windows),
        }
        file = write_properties(self.home / "streams.properties", settings | (TUNED if tuned else {}))
        return [*_java("Restore"), file]

    def streamctl(self, state_dir, *flags, native=True):
        where = ["-b", self.servers, "--layout", self.layout, "--state-dir", state_dir]
        return ["env", f"STREAMCTL_NATIVE={native:d}", STREAMCTL, "restore", *where, "--kafka-version", "4.4", *flags]

    def snapshot(self, url, *flags):
        return [STREAMCTL, "snapshot", "create", "-b", self.client.address, "--to", url, *flags]

    def from_snapshot(self, state_dir, url, *flags):
        where = ["-b", self.client.address, "--from-snapshot", url, "--state-dir", state_dir]
        return [STREAMCTL, "restore", *where, "--kafka-version", "4.4", *flags]

    def reader(self, how):
        return [sys.executable, "-m", "benchmarks.read_only", how, self.servers, self.topic]


def _java(main):
    """With the JVM's own defaults, and no logging below warnings."""
    classpath = jars.compiled_classpath("4.4", JAVA)
    return ["java", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", classpath, main]
