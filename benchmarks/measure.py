"""Measures a command with all of its processes, and reads the stores that it leaves."""

import contextlib
import hashlib
import os
import random
import resource
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import NamedTuple

from rocksdict import AccessType, Options, Rdict

FAMILY = "keyValueWithTimestamp"
PAGE = os.sysconf("SC_PAGE_SIZE")


class Run(NamedTuple):
    seconds: float
    cpu: float
    memory: int
    """The peak of the resident bytes of all processes together, looked at every 50 ms."""

    def __str__(self):
        return f"{self.seconds:.2f} s, {self.cpu:.1f} s CPU, {self.memory >> 20} MiB"


def run(command):
    os.sync()
    ended, peak = threading.Event(), [0]

    def watch():
        while not ended.wait(0.05):
            peak[0] = max(peak[0], _resident(process.pid))

    with tempfile.TemporaryFile() as output:
        started = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=output)
        threading.Thread(target=watch, daemon=True).start()
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - started, os.waitstatus_to_exitcode(status)
        ended.set()
        if process.returncode:
            output.seek(0)
            sys.exit(f"{command} failed:\n{output.read().decode()[-3000:]}")
    # The largest single process is known exactly, but its count starts from the size of this one.
    largest = usage.ru_maxrss if usage.ru_maxrss > resource.getrusage(resource.RUSAGE_SELF).ru_maxrss else 0
    return Run(seconds, usage.ru_utime + usage.ru_stime, max(peak[0], largest << 10))


def median(runs):
    seconds, cpu, memory = map(statistics.median, zip(*runs, strict=True))
    return Run(seconds, cpu, int(memory))


def digest(state_dir):
    """The number of rows, and a hash of them all with the databases that they lie in."""
    total, count = hashlib.blake2b(), 0
    for path in sorted(file.parent for file in state_dir.rglob("CURRENT")):
        total.update(str(path.relative_to(state_dir)).encode())
        with _opened(path) as rows:
            for key, value in rows.items():
                total.update(b"%d %b%d %b" % (len(key), key, len(value), value))
                count += 1
    return count, total.hexdigest()[:16]


def lookups(state_dir, keys, partitions):
    """Microseconds for a random lookup in the first task, of which one in ten finds nothing; and its level 0 files."""
    chance = random.Random(1)
    wanted = [b"customer-%08d" % (chance.randrange(keys // partitions) * partitions) for _ in range(200_000)]
    with _opened(next(state_dir.glob("*/0_0/rocksdb/store"))) as rows:
        started = time.perf_counter()
        for key in wanted:
            rows.get(key)
        return (time.perf_counter() - started) / len(wanted) * 1e6, rows.property_int_value(
            "rocksdb.num-files-at-level0"
        )


@contextlib.contextmanager
def _opened(path):
    options = {name: Options(raw_mode=True) for name in Rdict.list_cf(str(path))}
    database = Rdict(str(path), Options(raw_mode=True), options, AccessType.read_only(False))
    family = database.get_column_family(FAMILY)
    yield family
    family.close()
    database.close()


def _resident(pid):
    try:
        pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    except (OSError, IndexError):
        return 0
    return pages * PAGE + sum(map(_resident, children))
