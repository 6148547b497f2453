"""The backup of a reset or a repair, as the point to roll back to."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from streamctl.application.discovery import discover_layout
from streamctl.application.evidence import Evidence
from streamctl.errors import DamagedError, NotFoundError, UndecidedError, UsageError
from streamctl.formats.kinds import FORMATS
from streamctl.log.checkpoint import HIGH_WATERMARKS, read_checkpoint
from streamctl.log.directory import LogDirectories
from streamctl.model.layout import StoreLayout
from streamctl.model.names import changelog_topic, listed, store_of_changelog
from streamctl.model.topics import Commit, TopicInfo, TopicPartition
from streamctl.operations.repair.backup import MANIFEST, UNPROCESSED, BackupManifest, is_unfinished, read_manifest
from streamctl.operations.repair.sources import BackupLog
from streamctl.operations.repair.topics import changelog_settings
from streamctl.operations.repair.waiting import BackupUnprocessed
from streamctl.operations.reset.offsets_file import read_offsets_file
from streamctl.operations.rollback.values import RollbackPoint, SavedLog
from streamctl.operations.snapshot.changelog_plan import rule_for
from streamctl.snapshots.manifest import SavedTopic

_OFFSETS_FILE = re.compile(r"(.+)-offsets-[0-9]{8}T[0-9]{6}Z(-[0-9]+)?\.csv")


def is_backup(path: Path) -> bool:
    return (path / MANIFEST).exists() or (path / HIGH_WATERMARKS).exists()


def backup_application(directory: Path, application_id: str | None) -> str | None:
    """Whose backup it is. Raises if that is not the application that was named."""
    if not is_backup(directory):
        raise NotFoundError(f"There is no backup in {directory}.", "Give the directory that --backup-dir has named.")
    manifest = read_manifest(directory)
    found = {manifest.application_id} if manifest else {name for name, _ in _offsets_files(directory)}
    if application_id and found and application_id not in found:
        raise UsageError(f"{directory} is a backup of application {min(found)}, not of {application_id}.")
    return application_id or (found.pop() if len(found) == 1 else None)


def backup_point(directory: Path, evidence: Evidence, offsets_file: Path | None) -> RollbackPoint:
    directory = directory.absolute()
    if (manifest := read_manifest(directory)) is None:
        return _point_of_release_0_1(directory, evidence, offsets_file)
    if offsets_file:
        raise UsageError(f"The backup in {directory} has its own offsets, so --offsets-file cannot be used.")
    for partition in (TopicPartition(each.topic, each.partition) for each in manifest.unprocessed):
        if not (directory / UNPROCESSED / str(partition)).is_dir():
            raise _incomplete(directory, f"its copy of {partition} is missing")
    logs: Sequence[SavedLog] = ()
    if manifest.changelogs:  # Today's disks and topology may be those of the deployment that is being taken back.
        counts = {topic: manifest.topics[topic].partitions for topic in manifest.changelogs}
        source = _DescribedLogs(directory, manifest)
        stores = discover_layout(Evidence(evidence.application_id, scratch=evidence.scratch), source).stores
        logs = list(_saved_logs(directory, source, stores, counts, evidence.application_id))
    return RollbackPoint(
        name=f"the backup in {directory}",
        cluster_id=manifest.cluster_id,
        taken_at=manifest.taken_at,
        topics=manifest.topics,
        logs=logs,
        commits={TopicPartition(e.topic, e.partition): Commit(e.offset, e.metadata) for e in manifest.commits},
        unprocessed={
            TopicPartition(e.topic, e.partition): BackupUnprocessed(
                str(directory / UNPROCESSED), e.topic, e.partition, e.offset
            )
            for e in manifest.unprocessed
        },
        absent=manifest.absent,
        reversal=manifest.reversal,
        replication_factor=manifest.replication_factor,
        warnings=[f"The backup lacks {each}." for each in manifest.lacks],
    )


class _DescribedLogs(LogDirectories):
    """The saved settings of a topic narrow down the kind of its store."""

    def __init__(self, directory: Path, manifest: BackupManifest) -> None:
        super().__init__([directory])
        self._topics = manifest.topics

    def describe(self, topics: Collection[str]) -> Mapping[str, TopicInfo]:
        return {name: self._topics[name].info if name in self._topics else TopicInfo() for name in topics}


def _saved_logs(
    directory: Path, source: LogDirectories, stores: Sequence[StoreLayout], counts: Mapping[str, int], application: str
) -> Iterator[SavedLog]:
    recorded = read_checkpoint(directory / HIGH_WATERMARKS)
    for store in (each for each in stores if changelog_topic(application, each.name) in counts):
        topic = changelog_topic(application, store.name)
        rule = rule_for(store, source.describe([topic])[topic])
        for partition in (TopicPartition(topic, number) for number in range(counts[topic])):
            if not source.holds(partition) or source.bounds([partition])[partition].end != recorded.get(partition):
                raise _incomplete(directory, f"its copy of {partition} is missing or cut short")
            saved, size = BackupLog(rule, str(directory), *partition), source.sizes([partition])[partition]
            yield SavedLog(store.name, partition, store.possible_kinds, rule, saved, recorded[partition], size)
    if lost := counts.keys() - {changelog_topic(application, each.name) for each in stores}:
        raise _incomplete(directory, f"its copy of {min(lost)} is missing")


def _incomplete(directory: Path, cause: str) -> DamagedError:
    return DamagedError(f"The backup in {directory} is incomplete: {cause}.", "Use another copy of the backup.")


def _point_of_release_0_1(directory: Path, evidence: Evidence, offsets_file: Path | None) -> RollbackPoint:
    """Such a backup has only the changelogs, and the offsets as a file."""
    if is_unfinished(directory):
        raise _incomplete(directory, f"it has no {MANIFEST}")
    application_id, source = evidence.application_id, LogDirectories([directory])
    recorded = sorted(read_checkpoint(directory / HIGH_WATERMARKS))
    counts = {topic: number + 1 for topic, number in recorded if store_of_changelog(application_id, topic)}
    if not counts:
        raise NotFoundError(f"The backup in {directory} has no changelog of application {application_id}.")
    stores = discover_layout(replace(evidence, topology=None), source).stores
    saved = [(topic, store) for store in stores if (topic := changelog_topic(application_id, store.name)) in counts]
    topic_ids = source.topic_ids(counts)
    topics = {}
    for topic, store in saved:
        store_format = FORMATS.get(store.kind.value or "", FORMATS["key-value"])
        period = store.retention.known.period if store.retention.known else None
        settings = changelog_settings(store_format, period, keeps_duplicates=False)
        topics[topic] = SavedTopic(topic_ids[topic], counts[topic], settings, tuple(settings))
    return RollbackPoint(
        name=f"the backup in {directory}",
        cluster_id=source.cluster_id(),
        taken_at=None,
        topics=topics,
        logs=list(_saved_logs(directory, source, stores, counts, application_id)),
        commits={each: Commit(at) for each, at in _old_offsets(directory, application_id, offsets_file).items()},
        unprocessed={},
        lists_every_topic=False,
        warnings=[
            f"The backup in {directory} is in the form of streamctl 0.1, and lacks three things. Without the metadata "
            "of the commits, stream time starts anew, and an aggregation that emits on close emits its closed windows "
            "again. Records that waited in repartition topics are lost. The settings of the changelogs are taken from "
            "the stores' likely kinds: check them in the plan, and pass --layout to state each kind and retention."
        ],
    )


def _old_offsets(directory: Path, application_id: str, named: Path | None) -> dict[TopicPartition, int]:
    paths = [named] if named else [path for name, path in _offsets_files(directory) if name == application_id]
    found = [read_offsets_file(path, application_id) for path in paths]
    if not found or any(each != found[0] for each in found):
        problem = f"files with different offsets: {listed(paths)}" if found else "no file with the old input offsets"
        raise UndecidedError(
            f"The backup in {directory} has {problem}.",
            f"Pass --offsets-file with the file {application_id}-offsets-TIME.csv that the reset has saved.",
        )
    return found[0]


def _offsets_files(directory: Path) -> list[tuple[str, Path]]:
    """Each with its application id."""
    return [(found[1], path) for path in sorted(directory.iterdir()) if (found := _OFFSETS_FILE.fullmatch(path.name))]
