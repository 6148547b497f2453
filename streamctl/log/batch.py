"""Record batches, in Kafka's message format 2."""

import struct
from collections.abc import Iterator
from typing import Final, cast

import google_crc32c

from streamctl.errors import DamagedError, UnsupportedError
from streamctl.log.codecs import decompress
from streamctl.log.records import AnyRecord, parse_records
from streamctl.model.topics import RawChunk, Record

PREFIX: Final = struct.Struct(">qi")
"""The base offset and the length of the rest. The checksum covers neither."""
NO_LIMIT: Final = 2**63
"""Beyond every offset."""

_OFFSETS = struct.Struct(">qiib6xi")
"""The prefix, the leader epoch, the format, and the offset of the last record less the base offset."""
_HEADER = struct.Struct(">q9xIhiqqq6xi")
_MAGIC_AT, _OLD_FORMATS = 16, (0, 1)
_CHECKSUMMED_FROM = 21
_CODEC, _LOG_APPEND_TIME, _TRANSACTIONAL, _MARKER, _HAS_DELETE_HORIZON = 0x07, 0x08, 0x10, 0x20, 0x40


class Batch:
    """A batch whose checksum has been verified. `where` names it in errors."""

    def __init__(self, data: bytes, where: str) -> None:
        if is_old_format(data):
            raise too_old(where)
        if len(data) < _HEADER.size or data[_MAGIC_AT] != 2:
            raise damaged(where, "it is not a record batch")
        fields: tuple[int, ...] = _HEADER.unpack_from(data)
        self.base_offset, checksum, self._attributes, last_delta = fields[:4]
        self._base_timestamp, self.max_timestamp, self.producer_id, self._count = fields[4:]
        if google_crc32c.value(data[_CHECKSUMMED_FROM:]) != checksum:
            raise damaged(where, "the checksum does not match")
        self.data, self._where = data, where
        self.next_offset = self.base_offset + last_delta + 1
        self.is_marker = bool(self._attributes & _MARKER)
        self.is_transactional = bool(self._attributes & _TRANSACTIONAL)
        self.is_empty = self._count == 0

    @property
    def delete_horizon(self) -> int | None:
        """The cleaner sets it when it first meets a tombstone or a marker here."""
        return self._base_timestamp if self._attributes & _HAS_DELETE_HORIZON else None

    def records(self, start: int, stop: int) -> list[Record]:
        """Those that have a key."""
        return cast(list[Record], [record for record in self.all_records(start, stop) if record[0] is not None])

    def all_records(self, start: int, stop: int) -> list[AnyRecord]:
        return [record for record in self._parse() if start <= record[4] < stop]

    def count(self, start: int, stop: int) -> int:
        is_inside = start <= self.base_offset and self.next_offset <= stop
        return self._count if is_inside else len(self.all_records(start, stop))

    def is_abort_marker(self) -> bool:
        """A marker's key is a version and a type, of two bytes each."""
        return self.is_marker and any((record[0] or b"")[2:4] == b"\x00\x00" for record in self._parse())

    def expands_beyond(self, factor: int) -> bool:
        """Whether its records take more than so many times the batch's size, once they are decompressed."""
        return not self.is_empty and len(self._decompressed()) > factor * len(self.data)

    def _decompressed(self) -> bytes:
        try:
            return decompress(self._attributes & _CODEC, self.data[_HEADER.size :])
        except ValueError as error:
            raise damaged(self._where, str(error)) from error

    def _parse(self) -> list[AnyRecord]:
        if self.is_empty:
            return []
        data = self._decompressed()
        try:
            records = parse_records(data, self._count, self.base_offset, self._base_timestamp)
        except (ValueError, IndexError) as error:
            raise damaged(self._where, "its records do not parse") from error
        if self._attributes & _LOG_APPEND_TIME:
            return [(key, value, self.max_timestamp, headers, offset) for key, value, _, headers, offset in records]
        return records


def is_old_format(data: bytes) -> bool:
    return len(data) > _MAGIC_AT and data[_MAGIC_AT] in _OLD_FORMATS


def whole_batches(data: bytes, until: int = NO_LIMIT) -> tuple[int, int, tuple[int, int]]:
    """The size of the batches that are whole, the offset after them, and the first and last of their leader epochs.

    It stops before the first batch that has an offset from `until` on. No checksum is verified.
    """
    position, next_offset, last_epoch = 0, 0, -1
    while position + _OFFSETS.size <= len(data):
        base_offset, length, epoch, magic, last_delta = _OFFSETS.unpack_from(data, position)
        end, last_offset = position + PREFIX.size + length, base_offset + last_delta
        if length <= 0 or end > len(data) or magic in _OLD_FORMATS or last_offset >= until:
            break
        position, next_offset, last_epoch = end, last_offset + 1, epoch
    return position, next_offset, (_OFFSETS.unpack_from(data)[2] if position else -1, last_epoch)


def split_batches(chunk: RawChunk) -> Iterator[Batch]:
    data, position = chunk.data, 0
    while position + PREFIX.size <= len(data):
        end = position + PREFIX.size + max(PREFIX.unpack_from(data, position)[1], 0)
        if end > len(data):
            return
        yield Batch(data[position:end], batch_of(chunk))
        position = end


def batch_of(chunk: RawChunk) -> str:
    return f"A batch of {chunk.origin}"


def damaged(where: str, cause: str) -> DamagedError:
    return DamagedError(
        f"{where} is damaged: {cause}.",
        "Read another replica's copy of the partition: give that broker's log directory with --from-log-dir.",
    )


def too_old(where: str) -> UnsupportedError:
    return UnsupportedError(
        f"{where} has a message format from before Kafka 0.11, or is damaged.",
        "streamctl reads only message format 2. Check the topic's message.format.version, and the broker's "
        "log.message.format.version. Records that were written in an older format stay in it.",
    )
