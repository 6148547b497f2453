"""Where a repository's files lie: in a directory, or in a bucket."""

import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Final, NamedTuple, Protocol
from urllib.parse import unquote, urlsplit

from streamctl.errors import UsageError
from streamctl.state import files
from streamctl.textfile import TooLargeError

CLOUDS: Final = {"s3": "AWS", "s3a": "AWS", "gs": "GOOGLE", **dict.fromkeys(("az", "azure", "abfs", "abfss"), "AZURE")}
"""Each scheme of a bucket's URL, with the prefix of its variables."""
PIECE: Final = 1 << 20


class StoredFile(NamedTuple):
    name: str
    """From the repository's root, with slashes."""
    size: int
    written_at: int
    """By the storage's own clock, in epoch milliseconds."""


class Storage(Protocol):
    """It can be pickled, for worker processes, and holds no credentials."""

    @property
    def url(self) -> str: ...

    def list(self, folder: str) -> list[StoredFile]:
        """All files at any depth, in no order. A folder that does not exist has none."""

    def read(self, name: str, target: IO[bytes], largest: int) -> None:
        """Fills the empty `target`. Raises FileNotFoundError, and TooLargeError beyond `largest` bytes."""

    def write(self, name: str, data: bytes) -> None:
        """The file appears whole or not at all, and is durable once this returns."""

    def delete(self, names: Collection[str]) -> None:
        """A file that does not exist is no error."""


def copy_at_most(pieces: Iterable[bytes | memoryview], size: int, target: IO[bytes], largest: int) -> None:
    """`size` is what the storage says. It allows a refusal before the first piece, but is not relied on."""
    if size > largest:
        raise TooLargeError(largest, size)
    for piece in pieces:
        if target.tell() + len(piece) > largest:
            raise TooLargeError(largest)
        target.write(piece)


def storage_at(location: str | Path, timeout: float) -> Storage:
    if isinstance(location, Path):
        return Directory(location.absolute())
    if not location.strip():
        raise UsageError(
            "The location of the snapshots is an empty value.", "Check that each shell variable in the command is set."
        )
    scheme, colon, rest = location.partition(":")
    if not (colon and (rest.startswith("//") or scheme.lower() in (*CLOUDS, "file"))):
        return Directory(Path(location).absolute())
    try:
        url = urlsplit(location)
    except ValueError as error:
        raise UsageError(
            "The URL of the snapshot repository is not valid.", "Write it as in s3://bucket/path."
        ) from error
    # Azure's abfs:// has the container where other URLs have a user.
    if url.query or url.fragment or url.password or (url.username and not url.scheme.startswith("abfs")):
        raise UsageError(
            "The URL of the snapshot repository has credentials, a ? or a #.",
            "Give only the bucket and a path, as in s3://bucket/path. Put credentials in environment variables, such "
            "as AWS_ACCESS_KEY_ID.",
        )
    if url.scheme == "file" and url.netloc in ("", "localhost") and url.path.startswith("/"):
        return Directory(Path(unquote(url.path)))
    if url.scheme not in CLOUDS or not url.netloc:
        raise UsageError(
            f"{location} is not a place where streamctl can keep snapshots.",
            "Give a directory, s3://bucket/path, gs://bucket/path or az://container/path. For an S3 server of your "
            "own, also set AWS_ENDPOINT_URL.",
        )
    from streamctl.snapshots.bucket import Bucket

    return Bucket(url.geturl().rstrip("/"), timeout)


@dataclass(frozen=True)
class Directory:
    """A Storage. obstore's own directory store never syncs, and hides the files that a killed write leaves."""

    root: Path

    def __post_init__(self) -> None:
        if self.root.exists() and not self.root.is_dir():
            raise UsageError(f"The snapshot repository {self.root} is not a directory.")

    @property
    def url(self) -> str:
        return str(self.root)

    def list(self, folder: str) -> list[StoredFile]:
        return list(self._files_in(folder))

    def read(self, name: str, target: IO[bytes], largest: int) -> None:
        with (self.root / name).open("rb") as file:
            copy_at_most(iter(partial(file.read, PIECE), b""), os.fstat(file.fileno()).st_size, target, largest)

    def write(self, name: str, data: bytes) -> None:
        files.make_directory((path := self.root / name).parent)
        files.refuse_other_case(path.parent)  # Else a listing would not have the name that the manifest has.
        files.write_atomically(path, data)

    def delete(self, names: Collection[str]) -> None:
        for name in names:
            (self.root / name).unlink(missing_ok=True)
        for folder in {Path(name).parent for name in names}:
            with suppress(FileNotFoundError):
                files.sync(self.root / folder)
            for emptied in (folder, *folder.parents)[: len(folder.parts) - 1]:
                with suppress(OSError):  # It has other files.
                    (self.root / emptied).rmdir()

    def _files_in(self, folder: str) -> Iterator[StoredFile]:
        """Another process may be deleting them. A symbolic link is refused, so that nothing is deleted through one."""
        files.refuse_symlink(self.root / folder)
        with suppress(FileNotFoundError), os.scandir(self.root / folder) as entries:
            for entry in entries:
                if entry.is_dir():
                    yield from self._files_in(f"{folder}/{entry.name}")
                    continue
                with suppress(FileNotFoundError):
                    found = entry.stat()
                    yield StoredFile(f"{folder}/{entry.name}", found.st_size, found.st_mtime_ns // 1_000_000)
