"""Writes sorted rows into SST files: in the kernel, or else with RocksDB's own writer."""

import uuid
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple, Protocol

from rocksdict import SstFileWriter

from streamctl.fold.path import is_native
from streamctl.state.options import writing_options

_FILE_SIZE = 128 << 20
_TOO_LARGE_ROW = 2 << 30
"""No Java array is so large. The kernel has the same limit."""


class Takes(IntEnum):
    """What the files keep of the rows that they are given."""

    EVERYTHING = 0
    PUTS = 1
    """For a new database, in which there is nothing to delete."""
    KEYS_AS_DELETES = 2


class SstFile(NamedTuple):
    path: Path
    first_key: bytes
    last_key: bytes


class SstFiles(Protocol):
    """Files whose keys ascend from each one to the next."""

    def add(self, rows: list[tuple[bytes, bytes | None]]) -> None:
        """Keys must ascend, also from one call to the next. A value of None deletes."""

    def finish(self) -> list[tuple[Path, bytes, bytes]]:
        """The fields of each `SstFile`. The files need not be on disk yet."""


def sst_files(scratch: Path, takes: Takes) -> SstFiles:
    stem = scratch / uuid.uuid4().hex
    if is_native():
        from streamctl.fold import _kernel

        return _kernel.SstFiles(stem, takes, _FILE_SIZE)
    return _RocksDbFiles(stem, takes)


class _RocksDbFiles:
    def __init__(self, stem: Path, takes: Takes) -> None:
        self._stem, self._takes = stem, takes
        self._writer: SstFileWriter | None = None
        self._files: list[SstFile] = []

    def add(self, rows: list[tuple[bytes, bytes | None]]) -> None:
        if self._takes is Takes.PUTS:
            rows = [row for row in rows if row[1] is not None]
        elif self._takes is Takes.KEYS_AS_DELETES:
            rows = [(key, None) for key, _ in rows]
        if not rows:
            return  # RocksDB refuses a file with no row.
        writer = self._writer = self._writer or self._start_file(rows[0][0])
        for key, value in rows:
            if len(key) + len(value or b"") >= _TOO_LARGE_ROW:
                raise OSError("a row has 2 GiB or more, which is beyond the limit")
            if value is None:
                del writer[key]
            else:
                writer[key] = value
        self._files[-1] = self._files[-1]._replace(last_key=rows[-1][0])
        if writer.file_size() >= _FILE_SIZE:
            self.finish()

    def finish(self) -> list[tuple[Path, bytes, bytes]]:
        if self._writer:
            self._writer.finish()
            self._writer = None
        return list(self._files)

    def _start_file(self, key: bytes) -> SstFileWriter:
        self._files.append(SstFile(self._stem.with_suffix(f".{len(self._files)}.sst"), key, key))
        writer = SstFileWriter(writing_options())
        writer.open(str(self._files[-1].path))
        return writer
