"""Records as a snapshot holds them, and the merge of sorted streams of them. The kernel has the twin of each step."""

import heapq
import struct
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, groupby
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple, cast

from streamctl.fold.context import MalformedRecordsError, short_key
from streamctl.fold.path import is_native
from streamctl.formats.binary import I64
from streamctl.formats.envelopes import pack_headers
from streamctl.log.records import AnyRecord, parse_headers
from streamctl.model.folding import FoldRule, Keep, Omitted, Packs
from streamctl.model.topics import Record

MOST_STREAMS = 32
"""How many are read at once, each with its buffers."""

_HEADER = struct.Struct("<IIIqq")
"""The sizes of the key, the value and the headers; the timestamp; the offset."""
_NULL = 0xFFFFFFFF
_LARGEST = 256 << 20
_BLOCK_SIZE = 256 << 10
_RECORD_OVERHEAD = 250
_NOTHING = Omitted()


class PackedBlock(NamedTuple):
    data: bytes
    records: int


def pack_records(records: Sequence[AnyRecord]) -> PackedBlock:
    parts = []
    for key, value, timestamp, headers, offset in records:
        packed = pack_headers(headers)
        sizes = _NULL if key is None else len(key), _NULL if value is None else len(value), len(packed)
        parts += [_HEADER.pack(*sizes, timestamp, offset), key or b"", value or b"", packed]
    return PackedBlock(b"".join(parts), len(records))


def pack(blocks: Iterator[list[Record]], rule: FoldRule, omitted: Omitted = _NOTHING) -> Iterator[PackedBlock]:
    """Packs folded records, less those that are omitted."""
    if isinstance(blocks, Packs) and (rule.keep is Keep.LATEST or omitted == _NOTHING):
        from streamctl.fold import native

        return map(PackedBlock._make, native.pack(blocks, rule, omitted))
    records = chain.from_iterable(blocks)
    kept = _kept_latest(records, rule, omitted) if rule.keep is Keep.LATEST else _kept_history(records, omitted)
    return map(pack_records, in_blocks(kept))


def unpack(stream: Iterable[bytes]) -> Iterator[AnyRecord]:
    """The stream may be cut into pieces anywhere."""
    rest, needed = bytearray(), _HEADER.size
    for piece in stream:
        rest += piece
        if len(rest) < needed:
            continue
        data, position, needed = bytes(rest), 0, _HEADER.size
        while position + _HEADER.size <= len(data):
            key_size, value_size, headers_size, timestamp, offset = _HEADER.unpack_from(data, position)
            key_at = position + _HEADER.size
            value_at = key_at if key_size == _NULL else key_at + key_size
            headers_at = value_at if value_size == _NULL else value_at + value_size
            if (end := headers_at + headers_size) - key_at > _LARGEST:
                raise MalformedRecordsError("a record is larger than 256 MiB")
            if end > len(data):
                needed = end - position
                break
            try:
                headers = parse_headers(data[headers_at:end]) if headers_size else None
            except (ValueError, IndexError) as error:
                raise MalformedRecordsError("a record's headers do not parse") from error
            key = None if key_size == _NULL else data[key_at:value_at]
            yield key, None if value_size == _NULL else data[value_at:headers_at], timestamp, headers, offset
            position = end
        del rest[:position]
    if rest:
        raise MalformedRecordsError("it ends inside a record")


def merge(streams: Sequence[Iterator[bytes]], keep: Keep, scratch: Path) -> Iterator[list[Record]]:
    """Folds sorted streams of packed records into one. The oldest stream comes first."""
    while len(streams) > MOST_STREAMS:
        groups = [streams[start : start + MOST_STREAMS] for start in range(0, len(streams), MOST_STREAMS)]
        streams = [_merged_on_disk(group, keep, scratch) for group in groups]
    if is_native():
        from streamctl.fold import native

        return native.merge(streams, keep)
    return in_blocks(_merged(streams, keep))


def in_blocks(records: Iterable[Record]) -> Iterator[list[Record]]:
    block: list[Record] = []
    size = 0
    for record in records:
        block.append(record)
        size += _RECORD_OVERHEAD + len(record[0]) + len(record[1] or b"")
        if size >= _BLOCK_SIZE:
            yield block
            block, size = [], 0
    if block:
        yield block


def _merged(streams: Sequence[Iterator[bytes]], keep: Keep) -> Iterator[Record]:
    """Of equal keys, heapq takes that of the earlier stream first."""
    latest_only, last = keep is Keep.LATEST, None
    for record in heapq.merge(*map(_keyed, streams[::-1] if latest_only else streams), key=itemgetter(0)):
        if last is not None and record[0] < last:
            raise MalformedRecordsError("its keys are out of order")
        if not (latest_only and record[0] == last):
            yield record
        last = record[0]


def _keyed(stream: Iterable[bytes]) -> Iterator[Record]:
    for record in unpack(stream):
        if record[0] is None:
            raise MalformedRecordsError("a record has no key")
        yield cast(Record, record)


def _merged_on_disk(streams: Sequence[Iterator[bytes]], keep: Keep, scratch: Path) -> Iterator[bytes]:
    """All the streams are read to their ends when the first piece is asked for, which frees their buffers."""
    with tempfile.TemporaryFile(dir=scratch) as file:
        file.writelines(block.data for block in pack(merge(streams, keep, scratch), FoldRule(keep)))
        file.seek(0)
        yield from iter(partial(file.read, _BLOCK_SIZE), b"")


def _kept_latest(records: Iterable[Record], rule: FoldRule, omitted: Omitted) -> Iterator[Record]:
    from_end = rule.key_time_at if omitted.before_time else None
    for record in records:
        key, value, _, _, offset = record
        if from_end and len(key) < from_end:
            raise short_key(offset)
        has_expired = from_end and I64.unpack_from(key, -from_end)[0] < omitted.before_time
        if not (has_expired or offset < omitted.before_offset or (omitted.tombstones and value is None)):
            yield record


def _kept_history(records: Iterable[Record], omitted: Omitted) -> Iterator[Record]:
    """Of the versions from before `before_time`, only the one that was still valid then is kept."""
    records = (record for record in records if record[4] >= omitted.before_offset)
    if not omitted.before_time:
        yield from records
        return
    for _, group in groupby(records, itemgetter(0)):
        versions = list(group)
        older = [each for each in versions if each[2] < omitted.before_time]
        valid = max(reversed(older), key=itemgetter(2), default=None)
        if valid and valid[1] is None and len(older) == len(versions):
            continue
        yield from (each for each in versions if each[2] >= omitted.before_time or each is valid)
