"""Lists a repository's snapshots, and checks that their files are whole. Nothing is changed."""

import io
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from streamctl.errors import StreamctlError
from streamctl.model.progress import OnProgress, Progress, ignore_progress
from streamctl.snapshots.layers import download, wrong_size
from streamctl.snapshots.manifest import DataFile, Manifest
from streamctl.snapshots.repository import DATA, Repository, files_of, side_by_side

_MISSING = "the file is missing"


@dataclass(frozen=True)
class SnapshotListing:
    """Each mapping is by snapshot id, the oldest first."""

    repository: Repository
    manifests: Mapping[str, Manifest]
    unreadable: Mapping[str, StreamctlError]


class DamagedFile(NamedTuple):
    name: str
    problem: str
    snapshots: tuple[str, ...]
    """Those that need the file."""


@dataclass(frozen=True)
class RepositoryCheck:
    listing: SnapshotListing
    damaged: tuple[DamagedFile, ...]
    files: int
    size: int
    has_read_files: bool

    @property
    def damaged_snapshots(self) -> list[str]:
        return sorted({*self.listing.unreadable, *(name for file in self.damaged for name in file.snapshots)})


def list_snapshots(repository: Repository, only: str | None = None) -> SnapshotListing:
    ids = repository.ids()
    found = repository.read_manifests(ids if only is None else [repository.choose(only, ids)])
    if not (found.readable or found.unreadable):
        raise repository.no_snapshot()
    return SnapshotListing(repository, *found)


def check_snapshots(
    repository: Repository, only: str | None = None, *, quick: bool = False, on_progress: OnProgress = ignore_progress
) -> RepositoryCheck:
    """With `quick`, data files are only listed, which shows a missing or cut file but not a changed one."""
    listing = list_snapshots(repository, only)
    expected, needed_by = _files(listing.manifests)
    problems = dict(problems_in_listing(repository, expected))
    unread = [] if quick else [name for name in expected if name not in problems]

    def read(name: str) -> str | None:
        try:
            return download(repository, name, expected[name], io.BytesIO())
        except FileNotFoundError:
            return _MISSING

    for done, (name, problem) in enumerate(zip(unread, side_by_side(read, unread), strict=True), 1):
        problems |= {name: problem} if problem else {}
        on_progress(Progress(done, len(unread)))
    if problems and set(listing.manifests) - set(repository.ids()):  # A prune has run meanwhile.
        return check_snapshots(repository, only, quick=quick, on_progress=on_progress)
    damaged = tuple(DamagedFile(name, problem, tuple(needed_by[name])) for name, problem in sorted(problems.items()))
    return RepositoryCheck(listing, damaged, len(expected), sum(each.size for each in expected.values()), not quick)


def problems_in_listing(repository: Repository, expected: Mapping[str, DataFile]) -> Iterator[tuple[str, str]]:
    """The files that are missing or have the wrong size, each with its problem."""
    sizes = {each.stored.name: each.stored.size for each in repository.own_files(DATA)}
    for name, file in expected.items():
        if sizes.get(name) != file.size:
            yield name, wrong_size(sizes[name], file) if name in sizes else _MISSING


def _files(manifests: Mapping[str, Manifest]) -> tuple[dict[str, DataFile], dict[str, list[str]]]:
    expected: dict[str, DataFile] = {}
    needed_by: dict[str, list[str]] = defaultdict(list)
    for manifest in manifests.values():
        for name, file in files_of(manifest).items():
            expected[name] = file
            needed_by[name].append(manifest.id)
    return expected, needed_by
