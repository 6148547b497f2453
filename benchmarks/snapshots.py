"""Takes snapshots into an S3 server on loopback, and restores from them and from the changelog. It prints Markdown."""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks.measure import digest, median, run
from benchmarks.restore import anew, discard, say
from benchmarks.workloads import WORKLOADS, Changelog, Workload
from tests.harness.broker import Broker
from tests.harness.client import Client
from tests.harness.proxy import Proxy
from tests.harness.s3 import S3Server
from tests.harness.snapshots import Bucket

LONG_LOG = Workload(36_000_000, 3_700_000)
"""Ten records for each row, and as many rows as the baseline has."""


def main():
    parts = {"baseline": baseline, "long-log": long_log, "scale": scale}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"of {', '.join(parts)}; all by default")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as home,
        Broker(Path(home, "broker"), for_speed=True) as broker,
        S3Server(Path(home, "s3")) as server,
        Bucket(server).in_environment(),
    ):
        for name in arguments.names or parts:
            parts[name](Client(broker.address), Path(home), server, arguments.rounds)


def baseline(client, home, server, rounds):
    log = Changelog(client, home, "baseline", WORKLOADS["baseline"])
    log.create()
    single, *others = (Bucket(server) for _ in range(rounds))
    first = median([run(log.snapshot(each.url, "--layout", log.layout)) for each in (single, *others)])
    size = single.size()
    say(f"\nsnapshots of the baseline\n\n- the first snapshot: {first}; {size >> 20} MiB stored")
    compare(log, single, rounds)
    say(f"- read from the broker by that restore: {share_of_log_read(log, single):.4%} of what a whole one reads")

    log.append(log.workload.records // 100, seed=2)
    later = median([run(log.snapshot(each.url)) for each in (single, *others)])
    say(f"- a snapshot after 1% more records: {later}; {later.seconds / first.seconds:.0%} of the first's time")
    say(f"- storage that it adds: {single.size() / size - 1:.1%}")

    many, merging = single, []
    for seed in range(3, 102):
        log.append(log.workload.records // 100, seed)
        merging.append(run(log.snapshot(many.url)))
    say(f"- 99 more such snapshots: median {median(merging)}; the slowest {max(merging)}")
    run(log.snapshot((single := Bucket(server)).url, "--layout", log.layout))
    layers = max(len(each["layers"]) for each in many.manifests()[-1]["stores"][0]["partitions"])
    one, hundred = in_turns(
        log,
        rounds,
        {name: log.from_snapshot(log.home / name, each.url) for name, each in (("one", single), ("many", many))},
    )
    say(f"- a restore after 100 incremental snapshots, in {layers} layers: {hundred}")
    say(f"- after a single snapshot of that log: {one}; {hundred.seconds / one.seconds:.2f} times the time")
    discard(log)


def long_log(client, home, server, rounds):
    log = Changelog(client, home, "long", LONG_LOG)
    log.create()
    say(f"\na log of ten times the state: {LONG_LOG}\n")
    say(f"- the first snapshot: {run(log.snapshot((bucket := Bucket(server)).url, '--layout', log.layout))}")
    compare(log, bucket, rounds)
    discard(log)


def scale(client, home, server, _):
    say("\nscale: distinct keys, with --memory 384MiB\n")
    for records in (2_000_000, 20_000_000):
        log, bucket = Changelog(client, home, f"scale{records}", Workload(records, 0)), Bucket(server)
        log.create()
        budget = ("--memory", "384MiB")
        say(f"- {records:,} records, a snapshot: {run(log.snapshot(bucket.url, '--layout', log.layout, *budget))}")
        log.append(records // 10, seed=2)
        say(f"- with a tenth more, a restore: {run(log.from_snapshot(log.home / 'state', bucket.url, *budget))}")
        say(f"- a merge: {run(log.snapshot(bucket.url, '--merge', *budget))}")
        discard(log)


def compare(log, bucket, rounds):
    commands = {
        "changelog": log.streamctl(log.home / "changelog"),
        "snapshot": log.from_snapshot(log.home / "snapshot", bucket.url),
    }
    whole, saved = in_turns(log, rounds, commands)
    say(f"- a restore from the changelog: {whole}")
    say(f"- a restore from the snapshot: {saved}; {whole.seconds / saved.seconds:.2f} times as fast")


def in_turns(log, rounds, commands):
    """Each command restores into the directory of its name. The run fails unless all give the same rows."""
    runs = [[anew(log, name, command) for name, command in commands.items()] for _ in range(rounds)]
    if len(found := {digest(log.home / name) for name in commands}) != 1:
        sys.exit(f"The stores of {log.name} differ: {found}")
    return [median(each) for each in zip(*runs, strict=True)]


def share_of_log_read(log, bucket):
    """As a proxy counts the bytes."""
    read = []
    for command in (log.from_snapshot(log.home / "state", bucket.url), log.streamctl(log.home / "state")):
        with Proxy(log.client.address) as proxy:
            anew(log, "state", [proxy.address if word == log.client.address else word for word in command])
            read.append(proxy.bytes_from_brokers)
    return read[0] / read[1]


if __name__ == "__main__":
    main()
