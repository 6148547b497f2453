"""The snapshots of one application, and the names of their files."""

import io
import re
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Final, NamedTuple, Self, TypeVar

from streamctl.errors import (
    AbsentError,
    DamagedError,
    NotFoundError,
    StaleError,
    StreamctlError,
    UnsupportedError,
    UsageError,
)
from streamctl.model.names import listed
from streamctl.snapshots.manifest import (
    NAME,
    SNAPSHOT_ID,
    DataFile,
    Layer,
    Manifest,
    NewerFormatError,
    decode_manifest,
    encode_manifest,
)
from streamctl.snapshots.storage import Storage, StoredFile, storage_at
from streamctl.textfile import TooLargeError

T = TypeVar("T")
R = TypeVar("R")

MANIFESTS: Final = "snapshots"
DATA: Final = "data"
MARKERS: Final = "running"

_OWN_FILE = re.compile(
    rf"(?:{MANIFESTS}|{MARKERS})/(?P<id>{SNAPSHOT_ID})\.json"
    rf"|{DATA}/(?P<writer>{SNAPSHOT_ID})/(?P<store>{NAME})/(?P<partition>[0-9]{{1,6}})-(?P<sha256>[0-9a-f]{{64}})"
)
_PARTIAL = re.compile(r"(.*/)\.([^/]+)\.partial")
_REQUESTS_AT_ONCE = 4
_LARGEST_MANIFEST = 256 << 20


class OwnFile(NamedTuple):
    """A file that has one of streamctl's names. No other file is read or deleted."""

    stored: StoredFile
    written_by: str
    """The id of a snapshot, which may never have been finished."""
    is_partial: bool
    """Left in a directory by a write that has not ended."""
    store: str
    partition: int
    sha256: str
    """This and the two above are those of a data file."""

    @classmethod
    def match(cls, stored: StoredFile) -> Self | None:
        partial = _PARTIAL.fullmatch(stored.name)
        if not (found := _OWN_FILE.fullmatch(partial[1] + partial[2] if partial else stored.name)):
            return None
        parts = found.groupdict("")
        writer, partition = parts["id"] or parts["writer"], int(parts["partition"] or 0)
        return cls(stored, writer, bool(partial), parts["store"], partition, parts["sha256"])


@dataclass(frozen=True)
class Snapshot:
    repository: "Repository"
    manifest: Manifest

    @property
    def id(self) -> str:
        return self.manifest.id

    def require_application(self, application_id: str | None) -> str:
        """Returns the snapshot's application id."""
        if application_id not in (None, own := self.manifest.application_id):
            raise UsageError(
                f"{self.repository.url} holds snapshots of application {own}, not of {application_id}.",
                "Check the application id. Each application needs a directory or a bucket path of its own.",
            )
        return own

    def __str__(self) -> str:
        return f"snapshot {self.id} in {self.repository.url}"


class Manifests(NamedTuple):
    """By snapshot id, the oldest first."""

    readable: dict[str, Manifest]
    unreadable: dict[str, StreamctlError]


@dataclass(frozen=True)
class Repository:
    storage: Storage

    @property
    def url(self) -> str:
        return self.storage.url

    def own_files(self, folder: str) -> list[OwnFile]:
        return sorted(filter(None, map(OwnFile.match, self.storage.list(folder))))

    def ids(self) -> list[str]:
        """Of the snapshots, the oldest first."""
        return [each.written_by for each in self.own_files(MANIFESTS) if not each.is_partial]

    def choose(self, wanted: str, ids: Iterable[str]) -> str:
        """The id that is, or uniquely starts or ends with, what was typed."""
        ids = list(ids)
        found = [each for each in ids if wanted and (each.startswith(wanted) or each.endswith(f"-{wanted}"))]
        if len(found) != 1:
            raise NotFoundError(
                f"{wanted!r} fits several snapshots in {self.url}: {listed(found, 3)}."
                if found
                else f"There is no snapshot {wanted!r} in {self.url}.",
                f"To see the ids, run `streamctl snapshot list {self.url}`.",
            )
        return found[0]

    def snapshot(self, wanted: str | None = None) -> Snapshot:
        """The newest, unless one is wanted. If the newest is damaged, an older one is never taken in its place."""
        while True:
            ids = self.ids()
            if wanted is None and not ids:
                raise self.no_snapshot()
            chosen = ids[-1] if wanted is None else self.choose(wanted, ids)
            if manifest := self.read_manifest(chosen):
                return Snapshot(self, manifest)
            if chosen in self.ids():
                raise self.damaged(manifest_name(chosen), "it is listed, but cannot be found")

    def read_manifest(self, snapshot_id: str) -> Manifest | None:
        """None if there is no such snapshot, as after a prune."""
        name = manifest_name(snapshot_id)
        try:
            manifest = decode_manifest(self.read(name, _LARGEST_MANIFEST))
        except FileNotFoundError:
            return None
        except NewerFormatError as error:
            message = f"Snapshot {snapshot_id} in {self.url} was written by a newer streamctl."
            raise UnsupportedError(message, "Upgrade streamctl.") from error
        except ValueError as error:
            raise self.damaged(name, str(error)) from error
        if manifest.id != snapshot_id:
            raise self.damaged(name, f"it is the manifest of snapshot {manifest.id}")
        return manifest

    def read_manifests(self, ids: Iterable[str]) -> Manifests:
        """Those that have been pruned since they were listed are left out."""

        def attempt(snapshot_id: str) -> tuple[str, Manifest | StreamctlError | None]:
            try:
                return snapshot_id, self.read_manifest(snapshot_id)
            except (DamagedError, UnsupportedError) as error:
                return snapshot_id, error

        found = list(side_by_side(attempt, ids))
        return Manifests(
            {name: each for name, each in found if isinstance(each, Manifest)},
            {name: each for name, each in found if isinstance(each, StreamctlError)},
        )

    def read(self, name: str, largest: int) -> bytes:
        """Raises FileNotFoundError and TooLargeError."""
        self.storage.read(name, content := io.BytesIO(), largest)
        return content.getvalue()

    def write_manifest(self, manifest: Manifest) -> None:
        if len(data := encode_manifest(manifest)) > _LARGEST_MANIFEST:
            raise UnsupportedError(
                f"The snapshot's manifest could not be read again: {TooLargeError(_LARGEST_MANIFEST)}. "
                "No snapshot was saved.",
                "Run the command again with --merge, which leaves fewer files to list.",
            )
        self.storage.write(manifest_name(manifest.id), data)

    def no_snapshot(self) -> AbsentError:
        return AbsentError(
            f"There is no snapshot in {self.url}.",
            f"Check the location, or take a snapshot with `streamctl snapshot create --to {self.url}`.",
        )

    def damaged(self, name: str, cause: str) -> DamagedError:
        return DamagedError(
            f"The snapshot file {self.url}/{name} is damaged: {cause}.",
            f"To see which snapshots are whole, run `streamctl snapshot check {self.url}`.",
        )

    def missing(self, name: str, snapshot_id: str) -> StreamctlError:
        """For a data file of a snapshot that is being read."""
        if snapshot_id in self.ids():
            return self.damaged(name, "the file is missing")
        message = f"Snapshot {snapshot_id} in {self.url} was pruned while it was being read."
        return StaleError(message, "Run the command again, to use the newest snapshot.")


def open_repository(location: str | Path, timeout: float = 30.0) -> Repository:
    """Takes a directory, or a URL such as s3://bucket/path. A failed request is repeated for `timeout` seconds."""
    return Repository(storage_at(location, timeout))


def manifest_name(snapshot_id: str) -> str:
    return f"{MANIFESTS}/{snapshot_id}.json"


def data_name(written_by: str, store: str, partition: int, sha256: str) -> str:
    """No two snapshots write the same name, so that a file which prune has chosen is never needed again."""
    return f"{DATA}/{written_by}/{store}/{partition}-{sha256}"


def files_of_layer(store: str, partition: int, layer: Layer) -> dict[str, DataFile]:
    return {data_name(layer.written_by, store, partition, each.sha256): each for each in layer.files}


def files_of(manifest: Manifest) -> dict[str, DataFile]:
    return {name: each for place in manifest.layers() for name, each in files_of_layer(*place).items()}


def side_by_side(request: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """The answers, in the order of the items."""
    with request_threads() as threads:
        yield from threads.map(request, items)


@contextmanager
def request_threads() -> Iterator[ThreadPoolExecutor]:
    """Requests that have not begun by the end are dropped."""
    threads = ThreadPoolExecutor(_REQUESTS_AT_ONCE)
    try:
        yield threads
    finally:
        threads.shutdown(cancel_futures=True)
