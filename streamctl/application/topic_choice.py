"""The topics that a command is to read: those that were named, and all of an application's."""

from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from streamctl.application.discovery import discover_layout
from streamctl.application.evidence import Clues, read_clues, survey_application
from streamctl.application.internal_topics import internal_name, longer_claimant
from streamctl.application.visibility import require_not_hidden, require_prefix_not_hidden
from streamctl.errors import AbsentError, NotFoundError, UsageError
from streamctl.model.layout import Layout, StoreLayout
from streamctl.model.names import checked_name, suggestion
from streamctl.model.topics import LogSource, TopicPartition


@dataclass(frozen=True, kw_only=True)
class TopicChoice:
    """With `topics`, the application only tells what their records mean. Without, all of its topics are read."""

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


def choose_topics(source: LogSource, choice: TopicChoice) -> ChosenTopics:
    counts, layout = source.topics(), _layout(source, choice)
    stores = {store.changelog.known: store for store in layout.stores} if layout else {}
    names = [checked_name(name, "topic") for name in choice.topics] or _owned(source, layout, counts)
    require_not_hidden(source, names, counts)
    if lacking := [name for name in names if name not in counts]:
        raise AbsentError(f"There is no topic {lacking[0]} in {source.name}.", suggestion(lacking[0], counts))
    if beyond := [number for number in choice.partitions if all(number >= counts[name] for name in names)]:
        raise NotFoundError(f"None of the topics has a partition {beyond[0]}.")
    topics, warnings = [], []
    for name in sorted(set(names)):
        numbers = [number for number in range(counts[name]) if not choice.partitions or number in choice.partitions]
        held = [TopicPartition(name, number) for number in numbers if source.holds(TopicPartition(name, number))]
        topics.append(ChosenTopic(name, tuple(held), stores.get(name)))
    if not source.lists_everything:
        warnings.append("A log directory has only one broker's partitions. Any others are not counted.")
    return ChosenTopics(tuple(topics), layout, tuple(warnings))


def _layout(source: LogSource, choice: TopicChoice) -> Layout | None:
    if choice.application_id is None and choice.clues == Clues() and choice.state_dir is None:
        if not choice.topics:
            raise UsageError("This needs --topic or --application-id.")
        return None
    evidence = read_clues(choice.application_id, choice.clues, choice.scratch_dir, choice.state_dir)
    if choice.state_dir and not evidence.tasks:
        evidence.tasks = survey_application(choice.state_dir / evidence.application_id, choice.scratch_dir)
    return discover_layout(evidence, source, must_exist=False)


def _owned(source: LogSource, layout: Layout | None, counts: Collection[str]) -> list[str]:
    """Its internal topics, orphans too, and the other topics that its stores are restored from."""
    own_id, stores = (layout.application_id, layout.stores) if layout else ("", ())
    internal = [topic for topic in counts if internal_name(topic, own_id)]
    groups = source.group_ids() if internal else ()
    names = [topic for topic in internal if not longer_claimant(topic, own_id, groups)]
    names += [topic for store in stores if (topic := store.changelog.known) and topic in counts]
    if not names:
        require_prefix_not_hidden(source, own_id)
        raise AbsentError(f"There is no topic of application {own_id} in {source.name}.", suggestion(own_id, groups))
    return names
