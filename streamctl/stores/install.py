"""Puts tasks into a state directory, whatever the source of their rows.

A task is staged, its stores are built there by jobs, and it is then published whole with its offsets and notes.
"""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from streamctl.errors import DamagedError
from streamctl.formats.kinds import FORMATS
from streamctl.log.checkpoint import read_checkpoint, write_checkpoint
from streamctl.model.offsets import OffsetStorage
from streamctl.model.retention import Retention
from streamctl.model.task import TaskId
from streamctl.model.topics import Span, TopicPartition
from streamctl.state.directory import (
    CHECKPOINT,
    identities,
    list_stores,
    newest_table_time,
    store_checkpoint,
    store_entries,
    store_path,
)
from streamctl.state.notes import StoreNote, TaskNotes, read_notes, write_notes_together
from streamctl.state.staging import OnSwap, Staged, Staging
from streamctl.stores.build import Built, StoreJob
from streamctl.stores.rows import RowSource
from streamctl.stores.snapshot_rows import SnapshotStart


class RestoreAction(StrEnum):
    BUILD = "build"
    REBUILD = "rebuild"
    CATCH_UP = "catch-up"
    NONE = "up-to-date"


@dataclass(frozen=True)
class StorePlan:
    task: TaskId
    store: str
    kind: str
    action: RestoreAction
    reason: str
    """Why the store is rebuilt. Empty for the other actions."""
    spans: tuple[Span, ...]
    """The offsets to read."""
    offsets: Mapping[TopicPartition, int]
    """As they will be saved."""
    size: int | None
    """About how many bytes of the log are to be read."""
    retention: Retention | None
    stream_time: int | None
    topic_id: str | None
    current_at: int
    """When the store was last known to lack nothing, in epoch milliseconds. 0 for a point in the past."""
    assumed: bool
    """Its kind or retention is a default from --assume-defaults."""
    unconfirmed: bool = False
    """The store is kept, though nothing could show that it was made from this very topic."""
    levels: int | None = None
    """The application's RocksDB `num_levels`, if it is known."""
    rebuild_requested: bool = False
    """It is rebuilt because of --rebuild, not because of a problem."""
    snapshot: SnapshotStart | None = None
    """What the store is built from before its spans are read."""

    @property
    def topic(self) -> str:
        return self.spans[0].partition.topic

    @property
    def length(self) -> int:
        return sum(span.length for span in self.spans)

    @property
    def input_size(self) -> int:
        """About how many bytes of records the store is built from, as far as that is known."""
        return (self.size or 0) + (self.snapshot.plain_size if self.snapshot else 0)


@dataclass(frozen=True)
class TaskPlan:
    task: TaskId
    stores: tuple[StorePlan, ...]
    fingerprint: str
    """Of the task's directory when the plan was made."""
    unbuilt: tuple[str, ...] = ()
    """The task's other stores that are persistent and have a changelog."""

    @property
    def changing(self) -> list[StorePlan]:
        return [store for store in self.stores if store.action is not RestoreAction.NONE]


@dataclass(frozen=True)
class Installer:
    """Used only by the process that holds the application's lock."""

    staging: Staging
    offset_storage: OffsetStorage
    cluster_id: str | None
    in_memory: tuple[str, ...]
    """The application's in-memory stores, for the notes."""
    purge: bool

    def stage(self, task: TaskPlan) -> None:
        """Copies the task into staging, without the stores that are built from scratch."""
        live = self.staging.live_path(task.task)
        new = [store.store for store in task.changing if store.action is not RestoreAction.CATCH_UP]
        self.staging.begin(task.task, {entry for store in new for entry in store_entries(live, store)})

    def job(self, store: StorePlan, source: RowSource) -> StoreJob:
        """The job that writes the rows of `source` into the staged task."""
        return StoreJob(
            store_path(self.staging.path(store.task), store.store, segmented=source.store_format.segmented),
            source,
            offsets=store.offsets if self.offset_storage is OffsetStorage.STORE else None,
            stream_time=store.stream_time,
            needs_a_segment=self.offset_storage is not OffsetStorage.CHECKPOINT,
            levels=store.levels,
        )

    def publish(
        self,
        tasks: Sequence[TaskPlan],
        built: Mapping[TaskId, Mapping[str, Built]],
        on_swap: OnSwap = lambda task, backup: None,
    ) -> None:
        """Swaps the staged tasks in, with their offsets and notes. The more at once, the fewer waits for the disk."""
        for task in tasks:
            self._write_checkpoints(task)
        self.staging.publish([self._staged(task, built[task.task]) for task in tasks], on_swap)
        self._purge(tasks)

    def confirm(self, tasks: Sequence[TaskPlan]) -> None:
        """Writes the notes of tasks that need no change."""
        self._purge(tasks)
        notes = {task.task: self._notes(task, self.staging.live_path(task.task), {}) for task in tasks}
        write_notes_together(self.staging.application_dir, notes)

    def _purge(self, tasks: Sequence[TaskPlan]) -> None:
        for task in tasks if self.purge else ():
            self.staging.drop_backup(task.task)

    def _staged(self, task: TaskPlan, built: Mapping[str, Built]) -> Staged:
        replaces = any(store.action is RestoreAction.REBUILD for store in task.stores)
        # Streams tells a task's age by its directory's time, which must not make a skipped store look current.
        skips_a_store = any(store.name in task.unbuilt for store in list_stores(self.staging.live_path(task.task)))
        notes = self._notes(task, self.staging.path(task.task), built)
        return Staged(task.task, keep_backup=replaces and not self.purge, keep_time=skips_a_store, notes=notes)

    def _notes(self, task: TaskPlan, directory: Path, built: Mapping[str, Built]) -> TaskNotes:
        notes: dict[str, StoreNote] = {}
        with suppress(DamagedError):
            notes |= (read_notes(self.staging.application_dir, task.task) or TaskNotes()).stores
        directories = {each.name: each for each in list_stores(directory)}
        for store in task.stores:
            stream_time = built[store.store].stream_time if store.store in built else store.stream_time
            notes[store.store] = StoreNote(
                cluster_id=self.cluster_id,
                topic=store.topic,
                topic_id=store.topic_id,
                offsets={str(partition.partition): at for partition, at in store.offsets.items()},
                current_at=store.current_at,
                stream_time=stream_time if store.retention else None,
                retention=store.retention,
                identities=identities(directories[store.store]),
                written_at=newest_table_time(directories[store.store]),
                assumed=store.assumed,
                portable=self.offset_storage is OffsetStorage.PORTABLE,
            )
        return TaskNotes(notes, self.in_memory, task.unbuilt)

    def _write_checkpoints(self, task: TaskPlan) -> None:
        staged = self.staging.path(task.task)
        path = staged / CHECKPOINT
        try:
            entries = read_checkpoint(path)
        except DamagedError:
            entries = {}  # The plan rebuilds every store for this reason.
        before = path.stat() if any(topic not in {each.topic for each in task.stores} for topic, _ in entries) else None
        for store in task.changing:
            # An entry that stayed in the file would override the offset inside the store.
            entries = {partition: at for partition, at in entries.items() if partition.topic != store.topic}
            if self.offset_storage is not OffsetStorage.STORE:
                entries |= store.offsets
            elif not FORMATS[store.kind].manages_offsets:
                write_checkpoint(store_checkpoint(staged, store.store), store.offsets)
        write_checkpoint(path, entries)
        if before:  # The file's time is all that tells how old the other stores are, and whether they closed cleanly.
            os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
