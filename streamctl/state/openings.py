"""When, and by whom, a RocksDB database was opened for writing."""

from pathlib import Path

_OWN_OPTION = "manifest_preallocation_size=0"
"""Part of the options with which streamctl writes, and not of Streams'."""


def was_opened_by_streams(database: Path) -> bool:
    """Since streamctl made it. Only an opening that succeeds leaves an OPTIONS file."""
    return any(_OWN_OPTION not in path.read_text(errors="replace") for path in database.glob("OPTIONS-*[0-9]"))


def opened_before(database: Path, time: int) -> int:
    """The last opening up to `time`, or else the first one that is known. All in nanoseconds.

    An opening writes CURRENT, and renames the last LOG after the time in microseconds.
    """
    renamed = [int(path.suffix[1:]) * 1000 for path in database.glob("LOG.old.*") if path.suffix[1:].isdecimal()]
    times = [*renamed, (database / "CURRENT").stat().st_mtime_ns]
    return max((each for each in times if each <= time), default=min(times))
