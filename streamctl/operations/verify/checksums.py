"""--checksums: reads every block of every database, so that RocksDB reports any damage."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from streamctl.fold.context import JobContext
from streamctl.model.task import TaskId
from streamctl.operations.verify.scope import (
    select,
)
from streamctl.operations.verify.values import (
    DatabaseCheck,
    StoreCheck,
    StoreVerdict,
    Verification,
    VerifyRequest,
)
from streamctl.state.database import DamagedDatabaseError, read_every_block
from streamctl.state.directory import DatabaseDir, StoreDir, size_of
from streamctl.state.locate import task_dirs
from streamctl.state.manifest import has_torn_manifest
from streamctl.stores.reading import read_store


@dataclass(frozen=True)
class ChecksumJob:
    """Reads every block of one database."""

    task: TaskId
    store: str
    path: Path

    @property
    def length(self) -> int:
        """In bytes."""
        return size_of(self.path)

    def run(self, job_context: JobContext, report: Callable[[int], None]) -> DatabaseCheck:
        try:
            rows, damage = read_every_block(self.path, job_context.scratch), None
        except DamagedDatabaseError as error:
            rows, damage = None, error.message
        if damage is None and has_torn_manifest(self.path):
            # RocksDB opens such a database without the files that the lost entries named, and reports nothing.
            alone = StoreDir(self.store, self.path, segmented=False, databases=(DatabaseDir(None, self.path),))
            if found := read_store(alone, self.path, job_context.scratch).damage:
                rows, damage = None, found.message
        report(self.length)
        return DatabaseCheck(self.task, self.store, self.path, rows, damage)


def read_checksums(
    result: Verification,
    application_dir: Path,
    request: VerifyRequest,
    run: Callable[[Sequence[ChecksumJob]], list[DatabaseCheck]],
) -> Verification:
    found = {
        (each.task, store.name): store for each in task_dirs(application_dir) if each.task for store in each.stores
    }
    chosen = select(found, request, application_dir)
    jobs = [ChecksumJob(task, name, path) for (task, name), store in chosen.items() for _, path in store.databases]
    databases = run(jobs)
    in_order = iter(databases)
    stores = tuple(
        _checksum_verdict(task, store, [next(in_order) for _ in store.databases]) for (task, _), store in chosen.items()
    )
    return replace(result, stores=stores, databases=tuple(databases))


def _checksum_verdict(task: TaskId, store: StoreDir, databases: Sequence[DatabaseCheck]) -> StoreCheck:
    if store.is_foreign:
        return StoreCheck(task, store.name, StoreVerdict.SKIPPED, notes=("The store has no RocksDB database.",))
    if damage := tuple(each.damage for each in databases if each.damage):
        return StoreCheck(task, store.name, StoreVerdict.DAMAGED, notes=damage)
    return StoreCheck(task, store.name, StoreVerdict.INTACT, rows=sum(each.rows or 0 for each in databases))
