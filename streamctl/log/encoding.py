"""Writes record batches, as an idempotent producer sends them."""

import gzip
import struct
from collections.abc import Sequence
from operator import itemgetter

import google_crc32c

from streamctl.log.batch import PREFIX
from streamctl.log.records import AnyRecord
from streamctl.model.topics import Headers

_FRONT = struct.Struct(">ibI")
"""The leader epoch, the format and the checksum."""
_CHECKSUMMED = struct.Struct(">hiqqqhii")
"""The codec, the last offset, the base and the largest timestamp, the producer's id, epoch and sequence, the count."""
_PLAIN, _GZIP = 0, 1
_NULL = b"\x01"
"""The length -1."""


class _Varints(dict[int, bytes]):
    """Of numbers that are not negative, by twice the number. A lookup is several times faster than a call."""

    def __missing__(self, doubled: int) -> bytes:
        encoded = bytes([doubled]) if doubled < 0x80 else bytes([doubled & 0x7F | 0x80]) + self[doubled >> 7]
        if doubled < 1 << 16:
            self[doubled] = encoded
        return encoded


_VARINTS = _Varints()


def encode_batch(
    records: Sequence[AnyRecord], producer: tuple[int, int], sequence: int, *, compress: bool = False
) -> bytes:
    """`producer` is its id and epoch. Every timestamp is kept as it is, 0 and -1 too. The offsets are left out."""
    times = list(map(itemgetter(2), records))
    base, varints, join = min(times), _VARINTS, b"".join
    bodies = [
        join(
            (
                b"\x00",
                varints[2 * (time - base)],
                varints[2 * index],
                _NULL if key is None else varints[2 * len(key)],
                key or b"",
                _NULL if value is None else varints[2 * len(value)],
                value or b"",
                _headers(headers) if headers else b"\x00",
            )
        )
        for index, (key, value, time, headers, _) in enumerate(records)
    ]
    data = join([varints[2 * len(body)] + body for body in bodies])
    codec, count = _GZIP if compress else _PLAIN, len(records)
    rest = _CHECKSUMMED.pack(codec, count - 1, base, max(times), *producer, sequence, count)
    rest += gzip.compress(data, mtime=0) if compress else data
    return PREFIX.pack(0, _FRONT.size + len(rest)) + _FRONT.pack(-1, 2, google_crc32c.value(rest)) + rest


def _headers(headers: Headers) -> bytes:
    parts = [part for name, value in headers for part in (name.encode(), value)]
    sized = (_NULL if part is None else _VARINTS[2 * len(part)] + part for part in parts)
    return _VARINTS[2 * len(headers)] + b"".join(sized)
