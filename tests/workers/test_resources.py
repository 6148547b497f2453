import os

import pytest

from streamctl.cluster import rate_limit
from streamctl.settings.quantities import parse_size
from streamctl.workers.resources import available_cores, default_memory, divide_memory
from tests.harness.cli import streamctl

MIB = 1 << 20
CORES = len(os.sched_getaffinity(0))


@pytest.mark.parametrize(
    ("files", "cores", "memory"),
    [
        ({}, CORES, 1024),
        ({"cgroup": "0::/", "cpu.max": "max 100000", "memory.max": "max"}, CORES, 1024),
        ({"cgroup": "0::/", "cpu.max": "50000 100000", "memory.max": 512 * MIB}, 1, 384),
        ({"cgroup": "0::/pod/app", "pod/app/memory.max": "max", "pod/memory.max": 400 * MIB}, CORES, 300),
        (
            {
                "cgroup": "4:cpu,cpuacct:/elsewhere\n3:memory:/elsewhere",
                "cpu/cpu.cfs_quota_us": 100_000,
                "cpu/cpu.cfs_period_us": 100_000,
                "memory/memory.limit_in_bytes": 800 * MIB,
            },
            1,
            600,
        ),
        ({"cgroup": "4:cpu:/", "cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100_000}, CORES, 1024),
    ],
)
def test_the_defaults_respect_a_container_s_limits(tmp_path, files, cores, memory):
    for name, text in files.items():
        path = tmp_path / ("proc/self" if name == "cgroup" else "sys/fs/cgroup") / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{text}\n")

    assert (available_cores(tmp_path), default_memory(tmp_path)) == (cores, memory * MIB)


@pytest.mark.parametrize(("memory", "workers"), [(200, 1), (384, 2), (1024, 8), (64_000, 64)])
def test_fewer_workers_run_than_the_memory_would_not_hold(memory, workers):
    shares = divide_memory(memory * MIB, 64)

    assert shares.workers == workers
    assert shares.workers * shares.sort_memory < memory * MIB


@pytest.mark.parametrize(
    ("text", "size"), [("512MiB", 2**29), ("512Mi", 2**29), ("2g", 2**31), ("1.5 GB", 15 * 10**8), ("7", 7)]
)
def test_sizes_read_as_people_write_them(text, size):
    assert parse_size(text) == size


@pytest.mark.parametrize("flags", [{"memory": "lots"}, {"memory": "512"}, {"max_rate": "-1"}, {"max_rate": "5"}])
def test_a_size_that_cannot_be_meant_is_a_usage_error(workspace, flags):
    streamctl("restore", b="127.0.0.1:1", application_id="app", state_dir=workspace.state, expect=2, **flags)


def test_a_pace_waits_for_what_was_read_and_saves_nothing_up(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(rate_limit.time, "monotonic", lambda: clock[0])
    monkeypatch.setattr(rate_limit.time, "sleep", lambda seconds: clock.append(clock.pop() + seconds))
    limited = rate_limit.RateLimiter(1_000)

    for _ in range(4):
        limited.spend(500)
    assert clock == [2.0]
    clock[0] = 100.0
    for _ in range(3):
        limited.spend(1_000)
    assert clock == [102.0]
