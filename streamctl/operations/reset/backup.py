"""What a reset saves first: the old offsets as a file, and with --backup-dir all that `rollback` needs."""

import os
from collections.abc import Mapping
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from streamctl.errors import UsageError
from streamctl.model.topics import Commit, Span, TopicPartition
from streamctl.operations.repair.backup import read_manifest, save_manifest
from streamctl.operations.repair.log_copy import copy_logs, partition_metadata, require_space, require_whole_copy
from streamctl.operations.reset.offsets_file import offsets_text
from streamctl.operations.reset.rerun import read_mark
from streamctl.operations.reset.values import ResetPlan
from streamctl.state import files

if TYPE_CHECKING:
    from streamctl.cluster.cluster import Cluster


def save_offsets(offsets: Mapping[TopicPartition, int], application_id: str, directory: Path) -> Path:
    """Writes a new file, and never replaces one."""
    stem = f"{application_id}-offsets-{datetime.now(UTC):%Y%m%dT%H%M%SZ}"
    names = (f"{stem}{f'-{number}' if number else ''}.csv" for number in count())
    path = next(path for name in names if not (path := directory.absolute() / name).exists())
    files.make_directory(path.parent)
    files.write_atomically(path, offsets_text(offsets))
    return path


def check_destination(directory: Path, plan: ResetPlan, flag: str) -> None:
    resolved = directory.resolve()
    nearest = next(each for each in (resolved, *resolved.parents) if each.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise UsageError(f"Cannot save files in {resolved}.", f"Name a writable directory with {flag}.")
    if any(resolved.is_relative_to(path.resolve()) for path in plan.application_dirs):
        raise UsageError(
            f"{resolved} is inside the local state that is being reset.", f"Name another directory with {flag}."
        )


def check_backup_dir(plan: ResetPlan) -> None:
    """The directory may hold what an earlier try of this reset saved, and no other log."""
    directory, changelogs = plan.backup_dir, _changelogs(plan)
    if directory is None:
        return
    check_destination(directory, plan, "--backup-dir")
    if (directory / "recovery-point-offset-checkpoint").exists():
        raise UsageError(f"{directory} is a broker's own log directory.", "Choose a new --backup-dir.")
    if (earlier := read_manifest(directory)) and earlier.application_id != plan.application_id:
        raise UsageError(
            f"{directory} holds a backup of application {earlier.application_id}.", "Choose a new --backup-dir."
        )
    for topic in changelogs:
        saved = directory / f"{topic}-0" / "partition.metadata"
        if saved.parent.exists() and not (
            saved.exists() and saved.read_text() == partition_metadata(plan.topic_ids[topic])
        ):
            raise UsageError(
                f"{directory} already holds another log of {topic}, which the backup would overwrite.",
                "Choose a new --backup-dir.",
            )
    require_space(directory, sum(each.size or 0 for each in plan.topics if each.topic in changelogs))


def save_changelogs(cluster: "Cluster", plan: ResetPlan, directory: Path) -> None:
    """Reads the copy back, too."""
    topics = cluster.topics()
    existing = [topic for topic, topic_id in cluster.topic_ids(_changelogs(plan)).items() if topic_id]
    partitions = [TopicPartition(topic, number) for topic in existing for number in range(topics.get(topic, 1))]
    copy_logs(cluster, [Span(each, at.start, at.end) for each, at in cluster.bounds(partitions).items()], directory)
    require_whole_copy(cluster, partitions, directory)


def save_rollback_point(
    cluster: "Cluster", plan: ResetPlan, directory: Path, commits: Mapping[TopicPartition, Commit]
) -> bool:
    """Saves what `rollback` needs beside the changelogs. Returns whether the directory then has it.

    An earlier try that has moved offsets or deleted topics has saved the state before the reset, which must stay.
    """
    earlier = read_manifest(directory)
    has_deleted = earlier is not None and None in cluster.topic_ids(earlier.changelogs).values()
    if has_deleted or any(map(read_mark, commits.values())):
        return earlier is not None
    save_manifest(cluster, plan.application_id, directory, plan.topics_to_delete, commits)
    return True


def _changelogs(plan: ResetPlan) -> list[str]:
    return [topic for topic in plan.topics_to_delete if topic.endswith("-changelog")]
