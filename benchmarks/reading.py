"""Times the commands that read many small tasks, and those that print many rows. It prints Markdown."""

import argparse
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from confluent_kafka import Producer

from benchmarks.measure import median, run
from benchmarks.restore import anew, discard, say
from benchmarks.workloads import STREAMCTL, Changelog, Workload
from tests.harness import jars
from tests.harness.broker import Broker
from tests.harness.client import Client

ONE_TOMBSTONE_IN = 50


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="of tasks, printing; both by default")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--tasks", type=int, nargs="+", default=[500, 2_000])
    parser.add_argument("--rows", type=int, default=500_000, help="how many rows are printed")
    arguments = parser.parse_args()
    names = arguments.names or ["tasks", "printing"]
    with tempfile.TemporaryDirectory() as home, Broker(Path(home, "broker"), for_speed=True) as broker:
        client = Client(broker.address)
        if "printing" in names:
            printing(client, Path(home), arguments.rows, arguments.rounds)
        if "tasks" in names:
            for tasks in arguments.tasks:
                small_tasks(client, Path(home), tasks, arguments.rounds)


def small_tasks(client, home, tasks, rounds):
    """The topics stay, since a broker that is deleting thousands of partitions would slow what follows."""
    log = Changelog(client, home, f"tasks{tasks}", Workload(100 * tasks, 40 * tasks, partitions=tasks))
    client.create_topic(log.topic, tasks, {"cleanup.policy": "compact", "min.cleanable.dirty.ratio": "1"})
    log.append(log.workload.records, seed=1)
    state = ["--state-dir", log.home / "state", "--layout", log.layout]
    migrate = [STREAMCTL, "checkpoint", "migrate", *state, "--execute", "--kafka-version"]
    commands = {
        "verify": [STREAMCTL, "verify", "-b", client.address, *state],
        "tombstones --key": [STREAMCTL, "tombstones", "-b", client.address, *state, "--key", "customer-99999999"],
        "checkpoint migrate, to 4.2": [*migrate, "4.2"],
        "checkpoint migrate, to 4.4": [*migrate, "4.4"],
    }
    runs = defaultdict(list)
    for _ in range(rounds):
        runs["restore"].append(anew(log, "state", log.streamctl(log.home / "state")))
        for name, command in commands.items():
            runs[name].append(run(command))
    say(f"\n{tasks:,} tasks: {log.workload}\n")
    table(runs, "restore")


def printing(client, home, rows, rounds):
    """Each command prints `rows` lines, from a topic of as many records or from its store."""
    log = Changelog(client, home, "printing", Workload(rows, 0))
    log.create()
    run(log.streamctl(log.home / "state"))
    deletes = "deletes"
    client.create_topic(deletes, log.workload.partitions, {"cleanup.policy": "compact"})
    send_tombstones(client, deletes, rows)
    listing = [STREAMCTL, "tombstones", "-b", client.address, "--topic", deletes, "--limit", rows]
    rows_of_store = [STREAMCTL, "inspect-store", log.home / "state", "--store", "store", "--limit", rows]
    contests = {
        deletes: {"tombstones": listing, "tombstones -o jsonl": [*listing, "-o", "jsonl"]},
        log.topic: {"inspect-store -o jsonl": [*rows_of_store, "-o", "jsonl"]},
    }
    for topic, ours in contests.items():
        commands = {"kafka-console-consumer": console_consumer(client, topic, rows), **ours}
        lines = {name: count_lines(command) for name, command in commands.items()}
        # A store has no row for a key whose one record is a tombstone.
        if min(lines.values()) < rows * (1 - 2 / ONE_TOMBSTONE_IN):
            sys.exit(f"Too few of {rows:,} lines were printed: {lines}")
        runs = defaultdict(list)
        for _ in range(rounds):
            for name, command in commands.items():
                runs[name].append(run(command))
        say(f"\nprinting {topic}: {', '.join(f'{count:,}' for count in lines.values())} lines\n")
        table(runs, "kafka-console-consumer")
    discard(log)


def send_tombstones(client, topic, count):
    producer = Producer({"bootstrap.servers": client.address, "queue.buffering.max.messages": count})
    for number in range(count):
        producer.produce(topic, None, b"customer-%08d" % number)
    producer.flush()


def console_consumer(client, topic, count):
    """With the JVM options of Kafka's own script."""
    java = ["java", "-Xmx512M", "-XX:+UseG1GC", "-cp", jars.tools_classpath()]
    shown = [
        word for name in ("key", "timestamp", "partition", "offset") for word in ("--property", f"print.{name}=true")
    ]
    where = ["--bootstrap-server", client.address, "--topic", topic, "--from-beginning", "--max-messages", count]
    return [*java, "org.apache.kafka.tools.consumer.ConsoleConsumer", *where, *shown]


def count_lines(command):
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        return sum(1 for _ in process.stdout)


def table(runs, yardstick):
    medians = {name: median(each) for name, each in runs.items()}
    say(f"| command | seconds | CPU seconds | peak MiB | times as long as {yardstick} |")
    say("| --- | --: | --: | --: | --: |")
    for name, (seconds, cpu, memory) in medians.items():
        say(f"| {name} | {seconds:.1f} | {cpu:.1f} | {memory >> 20} | {seconds / medians[yardstick].seconds:.1f} |")


if __name__ == "__main__":
    main()
