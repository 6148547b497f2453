"""Seeded logs with every feature of the batch format, written without any of streamctl's code."""

import struct

import google_crc32c
from kafka.record.default_records import DefaultRecordBatchBuilder

TRANSACTIONAL, MARKER = 0x10, 0x20
ATTRIBUTES_AT = 22


def sealed(batch):
    """With the length and the checksum that its bytes call for."""
    checksum = google_crc32c.value(bytes(batch[21:]))
    return (
        bytes(batch[:8]) + struct.pack(">i", len(batch) - 12) + bytes(batch[12:17]) + checksum.to_bytes(4) + batch[21:]
    )


def batch_of(base_offset, records, *, codec=0, producer=-1, flags=0):
    """`records` are (distance from the base offset, timestamp, key, value, headers)."""
    builder = DefaultRecordBatchBuilder(2, codec, False, producer, 0, 0, 1 << 30)
    for record in records:
        builder.append(*record)
    batch = bytearray(struct.pack(">q", base_offset) + builder.build()[8:])
    batch[ATTRIBUTES_AT] |= flags
    return sealed(batch)


def random_batches(chance, count, *, key_tail=b""):
    """Three producers' transactions interleave with plain writes. Offsets have gaps, as after compaction."""
    keys = [b"", b"\x00", *(b"a-long-shared-prefix-" * chance.randrange(3) + chance.randbytes(2) for _ in range(40))]
    batches, offset, time = [], 0, 1_000_000
    for _ in range(count):
        producer = chance.choice([-1, -1, 1, 2, 3])
        if producer > 0 and chance.random() < 0.4:
            marker = (0, time, struct.pack(">hh", 0, chance.random() < 0.7), bytes(6), [])
            batches.append(batch_of(offset, [marker], producer=producer, flags=TRANSACTIONAL | MARKER))
            offset += 1
            continue
        distances = sorted(chance.sample(range(40), chance.randrange(1, 25)))
        records = [_random_record(chance, keys, key_tail, distance, time) for distance in distances]
        flags = TRANSACTIONAL * (producer > 0) | chance.choice([0, 0, 0, 0x08, 0x40])
        batches.append(batch_of(offset, records, codec=chance.randrange(5), producer=producer, flags=flags))
        offset, time = offset + distances[-1] + chance.choice([1, 1, 7]), time + 1_000
    return batches


def spoilt(chance, batch):
    """Mostly with a checksum that fits again, so that the damage reaches the parser."""
    data = bytearray(batch)
    for _ in range(chance.choice([1, 1, 3])):
        at = chance.randrange(12, len(data))
        data[at : at + chance.choice([0, 1, 1, 1, 4])] = chance.choice(
            [b"", b"\xff", b"\x80" * 10, chance.randbytes(1)]
        )
    return sealed(data) if chance.random() < 0.9 and len(data) > 21 else bytes(data)


def _random_record(chance, keys, key_tail, distance, time):
    key = None if chance.random() < 0.03 else chance.choice(keys) + key_tail
    value = chance.choice([None, b"", b"v" * chance.randrange(300), chance.randbytes(9)])
    headers = chance.choice([[], [], [("h", b"1"), ("naïve", None)]])
    return distance, time + chance.randrange(-5_000, 5_000), key, value, headers
