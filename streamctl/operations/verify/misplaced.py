"""Finds keys that lie in a task that no longer gets their records. Every key is hashed only if a sample shows some."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from streamctl.application.placement.examiner import PlacementExaminer, record_keys
from streamctl.application.placement.values import (
    KeySample,
    PlacedKey,
    Placement,
    PlacementResult,
    Routing,
    explain_placement,
)
from streamctl.fold.context import JobContext
from streamctl.formats.kinds import FORMATS
from streamctl.model.layout import StoreLayout
from streamctl.model.task import TaskId
from streamctl.operations.verify.job import ComparisonResult
from streamctl.operations.verify.merge import open_store
from streamctl.operations.verify.values import MisplacedKey, StoreCheck, StoreVerdict
from streamctl.state.directory import DatabaseDir
from streamctl.stores.local import LocalStore

_KEYS_AS_EVIDENCE = 200
"""How many misplaced keys of each task are kept, to settle an undecided placement."""


class Compared(NamedTuple):
    """A store in one task, all of whose rows have been read."""

    store: LocalStore
    check: StoreCheck
    comparison: ComparisonResult


@dataclass
class MisplacedRows:
    rows: int = 0
    other_rows: int = 0
    keys: set[bytes] = field(default_factory=set)


@dataclass(frozen=True)
class MisplacedKeysJob:
    """Hashes every key of one store in one task."""

    kind: str
    databases: tuple[DatabaseDir, ...]
    partition: int
    routing: Routing
    count: int
    most_keys: int
    length: int
    """In rows."""

    def run(self, job_context: JobContext, report: Callable[[int], None]) -> MisplacedRows:
        store_format, misplaced = FORMATS[self.kind], MisplacedRows()
        with open_store(store_format, self.databases, job_context) as store:
            for _, _, rows in store.align(()):
                keys = list(record_keys(store_format, (key for key, _ in rows)))
                found = [key for key in keys if self.routing.partition(key, self.count) != self.partition]
                misplaced.rows += len(found)
                misplaced.other_rows += len(keys) - len(found)
                misplaced.keys.update(list(dict.fromkeys(found))[: self.most_keys - len(misplaced.keys)])
        report(self.length)
        return misplaced


class _Sampled(NamedTuple):
    """One store. Its other tasks, here or elsewhere, add their evidence to that of the compared ones."""

    layout: StoreLayout
    compared: Mapping[int, Compared]
    """By partition."""
    result: PlacementResult
    sample: KeySample


def check_placement(
    stores: Iterable[Sequence[Compared]],
    examiner: PlacementExaminer,
    run: Callable[[Sequence[MisplacedKeysJob]], list[MisplacedRows]],
    examples: int,
) -> tuple[list[StoreCheck], list[MisplacedKey]]:
    sampled = [_sample(compared, examiner) for compared in stores]
    jobs = [_jobs(each, max(examples, _KEYS_AS_EVIDENCE)) for each in sampled]
    ended = iter(run([job for of_store in jobs for job in of_store]))
    checks: list[StoreCheck] = []
    keys: list[MisplacedKey] = []
    for (layout, compared, result, sample), of_store in zip(sampled, jobs, strict=True):
        misplaced = {job.partition: next(ended) for job in of_store}
        final = result
        if misplaced and result.placement is Placement.UNDECIDED:
            final = examiner.decide(layout, _with_misplaced(sample, misplaced))
        checks += [_with_placement(each, final, misplaced.get(partition)) for partition, each in compared.items()]
        keys += _examples(checks[-1], final, misplaced, examples)
    return checks, keys


def _sample(tasks: Sequence[Compared], examiner: PlacementExaminer) -> _Sampled:
    layout, compared = tasks[0].store.layout, {each.check.task.partition: each for each in tasks}
    sample = examiner.sample_state(layout, {at: each.comparison.oldest_segment for at, each in compared.items()})
    for partition, (_, check, comparison) in compared.items():
        sample.add(partition, record_keys(FORMATS[check.kind or ""], comparison.sampler.keys))
    on_disk = examiner.partitions_on_disk(layout)
    return _Sampled(layout, compared, *examiner.decide_with_changelog(layout, sample, without=on_disk))


def _jobs(sampled: _Sampled, most_keys: int) -> list[MisplacedKeysJob]:
    routing, count = sampled.result.routing, sampled.result.count
    return [
        MisplacedKeysJob(
            each.check.kind or "", _unexpired(each), partition, routing, count, most_keys, each.comparison.rows
        )
        for partition, each in sampled.compared.items()
        if routing
    ]


def _with_misplaced(sample: KeySample, misplaced: Mapping[int, MisplacedRows]) -> KeySample:
    wider = KeySample(
        set(sample.keys), Counter({partition: found.other_rows for partition, found in misplaced.items()})
    )
    for partition, found in misplaced.items():
        wider.add(partition, found.keys)
    return wider


def _examples(
    check: StoreCheck, result: PlacementResult, misplaced: Mapping[int, MisplacedRows], most: int
) -> list[MisplacedKey]:
    """Misplaced keys of the compared tasks, or else of other tasks: first those whose records now come here."""
    if result.placement is not Placement.MISPLACED or result.routing is None:
        return []
    here = [PlacedKey(at, key) for at, found in misplaced.items() for key in sorted(found.keys)[:most]]
    belongs_in = {each: result.routing.partition(each.key, result.count) for each in here or result.misplaced_keys}
    subtopology = check.task.subtopology
    return [
        MisplacedKey(TaskId(subtopology, each.partition), check.store, each.key, TaskId(subtopology, belongs_in[each]))
        for each in here or sorted(belongs_in, key=lambda each: belongs_in[each] not in misplaced)[:most]
    ]


def _unexpired(compared: Compared) -> tuple[DatabaseDir, ...]:
    databases, oldest = compared.store.directory.databases, compared.comparison.oldest_segment
    return tuple(each for each in databases if each.segment is None or each.segment >= oldest)


def _with_placement(compared: Compared, result: PlacementResult, misplaced: MisplacedRows | None) -> StoreCheck:
    """A task that has no misplaced key fails too: it gets the records of keys whose rows are in another."""
    check = replace(compared.check, placement=result.placement)
    if result.is_suspect:
        check = replace(check, notes=(*check.notes, explain_placement(compared.store.layout, result)))
    if result.placement is Placement.MISPLACED and misplaced:
        verdict = check.verdict if check.verdict is StoreVerdict.DIFFERS else StoreVerdict.MISPLACED
        check = replace(check, verdict=verdict, misplaced=misplaced.rows)
    return check
