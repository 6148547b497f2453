"""The writes and commits that give new topics the contents of old ones."""

from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from streamctl.errors import UndecidedError
from streamctl.model.commit_metadata import CommitMetadata
from streamctl.model.layout import StoreLayout
from streamctl.model.names import listed, store_of_changelog
from streamctl.model.topics import Bounds, Commit, Span, TopicPartition
from streamctl.operations.rename.values import NameMapping
from streamctl.operations.repair.backup import UNPROCESSED
from streamctl.operations.repair.draft import Draft
from streamctl.operations.repair.shapes import Shapes, as_they_are, partitions_of
from streamctl.operations.repair.sources import BackupLog, Nothing
from streamctl.operations.repair.values import Move, Write, WriteMethod
from streamctl.operations.repair.waiting import BackupUnprocessed, committed_blocks
from streamctl.operations.snapshot.changelog_plan import rule_for
from streamctl.stores.repair_history import RepairHistory


class TopicPlanner:
    """Every record is read from the backup, so the order of the writes does not matter even in a swap."""

    def __init__(self, draft: Draft, origins: Mapping[str, str | None], vacated: Collection[str]) -> None:
        """`origins` has, for each topic that is written, the topic whose contents it gets, or None to empty it."""
        self._draft, self._origins, self._vacated, self._now = draft, origins, vacated, draft.cluster.topics()
        involved = {*origins, *vacated}
        draft.watch_topics(involved)
        draft.watch_counts({topic: self._now[topic] for topic in involved & self._now.keys()})
        self._bounds = draft.watch(partitions_of(self._now, involved))
        self._present, self.shapes = as_they_are(draft, involved & self._now.keys()), Shapes(draft)
        for new, old in origins.items():
            if old:
                replicas = draft.cluster.topic_admin.replication_factor(old)
                self.shapes.fit(new, self._present[old], replicas, with_settings=True)

    def require_nothing_lost(self) -> None:
        """A second run of a rename that is done would put old state over what the application has made of it."""
        history, application_id = RepairHistory(self._draft.cluster), self._draft.application_id
        taken, done = [], []
        for new in self._origins.keys() & self._now.keys():
            rewrite = history.last_rewrite(application_id, TopicPartition(new, 0), self._present[new].info)
            if rewrite and rewrite.command == "rename-store" and rewrite.copied_from == self._origins[new]:
                done.append(new)
            elif new not in self._vacated and any(self._waiting(each).length > 0 for each in self._of(new)):
                taken.append(new)
        if done or taken:
            problem = (
                "This rename has been carried out already, to" if done else "These new names have records already:"
            )
            hint = (
                "To replace what these topics hold with the state under the old names, pass --overwrite. A store that "
                "is new in this version is then emptied."
            )
            if reused := sorted(set(done) & set(self._origins.values())):
                hint = (
                    f"{listed(reused)} no longer has the old state, so --overwrite would move that state on to another "
                    "store. Pass it only for a further new version, which shifts the same names again."
                )
            raise UndecidedError(
                f"{problem} {listed(sorted(done or taken))}. The application may have run with the new names.",
                hint
                + " One run is enough for all instances: clear any other disk with `streamctl reset --local-only`."
                * bool(done),
            )

    def writes(self, stores: Mapping[str, StoreLayout], backup_dir: str) -> Iterator[Write]:
        """`stores` are those of the old changelogs."""
        sizes, counts = self._draft.cluster.sizes(self._bounds), self.shapes.counts
        for partition in partitions_of(counts, self._origins):
            (new, number), old = partition, self._origins[partition.topic]
            span = self._waiting(TopicPartition(old, number)) if old else None
            if not (store := store_of_changelog(self._draft.application_id, new)):
                if span and self._has_records(span):
                    waiting = BackupUnprocessed(str(Path(backup_dir, UNPROCESSED)), *span.partition, span.start)
                    yield Write(*partition, WriteMethod.REQUEUE, waiting, size=0)
                continue
            outdates = new in self._now
            if old and span and span.length > 0:
                source = BackupLog(rule_for(stores[old], self._present[old].info), backup_dir, old, number)
                yield Write(*partition, WriteMethod.REPLACE, source, store, None, sizes.get(span.partition), outdates)
            elif outdates:
                yield Write(*partition, WriteMethod.REPLACE, Nothing(), store, 0, 0, outdates)

    def moves(self, mapping: NameMapping, requeued: Collection[TopicPartition], *, of_all: bool) -> Iterator[Move]:
        """A renamed repartition topic is read on from its new name. Without `of_all`, only the commits that change."""
        commits, counts = self._draft.commits, self.shapes.counts
        queues = {each for each in (*self._origins, *self._vacated) if not each.endswith("-changelog")}
        wanted = {each: commit for each, commit in commits.items() if each.topic not in self._origins}
        for partition in partitions_of(counts, queues):
            end = self._bounds[partition].end if self.shapes.keeps(partition) else 0
            old = TopicPartition(self._origins.get(partition.topic, partition.topic) or "", partition.partition)
            is_taken_over = partition.topic in self._origins or partition.topic in self._origins.values()
            if is_taken_over and (end or old in commits or partition in requeued):
                wanted[partition] = Commit(end, commits.get(old, Commit(0)).metadata)
            if partition.topic not in self._origins.values() and self._has_records(self._waiting(partition)):
                self._draft.warnings.append(
                    f"{partition} has unprocessed records, which the new topology will not read."
                )
        for partition, (offset, metadata) in sorted(wanted.items()):
            current, commit = commits.get(partition), Commit(offset, _renamed(metadata, mapping))
            if of_all or commit != current or partition in requeued or partition.topic in self.shapes.removed:
                yield Move(*partition, current.offset if current else None, *commit)

    def _of(self, topic: str) -> list[TopicPartition]:
        return partitions_of(self._now, [topic])

    def _waiting(self, partition: TopicPartition) -> Span:
        """All of a changelog, and what follows the commit in a repartition topic."""
        start, stable, _ = self._bounds.get(partition, Bounds(0, 0, 0))
        return Span(partition, max(start, self._draft.commits.get(partition, Commit(0)).offset), stable)

    def _has_records(self, span: Span) -> bool:
        return span.length > 0 and any(committed_blocks(self._draft.cluster, span))


def _renamed(text: str, mapping: NameMapping) -> str:
    """An emit-on-close aggregation finds how far it has emitted under the name of its store."""
    if (metadata := CommitMetadata.parse(text)) is None:
        return text
    gone = {*mapping.vacated, *mapping.stores.values()}
    emitted = {store: time for store, time in metadata.emitted.items() if store not in gone}
    emitted |= {mapping.stores[store]: time for store, time in metadata.emitted.items() if store in mapping.stores}
    return text if emitted == metadata.emitted else str(metadata._replace(emitted=emitted))
