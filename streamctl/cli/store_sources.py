"""Where inspect-store and sql read stores from: local state, changelogs, log directories or a snapshot."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from streamctl.cli import common
from streamctl.cli.options import SELECTION, flag
from streamctl.errors import UsageError
from streamctl.output.streams import Output
from streamctl.settings.properties import Properties

if TYPE_CHECKING:
    from streamctl.application.evidence import Clues
    from streamctl.operations.inspect.logged import LoggedStores
    from streamctl.operations.inspect.sources import LocalStores
    from streamctl.snapshots.repository import Snapshot

DiskOnly = Annotated[
    bool,
    flag(
        "--disk-only",
        panel=SELECTION,
        text="Read only what a running application has flushed to disk, even though a cluster is named.",
    ),
]


@dataclass(frozen=True, kw_only=True)
class SourceFlags:
    output: Output
    properties: Properties
    application_id: str | None
    directory: Path | None
    from_changelog: bool
    from_log_dir: Sequence[Path] | None
    from_snapshot: str | None
    snapshot_id: str | None
    disk_only: bool
    tasks: Sequence[str] | None
    partitions: Sequence[int] | None
    until_offset: int | None
    until_time: str | None
    include_expired: bool
    servers: str | None
    timeout: str
    max_rate: str | None
    like: Path | None
    topology: Path | None
    layout: Path | None
    assume_defaults: bool
    jobs: int | None
    memory: str | None
    scratch_dir: Path | None

    def __post_init__(self) -> None:
        if self.from_snapshot is not None and self.from_log:
            raise UsageError("--from-snapshot cannot be combined with a directory, --from-changelog or --from-log-dir.")
        if self.disk_only and not self.is_local:
            raise UsageError("--disk-only cannot be combined with --from-changelog, --from-log-dir or --from-snapshot.")
        if self.is_local and (self.until_offset is not None or self.until_time is not None):
            raise UsageError(
                "--until-offset and --until-time do not apply to local state.",
                "To see the store as it was earlier, add --from-changelog.",
            )

    @property
    def from_log(self) -> bool:
        return bool(self.from_changelog or self.from_log_dir)

    @property
    def is_local(self) -> bool:
        return not self.from_log and self.from_snapshot is None

    @cached_property
    def snapshot(self) -> "Snapshot | None":
        return common.snapshot_of(self.from_snapshot, self.snapshot_id, self.timeout)

    @cached_property
    def chosen_id(self) -> str | None:
        return self.properties.application_id(self.application_id, names_topics=self.from_log)

    @cached_property
    def state_dir(self) -> Path | None:
        if self.is_local:
            flags = "--state-dir, or --from-changelog"
            return common.state_dir_to_read(self.properties, self.directory, self.chosen_id, self.output, flags)
        return None if self.snapshot else self.properties.state_dir(self.directory)

    @cached_property
    def resources(self) -> common.Resources:
        return common.resources_of(self.jobs, self.memory)

    @contextmanager
    def local_stores(self) -> Iterator["LocalStores"]:
        from streamctl.operations.inspect.local import LocalState
        from streamctl.operations.inspect.sources import LocalStores

        state = LocalState(
            path=common.required(self.state_dir, "--state-dir"),
            application_id=self.chosen_id,
            tasks=common.tasks_of(self.tasks),
            partitions=self.partitions or (),
            layout=self.layout,
            include_expired=self.include_expired,
            scratch_dir=self.scratch_dir,
        )
        if self.disk_only or not (self.servers or "bootstrap.servers" in list(self.properties.values)):
            yield LocalStores(state)
            return
        from streamctl.operations.inspect.running import Tails

        connect = partial(common.source_of, self.properties, self.servers, None, self.timeout, self.max_rate)
        tails = Tails(connect, self._clues(), not self.servers, self.assume_defaults, **self.resources)
        with closing(tails):
            yield LocalStores(state, tails)

    @contextmanager
    def logged_stores(self) -> Iterator["LoggedStores"]:
        from streamctl.operations.inspect.changelog import ChangelogRequest
        from streamctl.operations.inspect.logged import LoggedStores
        from streamctl.snapshots.source import SnapshotLog

        request = ChangelogRequest(
            store="",
            application_id=self.chosen_id,
            clues=self._clues(),
            state_dir=self.state_dir,
            tasks=common.tasks_of(self.tasks),
            partitions=self.partitions or (),
            until=common.until_of(self.until_offset, self.until_time),
            assume_defaults=self.assume_defaults,
            include_expired=self.include_expired,
            scratch_dir=self.scratch_dir,
        )
        if self.snapshot:
            self.snapshot.require_application(self.chosen_id)
            yield LoggedStores(SnapshotLog(self.snapshot), request, **self.resources)
            return
        with common.source_of(self.properties, self.servers, self.from_log_dir, self.timeout, self.max_rate) as source:
            yield LoggedStores(source, request, **self.resources)

    def _clues(self) -> "Clues":
        from streamctl.application.evidence import Clues

        return Clues(self.like, self.topology, self.layout)
