"""How many records Streams will replay. Offsets overstate that, by transaction markers and compacted records."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from streamctl.formats.kinds import FORMATS
from streamctl.model.topics import Span
from streamctl.model.units import counted
from streamctl.operations.doctor.context import ClusterFacts, DoctorContext
from streamctl.operations.doctor.findings import Check, Effect, Finding
from streamctl.operations.doctor.saved_offsets import RestorePosition

_ALWAYS_COUNTED = 1_000
"""A span of up to this many offsets is read even beyond the budget, to tell resuming from replaying."""


class Count(NamedTuple):
    records: int
    is_exact: bool
    """If not, `records` is the most that it can be."""


class ReplayCounter:
    """Reads up to `budget` records in all, and from there on counts offsets."""

    def __init__(self, context: DoctorContext, facts: ClusterFacts, budget: int) -> None:
        self._context, self._facts, self._budget = context, facts, budget
        self._spans: list[Span] = []

    def count(self, positions: Iterable[RestorePosition], *, from_start: bool) -> Count:
        counts = [self._count(each, from_start) for each in positions if each.partition in self._facts.bounds]
        return Count(sum(each.records for each in counts), all(each.is_exact for each in counts))

    def size(self) -> int:
        """About how many bytes of log all that was counted takes."""
        sizes = self._facts.cluster.sizes([span.partition for span in self._spans]) if self._spans else {}
        return sum(self._facts.bounds[each.partition].share(each, sizes.get(each.partition, 0)) for each in self._spans)

    def _count(self, position: RestorePosition, from_start: bool) -> Count:
        if position.is_current and not from_start:
            return Count(0, True)
        start, stable, end = self._facts.bounds[position.partition]
        from_start = from_start or position.offset is None
        first, stop = start if from_start else max(position.offset or 0, start), self._stop(position, end)
        if first >= stop:
            return Count(0, True)
        self._spans.append(Span(position.partition, first, stop))
        records, reached = self._read(Span(position.partition, first, max(min(stable, stop), first)))
        return Count(records + stop - reached, reached == stop and not (from_start and self._skips_expired(position)))

    def _read(self, span: Span) -> tuple[int, int]:
        """The records that were counted, and the offset up to which."""
        records, reached = 0, span.start
        if self._budget > 0 or span.length <= _ALWAYS_COUNTED:
            for chunk in self._facts.cluster.read(span, headers=False):
                records, reached = records + len(chunk.records), chunk.position
                if records >= self._budget and span.stop - reached > _ALWAYS_COUNTED:
                    break
        self._budget -= records
        return records, reached

    def _stop(self, position: RestorePosition, end: int) -> int:
        """A source topic is replayed only as far as the application has committed."""
        store = position.layout
        if store and (store.is_global or self._context.is_own_changelog(store)):
            return end
        return min(end, self._facts.commits.get(position.partition, 0 if store else end))

    def _skips_expired(self, position: RestorePosition) -> bool:
        """From 4.4 a window or session store with no offset may start later than the log does."""
        store_format = FORMATS.get(position.layout.kind.value or "") if position.layout else None
        has_windows = store_format is not None and store_format.segmented and store_format.expires
        return has_windows and self._context.runtime.version.is_from(4, 4)


def check_replay(of_tasks: Sequence[tuple[int | None, bool]], limit: int, context: DoctorContext) -> Iterator[Finding]:
    counts = [Count(records, is_exact) for records, is_exact in of_tasks if records is not None]
    cause = ""
    if context.facts and not any(task.layouts for task in context.tasks if not task.id.is_global):
        logs = {store.changelog.value or "" for store in context.layout.stores if not store.is_global}
        counts += [Count(each.end - each.start, is_exact=False) for each in context.facts.bounds_of(logs).values()]
        cause = " The state directory holds no task, so every changelog counts: the instance may be given all tasks."
    if (total := sum(each.records for each in counts)) > limit:
        about = "" if all(each.is_exact for each in counts) else "up to "
        reason = (
            f"The next start replays {about}{counted(total, 'record')}, which is more than --max-replay "
            f"{limit:,}.{cause}"
        )
        yield Finding(Check.MAX_REPLAY, Effect.SLOW, reason, context.fixes.restore())
