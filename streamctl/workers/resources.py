"""The cores and the memory that there are, and how workers share them."""

import math
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Final, NamedTuple

from streamctl.fold.context import DEFAULT_MEMORY
from streamctl.system import control_groups, usable_cores

_MIB = 1 << 20
_PARENT = 80 * _MIB
"""Python with both Kafka clients and RocksDB."""
_WORKER = 96 * _MIB
"""The same less what only plans need, with fetched data and the tables that are being written."""
_LEAST_SORT = 16 * _MIB

LEAST_MEMORY: Final = _PARENT + _WORKER + _LEAST_SORT


class WorkerBudget(NamedTuple):
    workers: int
    sort_memory: int
    """For each worker."""


def divide_memory(memory: int, workers: int) -> WorkerBudget:
    """Fewer workers run than were asked for, if the memory does not hold more."""
    workers = max(min(workers, (memory - _PARENT) // (_WORKER + _LEAST_SORT)), 1)
    return WorkerBudget(workers, max((memory - _PARENT) // workers - _WORKER, min(memory, _LEAST_SORT)))


def is_small_job(sizes: Collection[int | None]) -> bool:
    """Whether starting workers would take longer than they save, for parts of these sizes in bytes."""
    return len(sizes) <= 16 and None not in sizes and sum(filter(None, sizes)) < 32 << 20


def available_cores(root: Path = Path("/")) -> int:
    quotas = [quota / period for quota, period in _cpu_limits(root)]
    return math.ceil(min([usable_cores(), *quotas]))


def default_memory(root: Path = Path("/")) -> int:
    """Three quarters of a container's limit at most, since the budget can be overrun by a quarter."""
    limits = [*_numbers(root, "", "memory.max"), *_numbers(root, "memory", "memory.limit_in_bytes")]
    return min([DEFAULT_MEMORY, *(limit * 3 // 4 for (limit,) in limits)])


def _cpu_limits(root: Path) -> Iterator[list[int]]:
    yield from _numbers(root, "", "cpu.max")
    for directory in control_groups(root, "cpu"):
        if len(limit := _read(directory / "cpu.cfs_quota_us") + _read(directory / "cpu.cfs_period_us")) == 2:
            yield limit


def _numbers(root: Path, controller: str, name: str) -> Iterator[list[int]]:
    return filter(None, (_read(directory / name) for directory in control_groups(root, controller)))


def _read(path: Path) -> list[int]:
    """Nothing, where the file is absent or says `max` or -1."""
    try:
        numbers = list(map(int, path.read_text().split()))
    except (OSError, ValueError):
        return []
    return numbers if all(number > 0 for number in numbers) else []
