"""Rescales the baseline from 4 to 12 partitions, beside Streams' restore of the baseline. It prints Markdown."""

import argparse
import shutil
import sys
import tempfile
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from benchmarks.measure import digest, median, run
from benchmarks.restore import anew, say
from benchmarks.workloads import STREAMCTL, WORKLOADS, Changelog, Workload
from tests.harness.broker import Broker
from tests.harness.client import Client

BUDGETS = ("1GiB", "384MiB")
PARTITIONS = 12


@dataclass(frozen=True)
class WorkloadByKey(Workload):
    """Each record is in the partition that Java's producer gives its key."""

    by_key: bool = True


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--records", type=int, default=WORKLOADS["baseline"].records, help="fewer, for a trial")
    arguments = parser.parse_args()
    baseline = WorkloadByKey(**asdict(WORKLOADS["baseline"]))
    workload = replace(baseline, records=arguments.records, keys=baseline.keys * arguments.records // baseline.records)
    with tempfile.TemporaryDirectory() as home, Broker(Path(home, "broker"), for_speed=True) as broker:
        compare(Changelog(Client(broker.address), Path(home), "baseline", workload), arguments.rounds)


def compare(log, rounds):
    """Each rescale includes its backup and the twelve tasks on disk. Streams has to restore the same rows."""
    state = log.home / "state"
    log.create()
    runs = {"Streams 4.4 restoring": [anew(log, "state", log.streams(state, tuned=False)) for _ in range(rounds)]}
    count = digest(state)[0]
    for budget in BUDGETS:
        runs[f"rescale --memory {budget}"] = [rescale(log, state, budget) for _ in range(rounds)]
    rows, log.workload = digest(log.home / "rescaled"), replace(log.workload, partitions=PARTITIONS)
    anew(log, "again", log.streams(log.home / "again", tuned=False))
    if digest(log.home / "again") != rows or rows[0] != count:
        sys.exit("Streams has restored other rows from the rescaled changelog.")
    say(f"\nrescale to {log.workload}; {count:,} rows, the same after a restore by Streams\n")
    say("| who | seconds | CPU seconds | peak MiB |\n| --- | --: | --: | --: |")
    for name, each in runs.items():
        seconds, cpu, memory = median(each)
        say(f"| {name} | {seconds:.1f} | {cpu:.1f} | {memory >> 20} |")


def rescale(log, state, budget):
    """A topic cannot shrink, so each round loads the changelog again."""
    client, source, copy = log.client, f"{log.name}.input", log.home / "rescaled"
    client.empty_group(log.name)
    for topic in (source, log.topic):
        client.delete_topic(topic)
    log.create()
    client.commit(log.name, {(source, number): 0 for number in range(log.workload.partitions)})
    client.add_partitions(source, PARTITIONS)
    for path in (copy, log.home / "backup"):
        shutil.rmtree(path, ignore_errors=True)
    shutil.copytree(state, copy)
    where = ["-b", client.address, "--layout", log.layout, "--state-dir", copy, "--backup-dir", log.home / "backup"]
    measured = run([STREAMCTL, "rescale", *where, "--memory", budget, "--execute"])
    shutil.rmtree(copy / log.name / ".streamctl")
    return measured


if __name__ == "__main__":
    main()
