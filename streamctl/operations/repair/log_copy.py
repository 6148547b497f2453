"""Saves partitions as a broker lays them out, with markers and aborted records, so that --from-log-dir reads them."""

from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING

from streamctl.errors import StreamctlError, explain
from streamctl.log.checkpoint import HIGH_WATERMARKS, LOG_STARTS, read_checkpoint, write_checkpoint
from streamctl.log.partition import PartitionLog
from streamctl.model.topics import Span, TopicPartition
from streamctl.model.units import show_size
from streamctl.state import files

if TYPE_CHECKING:
    from streamctl.cluster.cluster import Cluster


def require_space(directory: Path, needed: int) -> None:
    if needed > (free := files.free_space(directory)):
        raise StreamctlError(
            f"The backup of the changelogs needs {show_size(needed)}, but {directory} has only {show_size(free)} free.",
            "Free some space, or choose another --backup-dir.",
        )


def copy_logs(cluster: "Cluster", spans: Collection[Span], directory: Path) -> None:
    topic_ids = cluster.topic_ids({span.partition.topic for span in spans})
    files.make_directory(directory)
    for span in spans:
        _copy_partition(cluster, span, directory, topic_ids[span.partition.topic])
    files.write_atomically(directory / "meta.properties", f"cluster.id={cluster.cluster_id()}\n")
    for name, offsets in (
        (LOG_STARTS, {span.partition: span.start for span in spans}),
        (HIGH_WATERMARKS, {span.partition: span.stop for span in spans}),
    ):
        write_checkpoint(directory / name, read_checkpoint(directory / name) | offsets)
    for path in files.walk(directory):
        files.sync(path)


def require_whole_copy(cluster: "Cluster", partitions: Collection[TopicPartition], directory: Path) -> None:
    """Reads the copy as --from-log-dir will, checksums too, and asks the cluster afresh what it must hold."""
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


def partition_metadata(topic_id: str | None) -> str:
    return f"version: 0\ntopic_id: {topic_id}"


def _not_whole(directory: Path, cause: str) -> StreamctlError:
    return StreamctlError(
        f"Nothing was changed, because the backup in {directory} is incomplete: {cause}.",
        "Make sure that nothing writes to the changelogs, and run the same command again.",
    )


def _copy_partition(cluster: "Cluster", span: Span, directory: Path, topic_id: str | None) -> None:
    final, partial = directory / str(span.partition), directory / f"{span.partition}.partial"
    files.remove(partial)
    partial.mkdir()
    (partial / "partition.metadata").write_text(partition_metadata(topic_id))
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
