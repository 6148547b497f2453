"""Record batches, in Kafka's message format 2."""

import struct
from collections.abc import Iterator
from typing import Any, Final, TypeAlias, cast

import google_crc32c
from kafka.record.default_records import DefaultRecordBatch

from streamctl.errors import DamagedError, UnsupportedError
from streamctl.model.topics import Headers, RawChunk, Record

AnyRecord: TypeAlias = tuple[bytes | None, bytes | None, int, Headers | None, int]
"""A Record that may lack its key."""

PREFIX: Final = struct.Struct(">qi")
"""The base offset and the length of the rest. The checksum covers neither."""

_OFFSETS = struct.Struct(">qi11xi")
"""The prefix, and the offset of the last record less the base offset."""
_HEADER_SIZE = 61
_MAGIC_AT = 16
_CHECKSUMMED_FROM = 21
_HAS_DELETE_HORIZON = 0x40


class Batch:
    """A batch whose checksum has been verified. `where` names it in errors."""

    def __init__(self, data: bytes, where: str) -> None:
        if len(data) > _MAGIC_AT and data[_MAGIC_AT] in (0, 1):
            raise UnsupportedError(f"{where} has a message format from before Kafka 0.11, or is damaged.")
        if len(data) < _HEADER_SIZE or data[_MAGIC_AT] != 2:
            raise damaged(where, "it is not a record batch")
        self.data, self._where = data, where
        self._batch = DefaultRecordBatch(data)
        if google_crc32c.value(data[_CHECKSUMMED_FROM:]) != self._batch.crc:
            raise damaged(where, "the checksum does not match")
        self.base_offset: int = self._batch.base_offset
        self.next_offset: int = self._batch.next_offset
        self.producer_id: int = self._batch.producer_id
        self.max_timestamp: int = self._batch.max_timestamp
        self.is_marker: bool = self._batch.is_control_batch
        self.is_transactional: bool = self._batch.is_transactional
        self.is_empty: bool = self._batch.records_count == 0

    @property
    def delete_horizon(self) -> int | None:
        """The cleaner sets it when it first meets a tombstone or a marker here."""
        return self._batch.first_timestamp if self._batch.attributes & _HAS_DELETE_HORIZON else None

    def records(self, start: int, stop: int) -> list[Record]:
        """Those that have a key."""
        return cast(list[Record], [record for record in self.all_records(start, stop) if record[0] is not None])

    def all_records(self, start: int, stop: int) -> list[AnyRecord]:
        return [
            (each.key, each.value, each.timestamp, each.headers, each.offset)
            for each in self._parse()
            if start <= each.offset < stop
        ]

    def count(self, start: int, stop: int) -> int:
        if start <= self.base_offset and self.next_offset <= stop:
            return int(self._batch.records_count)
        return len(self.all_records(start, stop))

    def is_abort_marker(self) -> bool:
        return self.is_marker and any(each.abort for each in self._parse())

    def _parse(self) -> list[Any]:
        try:
            return list(DefaultRecordBatch(self.data))
        except Exception as error:  # Each codec raises errors of its own.
            raise damaged(self._where, f"its records do not parse ({error})") from error


def whole_batches(data: bytes | memoryview) -> tuple[int, int]:
    """The size of the batches that are whole, and the offset after them. No checksum is verified."""
    position = next_offset = 0
    while position + _OFFSETS.size <= len(data):
        base_offset, length, last_delta = _OFFSETS.unpack_from(data, position)
        if length <= 0 or position + PREFIX.size + length > len(data):
            break
        position, next_offset = position + PREFIX.size + length, base_offset + last_delta + 1
    return position, next_offset


def split_batches(chunk: RawChunk) -> Iterator[Batch]:
    data, position = chunk.data, 0
    while position < len(data):
        end = position + PREFIX.size + PREFIX.unpack_from(data, position)[1]
        yield Batch(bytes(data[position:end]), f"A batch of {chunk.origin}")
        position = end


def damaged(where: str, cause: str) -> DamagedError:
    return DamagedError(f"{where} is damaged: {cause}.", "Use the log of another replica.")
