"""A backup that `rollback` can return to: the changelogs as a broker lays them out, and a file with all else.

`reset --backup-dir` writes one, and so does a repair before its first change.
"""

import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Final

import msgspec

from streamctl.application.internal_topics import internal_name, repartition_topics
from streamctl.errors import DamagedError, DeniedError, UnsupportedError, UsageError
from streamctl.model.topics import Commit, Span, TopicPartition
from streamctl.model.units import now
from streamctl.operations.repair.log_copy import copy_logs, require_space, require_whole_copy
from streamctl.operations.repair.reversal import Reversal
from streamctl.operations.repair.values import Undo
from streamctl.snapshots.manifest import SavedCommit, SavedTopic
from streamctl.state import files
from streamctl.textfile import TooLargeError, read_at_most

if TYPE_CHECKING:
    from streamctl.cluster.cluster import Cluster

MANIFEST: Final = "streamctl-backup.json"
UNPROCESSED: Final = "unprocessed"
"""The log directory of the repartition topics. They stay out of the main one, so that it holds only changelogs."""

_VERSION = 1
_LARGEST_MANIFEST = 256 << 20
_NOT_IN_USE = ".not-in-use"
"""While this file exists, no change relies on the backup, and another try may overwrite it."""


class _Versioned(msgspec.Struct, frozen=True):
    version: int


class BackupManifest(_Versioned, frozen=True):
    """The format of the file: never rename a field, and give a new field a default."""

    application_id: str
    cluster_id: str | None
    taken_at: int
    topics: dict[str, SavedTopic]
    """The inputs, and all topics that had the name of an internal topic."""
    changelogs: tuple[str, ...]
    """The topics whose records are saved."""
    commits: tuple[SavedCommit, ...]
    unprocessed: tuple[SavedCommit, ...] = ()
    """The repartition partitions that had records beyond the commit, each with the first such offset."""
    lacks: tuple[str, ...] = ()
    """What could not be saved, in words."""
    replication_factor: int | None = None
    absent: tuple[str, ...] = ()
    """Internal topics that are known to be the application's, and did not exist."""
    reversal: Reversal | None = None


def read_manifest(directory: Path) -> BackupManifest | None:
    """None for a backup of release 0.1."""
    try:
        data = read_at_most(directory / MANIFEST, _LARGEST_MANIFEST)
        if msgspec.json.decode(data, type=_Versioned).version > _VERSION:
            raise UnsupportedError(f"The backup in {directory} was written by a newer streamctl.", "Upgrade streamctl.")
        return msgspec.json.decode(data, type=BackupManifest)
    except FileNotFoundError:
        return None
    except (msgspec.MsgspecError, ValueError, RecursionError) as error:
        raise DamagedError(f"{directory / MANIFEST} is damaged: {error}.", "Use another copy of the backup.") from error


def save_manifest(
    cluster: "Cluster",
    application_id: str,
    directory: Path,
    own: Collection[str],
    commits: Mapping[TopicPartition, Commit],
    reversal: Reversal | None = None,
) -> None:
    """Comes after the changelogs are saved. Also saves the records that wait in repartition topics.

    `own` are the internal topics that are known to be the application's. A commit shows that of a topic too.
    """
    counts = cluster.topics()
    changelogs = [topic for topic in sorted(own) if topic.endswith("-changelog") and topic in counts]
    commits = {partition: commit for partition, commit in commits.items() if partition.topic in counts}
    named = {topic for topic in counts if internal_name(topic, application_id)} | {each.topic for each in commits}
    read = {*own, *(each.topic for each in commits)} & counts.keys()
    queues = [
        TopicPartition(t, n) for t in repartition_topics(read, application_id, read, ())[0] for n in range(counts[t])
    ]
    spans = [
        Span(each, max(start, commits[each].offset if each in commits else 0), end)
        for each, (start, _, end) in cluster.bounds(queues).items()
    ]
    spans, lacks = [span for span in spans if span.length > 0], []
    try:
        if spans:
            copy_logs(cluster, spans, directory / UNPROCESSED)
    except DeniedError:
        spans, lacks = [], ["the unprocessed records of the repartition topics, which the login could not read"]
    manifest = BackupManifest(
        version=_VERSION,
        application_id=application_id,
        cluster_id=cluster.cluster_id(),
        taken_at=now(),
        topics={
            name: SavedTopic(info.real_id, counts[name], dict(info.config), tuple(sorted(info.overrides)))
            for name, info in cluster.describe(sorted(named)).items()
        },
        changelogs=tuple(changelogs),
        commits=tuple(SavedCommit(*partition, *commit) for partition, commit in sorted(commits.items())),
        unprocessed=tuple(SavedCommit(*span.partition, span.start, "") for span in spans),
        lacks=tuple(lacks),
        replication_factor=cluster.topic_admin.replication_factor(changelogs[0]) if changelogs else None,
        absent=tuple(sorted(set(own) - counts.keys())),
        reversal=reversal,
    )
    if len(data := msgspec.json.format(msgspec.json.encode(manifest)) + b"\n") > _LARGEST_MANIFEST:
        raise UnsupportedError(f"{directory / MANIFEST} could not be read again: {TooLargeError(_LARGEST_MANIFEST)}.")
    files.make_directory(directory)
    files.write_atomically(directory / MANIFEST, data)


def check_backup_dir(directory: Path, application_dirs: Collection[Path]) -> None:
    resolved = directory.resolve()
    nearest = next(each for each in (resolved, *resolved.parents) if each.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise UsageError(f"Cannot save files in {directory}.", "Name a writable directory with --backup-dir.")
    if any(resolved.is_relative_to(path.resolve()) for path in application_dirs):
        raise UsageError(f"{directory} is inside the local state.", "Name another directory with --backup-dir.")
    if nearest == resolved and any(resolved.iterdir()) and not (resolved / _NOT_IN_USE).exists():
        raise UsageError(
            f"{directory} is not empty, and the backup could overwrite an earlier one.",
            "Name a new directory with --backup-dir.",
        )


def save_for_undo(cluster: "Cluster", application_id: str, undo: Undo) -> None:
    directory = Path(undo.directory)
    files.make_directory(directory)
    (directory / _NOT_IN_USE).touch()
    for name, text in undo.files.items():
        files.write_atomically(directory / name, text)
    if undo.files:
        return
    files.remove(directory / MANIFEST)
    commits, counts = cluster.groups.commits(application_id), cluster.topics()
    changelogs = [topic for topic in undo.topics if topic.endswith("-changelog") and topic in counts]
    partitions = [TopicPartition(topic, number) for topic in changelogs for number in range(counts[topic])]
    require_space(directory, sum(cluster.sizes(partitions).values()))
    copy_logs(cluster, [Span(each, at.start, at.end) for each, at in cluster.bounds(partitions).items()], directory)
    require_whole_copy(cluster, partitions, directory)
    save_manifest(cluster, application_id, directory, undo.topics, commits, undo.reversal)


def is_unfinished(directory: Path) -> bool:
    """Whether a repair was killed while it saved the backup, and so before its first change."""
    return (directory / _NOT_IN_USE).exists() and not (directory / MANIFEST).exists()


def mark_in_use(directory: Path) -> None:
    """A rerun on another machine has no such directory."""
    if (directory / _NOT_IN_USE).exists():
        (directory / _NOT_IN_USE).unlink()
        files.sync(directory)
