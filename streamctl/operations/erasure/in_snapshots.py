"""Looks for keys in every data file of a snapshot repository, also in those that no snapshot needs any more."""

import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from streamctl.errors import DamagedError, UndecidedError
from streamctl.fold.context import Hit, JobContext, MalformedRecordsError
from streamctl.fold.packed import unpack
from streamctl.fold.search import KeySample, prepared
from streamctl.fold.sorter import Sorter
from streamctl.log.records import AnyRecord
from streamctl.log.scan import BatchStatus
from streamctl.operations.erasure.changelog_keys import ChangelogKeyDecoder
from streamctl.operations.erasure.findings import Findings
from streamctl.operations.erasure.in_logs import RecordSearch, Write
from streamctl.operations.erasure.key_format import check_sample
from streamctl.operations.erasure.search_keys import SearchKeys
from streamctl.operations.erasure.values import Area, KeyLocation, SearchedPlace
from streamctl.snapshots.layers import decompressed, download
from streamctl.snapshots.manifest import DataFile, Manifest, SavedStore
from streamctl.snapshots.repository import DATA, OwnFile, Repository, files_of


@dataclass(frozen=True)
class SavedFiles:
    """All the data files of one partition of one store or repartition topic."""

    repository: Repository
    place: KeyLocation
    topic: str
    kinds: tuple[str, ...]
    files: Sequence[OwnFile]
    """The oldest first."""
    newest: frozenset[str]
    """The names of those that the newest snapshot needs."""


def saved_files(repository: Repository, manifests: Mapping[str, Manifest]) -> list[SavedFiles]:
    stores = {store.name: store for manifest in manifests.values() for store in manifest.stores}
    newest = files_of(manifests[max(manifests)]) if manifests else {}
    by_place: dict[tuple[str, int], list[OwnFile]] = defaultdict(list)
    for file in repository.own_files(DATA):
        by_place[file.store, file.partition].append(file)
    found = []
    for (name, partition), files in sorted(by_place.items()):
        store = stores.get(name) or SavedStore(name)
        needed = frozenset(each.stored.name for each in files if each.stored.name in newest)
        place = KeyLocation(Area.SNAPSHOT, name, partition, name)
        found.append(SavedFiles(repository, place, store.changelog or name, store.possible_kinds, files, needed))
    return found


@dataclass(frozen=True)
class SnapshotSearch:
    """A key is live if the newest snapshot has it so. Any other value of it is an old one."""

    saved: SavedFiles
    search_keys: SearchKeys
    in_values: bool

    @property
    def length(self) -> int:
        return len(self.saved.files)

    def run(self, job_context: JobContext, report: Callable[[int], None]) -> Findings:
        decoder = ChangelogKeyDecoder.of(self.saved.place.name, self.saved.kinds)
        findings, sample, records = Findings(SearchedPlace(self.saved.place, decoder.shape, 0)), KeySample(), 0
        search = RecordSearch(self.saved.topic, decoder, self.search_keys, self.in_values, findings)
        occur_in = prepared(self.search_keys.patterns).occur_in
        with Sorter[Write](job_context.scratch, job_context.memory, latest_only=False) as newest:
            for done, file in enumerate(self.saved.files, 1):
                for key, value, timestamp, _, offset in self._read(file, job_context, findings):
                    records += 1
                    if key:
                        sample.add(key)
                    if not (occur_in(key) or (search.reads_values and occur_in(value))):
                        continue
                    write = search.examine(Hit(key, value, timestamp, offset, BatchStatus.COMMITTED))
                    if write and file.stored.name in self.saved.newest:
                        newest.add([write])
                    elif write:
                        search.add_superseded(write)
                report(done)
            search.add_histories(newest.blocks())
        findings.searched = findings.searched._replace(records=records)
        findings.format_check = check_sample(sample, decoder, self.search_keys)
        return findings

    def _read(self, file: OwnFile, job_context: JobContext, findings: Findings) -> Iterator[AnyRecord]:
        repository, name = self.saved.repository, file.stored.name
        prune = f"Remove the file with `streamctl snapshot prune {repository.url}`, and run this command again."
        if file.is_partial:
            findings.add_doubt(UndecidedError(f"{repository.url}/{name} is unfinished, and cannot be searched.", prune))
            return
        try:
            with tempfile.TemporaryFile(dir=job_context.scratch) as content:
                if cause := download(repository, name, DataFile(file.sha256, file.stored.size), content):
                    raise MalformedRecordsError(cause)
                yield from unpack(decompressed(content))
        except FileNotFoundError:
            pass  # It has just been pruned.
        except MalformedRecordsError as error:
            findings.add_doubt(DamagedError(repository.damaged(name, str(error)).message, prune))
