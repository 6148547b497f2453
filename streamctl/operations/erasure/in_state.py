"""Looks for keys in local state: in each database and each other file under an application's directory."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from streamctl.errors import DamagedError, UndecidedError, UnsupportedError
from streamctl.fold.context import JobContext
from streamctl.fold.search import KeySample, prepared
from streamctl.formats.base import StoreFormat
from streamctl.formats.binary import I64, MalformedError
from streamctl.formats.kinds import FORMATS
from streamctl.formats.time_ordered import TimeOrdered
from streamctl.model.layout import Layout
from streamctl.model.query import StoredRow
from streamctl.model.task import TaskId
from streamctl.operations.erasure.changelog_keys import ChangelogKeyDecoder
from streamctl.operations.erasure.findings import Findings
from streamctl.operations.erasure.key_format import check_sample
from streamctl.operations.erasure.matching import Matcher
from streamctl.operations.erasure.search_keys import SearchKeys
from streamctl.operations.erasure.values import Area, KeyLocation, OccurrenceKind, SearchedPlace
from streamctl.state.database import Database, Opener, keeping_last_open
from streamctl.state.directory import OWN_DIRECTORY, StoreDir, is_bare_store, read_store_dir
from streamctl.state.offsets_family import OFFSETS_FAMILY
from streamctl.stores.local import possible_kinds
from streamctl.stores.reading import read_store

_CURRENT_VERSION, _INDEX = I64.pack(-1), b"\x01"
_BLOCK = 1 << 20

_FILES_WITHOUT_KEYS = re.compile(
    r"kafka-streams-process-metadata"
    rf"|{re.escape(OWN_DIRECTORY)}/(notes/[^/]+|reset\.json[^/]*)"
    r"|(.*/)?(\.lock|\.checkpoint(_[^/]+|\.tmp)?|[^/]+\.position(\.tmp)?)"
)


@dataclass(frozen=True)
class StoreSearch:
    """Reads every row of every column family: expired ones too, and rows that a newer family hides."""

    directory: StoreDir
    place: KeyLocation
    search_keys: SearchKeys
    in_values: bool
    length = 1

    def run(self, job_context: JobContext, report: Callable[[int], None]) -> Findings:
        with keeping_last_open() as opener:
            findings = self._search(opener, job_context.scratch)
        report(1)
        return findings

    def _search(self, opener: Opener, scratch: Path) -> Findings:
        store = read_store(self.directory, self.directory.path, scratch, opener)
        kinds = tuple(possible_kinds([store]))
        decoder = ChangelogKeyDecoder.of(self.directory.name, kinds)
        findings = Findings(SearchedPlace(self.place, decoder.shape, 0))
        if store.damage:
            findings.add_doubt(store.damage)
        store_formats = [FORMATS[each] for each in kinds if each in FORMATS]
        rows = _RowSearch(store_formats, Matcher(self.search_keys, decoder, findings), findings, self.in_values)
        for _, path in self.directory.databases:
            try:
                with opener(path, scratch) as database:
                    rows.search(database)
            except (DamagedError, UnsupportedError) as error:
                findings.add_doubt(error)
        findings.searched = findings.searched._replace(records=rows.count)
        findings.format_check = check_sample(rows.sample, decoder, self.search_keys)
        return findings


class _RowSearch:
    def __init__(self, store_formats: list[StoreFormat], matcher: Matcher, findings: Findings, in_values: bool) -> None:
        self._matcher, self._findings, self._in_values = matcher, findings, in_values
        self._formats = list({type(store_format): store_format for store_format in store_formats}.values())
        self.sample, self.count = KeySample(), 0

    def search(self, database: Database) -> None:
        # A custom store may keep anything under that name.
        for family in (each for each in database.families if each != OFFSETS_FAMILY or not self._formats):
            for row in database.scan(family):
                self._examine(row)

    def _examine(self, row: StoredRow) -> None:
        logged = [_as_logged(row, store_format) for store_format in self._formats] or [(row.key, OccurrenceKind.ROW)]
        (key, kind), occur_in = logged[0], self._matcher.patterns.occur_in
        self.count += 1
        self.sample.add(key)
        keys: frozenset[bytes] = frozenset()
        if occur_in(row.key) or (key is not row.key and occur_in(key)):
            keys = self._matcher.keys_in(*(each for each, _ in logged), row.key)
            self._findings.add(keys, kind)
        if self._in_values and occur_in(row.value):
            self._findings.add(self._matcher.mentioned_in(row.value) - keys, OccurrenceKind.IN_VALUE)


def _as_logged(row: StoredRow, store_format: StoreFormat) -> tuple[bytes, OccurrenceKind]:
    """The row's key as its changelog has it."""
    key = row.key
    if store_format.has_versions:
        return key[8:], OccurrenceKind.ROW if key.startswith(_CURRENT_VERSION) else OccurrenceKind.HISTORY
    if isinstance(store_format, TimeOrdered):
        with suppress(MalformedError):
            return store_format.logged_key(key), OccurrenceKind.INDEX if key.startswith(_INDEX) else OccurrenceKind.ROW
    return store_format.as_written(key, row.value)[0], OccurrenceKind.ROW


@dataclass(frozen=True)
class FileSearch:
    """Searches a file that is not a database. Its bytes can show that a key is there, but not that it is absent."""

    path: Path
    place: KeyLocation
    search_keys: SearchKeys
    length = 1

    def run(self, job_context: JobContext, report: Callable[[int], None]) -> Findings:
        findings = Findings(SearchedPlace(self.place, None, None))
        patterns, found = prepared(self.search_keys.patterns), set()
        overlap = max(map(len, self.search_keys.stored_forms), default=1)
        with self.path.open("rb") as file:
            data = b""
            while block := file.read(_BLOCK):
                data = data[-overlap:] + block
                found |= {pattern for _, pattern in patterns.find(data)}
        findings.add(self.search_keys.keys_for(found), OccurrenceKind.BYTES)
        findings.add_doubt(
            UndecidedError(
                f"{self.place} is not a RocksDB database, and may hold a key in a form that streamctl cannot find.",
                "Check that file with the application's own code. To check only the other stores, name them with "
                "--store.",
            )
        )
        report(1)
        return findings


class SearchLocation(NamedTuple):
    place: KeyLocation
    content: StoreDir | Path
    """A store's databases, or any other file."""


def state_locations(application_dir: Path, layout: Layout | None) -> Iterator[SearchLocation]:
    for content in _walk(application_dir, application_dir.resolve(), set()):
        path = (content.path if isinstance(content, StoreDir) else content).relative_to(application_dir)
        if isinstance(content, StoreDir) or not _FILES_WITHOUT_KEYS.fullmatch(str(path)):
            place = _location_of(path, layout)
            is_stray_store = place.store is None and isinstance(content, StoreDir)
            yield SearchLocation(place._replace(store=path.name) if is_stray_store else place, content)


def _walk(path: Path, resolved: Path, seen: set[Path]) -> Iterator[StoreDir | Path]:
    """Follows links, as Streams does."""
    if not path.is_dir():
        yield from [path] if path.is_file() and path.stat().st_size else []
        return
    if resolved in seen:
        return
    seen.add(resolved)
    children = sorted(path.iterdir(), key=lambda child: child.name)
    if children and is_bare_store(path):
        store = read_store_dir(path)
        if store.segmented or any(child.name.startswith(("CURRENT", "MANIFEST-")) for child in children):
            yield store
            databases = {each.path for each in store.databases}
            children = [each for each in children if each not in databases and (store.segmented or each.is_dir())]
    for child in children:
        yield from _walk(child, child.resolve() if child.is_symlink() else resolved / child.name, seen)


def _location_of(path: Path, layout: Layout | None) -> KeyLocation:
    at = next((index for index, part in enumerate(path.parts) if TaskId.match(part)), len(path.parts))
    store = next((part for part in path.parts[at + 1 :] if part != "rocksdb"), None)
    if path.parts[0] == OWN_DIRECTORY:
        return KeyLocation(Area.BACKUP if path.parts[1] == "backup" else Area.STAGING, str(path), None, store)
    task = TaskId.match(path.parts[0])
    is_used = task is not None and any(
        each.name == store and each.subtopology.known in (None, task.subtopology)
        for each in (layout.stores if layout else ())
    )
    return KeyLocation(Area.STORE if is_used else Area.ORPHAN, str(path), None, store)
