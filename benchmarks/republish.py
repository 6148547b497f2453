"""Republishes the baseline's state, beside Streams' restore of the baseline's changelog. It prints Markdown."""

import argparse
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from benchmarks.measure import digest, median, run
from benchmarks.restore import anew, say
from benchmarks.workloads import STREAMCTL, WORKLOADS, Changelog
from tests.harness.broker import Broker
from tests.harness.client import Client

BUDGETS = ("1GiB", "384MiB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--records", type=int, default=WORKLOADS["baseline"].records, help="fewer, for a trial")
    arguments = parser.parse_args()
    baseline = WORKLOADS["baseline"]
    workload = replace(baseline, records=arguments.records, keys=baseline.keys * arguments.records // baseline.records)
    with tempfile.TemporaryDirectory() as home, Broker(Path(home, "broker"), for_speed=True) as broker:
        log = Changelog(Client(broker.address), Path(home), "baseline", workload)
        log.create()
        with log.layout.open("a") as layout:
            layout.write(f"partitions = {workload.partitions}\n")
        compare(log, arguments.rounds)


def compare(log, rounds):
    """The state that is republished is Streams' own, and Streams has to restore the same rows from the result."""
    state = log.home / "state"
    runs = {"Streams 4.4 restoring": [anew(log, "state", log.streams(state, tuned=False)) for _ in range(rounds)]}
    rows = digest(state)
    for budget in BUDGETS:
        runs[f"republish --memory {budget}"] = [republish(log, state, budget) for _ in range(rounds)]
    anew(log, "again", log.streams(log.home / "again", tuned=False))
    if digest(log.home / "again") != rows:
        sys.exit("Streams has restored other rows from the republished changelog.")
    say(f"\nrepublish: {log.workload}; {rows[0]:,} rows, the same after a restore by Streams\n")
    say("| who | seconds | CPU seconds | peak MiB |\n| --- | --: | --: | --: |")
    for name, each in runs.items():
        seconds, cpu, memory = median(each)
        say(f"| {name} | {seconds:.1f} | {cpu:.1f} | {memory >> 20} |")


def republish(log, state, budget):
    log.client.delete_topic(log.topic)
    where = ["-b", log.client.address, "--layout", log.layout, "--state-dir", state]
    return run([STREAMCTL, "republish", *where, "--memory", budget, "--execute"])


if __name__ == "__main__":
    main()
