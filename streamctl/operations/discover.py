"""Finds an application's stores, or a cluster's applications."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from streamctl.application.discovery import discover_layout
from streamctl.application.evidence import Clues, read_clues
from streamctl.application.internal_topics import internal_name
from streamctl.application.layout_file import layout_text
from streamctl.application.questions import Question, assume_defaults, open_questions
from streamctl.errors import UsageError
from streamctl.model.layout import Layout
from streamctl.model.names import listed
from streamctl.model.topics import LogSource, TopicPartition
from streamctl.state import files

if TYPE_CHECKING:
    from streamctl.cluster.cluster import Cluster


@dataclass(frozen=True)
class Discovery:
    """An application's stores, as far as the evidence shows them."""

    layout: Layout
    questions: tuple[Question, ...]
    """What a restore would need to know, and the evidence leaves open."""


@dataclass(frozen=True)
class ClusterApplication:
    application_id: str
    protocol: str
    state: str
    changelogs: int
    other_internal_topics: int


@dataclass(frozen=True)
class ClusterApplications:
    applications: tuple[ClusterApplication, ...]
    warnings: tuple[str, ...]


def discover(
    source: LogSource | None,
    application_id: str | None,
    clues: Clues,
    *,
    take_defaults: bool = False,
    scratch_dir: Path | None = None,
) -> Discovery:
    layout = discover_layout(read_clues(application_id, clues, scratch_dir), source)
    topics = source.topics() if source and source.lists_everything else {}
    stores, questions, warnings = [], [], list(layout.warnings)
    for store in layout.stores:
        if take_defaults:
            store, assumptions = assume_defaults(store)
            warnings += assumptions
        stores.append(store)
        topic = store.changelog.known or ""
        is_empty = source is not None and topic in topics and _is_empty(source, topic, topics[topic])
        questions += open_questions(store, has_records=not is_empty)
    return Discovery(replace(layout, stores=tuple(stores), warnings=tuple(warnings)), tuple(questions))


def save_layout(layout: Layout, path: Path, *, overwrite: bool = False) -> None:
    if not path.parent.is_dir() or path.is_dir():
        raise UsageError(f"Cannot save the layout as {path}.", "Name a file in a directory that exists.")
    if path.exists() and not overwrite:
        raise UsageError(
            f"{path} exists, and may hold your edits.",
            "Give --save another file name, or add --overwrite to replace the file.",
        )
    files.write_atomically(path, layout_text(layout))


def list_cluster_applications(cluster: "Cluster") -> ClusterApplications:
    """A Streams application is a group of the streams protocol or assignor, or one that has internal topics."""
    groups = cluster.groups.listed()
    owned: dict[str, list[str]] = {group.id: [] for group in groups}
    orphans = []
    for topic in sorted(cluster.topics()):
        prefixes = [topic[:index] for index, letter in enumerate(topic) if letter == "-"]
        fitting = [prefix for prefix in prefixes if internal_name(topic, prefix)]
        if owners := [prefix for prefix in fitting if prefix in owned]:
            owned[owners[-1]].append(topic)
        elif fitting:
            orphans.append(topic)
    stateless = cluster.groups.assigned_by_streams([each.id for each in groups if each.protocol == "consumer"])
    groups = [group for group in groups if group.protocol == "streams" or owned[group.id] or group.id in stateless]
    # Before Kafka 2.6 a listing has no states.
    described = cluster.groups.named([group.id for group in groups if not group.state], skip_denied=True)
    applications = [
        ClusterApplication(
            group.id,
            "streams" if group.protocol == "streams" else "classic",
            described.get(group.id, group).state,
            changelogs := sum(topic.endswith("-changelog") for topic in owned[group.id]),
            len(owned[group.id]) - changelogs,
        )
        for group in groups
    ]
    warnings = []
    if orphans:
        warnings.append(
            f"These topics are named like internal topics, but no consumer group fits them: {listed(orphans)}. "
            "The group of an application that has long been stopped may have expired."
        )
    if not cluster.lists_every_group():
        warnings.append(
            "ACLs may hide other applications. Without Describe on the cluster, "
            "a login sees only the groups that it may describe."
        )
    return ClusterApplications(tuple(applications), tuple(warnings))


def _is_empty(source: LogSource, topic: str, partitions: int) -> bool:
    bounds = source.bounds([TopicPartition(topic, number) for number in range(partitions)])
    return all(each.start == each.stable for each in bounds.values())
