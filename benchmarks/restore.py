"""Restores each workload with Streams and with streamctl, side by side on one broker. It prints Markdown."""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks.measure import digest, lookups, median, run
from benchmarks.workloads import STREAMCTL, WORKLOADS, Changelog, Workload
from tests.harness.broker import Broker
from tests.harness.client import Client
from tests.harness.proxy import Proxy

CONTENDERS = {
    "Streams 4.4": lambda log, state: log.streams(state, tuned=False),
    "Streams, tuned": lambda log, state: log.streams(state, tuned=True),
    "streamctl": lambda log, state: log.streamctl(state),
    "without the kernel": lambda log, state: log.streamctl(state, native=False),
    "raw fetch": lambda log, _: log.reader("fetch"),
}
QUICK = ("streamctl", "raw fetch")


def main():
    others = {"scale": scale, "compressible": compressible}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"of {', '.join([*WORKLOADS, *others])}; all by default")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--slow-rounds", type=int, help="fewer, for Streams and for streamctl without the kernel")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as home, Broker(Path(home, "broker"), for_speed=True) as broker:
        client = Client(broker.address)
        for name in arguments.names or [*WORKLOADS, *others]:
            if name in others:
                others[name](client, Path(home), arguments.rounds)
                continue
            log = Changelog(client, Path(home), name, WORKLOADS[name])
            log.create()
            full = compare(log, arguments.rounds, arguments.slow_rounds or arguments.rounds)
            if name == "baseline":
                beside_the_baseline(log, full, arguments.rounds)
            discard(log)


def compare(log, rounds, slow_rounds):
    """The contenders take turns, so that a slow minute of the machine hits them all."""
    runs = {name: [] for name in CONTENDERS}
    with Proxy(log.client.address, log.workload.round_trip) as proxy:
        log.servers = proxy.address if log.workload.round_trip else log.servers
        for turn in range(rounds):
            for name in CONTENDERS if turn < slow_rounds else QUICK:
                runs[name].append(anew(log, name, CONTENDERS[name](log, log.home / name)))
    found = {name: digest(log.home / name) for name in CONTENDERS if (log.home / name).exists()}
    if len(found) != 4 or len(set(found.values())) != 1:
        sys.exit(f"The stores of {log.name} differ: {found}")
    medians = {name: median(each) for name, each in runs.items()}
    say(f"\n{log.name}: {log.workload}; {found['streamctl'][0]:,} rows, the same in all four stores\n")
    say("| who | seconds | CPU seconds | peak MiB | times faster |\n| --- | --: | --: | --: | --: |")
    for name, (seconds, cpu, memory) in medians.items():
        say(f"| {name} | {seconds:.1f} | {cpu:.1f} | {memory >> 20} | {medians['Streams 4.4'].seconds / seconds:.1f} |")
    return medians["streamctl"]


def beside_the_baseline(log, full, rounds):
    state, workload = log.home / "streamctl", log.workload
    say("")
    for name in ("Streams 4.4", "streamctl"):
        micros, files = min(lookups(log.home / name, workload.keys, workload.partitions) for _ in range(rounds))
        say(f"- a lookup in the store of {name}: {micros:.1f} µs, with {files} files in level 0")
    short = {
        "compaction": [STREAMCTL, "compaction", "-b", log.client.address, "--topic", log.topic],
        "confluent-kafka consuming": log.reader("consume"),
        "--help": [STREAMCTL, "--help"],
        "inspect-store --key": [STREAMCTL, "inspect-store", state, "--store", "store", "--key", "customer-00000007"],
    }
    for name, command in short.items():
        say(f"- {name}: {median([run(command) for _ in range(3 * rounds)])}")
    verify = [STREAMCTL, "verify", "-b", log.client.address, "--state-dir", state, "--layout", log.layout]
    verified = median([run(verify) for _ in range(rounds)])
    say(f"- verify: {verified}; {verified.seconds / full.seconds:.2f} times as long as the restore")
    catch_ups = []
    for seed in range(rounds):
        log.append(workload.records // 100, seed + 2)
        catch_ups.append(run(log.streamctl(state)))
    say(f"- catching up 1%: {median(catch_ups)}; {median(catch_ups).seconds / full.seconds:.0%} of a rebuild")


def scale(client, home, rounds):
    """In a budget that the smaller log already fills. The slow path runs once."""
    say("\nscale: distinct keys, with --memory 384MiB\n")
    for records in (2_000_000, 20_000_000):
        log = Changelog(client, home, f"scale{records}", Workload(records, 0))
        log.create()
        for native, count in ((True, rounds), (False, 1)):
            command = log.streamctl(log.home / "state", "--memory", "384MiB", native=native)
            found = median([anew(log, "state", command) for _ in range(count)])
            say(f"- {records:,} records, {'with' if native else 'without'} the kernel: {found}")
        discard(log)


def compressible(client, home, _):
    log = Changelog(client, home, "compressible", Workload(100_000, 4_000, 4, 20_000, "zstd", repetitive=True))
    log.create()
    stored = sum(file.stat().st_size for file in home.glob(f"broker/**/{log.topic}-*/*.log"))
    say(f"\ncompressible: {log.workload}, in {stored >> 20} MiB of log, with --memory 384MiB\n")
    for native in (True, False):
        command = log.streamctl(log.home / f"state-{native}", "--memory", "384MiB", native=native)
        say(f"- {'with' if native else 'without'} the kernel: {run(command)}")
    discard(log)


def anew(log, directory, command):
    shutil.rmtree(log.home / directory, ignore_errors=True)
    measured = run(command)
    log.client.empty_group(log.name)
    return measured


def discard(log):
    log.client.delete_topic(log.topic)
    shutil.rmtree(log.home)


def say(text):
    print(text, flush=True)


if __name__ == "__main__":
    main()
