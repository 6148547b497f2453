"""Times a dry run against 50 topics: streamctl beside Kafka's own resetter, as whole processes on one broker."""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.harness import jars
from tests.harness.broker import Broker
from tests.harness.client import Client

RUNS, INPUTS, INTERNAL, PARTITIONS = 9, 5, 45, 4


def main():
    with tempfile.TemporaryDirectory() as home, Broker(Path(home)) as broker:
        client = Client(broker.address)
        inputs = [f"input-{number}" for number in range(INPUTS)]
        internal = [f"app-store{number}-changelog" for number in range(INTERNAL)]
        for topic in inputs + internal:
            client.create_topic(topic, PARTITIONS)
        client.commit("app", {(topic, number): 0 for topic in inputs for number in range(PARTITIONS)})
        flags = ["--bootstrap-server", broker.address, "--application-id", "app", "--dry-run"]
        flags += ["--input-topics", ",".join(inputs)]
        commands = {
            f"Kafka {jars.BROKER}": [*jars.resetter_command(), *flags],
            "streamctl": [Path(sys.executable).with_name("streamctl"), "reset", *flags],
        }
        # In turns, after one round that warms the broker and the page cache.
        rounds = [{name: seconds(command, internal) for name, command in commands.items()} for _ in range(RUNS + 1)][1:]
    medians = {name: statistics.median(each[name] for each in rounds) for name in commands}
    for name, median in medians.items():
        print(f"{name:12} {median:.2f} s")
    theirs, ours = medians.values()
    print(f"{'ratio':12} {ours / theirs:.2f}")


def seconds(command, expected):
    started = time.perf_counter()
    shown = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    elapsed = time.perf_counter() - started
    if not all(topic in shown for topic in expected):
        sys.exit(f"{command[0]} did not list every internal topic:\n{shown}")
    return elapsed


if __name__ == "__main__":
    main()
