"""The topics that a command is to read: those that were named, and all of an application's."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from streamctl.application.discovery import discover_layout
from streamctl.application.evidence import Clues, read_clues, read_tasks
from streamctl.application.internal_topics import (
    internal_name,
    longer_owner,
    may_hide_prefix,
    require_not_hidden,
    require_prefix_not_hidden,
)
from streamctl.errors import AbsentError, NotFoundError, UsageError
from streamctl.model.layout import Layout, StoreLayout
from streamctl.model.names import checked_name, listed, suggestion
from streamctl.model.topics import LogSource, TopicPartition


@dataclass(frozen=True, kw_only=True)
class TopicChoice:
    """With `topics`, the application only serves to decode their keys. Without, all its topics are read."""

    topics: Collection[str] = ()
    application_id: str | None = None
    clues: Clues = field(default_factory=Clues)
    state_dir: Path | None = None
    """Serves as `clues.like` if that is not given and the application has state there."""
    partitions: Collection[int] = ()
    scratch_dir: Path | None = None


@dataclass(frozen=True)
class ChosenTopic:
    name: str
    partitions: tuple[TopicPartition, ...]
    store: StoreLayout | None
    """The store that is restored from it, if one is known."""


@dataclass(frozen=True)
class ChosenTopics:
    topics: tuple[ChosenTopic, ...]
    layout: Layout | None
    warnings: tuple[str, ...]
    disputed: Mapping[str, str] = field(default_factory=dict)
    """Topics that are left out only because their names also fit a group with a longer id, each with that group."""
    may_be_hidden: bool = False
    """Whether the application can have topics that the login may not see."""


def choose_topics(source: LogSource, choice: TopicChoice) -> ChosenTopics:
    counts, layout = source.topics(), _layout(source, choice)
    stores = {store.changelog.known: store for store in layout.stores} if layout else {}
    names, disputed = [checked_name(name, "topic") for name in choice.topics], dict[str, str]()
    if not names:
        names, disputed = _application_topics(source, layout, counts)
    require_not_hidden(source, names, counts)
    if missing := [name for name in names if name not in counts]:
        raise AbsentError(f"There is no topic {missing[0]} in {source.name}.", suggestion(missing[0], counts))
    if beyond := [number for number in choice.partitions if all(number >= counts[name] for name in names)]:
        raise NotFoundError(f"There is no partition {beyond[0]} in {listed(sorted(set(names)), 3)}.")
    if elsewhere := [n for n in choice.partitions if not any(source.holds(TopicPartition(name, n)) for name in names)]:
        raise NotFoundError(
            f"Partition {elsewhere[0]} of {listed(sorted(set(names)), 3)} is not in {source.name}.",
            "Add the log directory of a broker that holds the partition, with --from-log-dir.",
        )
    topics = []
    for name in sorted(set(names)):
        numbers = [number for number in range(counts[name]) if not choice.partitions or number in choice.partitions]
        held = [TopicPartition(name, number) for number in numbers if source.holds(TopicPartition(name, number))]
        topics.append(ChosenTopic(name, tuple(held), stores.get(name)))
    may_be_hidden = not choice.topics and layout is not None and may_hide_prefix(source, layout.application_id)
    warnings = _warnings(source, disputed, may_be_hidden)
    return ChosenTopics(tuple(topics), layout, tuple(warnings), disputed, may_be_hidden)


def _warnings(source: LogSource, disputed: Mapping[str, str], may_be_hidden: bool) -> Iterator[str]:
    if not source.lists_everything:
        yield "A log directory has only one broker's partitions. Partitions on other brokers are not counted."
    if disputed:
        yield (
            f"Left out {listed(sorted(disputed), 3)}: by name, such a topic may belong to the application "
            f"{listed(sorted(set(disputed.values())), 3)}. To read the topic anyway, name it with --topic."
        )
    if may_be_hidden:
        yield (
            "The login may not describe every topic that is named after the application, so ACLs may hide some "
            "topics. Hidden ones are not counted."
        )


def _layout(source: LogSource, choice: TopicChoice) -> Layout | None:
    if choice.application_id is None and choice.clues == Clues() and choice.state_dir is None:
        if not choice.topics:
            raise UsageError("No topic was chosen.", "Pass --topic, or --application-id for an application's topics.")
        return None
    evidence = read_clues(choice.application_id, choice.clues, choice.scratch_dir, choice.state_dir)
    if choice.state_dir and not evidence.tasks:
        evidence.tasks = read_tasks(choice.state_dir / evidence.application_id, choice.scratch_dir)
    return discover_layout(evidence, source, must_exist=False)


def _application_topics(
    source: LogSource, layout: Layout | None, counts: Collection[str]
) -> tuple[list[str], dict[str, str]]:
    """Returns the application's topics, and the disputed topics, each with the group that may own it instead.

    The application's are its internal topics, orphans too, and the other topics that its stores are restored from.
    Only Streams itself reads an internal topic, so a commit shows whose the topic is.
    """
    own_id, stores = (layout.application_id, layout.stores) if layout else ("", ())
    internal = [topic for topic in counts if internal_name(topic, own_id)]
    groups = source.group_ids() if internal else ()
    other_owners = {topic: other for topic in internal if (other := longer_owner(topic, own_id, groups))}
    read = {
        group: {topic for topic, _ in source.commits(group)}
        for group in {own_id, *other_owners.values()}
        if other_owners
    }
    names = [topic for topic in internal if topic not in other_owners or topic in read[own_id]]
    names += [topic for store in stores if (topic := store.changelog.known) and topic in counts]
    if not names:
        require_prefix_not_hidden(source, own_id)
        raise AbsentError(f"There is no topic of application {own_id} in {source.name}.", suggestion(own_id, groups))
    return names, {topic: other for topic, other in other_owners.items() if topic not in {*names, *read[other]}}
