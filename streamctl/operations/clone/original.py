"""Reads what there is to copy. Nothing here or later changes the original."""

from dataclasses import replace

from streamctl.application.discovery import discover_layout
from streamctl.application.evidence import Evidence
from streamctl.application.internal_topics import internal_name, require_prefix_not_hidden
from streamctl.errors import NotFoundError, UndecidedError
from streamctl.model.topics import Span
from streamctl.operations.clone.values import CloneRequest, Original
from streamctl.operations.repair import checks
from streamctl.operations.repair.draft import Draft
from streamctl.operations.repair.ownership import logged_stores, not_known_whose, queues_in_use
from streamctl.operations.repair.shapes import as_they_are, partitions_of
from streamctl.operations.repair.sources import LiveLog
from streamctl.operations.repair.waiting import LiveUnprocessed, committed_blocks
from streamctl.operations.rollback.from_snapshot import snapshot_contents
from streamctl.operations.rollback.values import RollbackPoint, SavedLog
from streamctl.operations.snapshot.changelog_plan import rule_for
from streamctl.snapshots.repository import Snapshot
from streamctl.snapshots.source import remembered_layout


def from_cluster(draft: Draft, evidence: Evidence, request: CloneRequest) -> Original:
    cluster, source_id = draft.cluster, evidence.application_id
    if request.wait is not None:
        checks.require_stopped(cluster, source_id, (), (), request.wait)
    elif found := checks.activity(cluster, source_id, (), ()):
        draft.warnings.append(f"Application {source_id} must be stopped first, or cloned from a snapshot: {found}.")
    checks.require_no_unfinished_repair(cluster, source_id)
    require_prefix_not_hidden(cluster, source_id)
    layout, counts, commits = discover_layout(evidence, cluster), cluster.topics(), draft.watch_source(source_id)
    # What an unfinished clone to a longer id has made also has the form of the original's topics.
    own = counts.keys() - {each.name for each in (draft.unfinished.new_topics if draft.unfinished else ())}
    logged, read = logged_stores(layout, own), {each.topic for each in commits}
    queues, doubtful = queues_in_use(cluster, evidence, {topic: counts[topic] for topic in own}, read)
    if doubtful:
        raise not_known_whose(doubtful, source_id)
    if not (logged or commits):
        raise NotFoundError(f"Application {source_id} has no changelog and no commit.", "Check --application-id.")
    bounds = draft.watch(partitions_of(counts, [*logged, *queues]))
    topics, sizes = as_they_are(draft, {*logged, *queues, *read}), cluster.sizes(bounds)
    logs = []
    for partition in partitions_of(counts, logged):
        store, (start, stable, _) = logged[partition.topic], bounds[partition]
        rule, size = rule_for(store, topics[partition.topic].info), sizes.get(partition, stable - start << 10)
        source = LiveLog(rule, *partition, start, stable)
        logs += [SavedLog(store.name, partition, store.possible_kinds, rule, source, stable, size)] * (start < stable)
    waiting = [
        Span(each, max(bounds[each].start, commits[each].offset if each in commits else 0), bounds[each].stable)
        for each in partitions_of(counts, queues)
    ]
    waiting = [span for span in waiting if span.length > 0 and any(committed_blocks(cluster, span))]
    point = RollbackPoint(
        name=f"application {source_id}",
        cluster_id=cluster.cluster_id(),
        taken_at=None,
        topics=topics,
        logs=logs,
        commits=commits,
        unprocessed={span.partition: LiveUnprocessed(*span.partition, span.start, span.stop) for span in waiting},
        replication_factor=next(map(cluster.topic_admin.replication_factor, logged), None),
    )
    return Original(layout, point, queues)


def from_snapshot(draft: Draft, snapshot: Snapshot, request: CloneRequest) -> Original:
    manifest, point = snapshot.manifest, snapshot_contents(snapshot)
    if manifest.why_no_rollback:
        doubt = f"{manifest.why_no_rollback}, so its stores and its input offsets may not belong together"
        if manifest.cluster_id == draft.cluster.cluster_id() and not request.allow_inexact:
            raise UndecidedError(
                f"Cannot clone {snapshot} exactly: {doubt}.",
                "Choose a snapshot that was taken while the application was stopped. For a test, in which some records "
                "may count twice or not at all, pass --allow-inexact.",
            )
        point = replace(point, warnings=[f"The clone is not exact: in {snapshot}, {doubt}."])
    used = {each.topic for each in (*point.commits, *point.unprocessed)} & point.topics.keys()
    queues = [t for t in sorted(used) if internal_name(t, manifest.application_id) and not t.endswith("-changelog")]
    counts = {name: each.partitions for name, each in manifest.topics.items()}
    described = {name: each.info for name, each in manifest.topics.items()}
    return Original(remembered_layout(manifest, counts, described), point, queues)
