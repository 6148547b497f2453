"""Durations, sizes and times as people read them."""

import time
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from typing import Final

EPOCH: Final = datetime(1970, 1, 1, tzinfo=UTC)
MILLISECONDS: Final = {"d": 86_400_000, "h": 3_600_000, "m": 60_000, "s": 1_000, "ms": 1}


def now() -> int:
    """In epoch milliseconds, as all times are here."""
    return time.time_ns() // 1_000_000


def show_duration(milliseconds: int) -> str:
    """Exact, and in a form that flags and layout files accept."""
    parts = []
    for unit, length in MILLISECONDS.items():
        count, milliseconds = divmod(milliseconds, length)
        if count:
            parts.append(f"{count}{unit}")
    return "".join(parts) or "0s"


def show_age(milliseconds: int) -> str:
    """To its two largest units, and no finer than seconds."""
    finest = next((small for large, small in pairwise(MILLISECONDS.values()) if milliseconds >= large), 0)
    step = max(finest, MILLISECONDS["s"])
    return show_duration(max(milliseconds, 0) // step * step)


def show_size(size: float) -> str:
    if size < 1024:
        return f"{size:.0f} B"
    for unit in ("KiB", "MiB", "GiB"):
        size /= 1024
        if size < 1024:
            return f"{size:.1f} {unit}"
    return f"{size / 1024:.1f} TiB"


def show_time(milliseconds: int) -> str:
    try:
        moment = EPOCH + timedelta(milliseconds=milliseconds)
    except OverflowError:
        return str(milliseconds)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"
