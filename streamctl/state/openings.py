"""When, and by whom, a RocksDB database was opened for writing."""

from pathlib import Path

from streamctl.state.tuning import read_tuning


def was_opened_by_streams(database: Path) -> bool:
    """Since streamctl made it. Only an opening that succeeds leaves an OPTIONS file."""
    return read_tuning(database).is_applications


def opened_before(database: Path, time: int) -> int:
    """The last opening up to `time`, or else the first one that is known. All in nanoseconds.

    An opening writes CURRENT, and renames the last LOG after the time in microseconds.
    """
    renamed = [int(path.suffix[1:]) * 1000 for path in database.glob("LOG.old.*") if path.suffix[1:].isdecimal()]
    times = [*renamed, (database / "CURRENT").stat().st_mtime_ns]
    return max((each for each in times if each <= time), default=min(times))
