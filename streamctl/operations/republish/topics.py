"""The topics that a republish creates, and the settings that would lose the rows again."""

import shlex
from collections.abc import Mapping, Sequence

from streamctl.errors import UndecidedError
from streamctl.formats.base import StoreFormat
from streamctl.model.layout import Layout, StoreLayout
from streamctl.model.retention import FOREVER
from streamctl.model.topics import NewTopic, TopicInfo
from streamctl.model.units import MILLISECONDS, show_duration
from streamctl.operations.repair.draft import Draft
from streamctl.operations.repair.local import log_of
from streamctl.operations.repair.topics import changelog_settings
from streamctl.stores.local import LocalStore

_DAY = MILLISECONDS["d"]


def keeps_duplicates(copies: Sequence[LocalStore], store_format: StoreFormat) -> bool:
    rows = (row for copy in copies for row, _ in copy.samples if store_format.shape == "window")
    return any(entry.details["sequence"] for row in rows for entry in store_format.row_entries(row))


def new_topic(draft: Draft, layout: Layout, copies: Sequence[LocalStore], replicas: int | None) -> NewTopic:
    """For the store of these copies, whose kind is known."""
    store, store_format = copies[0].layout, copies[0].store_format
    assert store_format
    if store_format.expires and not store.retention.known:
        draft.warnings.append(
            f"The retention of store {store.name} is not known, so its new changelog keeps every record. To get "
            "Streams' own settings, give the store's `retention` in a --layout file, or change the topic afterwards."
        )
    period = store.retention.known.period if store.retention.known else None
    settings = changelog_settings(store_format, period, keeps_duplicates=keeps_duplicates(copies, store_format))
    return NewTopic(log_of(copies[0]).topic, _task_count(draft, layout, store, copies), replicas, settings)


def _task_count(draft: Draft, layout: Layout, store: StoreLayout, copies: Sequence[LocalStore]) -> int:
    """A changelog has a partition for each task of its sub-topology. The disks at hand may have only some of them."""
    counts, least = draft.cluster.topics(), max(each.task.id.partition for each in copies) + 1
    neighbours = [each for each in layout.stores if each.subtopology.known == store.subtopology.known]
    own = [each for each in neighbours if (each.changelog.value or "").startswith(f"{draft.application_id}-")]
    found = {each.partitions.known for each in own if each.partitions.known} or _counts_of_inputs(draft, copies, counts)
    if len(found) != 1 or min(found) < least:
        raise UndecidedError(
            f"It is not known how many partitions the changelog of store {store.name} had.",
            "Give the store's `partitions` in a --layout file: as many as the largest input of its sub-topology has.",
        )
    return min(found)


def _counts_of_inputs(draft: Draft, copies: Sequence[LocalStore], counts: Mapping[str, int]) -> set[int]:
    """Of the inputs that the task's stores have noted, or else of all that the group reads."""
    noted = {each.topic for copy in copies for store in copy.task.stores.values() for each in store.position}
    committed = {each.topic for each in draft.commits}
    everywhere = {counts[topic] for topic in committed if topic in counts}
    here = {counts[topic] for topic in noted if topic in counts}
    # An input that has never reached a store is not noted, and could be the largest.
    return here if here and here == {max(here | everywhere)} else everywhere


def require_lasting_rows(
    store: StoreLayout, store_format: StoreFormat, topic: str, info: TopicInfo, servers: str
) -> None:
    """Raises if the topic's retention would delete the rows again."""
    retention, is_capped = info.retention or 0, info.retention_bytes not in (None, FOREVER)
    period = store.retention.known.period if store.retention.known else None
    has_windows = store_format.segmented and store_format.expires
    if not info.deletes or not (is_capped or retention < ((period or _DAY) if has_windows else FOREVER)):
        return
    right = (
        f"retention.ms={period + _DAY if period else -1},retention.bytes=-1"
        if has_windows
        else "cleanup.policy=compact"
    )
    command = shlex.join(
        ["kafka-configs", "--bootstrap-server", servers, "--alter", "--topic", topic, "--add-config", right]
    )
    limit = "by retention.bytes" if is_capped else f"after {show_duration(retention)}"
    raise UndecidedError(
        f"Topic {topic} deletes records {limit}, so it would lose the rows of store {store.name} again.",
        f"Correct the topic's settings, and then run `streamctl republish` again: {command}",
    )
