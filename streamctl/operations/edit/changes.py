"""Turns each edit into the changelog record that makes it."""

from collections.abc import Mapping, Sequence
from functools import cached_property

from streamctl.errors import NotFoundError, UndecidedError, UsageError
from streamctl.formats.base import StoreFormat
from streamctl.formats.segmented import Segmented
from streamctl.model.names import listed
from streamctl.model.query import Entry
from streamctl.model.topics import Record
from streamctl.model.units import MILLISECONDS, now, show_time
from streamctl.operations.edit.encoding import encode_value, require_fitting_key, require_writable_key
from streamctl.operations.edit.placement import Placement
from streamctl.operations.edit.search import KeyRecords, PartitionSearch
from streamctl.operations.edit.values import EditAction, KeyEdit, Typed
from streamctl.operations.repair.sources import KeyChange, Logged
from streamctl.serdes.builtin import KEY_ID_HEADER, VALUE_ID_HEADER
from streamctl.serdes.catalog import Frame

_FEW = 20
_MOST_AHEAD = MILLISECONDS["h"]
"""From Kafka 4.0, a broker by default refuses a later timestamp."""


class Changes:
    def __init__(self, store: str, store_format: StoreFormat, partitions: Mapping[int, PartitionSearch]) -> None:
        self._store, self._format, self._partitions = store, store_format, partitions
        self.warnings: list[str] = []
        self._samples = {number: list(map(self._entry, each.sample.values())) for number, each in partitions.items()}

    @cached_property
    def stored(self) -> list[Entry]:
        """A few of the store's rows, the newest first. Every edit's format is checked against them."""
        entries = [entry for sample in self._samples.values() for entry in sample]
        return sorted(entries, key=lambda entry: -(entry.timestamp or 0))[:: len(entries) // _FEW + 1]

    def of(self, edit: KeyEdit, keys: Sequence[bytes], frames: Sequence[Frame]) -> tuple[int, KeyChange] | None:
        """The change with its partition, or None if the store is already so. `keys` are those that may be meant."""
        place = self._find(edit, keys)
        if place is None and isinstance(edit.key, Typed):
            require_fitting_key(edit.key, frames, self.stored)
        if place is None and edit.action is not EditAction.PUT:
            raise NotFoundError(
                f"The changelog of store {self._store} has no record of key {edit}"
                f"{' with those times' * self._format.segmented}.",
                "Check the key and --key-format. `streamctl inspect-store --from-changelog` shows the store's rows.",
            )
        if place is None and isinstance(edit.key, Typed):
            require_writable_key(edit.key, self._entry((keys[0], None, 0, None, 0)).key, frames, self.stored)
        number, key = place or (self._partition_for(edit, keys if frames else keys[:1]), keys[0])
        found = self._partitions[number].keys.get(key)
        if edit.action is EditAction.REVERT and found and found.is_reverted:
            self.warnings.append(
                f"Key {edit} already has the value that it had before its last change, so it is not reverted again. "
                "To choose another value, add --until-offset."
            )
            return None
        old = _logged(found.current) if found else None
        value, timestamp, headers = self._wanted(edit, found)
        if old and old.value == value and (value is None or (timestamp, headers) == (old.timestamp, old.headers)):
            return None
        new = Logged(value, self._timestamp(edit, number, key, timestamp), headers)
        return number, KeyChange(key, old, new)

    def _find(self, edit: KeyEdit, keys: Sequence[bytes]) -> tuple[int, bytes] | None:
        if edit.partition is not None and edit.partition not in self._partitions:
            raise UsageError(f"Store {self._store} has no partition {edit.partition}, for key {edit}.")
        places = [(number, key) for number, each in self._partitions.items() for key in keys if key in each.keys]
        live = [(number, key) for number, key in places if self._partitions[number].keys[key].current[1] is not None]
        chosen = [place for place in places if edit.partition in (None, place[0])]
        chosen = [place for place in chosen if place in live] or chosen
        if live and not chosen:
            raise UndecidedError(
                f"Key {edit} of store {self._store} is in partition {live[0][0]}, not in {edit.partition}.",
                "Leave the partition out, or name the key's own.",
            )
        if len(chosen) > 1:
            raise UndecidedError(
                f"Store {self._store} has key {edit} more than once: "
                f"{listed(f'as 0x{key.hex()} in partition {number}' for number, key in chosen)}.",
                "Choose one with --partition, or with --key-format hex and the key's bytes.",
            )
        return next(iter(chosen), None)

    def _partition_for(self, edit: KeyEdit, keys: Sequence[bytes]) -> int:
        if len(keys) > 1:
            raise UndecidedError(
                f"The store has no key {edit}, and its schema can write that key in {len(keys)} ways.",
                "Give the bytes that the application uses, with --key-format hex.",
            )
        key = self._entry((keys[0], None, 0, None, 0)).key
        if (number := self._placement.partition_of(key) if edit.partition is None else edit.partition) is None:
            raise UndecidedError(
                f"Key {edit} is new to store {self._store}, and the store's other keys do not show which partition it "
                "belongs in: they are too few, or follow no known partitioner.",
                "Pass --partition with the partition to which the key's input records go.",
            )
        return number

    @cached_property
    def _placement(self) -> Placement:
        return Placement({number: {each.key for each in sample} for number, sample in self._samples.items()})

    def _wanted(
        self, edit: KeyEdit, found: KeyRecords | None
    ) -> tuple[bytes | None, int | None, tuple[tuple[str, bytes | None], ...]]:
        """The value, the timestamp where one is known, and the headers."""
        if edit.action is EditAction.REVERT:
            if not (found and found.earlier):
                raise NotFoundError(
                    f"The changelog of store {self._store} has no earlier value of key {edit}. There was none, or "
                    "compaction has removed it.",
                    "Give the value with --value. `streamctl inspect-store --from-snapshot` may still show it.",
                )
            earlier = _logged(found.earlier)
            return earlier.value, earlier.timestamp, earlier.headers
        old = _logged(found.current) if found else None
        timestamp = old.timestamp if old and edit.timestamp is None else edit.timestamp
        if edit.action is EditAction.DELETE:
            return None, timestamp, ()
        like = [self._entry(found.current), *self.stored] if found and found.current[1] is not None else self.stored
        value = encode_value(edit.value, like) if isinstance(edit.value, Typed) else edit.value
        if edit.headers is not None or (old and old.value is not None):
            return value, timestamp, old.headers if old and edit.headers is None else edit.headers or ()
        schema_ids = (header for each in like[:1] for header in each.headers or ())
        return value, timestamp, tuple(each for each in schema_ids if each[0] in (KEY_ID_HEADER, VALUE_ID_HEADER))

    def _timestamp(self, edit: KeyEdit, number: int, key: bytes, known: int | None) -> int:
        """Never the clock, unless the partition is empty: an aggregate passes its row's timestamp on downstream."""
        partition = self._partitions[number]
        newest = now() if partition.newest_timestamp is None else partition.newest_timestamp
        if (known or 0) > max(newest, now() + _MOST_AHEAD):
            raise UsageError(f"The timestamp {known} for key {edit} lies in the future.", "Give epoch milliseconds.")
        if self._format.has_versions:  # A full restore would drop an older version, which a catch-up would apply.
            return max(newest, known or 0)
        if not isinstance(self._format, Segmented):
            return newest if known is None else known
        time = self._format.time_of(key)
        if partition.newest_window is None and time > now() + _MOST_AHEAD:
            message = f"The {self._format.shape} of key {edit} at {show_time(time)} lies in the future."
            raise UsageError(message, "Check the time.")
        if partition.newest_window is not None and time > partition.newest_window:
            raise UsageError(
                f"The {self._format.shape} of key {edit} at {show_time(time)} is later than any in partition {number} "
                f"of store {self._store}, whose newest is at {show_time(partition.newest_window)}. Writing it would "
                "advance the store's stream time for good, and expire other rows.",
                "Check the time, or send the record through the application's input.",
            )
        return time if known is None else known

    def _entry(self, record: Record) -> Entry:
        return self._format.logged_entries(record)[0]


def _logged(record: Record) -> Logged:
    return Logged(record[1], record[2], tuple(record[3] or ()))
