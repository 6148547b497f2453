"""What a reset saves first: the old offsets as a file, and the changelogs as log segments."""

import os
from collections.abc import Mapping
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from streamctl.errors import StreamctlError, UsageError, explain
from streamctl.log.checkpoint import HIGH_WATERMARKS, LOG_STARTS, read_checkpoint, write_checkpoint
from streamctl.log.partition import PartitionLog
from streamctl.model.topics import Span, TopicPartition
from streamctl.model.units import show_size
from streamctl.operations.reset.offsets_file import offsets_text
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
    for topic in changelogs:
        saved = directory / f"{topic}-0" / "partition.metadata"
        if saved.parent.exists() and not (saved.exists() and saved.read_text() == _metadata(plan.topic_ids[topic])):
            raise UsageError(
                f"{directory} already holds another log of {topic}, which the backup would overwrite.",
                "Choose a new --backup-dir.",
            )
    needed = sum(each.size or 0 for each in plan.topics if each.topic in changelogs)
    if needed > (free := files.free_space(directory)):
        raise StreamctlError(
            f"The backup of the changelogs needs {show_size(needed)}, but {directory} has only {show_size(free)} free.",
            "Free some space, or choose another --backup-dir.",
        )


def save_changelogs(cluster: "Cluster", plan: ResetPlan, directory: Path) -> None:
    """Saves them as a broker lays them out, with markers and aborted records, so that --from-log-dir reads them."""
    topics = cluster.topics()
    partitions = [
        TopicPartition(topic, number) for topic in _changelogs(plan) for number in range(topics.get(topic, 0))
    ]
    bounds = cluster.bounds(partitions)
    files.make_directory(directory)
    for partition, (start, _, end) in bounds.items():
        _save_partition(cluster, Span(partition, start, end), directory, plan.topic_ids[partition.topic])
    files.write_atomically(directory / "meta.properties", f"cluster.id={plan.cluster_id}\n")
    for name, offsets in (
        (LOG_STARTS, {partition: each.start for partition, each in bounds.items()}),
        (HIGH_WATERMARKS, {partition: each.end for partition, each in bounds.items()}),
    ):
        write_checkpoint(directory / name, read_checkpoint(directory / name) | offsets)
    for path in files.walk(directory):
        files.sync(path)


def require_whole_backup(cluster: "Cluster", plan: ResetPlan, directory: Path) -> None:
    """Reads the backup as --from-log-dir will, checksums too, and asks the cluster afresh what it must hold."""
    topics = cluster.topics()
    existing = [topic for topic, topic_id in cluster.topic_ids(_changelogs(plan)).items() if topic_id]
    partitions = [TopicPartition(topic, number) for topic in existing for number in range(topics.get(topic, 1))]
    for partition, live in cluster.bounds(partitions).items():
        try:
            saved = PartitionLog(directory / str(partition), 0).bounds
        except (StreamctlError, OSError) as error:
            raise _not_whole(directory, str(explain(error)).rstrip(".")) from error
        if not 0 <= saved.start <= live.start or saved.end != live.end:
            raise _not_whole(
                directory,
                f"{partition} goes from offset {live.start} to {live.end}, "
                f"and its copy from {saved.start} to {saved.end}",
            )


def _not_whole(directory: Path, cause: str) -> StreamctlError:
    return StreamctlError(
        f"Nothing was reset, because the backup in {directory} is incomplete: {cause}.",
        "Make sure that nothing writes to the changelogs, and run the same command again.",
    )


def _save_partition(cluster: "Cluster", span: Span, directory: Path, topic_id: str | None) -> None:
    final, partial = directory / str(span.partition), directory / f"{span.partition}.partial"
    files.remove(partial)
    partial.mkdir()
    (partial / "partition.metadata").write_text(_metadata(topic_id))
    first, reached = span.start, span.start
    with (partial / "batches").open("wb") as segment:
        for batch in cluster.batches(span):
            segment.write(batch.data)
            first, reached = min(first, batch.base_offset), batch.next_offset
    (partial / "batches").rename(partial / f"{first:020}.log")
    if reached < span.stop:
        raise _not_whole(directory, f"{span.partition} could be saved only up to offset {reached}")
    files.remove(final)
    partial.rename(final)


def _changelogs(plan: ResetPlan) -> list[str]:
    return [topic for topic in plan.topics_to_delete if topic.endswith("-changelog")]


def _metadata(topic_id: str | None) -> str:
    return f"version: 0\ntopic_id: {topic_id}"
