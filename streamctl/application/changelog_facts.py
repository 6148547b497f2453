"""Which topic a store is restored from, how many partitions it has, and whether a global store copies it."""

from streamctl.application.evidence import Evidence
from streamctl.formats.binary import MalformedError
from streamctl.formats.kinds import FORMATS
from streamctl.formats.table import Rows
from streamctl.model.layout import UNLOGGED, Fact, StoreLayout, settled
from streamctl.model.names import changelog_topic
from streamctl.model.offsets import next_to_read
from streamctl.model.topics import Span
from streamctl.model.units import counted
from streamctl.state.database import open_database
from streamctl.stores import health
from streamctl.stores.local import LocalStore, possible_kinds
from streamctl.stores.unused_changelog import count_unlogged_rows

_PROBE = 200


def find_changelog(store: StoreLayout, evidence: Evidence) -> Fact[str]:
    name, own = store.name, changelog_topic(evidence.application_id, store.name)
    copies = evidence.copies_of(name, store.subtopology.known)
    feeding = evidence.topology.feeding_topic(name) if evidence.topology else None
    if store.is_global and feeding:
        return settled(feeding, "topology")
    if found := _unlogged_if_unused(own, copies, evidence) or _named_by_offsets(own, copies):
        return found
    remembered = evidence.remembered_store(name).changelog
    if remembered.settled and (evidence.topology is None or remembered.value in (own, UNLOGGED, feeding)):
        return remembered
    if own in evidence.topics and not store.is_global:
        return settled(own, "topic name")
    if unassigned := sorted({topic for copy in copies for topic in copy.task.unassigned_topics()}):
        return _choose_source_topic(store, unassigned, feeding, evidence)
    if any(map(_has_offsets_but_none_for, copies)):
        return settled(UNLOGGED, "offsets in the state directory")
    if store.is_global:
        return Fact(None, "--topology names it")
    if evidence.source is None:
        return Fact(own, "Streams logs a store by default")
    # The topic may also have been deleted, or be hidden by ACLs, or lie on another broker.
    return Fact(feeding or UNLOGGED, f"there is no topic {own}")


def find_partitions(store: StoreLayout, evidence: Evidence) -> Fact[int]:
    listed = evidence.topics.get(store.changelog.value or "")
    if listed and evidence.source and evidence.source.lists_everything:
        return settled(listed, "topic")
    copies = evidence.copies_of(store.name, store.subtopology.known)
    numbers = [each.task.id.partition for each in copies if not store.is_global]
    numbers += [number for each in copies for _, number in each.applied_offsets(store.changelog.value or "")]
    most = max([listed or 0, *(number + 1 for number in numbers)])
    stated = store.partitions.or_else(evidence.remembered_store(store.name).partitions)
    if (stated.known or -1) >= most:
        return stated
    return Fact(most or None, "the highest partition seen")


def find_verbatim(store: StoreLayout, evidence: Evidence) -> Fact[bool]:
    """A topology describes a GlobalKTable just like a global store that a processor fills."""
    topic = store.changelog.value
    holds = _holds_records_of(store, topic, evidence) if topic else None
    if holds is None:
        return Fact(True, "a GlobalKTable holds its topic's records as they are")
    if holds:
        return settled(True, "its rows equal the topic's records")
    return Fact(False, "its rows differ from the topic's records")


def _named_by_offsets(own: str, copies: list[LocalStore]) -> Fact[str] | None:
    for copy in sorted(copies, key=lambda copy: not health.shows_kind(copy)):
        if topic := copy.logged_to:
            is_own = topic == changelog_topic(copy.task.application_id, copy.name)
            if is_own or health.shows_kind(copy):
                return settled(own if is_own else topic, "offsets in the state directory")
            return Fact(topic, "restore assumed that, and Streams has not used the store since")
    return None


def _unlogged_if_unused(topic: str, copies: list[LocalStore], evidence: Evidence) -> Fact[str] | None:
    """The fact that the store has no changelog, if it has rows that the topic of its name never had."""
    source, partitions = evidence.source, evidence.topics.get(topic, 0)
    for copy in copies:
        task = copy.task
        has_other = copy.logged_to not in (None, topic) or task.application_id != evidence.application_id
        if source is None or has_other or task.id.is_global or task.id.partition >= partitions:
            continue
        is_certain = _has_offsets_but_none_for(copy)
        if not is_certain and evidence.may_replace_rows:
            continue
        if count := count_unlogged_rows(copy, topic, source, evidence.scratch):
            rows = f"task {task.id} has no offset in {topic}, and {counted(count, 'row')} that the topic never had"
            return Fact(UNLOGGED, f"{rows}, as when logging was turned off", is_certain)
    return None


def _has_offsets_but_none_for(copy: LocalStore) -> bool:
    closed_without = copy.keeps_offsets and not copy.is_open and not copy.offsets
    return copy.damage is None and (closed_without or (bool(copy.task.checkpoint) and not copy.keeps_offsets))


def _choose_source_topic(store: StoreLayout, topics: list[str], feeding: str | None, evidence: Evidence) -> Fact[str]:
    if evidence.topology:
        return settled(feeding if feeding in topics else UNLOGGED, "topology and .checkpoint")
    holding = [topic for topic in topics if _holds_records_of(store, topic, evidence)]
    if len(holding) == 1:
        return settled(holding[0], "its rows equal the topic's records")
    return Fact(None, f".checkpoint lists {', '.join(topics)}; --topology tells which is whose")


def _holds_records_of(store: StoreLayout, topic: str, evidence: Evidence) -> bool | None:
    """Whether the last records that a copy has applied stand in it unchanged. None if that cannot be told."""
    matches = []
    for copy in evidence.copies_of(store.name, store.subtopology.known):
        store_format = FORMATS.get(next(iter(possible_kinds([copy])), ""))
        if (
            store_format is None
            or not health.shows_everything(copy)
            or store_format.shape != "key-value"
            or not (latest := _last_applied(copy, topic, evidence))
        ):
            continue
        with open_database(copy.directory.databases[0].path, evidence.scratch) as database:
            rows = Rows(database, store_format.envelopes)
            try:
                held = {key: rows.unwrap(row).value if (row := rows.get(key)) else None for key in latest}
            except MalformedError:
                continue
        matches.append(held == latest)
    return all(matches) if matches else None


def _last_applied(copy: LocalStore, topic: str, evidence: Evidence) -> dict[bytes, bytes | None]:
    if evidence.source is None:
        return {}
    saved = {
        each: at for each, at in copy.applied_offsets(topic).items() if each.partition < evidence.topics.get(topic, 0)
    }
    latest: dict[bytes, bytes | None] = {}
    for partition, bounds in evidence.source.bounds(saved).items():
        stop = min(next_to_read(copy.task.id, saved[partition]), bounds.stable)
        for chunk in evidence.source.read(Span(partition, max(stop - _PROBE, bounds.start), stop), headers=False):
            latest.update((key, value) for key, value, _, _, _ in chunk.records)
    # Tombstones alone would be matched by any store at all.
    return latest if any(value is not None for value in latest.values()) else {}
