"""Runs an erasure check: searches every topic and store in scope, again where one search is not enough."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import TypeAlias

from streamctl.errors import RunningError, UndecidedError
from streamctl.fold.context import DEFAULT_MEMORY, JobContext
from streamctl.log.directory import LogDirectories
from streamctl.model.progress import OnProgress, ignore_progress
from streamctl.model.topics import LogSource, Span, TopicPartition
from streamctl.operations.erasure.changelog_keys import ChangelogKeyDecoder
from streamctl.operations.erasure.findings import (
    Findings,
    distinct_doubts,
    format_checks,
    occurrences_by_key,
    verdicts_of,
)
from streamctl.operations.erasure.in_logs import PartitionSearch
from streamctl.operations.erasure.in_snapshots import SnapshotSearch
from streamctl.operations.erasure.in_state import FileSearch, StoreSearch
from streamctl.operations.erasure.key_format import KeyFormatCheck, format_doubts, guessed_formats, sampled_aliases
from streamctl.operations.erasure.schema_keys import SchemaKeys
from streamctl.operations.erasure.scope import ErasureScope, find_scope
from streamctl.operations.erasure.search_keys import SearchKeys, quoted
from streamctl.operations.erasure.values import Area, Doubt, ErasureRequest, ErasureResult
from streamctl.serdes.choice import Serdes
from streamctl.serdes.framed import AutoSerde, SchemaSerde
from streamctl.state.files import scratch_directory
from streamctl.state.lock import lock_holder
from streamctl.workers.pool import Job, run_jobs

_RunJobs: TypeAlias = Callable[[Sequence[Job[Findings]]], list[Findings]]
"""Returns the results in the order of the jobs."""

_MOST_ROUNDS = 5


def check_erasure(
    source: LogSource | None,
    request: ErasureRequest,
    *,
    jobs: int = 1,
    memory: int = DEFAULT_MEMORY,
    on_progress: OnProgress = ignore_progress,
) -> ErasureResult:
    """Searches for the keys. A key is called gone only if it was not found and nothing casts doubt on the search.

    The source may be None if the request has a repository of snapshots.
    """
    serde = Serdes().named(request.key_format) if isinstance(request.key_format, str) else request.key_format
    keys = serde if isinstance(serde, SchemaSerde) else SearchKeys.parse(request.keys, serde.name)
    scope = find_scope(source, request)
    running, logs = _doubt_if_running(scope.application_dir), source or LogDirectories(())

    def run(work: Sequence[Job[Findings]]) -> list[Findings]:
        with (
            scratch_directory(request.scratch_dir) as scratch,
            closing(run_jobs(work, JobContext(logs, scratch, memory), jobs, on_progress)) as ended,
        ):
            return [findings for _, findings in sorted(ended, key=lambda each: each[0])]

    def search(search_keys: SearchKeys) -> list[Findings]:
        disputed = {(Area.TOPIC, topic.name) for topic in scope.disputed}
        found = _search_everywhere(logs, scope, search_keys, run, in_values=request.in_values)
        return [_as_doubts(each) if (each.place.area, each.place.name) in disputed else each for each in found]

    if isinstance(keys, SearchKeys):
        found = search(search_keys := keys)
        if (wider := keys.with_aliases(sampled_aliases(format_checks(found), keys))) != keys:
            found = search(search_keys := wider)
        doubts = list(format_doubts(format_checks(found), search_keys))
        if doubts and isinstance(serde, AutoSerde):
            keys = _schema_format(serde, format_checks(found).values()) or keys
    if isinstance(keys, SchemaSerde):
        topics = [*(topic.name for topic in scope.topics), *(each.topic for each in scope.saved_files)]
        schema_keys = SchemaKeys(request.keys, keys, list(dict.fromkeys(topics)))
        found = search(search_keys := schema_keys.search_keys())
        while schema_keys.add_sampled_schemas(format_checks(found)):
            found = search(search_keys := schema_keys.search_keys())
        doubts = list(schema_keys.doubts(format_checks(found)))
    doubts += [*distinct_doubts(found), *scope.doubts]
    doubts += running or _doubt_if_running(scope.application_dir)
    occurrences = occurrences_by_key(found, search_keys)
    similar = {key: each for findings in reversed(found) for key, each in findings.similar.items()}
    return ErasureResult(
        search_keys.key_format,
        verdicts_of(occurrences, doubts),
        tuple(occurrence for of_key in occurrences.values() for occurrence in of_key),
        tuple(doubts),
        tuple(similar[key] for key in search_keys.keys if key in similar),
        tuple(each.searched for each in found),
        tuple(scope.not_searched),
        guessed_formats(format_checks(found), search_keys),
    )


def _schema_format(serde: AutoSerde, checks: Collection[KeyFormatCheck]) -> SchemaSerde | None:
    """The format in which the registry decodes the stored keys, and so in which they are printed."""
    if any(check.outlines for check in checks):
        return None
    return serde.of_most([(decodings[0], None) for check in checks for decodings in check.unfit if decodings])


def _as_doubts(disputed: Findings) -> Findings:
    """A topic that may be another application's neither shows that a key remains, nor lets it pass for gone."""
    topic, findings = disputed.place.name, Findings(disputed.searched)
    for key, _ in disputed.counts:
        findings.add_doubt(
            UndecidedError(
                f"Topic {topic} has the key {quoted(key)}, but the topic's name does not tell whether it belongs to "
                "this application or to one with a longer id.",
                "Run the command again with --topology FILE. If you know that the topic is this application's, add "
                f"--topic {topic} instead.",
            ),
            key,
        )
    return findings


def _doubt_if_running(application_dir: Path | None) -> list[Doubt]:
    if application_dir is None or (holder := lock_holder(application_dir)) is None:
        return []
    message = (
        f"{application_dir} is in use by {holder}. Rows that the instance has not flushed to disk cannot be searched."
    )
    return [Doubt(RunningError(message, "Stop the instance and run the command again."))]


def _search_everywhere(
    source: LogSource, scope: ErasureScope, search_keys: SearchKeys, run: _RunJobs, *, in_values: bool
) -> list[Findings]:
    """Streams purges a repartition record after processing it, and may have written its key to any topic.

    So if a purge overtakes the search, the search goes on into what has been written since it began.
    """
    in_logs = list(_partition_searches(source, scope, search_keys, in_values, {}))
    in_state = [
        FileSearch(content, place, search_keys)
        if isinstance(content, Path)
        else StoreSearch(content, place, search_keys, in_values)
        for place, content in scope.state_locations
    ]
    in_snapshots = [SnapshotSearch(each, search_keys, in_values) for each in scope.saved_files]
    found = run([*in_logs, *in_state, *in_snapshots])
    latest = found[: len(in_logs)]
    for _ in range(_MOST_ROUNDS - 1):
        if not any(each.searched.skipped for each in latest):
            break
        reached = {job.span.partition: job.span.stop for job in in_logs}
        latest = run(in_logs := list(_partition_searches(source, scope, search_keys, in_values, reached)))
        for earlier, later in zip(found, latest, strict=False):
            earlier.extend(later)
    for earlier, later in zip(found, latest, strict=False):
        if later.searched.skipped:
            message = f"Records of {later.place} are deleted faster than they can be searched."
            earlier.add_doubt(
                UndecidedError(message, "Run the command again with more --jobs, or stop the application.")
            )
    return found


def _partition_searches(
    source: LogSource,
    scope: ErasureScope,
    search_keys: SearchKeys,
    in_values: bool,
    reached: Mapping[TopicPartition, int],
) -> Iterator[PartitionSearch]:
    topics = [*scope.topics, *scope.disputed]
    bounds = source.bounds([partition for topic in topics for partition in topic.partitions])
    for topic in topics:
        decoder = ChangelogKeyDecoder.of_topic(topic.name, topic.store)
        store = topic.store.name if topic.store else None
        for partition in topic.partitions:
            start, stable, end = bounds[partition]
            span = Span(partition, min(max(start, reached.get(partition, 0)), end), end)
            yield PartitionSearch(span, store, decoder, search_keys, in_values, is_stable=stable == end)
