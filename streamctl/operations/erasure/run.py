"""Answers whether keys are gone. A key is called gone only if nothing stands against that."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import TypeAlias

from streamctl.errors import RunningError, UndecidedError
from streamctl.fold.context import DEFAULT_MEMORY, JobContext
from streamctl.model.progress import OnProgress, ignore_progress
from streamctl.model.topics import LogSource, Span, TopicPartition
from streamctl.operations.erasure.changelog_keys import ChangelogKeyDecoder
from streamctl.operations.erasure.in_logs import PartitionSearch
from streamctl.operations.erasure.in_state import FileSearch, StoreSearch
from streamctl.operations.erasure.key_format import KeyFormatCheck, misfits
from streamctl.operations.erasure.matching import Findings
from streamctl.operations.erasure.schema_keys import SchemaKeys
from streamctl.operations.erasure.scope import ErasureScope, find_scope
from streamctl.operations.erasure.search_keys import SearchKeys, quoted
from streamctl.operations.erasure.values import (
    Area,
    Doubt,
    ErasureRequest,
    ErasureResult,
    KeyOccurrence,
    KeyVerdict,
    OccurrenceKind,
)
from streamctl.serdes.choice import Serdes
from streamctl.serdes.framed import SchemaSerde
from streamctl.state.files import scratch_directory
from streamctl.state.lock import lock_holder
from streamctl.workers.pool import Job, run_jobs

Run: TypeAlias = Callable[[Sequence[Job[Findings]]], list[Findings]]
"""Returns the results in the order of the jobs."""

_MOST_ROUNDS = 5


def check_erasure(
    source: LogSource,
    request: ErasureRequest,
    *,
    jobs: int = 1,
    memory: int = DEFAULT_MEMORY,
    on_progress: OnProgress = ignore_progress,
) -> ErasureResult:
    serde = Serdes().named(request.key_format) if isinstance(request.key_format, str) else request.key_format
    keys = serde if isinstance(serde, SchemaSerde) else SearchKeys.parse(request.keys, serde.name)
    scope = find_scope(source, request)
    running = _running(scope.application_dir)

    def run(work: Sequence[Job[Findings]]) -> list[Findings]:
        with (
            scratch_directory(request.scratch_dir) as scratch,
            closing(run_jobs(work, JobContext(source, scratch, memory), jobs, on_progress)) as ended,
        ):
            return [findings for _, findings in sorted(ended, key=lambda each: each[0])]

    def search(sought: SearchKeys) -> list[Findings]:
        disputed = {topic.name for topic in scope.disputed}
        found = _search_everywhere(source, scope, sought, run, in_values=request.in_values)
        return [_as_doubts(each) if each.place.name in disputed else each for each in found]

    if isinstance(keys, SearchKeys):
        found = search(sought := keys)
        doubts = list(misfits(_fits(found), sought))
    else:
        typed = SchemaKeys(request.keys, keys, [topic.name for topic in scope.topics])
        found = search(sought := typed.sought())
        while typed.learn(_fits(found)):
            found = search(sought := typed.sought())
        doubts = list(typed.doubts(_fits(found)))
    doubts += [*_doubts(found), *scope.doubts]
    doubts += running or _running(scope.application_dir)
    traces = _traces(found, sought)
    similar = {key: each for findings in reversed(found) for key, each in findings.similar.items()}
    return ErasureResult(
        sought.key_format,
        _verdicts(traces, doubts),
        tuple(trace for of_key in traces.values() for trace in of_key),
        tuple(doubts),
        tuple(similar[key] for key in sought.keys if key in similar),
        tuple(each.searched for each in found),
        tuple(scope.unseen),
    )


def _as_doubts(disputed: Findings) -> Findings:
    """A topic that may be another application's neither shows that a key remains, nor lets it pass for gone."""
    topic, findings = disputed.place.name, Findings(disputed.searched)
    for key, _ in disputed.tallies:
        findings.doubt(
            UndecidedError(
                f"Topic {topic} has the key {quoted(key)}. By its name, it may be this application's or another's.",
                f"Pass the application's --topology. If the topic is this application's, --topic {topic} also does.",
            ),
            key,
        )
    return findings


def _running(application_dir: Path | None) -> list[Doubt]:
    if application_dir is None or (holder := lock_holder(application_dir)) is None:
        return []
    message = f"{application_dir} is in use by {holder}, and rows that it has not flushed cannot be seen."
    return [Doubt(RunningError(message, "Stop the instance and try again."))]


def _fits(found: Sequence[Findings]) -> dict[str, KeyFormatCheck]:
    fits: dict[str, KeyFormatCheck] = defaultdict(KeyFormatCheck)
    for each in found:
        area, name, _, store = each.place
        fits[name if area is Area.TOPIC else f"store {store or name}"].merge(each.fit)
    return fits


def _doubts(found: Sequence[Findings]) -> list[Doubt]:
    """One is enough for each key, and for each topic or store."""
    first: dict[object, Doubt] = {}
    for each in found:
        for key, doubt in each.doubts.items():
            first.setdefault(key or (each.place.area, each.place.store or each.place.name, doubt.error.code), doubt)
    return list(first.values())


def _traces(found: Sequence[Findings], sought: SearchKeys) -> dict[bytes, list[KeyOccurrence]]:
    traces: dict[bytes, list[KeyOccurrence]] = {key: [] for key in sought.keys}
    for each in found:
        for (key, sort), tally in sorted(each.tallies.items(), key=lambda item: list(OccurrenceKind).index(item[0][1])):
            traces[key].append(KeyOccurrence(key, each.place, sort, tally))
    return traces


def _verdicts(traces: dict[bytes, list[KeyOccurrence]], doubts: Sequence[Doubt]) -> dict[bytes, KeyVerdict]:
    everything = any(doubt.keys is None for doubt in doubts)
    doubted = {key for doubt in doubts for key in doubt.keys or ()}
    return {
        key: _remains(of_key) if of_key else KeyVerdict.UNDECIDED if everything or key in doubted else KeyVerdict.GONE
        for key, of_key in traces.items()
    }


def _remains(traces: Sequence[KeyOccurrence]) -> KeyVerdict:
    """A row whose changelog has since deleted it is only a copy that lags."""
    deleted_in = {each.place.store for each in traces if each.sort is OccurrenceKind.TOMBSTONE}
    rows_in = {each.place.store for each in traces if each.sort is OccurrenceKind.ROW and each.place.area is Area.STORE}
    sorts = {each.sort for each in traces}
    if OccurrenceKind.LIVE in sorts or rows_in - deleted_in:
        return KeyVerdict.LIVE
    return KeyVerdict.TOMBSTONE_REMAINS if sorts == {OccurrenceKind.TOMBSTONE} else KeyVerdict.VALUES_REMAIN


def _search_everywhere(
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
