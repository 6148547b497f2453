"""Searches every place in the scope of an erasure check."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

from streamctl.errors import UndecidedError
from streamctl.model.topics import LogSource, Span, TopicPartition
from streamctl.operations.erasure.changelog_keys import ChangelogKeyDecoder
from streamctl.operations.erasure.in_logs import PartitionSearch
from streamctl.operations.erasure.in_state import FileSearch, StoreSearch
from streamctl.operations.erasure.matching import Findings
from streamctl.operations.erasure.scope import ErasureScope
from streamctl.operations.erasure.search_keys import SearchKeys
from streamctl.workers.pool import Job

Run: TypeAlias = Callable[[Sequence[Job[Findings]]], list[Findings]]
"""Returns the results in the order of the jobs."""

_MOST_ROUNDS = 5


def search_everywhere(
    source: LogSource, scope: ErasureScope, sought: SearchKeys, run: Run, *, in_values: bool
) -> list[Findings]:
    """Streams purges a record once it has processed it, and may then have written its key to any of the topics.

    So if a purge overtakes the search, the search goes on into what has been written since it began.
    """
    in_logs = list(_partition_searches(source, scope, sought, in_values, {}))
    in_state = [
        FileSearch(content, place, sought)
        if isinstance(content, Path)
        else StoreSearch(content, place, sought, in_values)
        for place, content in scope.holdings
    ]
    found = run([*in_logs, *in_state])
    latest = found[: len(in_logs)]
    for _ in range(_MOST_ROUNDS - 1):
        if not any(each.searched.skipped for each in latest):
            break
        reached = {job.span.partition: job.span.stop for job in in_logs}
        latest = run(in_logs := list(_partition_searches(source, scope, sought, in_values, reached)))
        for earlier, later in zip(found, latest, strict=False):
            earlier.extend(later)
    for earlier, later in zip(found, latest, strict=False):
        if later.searched.skipped:
            message = f"Records of {later.place} are deleted faster than they can be searched."
            earlier.doubt(UndecidedError(message, "Run the command again with more --jobs, or stop the application."))
    return found


def _partition_searches(
    source: LogSource, scope: ErasureScope, sought: SearchKeys, in_values: bool, reached: Mapping[TopicPartition, int]
) -> Iterator[PartitionSearch]:
    topics = [*scope.topics, *scope.disputed]
    bounds = source.bounds([partition for topic in topics for partition in topic.partitions])
    for topic in topics:
        frames, store = ChangelogKeyDecoder.of_topic(topic.name, topic.store), topic.store.name if topic.store else None
        for partition in topic.partitions:
            start, _, end = bounds[partition]
            span = Span(partition, min(max(start, reached.get(partition, 0)), end), end)
            yield PartitionSearch(span, store, frames, sought, in_values)
