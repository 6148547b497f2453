"""One record batch, in Kafka's message format 2."""

import struct
from collections.abc import Iterator
from typing import Any, Final

import google_crc32c
from kafka.record.default_records import DefaultRecordBatch

from streamctl.errors import DamagedError, UnsupportedError
from streamctl.model.topics import Record

PREFIX: Final = struct.Struct(">qi")
"""The base offset and the length of the rest. The checksum covers neither."""

_HEADER_SIZE = 61
_MAGIC_AT = 16
_CHECKSUMMED_FROM = 21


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

    def records(self, start: int, stop: int) -> list[Record]:
        return [
            (each.key, each.value, each.timestamp, each.headers, each.offset)
            for each in self._parse()
            if each.key is not None and start <= each.offset < stop
        ]

    def count(self, start: int, stop: int) -> int:
        if start <= self.base_offset and self.next_offset <= stop:
            return int(self._batch.records_count)
        return sum(start <= each.offset < stop for each in self._parse())

    def first_offset_after(self, time: int, start: int) -> int | None:
        later = (each.offset for each in self._parse() if each.timestamp > time and each.offset >= start)
        return next(later, None)

    def is_abort_marker(self) -> bool:
        return self.is_marker and any(each.abort for each in self._parse())

    def _parse(self) -> list[Any]:
        try:
            return list(self._batch)
        except Exception as error:  # Each codec raises errors of its own.
            raise damaged(self._where, f"its records do not parse ({error})") from error


def split_batches(data: bytes, where: str) -> Iterator[Batch]:
    """The whole batches of a fetch response, which may end in a part of one."""
    position = 0
    while position + PREFIX.size <= len(data):
        end = position + PREFIX.size + PREFIX.unpack_from(data, position)[1]
        if end > len(data):
            return
        yield Batch(data[position:end], where)
        position = end


def damaged(where: str, cause: str) -> DamagedError:
    return DamagedError(f"{where} is damaged: {cause}.", "Use the log of another replica.")
