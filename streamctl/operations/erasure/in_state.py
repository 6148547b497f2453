"""Looks for keys in a store on disk, or in a file that is no database."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from streamctl.errors import DamagedError, UndecidedError, UnsupportedError
from streamctl.fold.context import JobContext
from streamctl.fold.search import KeySample, prepared
from streamctl.formats.base import StoreFormat
from streamctl.formats.binary import I64, MalformedError
from streamctl.formats.kinds import FORMATS
from streamctl.formats.time_ordered import TimeOrdered
from streamctl.model.query import StoredRow
from streamctl.operations.erasure.changelog_keys import ChangelogKeyDecoder
from streamctl.operations.erasure.key_format import fit_of
from streamctl.operations.erasure.locations import is_broken_link
from streamctl.operations.erasure.matching import Findings, Matcher
from streamctl.operations.erasure.search_keys import SearchKeys
from streamctl.operations.erasure.values import KeyLocation, OccurrenceKind, SearchedPlace
from streamctl.state.database import open_database
from streamctl.state.directory import StoreDir
from streamctl.state.offsets_family import OFFSETS_FAMILY
from streamctl.stores.reading import possible_kinds, read_store

_CURRENT_VERSION, _INDEX = I64.pack(-1), b"\x01"
_BLOCK = 1 << 20


@dataclass(frozen=True)
class StoreSearch:
    """Reads every row of every column family: expired ones too, and those that a newer family hides."""

    directory: StoreDir
    place: KeyLocation
    sought: SearchKeys
    in_values: bool
    length = 1

    def run(self, job_context: JobContext, report: Callable[[int], None]) -> Findings:
        copy = read_store(self.directory, self.directory.path, job_context.scratch)
        kinds = tuple(possible_kinds([copy]))
        frames = ChangelogKeyDecoder.of(self.directory.name, kinds)
        findings = Findings(SearchedPlace(self.place, frames.shape, 0))
        if copy.damage:
            findings.doubt(copy.damage)
        forms = [FORMATS[kind] for kind in kinds if kind in FORMATS]
        rows = _RowSearch(forms, Matcher(self.sought, frames, findings), findings, self.in_values)
        for _, path in self.directory.databases:
            try:
                rows.search(path, job_context.scratch)
            except (DamagedError, UnsupportedError) as error:
                findings.doubt(error)
        findings.searched = findings.searched._replace(records=rows.count)
        findings.fit = fit_of(rows.sample, frames, self.sought)
        report(1)
        return findings


class _RowSearch:
    def __init__(self, forms: list[StoreFormat], matcher: Matcher, findings: Findings, in_values: bool) -> None:
        self._matcher, self._findings, self._in_values = matcher, findings, in_values
        self._forms = list({type(form): form for form in forms}.values())
        self.sample, self.count = KeySample(), 0

    def search(self, path: Path, scratch: Path) -> None:
        with open_database(path, scratch) as database:
            # A custom store may keep anything under that name.
            for family in (each for each in database.families if each != OFFSETS_FAMILY or not self._forms):
                for row in database.scan(family):
                    self._examine(row)

    def _examine(self, row: StoredRow) -> None:
        logged = [_as_logged(row, form) for form in self._forms] or [(row.key, OccurrenceKind.ROW)]
        (key, sort), occur_in = logged[0], self._matcher.needles.occur_in
        self.count += 1
        self.sample.add(key)
        keys: frozenset[bytes] = frozenset()
        if occur_in(row.key) or (key is not row.key and occur_in(key)):
            keys = self._matcher.keys_in(*(each for each, _ in logged), row.key)
            self._findings.note(keys, sort)
        if self._in_values and occur_in(row.value):
            self._findings.note(self._matcher.mentioned_in(row.value) - keys, OccurrenceKind.IN_VALUE)


def _as_logged(row: StoredRow, form: StoreFormat) -> tuple[bytes, OccurrenceKind]:
    """The row's key as its changelog has it."""
    key = row.key
    if form.has_versions:
        return key[8:], OccurrenceKind.ROW if key.startswith(_CURRENT_VERSION) else OccurrenceKind.HISTORY
    if isinstance(form, TimeOrdered):
        with suppress(MalformedError):
            return form.logged_key(key), OccurrenceKind.INDEX if key.startswith(_INDEX) else OccurrenceKind.ROW
    return form.as_written(key, row.value)[0], OccurrenceKind.ROW


@dataclass(frozen=True)
class FileSearch:
    """The bytes can show that a key is there, but not that it is absent."""

    path: Path
    place: KeyLocation
    sought: SearchKeys
    length = 1

    def run(self, job_context: JobContext, report: Callable[[int], None]) -> Findings:
        findings = Findings(SearchedPlace(self.place, None, None))
        if is_broken_link(self.path):
            message = f"{self.place} is a link to {self.path.readlink()}, which is not there to be searched."
            findings.doubt(UndecidedError(message, "Mount the volume that it leads to, or remove the link."))
            return findings
        needles, overlap, found = prepared(self.sought.needles), max(map(len, self.sought.wanted), default=1), set()
        with self.path.open("rb") as file:
            data = b""
            while block := file.read(_BLOCK):
                data = data[-overlap:] + block
                found |= {needle for _, needle in needles.find(data)}
        findings.note(self.sought.among(found), OccurrenceKind.BYTES)
        findings.doubt(
            UndecidedError(
                f"{self.place} is no RocksDB database, and may hold a key in another form.",
                "Check it with the application's own code, and name the other stores with --store.",
            )
        )
        report(1)
        return findings
