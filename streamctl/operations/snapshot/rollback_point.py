"""Whether a snapshot's stores and commits belong together, so that the application can be rolled back to them.

That takes an application which is stopped from before the offsets are read until after the last record is.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

from streamctl.application.internal_topics import repartition_topics
from streamctl.application.liveness import Liveness
from streamctl.cluster.cluster import Cluster
from streamctl.model.layout import Layout
from streamctl.model.names import changelog_topic
from streamctl.model.topics import Commit, LogSource, Span, TopicPartition
from streamctl.operations.repair.checks import require_no_unfinished_repair
from streamctl.snapshots.manifest import Manifest

_RUNNING = "the application was running"


@dataclass(frozen=True)
class GroupState:
    commits: Mapping[TopicPartition, Commit]
    why_no_rollback: str | None
    unprocessed: tuple[Span, ...] = ()
    """The records of repartition topics beyond the commits, which Streams deletes once it has processed them."""
    ends: Mapping[TopicPartition, int] = field(default_factory=dict)


def read_group(source: LogSource, layout: Layout, counts: Mapping[str, int]) -> GroupState:
    if not isinstance(source, Cluster):
        return GroupState({}, "it was taken from log directories, which do not show the group")
    application_id = layout.application_id
    require_no_unfinished_repair(source, application_id)
    is_running = Liveness(source, application_id).activity() is not None
    commits = source.groups.commits(application_id)
    if is_running or not commits:
        return GroupState(commits, _RUNNING if is_running else "the group had no committed offsets")
    committed = {each.topic for each in commits}
    repartitions, doubtful = repartition_topics(counts, application_id, committed, source.group_ids())
    changelogs = {name for store in layout.stores if (name := changelog_topic(application_id, store.name)) in counts}
    topics = {*repartitions, *doubtful, *changelogs}
    bounds = source.bounds([TopicPartition(name, number) for name in topics for number in range(counts[name])])
    if unread := sorted(each.topic for each, at in bounds.items() if each.topic in doubtful and at.start < at.end):
        return GroupState(commits, f"topic {unread[0]} had records, and no commit to show whose topic it is")
    if any(each.stable < each.end for each in bounds.values()) or source.groups.pending_commits(application_id):
        return GroupState(commits, "a transaction of the application was still open")
    spans = [
        Span(each, max(start, commits[each].offset if each in commits else 0), end)
        for each, (start, _, end) in sorted(bounds.items())
        if each.topic in repartitions
    ]
    ends = {each: at.end for each, at in bounds.items()}
    return GroupState(commits, None, tuple(span for span in spans if span.length > 0), ends)


def why_no_longer(source: LogSource, manifest: Manifest, ends: Mapping[TopicPartition, int]) -> str | None:
    """Asked once all has been read. Compaction may have removed a record for one that came after the snapshot's."""
    if manifest.why_no_rollback or not isinstance(source, Cluster):
        return manifest.why_no_rollback
    commits = {TopicPartition(each.topic, each.partition): (each.offset, each.metadata) for each in manifest.commits}
    is_unchanged = (
        Liveness(source, manifest.application_id).activity() is None
        and source.groups.commits(manifest.application_id) == commits
        and {each: at.end for each, at in source.bounds(ends).items()} == ends
    )
    return None if is_unchanged else _RUNNING
