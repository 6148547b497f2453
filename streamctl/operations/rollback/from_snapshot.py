"""A snapshot as the point to roll back to."""

from collections.abc import Iterator

from streamctl.errors import UndecidedError
from streamctl.model.names import changelog_topic
from streamctl.model.topics import Commit, TopicPartition
from streamctl.operations.repair.sources import SnapshotStore, SnapshotUnprocessed
from streamctl.operations.rollback.values import RollbackPoint, SavedLog
from streamctl.snapshots.repository import Snapshot


def snapshot_point(snapshot: Snapshot) -> RollbackPoint:
    manifest, url = snapshot.manifest, snapshot.repository.url
    if manifest.why_no_rollback:
        raise UndecidedError(
            f"Cannot roll back to {snapshot}: {manifest.why_no_rollback}, so its stores and its input offsets may "
            "not belong together.",
            f"Choose a snapshot that was taken while the application was stopped, with --snapshot. `streamctl snapshot "
            f"list {url}` shows which are rollback points.",
        )
    return snapshot_contents(snapshot)


def snapshot_contents(snapshot: Snapshot) -> RollbackPoint:
    manifest, url = snapshot.manifest, snapshot.repository.url
    return RollbackPoint(
        name=str(snapshot),
        cluster_id=manifest.cluster_id,
        taken_at=manifest.taken_at,
        topics=manifest.topics,
        logs=list(_saved_logs(snapshot)),
        commits={TopicPartition(e.topic, e.partition): Commit(e.offset, e.metadata) for e in manifest.commits},
        unprocessed={
            TopicPartition(each.topic, each.partition): SnapshotUnprocessed(
                url, snapshot.id, each.topic, each.partition
            )
            for each in manifest.unprocessed
            if each.layer.records
        },
    )


def _saved_logs(snapshot: Snapshot) -> Iterator[SavedLog]:
    """A source topic that serves as a changelog is input, and is never written to."""
    for store in snapshot.manifest.stores:
        topic = changelog_topic(snapshot.manifest.application_id, store.name)
        for saved in store.partitions if store.changelog == topic else ():
            source = SnapshotStore(store.rule, snapshot.repository.url, snapshot.id, store.name, saved.partition)
            partition, size = TopicPartition(topic, saved.partition), sum(each.plain_size for each in saved.layers)
            yield SavedLog(store.name, partition, store.possible_kinds, store.rule, source, saved.offset, size)
