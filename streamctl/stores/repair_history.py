"""The lasting record of the changelog partitions that a repair has written anew, and the stores that predate it.

In a topic that was created again the offsets start at 0, so a store's saved offset cannot show that it is outdated.
"""

from contextlib import suppress
from typing import Final

import msgspec

from streamctl.errors import DamagedError
from streamctl.log.scan import committed_records
from streamctl.model.names import changelog_topic
from streamctl.model.topics import LogSource, Span, TopicInfo, TopicPartition
from streamctl.model.units import show_time
from streamctl.state.manifest import oldest_data_time
from streamctl.stores import health
from streamctl.stores.local import LocalStore

VERSION: Final = 1

_LARGEST = 64 << 10


class Rewrite(msgspec.Struct, frozen=True):
    """The value of a record, whose key is the partition. Never rename a field, and give a new field a default."""

    version: int
    topic_id: str | None
    time: int
    command: str
    copied_from: str | None = None
    """The topic whose records the partition got, if that is another one."""


def decode_rewrite(value: bytes) -> Rewrite:
    """Raises ValueError with the cause."""
    if len(value) > _LARGEST:
        raise ValueError("a record is larger than 64 KiB, which is the limit")
    try:
        return msgspec.json.decode(value, type=Rewrite)
    except (msgspec.MsgspecError, RecursionError) as error:
        raise ValueError(str(error)) from error


def history_topic(application_id: str) -> str:
    return f"{application_id}-streamctl-history"


class RepairHistory:
    """Reads an application's history once, when it is first needed."""

    def __init__(self, source: LogSource) -> None:
        self._source = source
        self._read: dict[str, dict[bytes, Rewrite]] = {}

    def last_rewrite(self, application_id: str, partition: TopicPartition, info: TopicInfo) -> Rewrite | None:
        """None also if the topic has been created again since."""
        if application_id not in self._read:
            self._read[application_id] = self._rewrites(TopicPartition(history_topic(application_id), 0))
        found = self._read[application_id].get(str(partition).encode())
        return None if found is None or health.differ(found.topic_id, info.id) else found

    def why_outdated(self, store: LocalStore, partition: TopicPartition, info: TopicInfo) -> str | None:
        application_id = partition.topic.removesuffix(changelog_topic("", store.name))
        has_applied = store.samples or store.applied_offsets(partition.topic).get(partition, -1) >= 0
        if application_id == partition.topic or store.damage or not has_applied:
            return None
        rewrite = self.last_rewrite(application_id, partition, info)
        if rewrite is None or _was_updated(store, info, rewrite) or _existed_at(store) >= rewrite.time:
            return None
        return (
            f"`streamctl {rewrite.command}` wrote {partition} anew at {show_time(rewrite.time)}, and the store is "
            "older than that and was not brought up to date"
        )

    def _rewrites(self, partition: TopicPartition) -> dict[bytes, Rewrite]:
        if partition.topic not in self._source.topics() or not self._source.holds(partition):
            return {}
        start, stable, _ = self._source.bounds([partition])[partition]
        records = committed_records(self._source, Span(partition, start, stable))
        try:
            found = {key: decode_rewrite(value or b"") for key, value, _, _, _ in records}
        except ValueError as error:
            raise _unreadable(partition.topic, str(error)) from error
        if any(each.version > VERSION for each in found.values()):
            raise _unreadable(partition.topic, "a newer streamctl has written to it")
        return found


def _unreadable(topic: str, cause: str) -> DamagedError:
    return DamagedError(
        f"Topic {topic} should list the changelogs that repairs have written anew, but cannot be read: {cause}.",
        "Use the streamctl that made the repairs. If every disk has been cleared since then, delete the topic.",
    )


def _was_updated(store: LocalStore, info: TopicInfo, rewrite: Rewrite) -> bool:
    """A repair keeps the files of a store that has the right rows, and leaves a note."""
    note = store.note
    is_of_topic = note is not None and not health.differ(note.topic_id, info.id)
    return bool(note and is_of_topic and max(note.current_at, note.written_at // 10**6) >= rewrite.time)


def _existed_at(store: LocalStore) -> int:
    """The earliest sign of the store, in epoch milliseconds. A copy may renew the times of files, but not RocksDB's."""
    times = [health.saved_at(store)]
    for _, path in store.directory.databases:
        with suppress(FileNotFoundError):
            if second := oldest_data_time(path):
                times.append(second + 10**9 - 1)  # RocksDB keeps whole seconds, and only their end is certain.
            times.append((path / "IDENTITY").stat().st_mtime_ns)
    return min(filter(None, times), default=0) // 10**6
