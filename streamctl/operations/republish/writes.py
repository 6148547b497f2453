"""The write that gives a changelog partition its lost rows, and the copies that need the operator's permission."""

from collections.abc import Mapping, Sequence
from contextlib import closing

from streamctl.errors import UndecidedError
from streamctl.fold.context import JobContext
from streamctl.model.commit_metadata import CommitMetadata
from streamctl.model.names import listed
from streamctl.model.progress import OnProgress
from streamctl.model.topics import Bounds, Span, TopicInfo, TopicPartition
from streamctl.model.units import now
from streamctl.operations.repair.draft import Draft
from streamctl.operations.repair.local import is_out_of_range, log_of, next_offset
from streamctl.operations.repair.sources import LocalRows
from streamctl.operations.repair.values import Write, WriteMethod
from streamctl.operations.republish.copies import why_unclean
from streamctl.operations.republish.losses import CountLostJob, standing_of
from streamctl.operations.republish.topics import keeps_duplicates, require_lasting_rows
from streamctl.operations.republish.values import RepublishRequest
from streamctl.state.directory import size_of
from streamctl.stores.local import LocalStore
from streamctl.workers.pool import run_jobs
from streamctl.workers.resources import is_small_job


class WritePlanner:
    def __init__(
        self,
        draft: Draft,
        request: RepublishRequest,
        bounds: Mapping[TopicPartition, Bounds],
        topics: Mapping[str, TopicInfo],
    ) -> None:
        self._draft, self._request, self._bounds, self._topics = draft, request, bounds, topics
        self._unclean: list[str] = []
        self._outdated: list[str] = []
        self.current_copies: list[LocalStore] = []
        """Those that will hold just what their partitions hold."""

    def count_lost(
        self, copies: Sequence[LocalStore], context: JobContext, jobs: int, on_progress: OnProgress
    ) -> dict[LocalStore, int | None]:
        """The copies whose partitions need a write, with how many rows are lost. None stands for all."""
        filled = [each for each in copies if each.samples]
        if unsure := next((each.layout for each in filled if not each.layout.kind.settled), None):
            raise UndecidedError(
                f"The rows of store {unsure.name} fit several kinds of store: {listed(unsure.possible_kinds)}.",
                "Give the store's `kind` in a --layout file.",
            )
        compared = [each for each in filled if self._span(each).length]
        work = [self._count_job(each) for each in compared]
        is_small = is_small_job([sum(size_of(each.directory.path) for each in compared)])
        with closing(run_jobs(work, context, 1 if is_small else jobs, on_progress)) as ended:
            counted = {compared[index]: lost for index, lost in ended}
        lost: dict[LocalStore, int | None] = {each: counted.get(each) for each in filled if counted.get(each) != 0}
        # A copy that has no rows still needs an offset that is in the new log.
        emptied = [
            each for each in copies if each.layout.kind.settled and not (each.samples or self._span(each).length)
        ]
        renewed = {log_of(each).topic for each in lost} | self._topics.keys()
        lost |= {each: 0 for each in emptied if log_of(each).topic in renewed and self._is_adrift(each)}
        if adrift := sorted({str(each.task.path) for each in copies if each not in lost and self._is_adrift(each)}):
            self._draft.warnings.append(
                f"The changelogs lack no row of {listed(adrift, 3)}, but do not have the offsets that are saved there. "
                "Rebuild those tasks with `streamctl restore --allow-rebuild`, or clear them."
            )
        return {each: lost[each] for each in copies if each in lost}

    def writes(self, lost: Mapping[LocalStore, int | None]) -> list[Write]:
        writes = [self._write(copy, count) for copy, count in lost.items()]
        for problems, is_allowed, flag, risk in (
            (
                self._unclean,
                self._request.allow_unclean,
                "--allow-unclean",
                "lack the last writes, or have aborted ones",
            ),
            (self._outdated, self._request.allow_outdated, "--allow-outdated", "be older than the application's state"),
        ):
            if problems and not is_allowed:
                raise UndecidedError(
                    "\n".join([f"These copies have rows that their changelogs lack, but may {risk}:", *problems[:12]]),
                    "Pass the --state-dir of a better copy in their place, or leave them out with --task or --store. "
                    f"To republish them all the same, pass {flag}.",
                )
            self._draft.warnings += [f"The rows may {risk}: {each.strip()}." for each in problems]
        return writes

    def overwrites(self, write: Write) -> bool:
        bounds = self._bounds.get(write.partition)
        return bounds is not None and bounds.start < bounds.end

    def _write(self, copy: LocalStore, lost: int | None) -> Write:
        partition, store_format, cluster = log_of(copy), copy.store_format, self._draft.cluster
        assert store_format
        info = self._topics.get(partition.topic, TopicInfo())
        require_lasting_rows(copy.layout, store_format, partition.topic, info, cluster.servers)
        # Appended late, a version is dropped, a duplicate counts twice, and a buffered record is garbled.
        replaces = (
            store_format.has_versions or store_format.restore_alters_rows or keeps_duplicates([copy], store_format)
        )
        standing = standing_of(
            copy, self._bounds.get(partition), info, cluster, self._request.scratch_dir, replaces=replaces
        )
        replaces = replaces or (standing.is_other_log and standing.is_behind)
        for problems, problem in ((self._unclean, why_unclean(copy)), (self._outdated, standing.why_outdated)):
            problems += [f"  store {copy.name} in {copy.task.path} {problem}"] if problem else []
        if (bounds := self._bounds.get(partition)) and bounds.start - 1 == next_offset(copy):
            self._draft.warnings.append(
                f"Store {copy.name} in {copy.task.path} has not read offset {bounds.start - 1} of {partition}, "
                "which is deleted. Under exactly-once that was a transaction's marker. Otherwise one update or "
                "tombstone is lost."
            )
        if replaces or not standing.is_behind:
            self.current_copies.append(copy)
        return Write(
            *partition,
            WriteMethod.REPLACE if replaces else WriteMethod.FILL,
            self._rows(copy),
            copy.name,
            records=None if replaces else lost,
            size=size_of(copy.directory.path),
            outdates_disks=replaces or standing.is_other_log,
        )

    def _count_job(self, copy: LocalStore) -> CountLostJob:
        span, cluster = self._span(copy), self._draft.cluster
        bounds, info = self._bounds[span.partition], self._topics[span.partition.topic]
        standing = standing_of(copy, bounds, info, cluster, self._request.scratch_dir, replaces=False)
        return CountLostJob(self._rows(copy), copy.layout.retention.known, span, standing.is_other_log)

    def _is_adrift(self, copy: LocalStore) -> bool:
        return bool(next_offset(copy)) and (log_of(copy) not in self._bounds or is_out_of_range(copy, self._bounds))

    def _span(self, copy: LocalStore) -> Span:
        start, stable, _ = self._bounds.get(partition := log_of(copy), Bounds(0, 0, 0))
        return Span(partition, start, stable)

    def _rows(self, copy: LocalStore) -> LocalRows:
        assert copy.store_format
        return LocalRows(str(copy.directory.path), copy.store_format.kind, self._stream_time(copy.task.id.partition))

    def _stream_time(self, number: int) -> int:
        """For rows that have no timestamp: the clock would be too late, if the store ever becomes timestamped."""
        commits = self._draft.commits
        found = (CommitMetadata.parse(commits[each].metadata) for each in commits if each.partition == number)
        return min(max([each.time for each in found if each and each.time >= 0], default=now()), now())
