"""Puts an application's layout together from the evidence."""

from collections.abc import Collection
from dataclasses import replace

from streamctl.application.changelog_facts import find_changelog, find_partitions, find_verbatim
from streamctl.application.evidence import Evidence
from streamctl.application.internal_topics import longer_owner, require_not_hidden, require_prefix_not_hidden
from streamctl.application.kind_facts import find_kind, find_retention
from streamctl.errors import AbsentError, NotFoundError
from streamctl.model.layout import Fact, Layout, StoreLayout, settled
from streamctl.model.names import changelog_topic, listed, store_of_changelog, suggestion
from streamctl.model.topics import LogSource
from streamctl.stores.health import old_state_warnings
from streamctl.stores.reading import find_levels, offsets_in_stores


def discover_layout(
    evidence: Evidence, source: LogSource | None, only: Collection[str] = (), *, must_exist: bool = True
) -> Layout:
    """With `only`, the other stores are not looked into. `must_exist` is about the application's topics."""
    evidence.choose_topologies(source)  # In the caller's evidence, since the caller goes on to use the topology.
    evidence = replace(evidence, source=source, topics=source.topics() if source else {})
    names, ignored = _store_names(evidence)
    stores = [_locate_store(name, evidence) for name in sorted(names)]
    if source and must_exist:
        _require_application(stores, evidence, source)
    if missing := sorted(set(only) - names):
        raise NotFoundError(
            f"Application {evidence.application_id} has no store {missing[0]}.", suggestion(missing[0], names)
        )
    stores = [store for store in stores if not only or store.name in only]
    if source:
        require_not_hidden(source, (store.changelog.known or "" for store in stores), evidence.topics)
        topics = {store.changelog.value for store in stores}.intersection(evidence.topics)
        evidence.described = source.describe([topic for topic in topics if topic])
    stores = [_identify_kind(store, evidence) for store in stores]
    return Layout(
        evidence.application_id,
        tuple(stores),
        tuple(sorted(ignored)),
        offsets_in_stores(evidence.tasks),
        tuple(_warnings(stores, ignored, evidence)),
    )


def _store_names(evidence: Evidence) -> tuple[set[str], set[str]]:
    """The application's stores, and the names that only seem to be."""
    stated = set(evidence.layout.stores if evidence.layout else ())
    dropped = set(evidence.layout.ignored if evidence.layout else ()) - stated
    on_disk = {name for task in evidence.tasks for name in task.stores}
    logged = set(filter(None, (store_of_changelog(evidence.application_id, topic) for topic in evidence.topics)))
    if evidence.topology:
        names = (stated | set(evidence.topology.stores())) - dropped
        return names, (on_disk | logged | dropped) - names
    remembered = evidence.remembered or Layout(evidence.application_id, ())
    dropped |= set(remembered.ignored) - stated - on_disk
    names = (stated | on_disk | {store.name for store in remembered.stores}) - dropped
    unexplained = logged - names - dropped
    if unexplained and (described := evidence.group.subtopologies) is not None:
        unexplained &= described.keys()
    elif unexplained and evidence.source:
        unexplained -= _foreign_names(unexplained, evidence, evidence.source)
    return names | unexplained, dropped | logged - names - unexplained


def _foreign_names(stores: set[str], evidence: Evidence, source: LogSource) -> set[str]:
    """The names whose topic belongs to an application with a longer id, or is one of this application's inputs."""
    groups = source.group_ids()
    inputs = {topic for topic, _ in source.commits(evidence.application_id)}
    topics = {store: changelog_topic(evidence.application_id, store) for store in stores}
    return {
        store
        for store, topic in topics.items()
        if topic in inputs or longer_owner(topic, evidence.application_id, groups)
    }


def _locate_store(name: str, evidence: Evidence) -> StoreLayout:
    store = evidence.declared(name).facts(evidence.application_id)
    if not store.subtopology.settled:
        store = replace(store, subtopology=_find_subtopology(name, evidence))
    if not store.changelog.settled:
        store = replace(store, changelog=find_changelog(store, evidence))
    return replace(store, partitions=find_partitions(store, evidence))


def _find_subtopology(store: str, evidence: Evidence) -> Fact[int]:
    if evidence.topology and store in (described := evidence.topology.stores()):
        return settled(described[store], "topology")
    seen = sorted({each.task.id.subtopology for each in evidence.copies_of(store, None)})
    if len(seen) == 1:
        return settled(seen[0], "state directory")
    remembered = evidence.remembered_store(store).subtopology
    if (seen or not remembered.settled) and store in (in_group := evidence.group.subtopologies or {}):
        return settled(in_group[store], "streams group")
    if seen:
        return Fact(None, f"the state directory has it in sub-topologies {listed(seen)}")
    return remembered


def _identify_kind(store: StoreLayout, evidence: Evidence) -> StoreLayout:
    (kind, possible), remembered = find_kind(store, evidence), evidence.remembered_store(store.name)
    store = replace(
        store,
        kind=kind,
        possible_kinds=possible,
        levels=find_levels(store, evidence.tasks).or_else(remembered.levels),
        key_format=store.key_format or remembered.key_format,
        value_format=store.value_format or remembered.value_format,
    )
    if store.is_global and not store.verbatim.settled:
        verbatim = find_verbatim(store, evidence)
        store = replace(store, verbatim=verbatim if verbatim.value is False else verbatim.or_else(remembered.verbatim))
    return replace(store, retention=find_retention(store, evidence))


def _require_application(stores: list[StoreLayout], evidence: Evidence, source: LogSource) -> None:
    """Source topics and global topics exist under any id, so they do not show that it was typed right."""
    application_id = evidence.application_id
    if any(changelog_topic(application_id, store.name) in evidence.topics for store in stores):
        return
    groups = source.group_ids()
    expects_own = any(store.changelog.known == changelog_topic(application_id, store.name) for store in stores)
    has_other_topics = any(store.changelog.value in evidence.topics for store in stores)
    if expects_own or not (application_id in groups or (has_other_topics and not source.lists_everything)):
        require_prefix_not_hidden(source, application_id)
        others = set(groups) - {application_id}
        raise AbsentError(
            f"There is no changelog of application {application_id} in {source.name}.",
            suggestion(application_id, others)
            if application_id not in groups
            else "The application may have been reset.",
        )


def _warnings(stores: list[StoreLayout], ignored: set[str], evidence: Evidence) -> list[str]:
    warnings = [*evidence.choices, *([] if evidence.version else old_state_warnings(evidence.tasks))]
    expected = {name for each in (evidence.layout, evidence.remembered) if each for name in each.ignored}
    if unexpected := ignored - expected:
        warnings.append(
            "These names have a changelog or a directory, but are not stores of this application, or no longer. "
            f"They are left alone: {listed(sorted(unexpected))}."
        )
    if inferred := [each.name for each in stores if each.is_presumed_in_memory]:
        warnings.append(
            f"These stores are taken to be in memory, as the state directory has no trace of them: {listed(inferred)}. "
            "Such a store may instead be persistent, and newer than that state or in a task that the state lacks. "
            "Streams then restores the store, and under exactly-once its whole task. "
            "To settle this, give each store's kind in a --layout file."
        )
    for store in stores:
        usable = evidence.copies_of(store.name, store.subtopology.known)
        if evidence.copies_of(store.name, None) and not usable:
            warnings.append(
                f"The state directory has store {store.name} in another task, so that copy is not used as evidence."
            )
        damaged = [copy.damage for copy in usable if copy.damage]
        if damaged and len(damaged) == len(usable):
            warnings.append(f"No copy of store {store.name} can be read. {damaged[0]}")
    return warnings
