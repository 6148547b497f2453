"""When two rows under one key say the same, although their bytes differ.

A versioned store is compared by the versions of each key. The bytes of its history rows depend on restarts and
on how a restore was batched, so they prove nothing.
"""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from streamctl.formats.base import StoreFormat
from streamctl.formats.binary import MalformedError
from streamctl.formats.version_history import Version
from streamctl.model.query import Entry, StoredRow


def upgraded(store_format: StoreFormat, row: StoredRow) -> bytes:
    """The value as a lazy upgrade would move it into the newest family."""
    if row.family == store_format.envelope.family or store_format.indexed_key(row.key):
        return row.value
    try:
        entry = store_format.unwrap(row)
    except MalformedError:
        return row.value
    return store_format.envelope.wrap(
        entry.value or b"", -1 if entry.timestamp is None else entry.timestamp, entry.headers
    )


def could_hold(store_format: StoreFormat, restored: bytes, held: bytes, *, is_input: bool) -> bool:
    """Whether a healthy store may have `held` where a restore writes `restored`.

    `is_input` says that the changelog is an input topic, whose records pass a timestamp extractor.
    """
    if restored == held:
        return True
    try:
        logged, stored = _entry(store_format, restored), _entry(store_format, held)
    except MalformedError:
        return False
    # Interceptors and Streams itself append headers on the way to the log, and an upgraded row has none.
    headers = list(stored.headers or ())
    return (
        stored.value == logged.value
        and (is_input or stored.timestamp in (None, logged.timestamp))
        and headers == list(logged.headers or ())[: len(headers)]
    )


def _entry(store_format: StoreFormat, value: bytes) -> Entry:
    return store_format.unwrap(StoredRow(store_format.envelope.family, b"", value))


class Validity(NamedTuple):
    """A value of a key in a versioned store, and the times between which it is valid."""

    valid_from: int
    value: bytes
    valid_to: int | None


def visible_versions(store_format: StoreFormat, key: bytes, value: bytes | None, horizon: int) -> set[Validity]:
    """The versions in a row that a query for `horizon` or later can find. Raises MalformedError."""
    versions = set()
    for entry in [] if value is None else store_format.row_entries(StoredRow(store_format.envelope.family, key, value)):
        end = entry.details["valid_to"]
        if entry.value is not None and not (isinstance(end, int) and end <= horizon):
            versions.add(Validity(entry.timestamp or 0, entry.value, end if isinstance(end, int) else None))
    return versions


@dataclass(frozen=True)
class UnmatchedVersions:
    """The versions of one key that only one side has."""

    missing: Collection[Validity]
    extra: Collection[Validity]
    horizon: int

    def reversed(self) -> "UnmatchedVersions":
        return UnmatchedVersions(self.extra, self.missing, self.horizon)

    def explained_by(self, puts: Collection[Version]) -> set[Validity]:
        """The versions that would differ so if the store had applied some of `puts` too."""
        made = {Version(*each[:2]) for each in self.missing}.union(puts)
        applied = [put for put in puts if put.value is None or put in self._held]
        ends = {put.valid_from for put in puts} | {each.valid_to for each in self.missing}
        return {
            *(each for each in self.missing if any(self._ends(put, each) for put in applied)),
            *(each for each in self.extra if each[:2] in made and (each.valid_to in ends or each[:2] in puts)),
        }

    def explained_by_compaction(self, *, has_other_records: bool) -> set[Validity]:
        """The versions that records which are now gone may account for.

        Compaction keeps a key's last record, which need not be its newest. It may also be one that the store
        refused as too late, which no longer shows once the records before it are gone.
        """
        logged = {each.valid_from for each in self.missing}
        newest = max((each.valid_from for each in self.extra), default=-1)
        is_logged = has_other_records or bool(self.missing)
        return {
            *(each for each in self.missing if each.valid_from < max(self.horizon, newest) or each[:2] in self._held),
            *(
                each
                for each in self.extra
                if each.valid_to is not None or (is_logged and each.valid_from not in logged)
            ),
        }

    @cached_property
    def _held(self) -> set[Version]:
        return {Version(*each[:2]) for each in self.extra}

    def _ends(self, put: Version, version: Validity) -> bool:
        """Whether the put replaces the version or cuts it short, and the store shows what is left of it."""
        time = put.valid_from
        if time < version.valid_from or (version.valid_to is not None and time >= version.valid_to):
            return False
        return time == version.valid_from or time <= self.horizon or version[:2] in self._held
