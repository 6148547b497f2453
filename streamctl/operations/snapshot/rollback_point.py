"""Whether a snapshot's stores and commits belong together, so that the application can be rolled back to them.

That takes an application which is stopped from before the offsets are read until after the last record is.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from streamctl.application.internal_topics import internal_name, longer_owner
from streamctl.application.liveness import Liveness
from streamctl.cluster.cluster import Cluster
from streamctl.model.layout import Layout
from streamctl.model.names import changelog_topic
from streamctl.model.topics import Commit, LogSource, Span, TopicPartition
from streamctl.operations.repair.checks import in_the_way
from streamctl.operations.repair.journal import Journal, journal_topic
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
    if journal_topic(application_id) in counts and (unfinished := Journal(source, application_id).unfinished()):
        raise in_the_way(unfinished)  # Its changelogs may be half written.
    is_running = Liveness(source, application_id).activity() is not None
    commits = source.groups.commits(application_id)
    if is_running or not commits:
        return GroupState(commits, _RUNNING if is_running else "the group had no committed offsets")
    repartitions = set(_repartition_topics(source, application_id, counts, {each.topic for each in commits}))
    changelogs = {name for store in layout.stores if (name := changelog_topic(application_id, store.name)) in counts}
    bounds = source.bounds([TopicPartition(name, n) for name in repartitions | changelogs for n in range(counts[name])])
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


def _repartition_topics(
    cluster: Cluster, application_id: str, counts: Mapping[str, int], committed: set[str]
) -> Iterator[str]:
    """Those of a foreign-key join too. A commit shows that a topic is this application's."""
    named = [name for name in counts if internal_name(name, application_id) and not name.endswith("-changelog")]
    groups = cluster.group_ids() if set(named) - committed else ()
    return (name for name in named if name in committed or not longer_owner(name, application_id, groups))
