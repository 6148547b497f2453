"""Writes and reads the data files of a layer. Each is one zstd frame of packed records, named by its SHA-256."""

import hashlib
import io
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, Final

import zstandard

from streamctl.errors import DamagedError, UnsupportedError
from streamctl.fold.context import MalformedRecordsError
from streamctl.fold.packed import MOST_STREAMS, PackedBlock
from streamctl.snapshots.manifest import DataFile, Layer
from streamctl.snapshots.repository import Repository, data_name, files_of_layer, request_threads
from streamctl.textfile import TooLargeError

FILE_SIZE: Final = 4 << 20
"""A file ends with the block of records that takes it past this size."""

_FULL_PLAIN_SIZE = 128 << 20
"""Records that compress very well end a file at this size."""
_LARGEST_FILE = 512 << 20
"""Compressed or not. It leaves room for the largest record in the last block."""
_FIRST_LINE = b"streamctl records 1\n"
_LEVEL = 1
_LARGEST_WINDOW = 8 << 20
_PIECE = 256 << 10
_UPLOADS_AT_ONCE, _DOWNLOADS_AHEAD = 3, 3


def write_layer(
    repository: Repository, snapshot_id: str, store: str, partition: int, blocks: Iterable[PackedBlock]
) -> Layer:
    """Files go up while the next ones are being made."""

    def upload(data: bytes) -> DataFile:
        file = DataFile(hashlib.sha256(data).hexdigest(), len(data))
        repository.storage.write(data_name(snapshot_id, store, partition, file.sha256), data)
        return file

    records = plain_size = 0
    uploads: list[Future[DataFile]] = []
    blocks, compressor = iter(blocks), zstandard.ZstdCompressor(_LEVEL)
    with request_threads() as threads:
        while block := next(blocks, None):
            with compressor.stream_writer(content := io.BytesIO(), closefd=False) as frame:
                frame.write(_FIRST_LINE)
                start = plain_size
                while block:
                    frame.write(block.data)
                    records, plain_size = records + block.records, plain_size + len(block.data)
                    has_room = content.tell() < FILE_SIZE and plain_size - start < _FULL_PLAIN_SIZE
                    block = next(blocks, None) if has_room else None
            if max(content.tell(), plain_size - start) > _LARGEST_FILE:
                cause = TooLargeError(_LARGEST_FILE)
                raise UnsupportedError(f"A snapshot file of {store} could not be read again: {cause}.")
            if len(uploads) >= _UPLOADS_AT_ONCE:
                uploads[-_UPLOADS_AT_ONCE].result()
            uploads.append(threads.submit(upload, content.getvalue()))
        return Layer(snapshot_id, records, plain_size, tuple(each.result() for each in uploads))


def download(repository: Repository, name: str, expected: DataFile, target: IO[bytes]) -> str | None:
    """Returns what is wrong with the file, if anything is. Raises FileNotFoundError."""
    try:
        repository.storage.read(name, target, min(expected.size, _LARGEST_FILE))
    except TooLargeError as error:
        return wrong_size(error.size, expected) if error.size and error.size != expected.size else str(error)
    if (size := target.tell()) != expected.size:
        return wrong_size(size, expected)
    target.seek(0)
    digest = hashlib.sha256()
    while piece := target.read(_PIECE):
        digest.update(piece)
    target.seek(0)
    return None if digest.hexdigest() == expected.sha256 else "its checksum does not match"


def wrong_size(size: int, expected: DataFile) -> str:
    return f"it has {size:,} bytes instead of {expected.size:,}"


def decompressed(file: IO[bytes]) -> Iterator[bytes]:
    """The packed records of a data file. Raises MalformedRecordsError."""
    try:
        with zstandard.ZstdDecompressor(max_window_size=_LARGEST_WINDOW).stream_reader(file) as frame:
            if frame.read(len(_FIRST_LINE)) != _FIRST_LINE:
                raise MalformedRecordsError("it is not a file of records")
            for piece in iter(partial(frame.read, _PIECE), b""):
                if frame.tell() - len(_FIRST_LINE) > _LARGEST_FILE:
                    raise MalformedRecordsError(f"decompressed, {TooLargeError(_LARGEST_FILE)}")
                yield piece
    except zstandard.ZstdError as error:
        raise MalformedRecordsError("it does not decompress") from error


@dataclass(frozen=True)
class StoreLayers:
    """Some layers of one store in one snapshot. It can be pickled, for worker processes."""

    repository: Repository
    snapshot_id: str
    store: str
    layers: Sequence[tuple[int, Layer]]
    """Each with its partition, the oldest first."""
    on_read: Callable[[int], None] | None = None
    """Is told the size of each piece of packed records."""

    @contextmanager
    def streams(self, scratch: Path, memory: int) -> Iterator[list[Iterator[bytes]]]:
        """The packed records of each layer. No byte of a file is used before its checksum has been verified.

        Files are fetched ahead of their use, and wait in `scratch` where `memory` does not hold them.
        """
        in_memory = memory // ((_DOWNLOADS_AHEAD + 1) * min(len(self.layers) or 1, MOST_STREAMS)) + 1
        with request_threads() as threads:
            streams = [self._stream(threads, *each, scratch, in_memory) for each in self.layers]
            for stream in streams[:MOST_STREAMS]:
                next(stream)  # So that the first files of all layers are fetched together.
            try:
                yield streams
            except MalformedRecordsError as error:
                raise DamagedError(
                    f"A file of store {self.store} in snapshot {self.snapshot_id} is damaged: {error}.",
                    "Use another snapshot, or take a new one with `streamctl snapshot create --full`.",
                ) from error

    def _stream(
        self, threads: Executor, partition: int, layer: Layer, scratch: Path, in_memory: int
    ) -> Iterator[bytes]:
        """Its first piece is empty, and comes as soon as the downloads have begun."""
        files = files_of_layer(self.store, partition, layer).items()
        waiting = (threads.submit(self._fetch, name, file, scratch, in_memory) for name, file in files)
        ahead = deque(each for _, each in zip(range(_DOWNLOADS_AHEAD), waiting, strict=False))
        yield b""
        left = layer.plain_size
        while ahead:
            with ahead.popleft().result() as file:
                ahead.extend(filter(None, [next(waiting, None)]))
                for piece in decompressed(file):
                    if (left := left - len(piece)) < 0:
                        raise MalformedRecordsError("it decompresses to more than the snapshot's manifest says")
                    if self.on_read:
                        self.on_read(len(piece))
                    yield piece

    def _fetch(self, name: str, expected: DataFile, scratch: Path, in_memory: int) -> IO[bytes]:
        file = SpooledTemporaryFile(in_memory, dir=str(scratch))  # noqa: SIM115
        try:
            if cause := download(self.repository, name, expected, file):
                raise self.repository.damaged(name, cause)
        except FileNotFoundError as error:
            raise self.repository.missing(name, self.snapshot_id) from error
        return file
