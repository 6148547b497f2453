"""The versions of one key in a versioned store, and what a put does to them."""

from bisect import bisect_right
from dataclasses import dataclass
from typing import NamedTuple, Self

from streamctl.formats.binary import I32, I64, Cursor, MalformedError


class Version(NamedTuple):
    valid_from: int
    value: bytes | None


@dataclass
class Run:
    """One history row: versions that follow each other without a gap, oldest first, and when the last ends.

    A tombstone with nothing before it is a run that ends where it starts.
    """

    versions: list[Version]
    end: int

    @classmethod
    def unpack(cls, data: bytes) -> Self:
        cursor = Cursor(data)
        end, start = cursor.i64(), cursor.i64()
        newest_first = [(cursor.i64(), cursor.i32())]
        while newest_first[-1][0] != start and 0 <= newest_first[-1][0] <= end:
            newest_first.append((cursor.i64(), cursor.i32()))
        if not 0 <= newest_first[-1][0] <= end:
            raise MalformedError("a version of a history row lies outside the row's times")
        versions = [Version(time, cursor.nullable(size)) for time, size in reversed(newest_first)]
        cursor.finish()
        # After a restart, Streams can put a late version in front of older ones in the row.
        return cls(sorted(versions, key=lambda version: version.valid_from), end)

    def pack(self) -> bytes:
        parts = [I64.pack(self.end), I64.pack(self.start)]
        for time, value in reversed(self.versions):
            parts += [I64.pack(time), I32.pack(-1 if value is None else len(value))]
        return b"".join(parts + [value for _, value in self.versions if value])

    @property
    def start(self) -> int:
        return self.versions[0].valid_from

    def spans(self) -> list[tuple[Version, int]]:
        """Each version with the time at which it stops being valid."""
        ends = [*(version.valid_from for version in self.versions[1:]), self.end]
        return list(zip(self.versions, ends, strict=True))

    def append(self, version: Version, end: int) -> None:
        """Add a version that starts at or after the end. A tombstone fills any gap."""
        if self.start == self.end:
            self.versions.clear()
        if self.end < version.valid_from:
            self.versions.append(Version(self.end, None))
        self.versions.append(version)
        self.end = end


class KeyHistory:
    """The current version, and a run for each segment: a version lies in the segment in which it ends.

    Whether a tombstone is spelled out or is merely a gap depends on the order of the puts, so the
    rows match those of Streams only if the puts are repeated in their order.
    """

    def __init__(self, interval: int, latest: Version | None, runs: dict[int, Run]) -> None:
        self._interval = interval
        self.latest = latest
        self.runs = runs

    def put(self, new: Version) -> None:
        time = new.valid_from
        if self.latest and time >= self.latest.valid_from:
            if time > self.latest.valid_from:
                self._retire(self.latest, time)
            self.latest = None if new.value is None else new
            return
        successor = self.latest.valid_from if self.latest else None
        for segment in sorted(self.runs, reverse=True):
            run = self.runs[segment]
            if run.end <= time:
                break
            if run.start <= time:
                self._split(segment, new)
                return
            successor = run.start
        if successor is not None:
            self._insert_before(new, successor)
        elif new.value is not None:
            self.latest = new
        else:
            self._note_tombstone(time)

    def _retire(self, version: Version, end: int) -> None:
        if run := self.runs.get(end // self._interval):
            run.append(version, end)
        else:
            self.runs[end // self._interval] = Run([version], end)

    def _split(self, segment: int, new: Version) -> None:
        versions = self.runs[segment].versions
        index = bisect_right(versions, new.valid_from, key=lambda version: version.valid_from) - 1
        old = versions[index]
        if old.valid_from == new.valid_from:
            versions[index] = new
        elif new.valid_from // self._interval == segment:
            versions.insert(index + 1, new)
        else:
            versions[index] = new
            self._retire(old, new.valid_from)

    def _insert_before(self, new: Version, successor: int) -> None:
        run = self.runs.get(successor // self._interval)
        if run is None or run.end <= new.valid_from:
            self._retire(new, successor)
        elif run.start == run.end:
            run.versions = [new]
        else:
            run.versions.insert(0, new)

    def _note_tombstone(self, time: int) -> None:
        run = self.runs.get(time // self._interval)
        if run is None:
            self._retire(Version(time, None), time)
        elif run.end != time:
            run.append(Version(run.end, None), time)
