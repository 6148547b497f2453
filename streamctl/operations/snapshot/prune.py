"""Removes old snapshots, and then the files that no snapshot needs. snapshots/markers.py says why in this order."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from streamctl.errors import (
    DamagedError,
    DeniedError,
    PartlyAppliedError,
    StaleError,
    StreamctlError,
    UnreachableError,
    UsageError,
)
from streamctl.model.names import listed
from streamctl.model.units import now
from streamctl.operations.snapshot.check import problems_in_listing
from streamctl.snapshots.manifest import Manifest, new_id
from streamctl.snapshots.markers import marked, read_markers
from streamctl.snapshots.repository import DATA, MANIFESTS, MARKERS, OwnFile, Repository, files_of, manifest_name


@dataclass(frozen=True, kw_only=True)
class PruneRequest:
    """A snapshot stays if either rule keeps it. With neither rule, all stay but those in `remove`."""

    repository: Repository
    keep_last: int | None = None
    keep_within: int | None = None
    """Milliseconds before the newest snapshot, so that nothing more is removed once snapshots stop being taken."""
    remove: Collection[str] = ()
    """Ids of snapshots that go whatever the rules say."""

    def __post_init__(self) -> None:
        if self.keep_last is None and self.keep_within is None and not self.remove:
            raise UsageError(
                "Nothing says which snapshots to remove.",
                "Pass --keep-last N, --keep-within DURATION or --snapshot ID.",
            )
        if (self.keep_last is not None and self.keep_last < 1) or (self.keep_within or 0) < 0:
            raise UsageError("The rules must keep at least the newest snapshot.")


class UnneededFiles(NamedTuple):
    files: tuple[OwnFile, ...] = ()
    held_back: tuple[OwnFile, ...] = ()
    """Files that no snapshot needs, but a running create may."""


@dataclass(frozen=True)
class PrunePlan:
    repository: Repository
    kept: Mapping[str, str]
    """Each snapshot that stays, with the reason."""
    removed: tuple[str, ...]
    unneeded: UnneededFiles
    warnings: tuple[str, ...]


def plan_prune(request: PruneRequest) -> PrunePlan:
    repository = request.repository
    ids = repository.ids()
    named = {repository.choose(each, ids) for each in request.remove}
    manifests, unreadable = repository.read_manifests(ids)
    _require_readable(repository, {name: error for name, error in unreadable.items() if name not in named})
    kept = _kept([each for each in manifests.values() if each.id not in named], request)
    removed = tuple(each for each in ids if each not in kept)
    staying = [manifests[name] for name in kept]
    if set(removed) - named:
        _require_whole(repository, staying)
    unneeded = _find_unneeded(repository, now(), removed, manifests)
    if not (ids or unneeded.files or unneeded.held_back):
        raise repository.no_snapshot()
    warnings = _last_copy_warnings([manifests[name] for name in removed if name in manifests], staying)
    return PrunePlan(repository, kept, removed, unneeded, tuple(warnings))


def apply_prune(plan: PrunePlan) -> UnneededFiles:
    """Returns the files that were deleted, which are worked out again once the snapshots are gone."""
    repository = plan.repository
    if gone := sorted(plan.kept.keys() - set(repository.ids())):
        message = f"Snapshot {gone[0]}, which was to stay, has been removed since the plan was made."
        raise StaleError(message, "Run the command again.")
    time = _storage_time(repository)
    try:
        repository.storage.delete([manifest_name(each) for each in plan.removed])
        unneeded = _find_unneeded(repository, time, (), {})
        repository.storage.delete([each.stored.name for each in unneeded.files])
    except DeniedError:
        raise
    except UnreachableError as error:
        message = f"{error}\nThe prune is not finished. Every snapshot that is still listed is whole."
        raise PartlyAppliedError(message, "Run the same command again.") from error
    return unneeded


def _kept(manifests: list[Manifest], request: PruneRequest) -> dict[str, str]:
    """A snapshot from a machine whose clock is ahead does not make the others old."""
    kept = {}
    for from_newest, each in enumerate(reversed(manifests)):
        age = min(manifests[-1].taken_at, now()) - each.taken_at
        if request.keep_last is None and request.keep_within is None:
            kept[each.id] = "not named by --snapshot"
        elif from_newest < (request.keep_last or 0):
            kept[each.id] = "--keep-last"
        elif request.keep_within is not None and age <= request.keep_within:
            kept[each.id] = "--keep-within"
    return dict(sorted(kept.items()))


def _find_unneeded(
    repository: Repository, time: int, removed: Collection[str], known: Mapping[str, Manifest]
) -> UnneededFiles:
    """A file is listed first, so the create that wrote it shows later by its marker or by its manifest."""
    files = [*repository.own_files(DATA), *(each for each in repository.own_files(MANIFESTS) if each.is_partial)]
    needed: set[str] = set()
    seen, ids, markers = set(removed), repository.ids(), None
    while markers is None or set(ids) - seen:
        found = repository.read_manifests(set(ids) - seen - known.keys())
        _require_readable(repository, found.unreadable)
        staying = [*found.readable.values(), *(known[each] for each in set(ids) - seen if each in known)]
        needed.update(name for manifest in staying for name in files_of(manifest))
        seen.update(ids)
        markers, ids = read_markers(repository, time), repository.ids()
    spare = [each for each in files if each.stored.name not in needed]
    return UnneededFiles(
        (*markers.abandoned, *(each for each in spare if each.written_by not in markers.needed)),
        tuple(each for each in spare if each.written_by in markers.needed),
    )


def _storage_time(repository: Repository) -> int:
    """Markers are dated by the storage's clock, which this machine's may differ from."""
    with marked(repository, new_id(now(), None)) as marker:
        stored = (each.stored for each in repository.own_files(MARKERS))
        return next((each.written_at for each in stored if each.name == marker.name), 0)


def _require_readable(repository: Repository, unreadable: Mapping[str, StreamctlError]) -> None:
    for name, error in unreadable.items():
        hint = f"To remove the snapshot, run `streamctl snapshot prune {repository.url} --snapshot {name} --execute`."
        message = f"{error.message} So it is not known which files snapshot {name} needs, and none is deleted."
        raise type(error)(message, hint if isinstance(error, DamagedError) else error.hint)


def _require_whole(repository: Repository, staying: Collection[Manifest]) -> None:
    """No snapshot goes by a rule in favour of one that cannot be restored."""
    expected = {name: file for manifest in staying for name, file in files_of(manifest).items()}
    for name, problem in problems_in_listing(repository, expected):
        error = repository.damaged(name, problem)
        raise DamagedError(
            f"{error.message} A snapshot that is to stay needs the file. Nothing was removed.", error.hint
        )


def _last_copy_warnings(removed: Collection[Manifest], staying: Collection[Manifest]) -> Iterator[str]:
    def logs(manifests: Collection[Manifest]) -> set[tuple[str, str | None, int]]:
        return {
            (store.name, manifest.topics[store.changelog].id, store.recreated_at)
            for manifest in manifests
            for store in manifest.stores
            if store.changelog and any(each.layers for each in store.partitions)
        }

    if removed and not staying:
        yield "No snapshot will be left."
    elif stores := sorted({name for name, _, _ in logs(removed) - logs(staying)}):
        yield (
            f"The snapshots to be removed are the last that hold the earlier data of these stores: {listed(stores)}. "
            "Those stores have since been removed or emptied, or their changelogs were cut or created again."
        )
