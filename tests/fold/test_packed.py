"""Packed records are the format of snapshots, so their bytes are pinned, and both paths must agree on them."""

import random

import pytest

from streamctl.fold.packed import merge, pack, pack_records, unpack
from streamctl.model.folding import FoldRule, Keep, Omitted

RECORDS = [(b"a", b"xy", 5, [("h", b"1"), ("n", None)], 258), (b"b", None, -1, None, 3)]
PACKED = bytes.fromhex(
    "01000000 02000000 08000000 0500000000000000 0201000000000000 61 7879 04 0268 0231 026e 01"
    "01000000 ffffffff 00000000 ffffffffffffffff 0300000000000000 62"
)


def in_pieces(data, size):
    return iter([data[start : start + size] for start in range(0, len(data), size)])


def test_records_have_the_documented_bytes(tmp_path, fold_path):
    assert pack_records(RECORDS) == (PACKED, 2)
    assert list(merge([in_pieces(PACKED, 1)], Keep.LATEST, tmp_path)) == [RECORDS]
    assert list(pack(merge([iter([PACKED])], Keep.LATEST, tmp_path), FoldRule())) == [(PACKED, 2)]


@pytest.mark.parametrize("keep", Keep)
@pytest.mark.parametrize("streams", [0, 1, 5, 70])
def test_a_merge_is_the_fold_of_its_streams_in_their_order(tmp_path, fold_path, keep, streams):
    chance, offsets = random.Random(streams), iter(range(10**6))
    keys = [prefix + time.to_bytes(8) for prefix in (b"", b"a", b"\xff") for time in range(10)]
    layers = [
        [(key, chance.choice([None, b"", b"v"]), 1, None, next(offsets)) for key in sorted(chance.sample(keys, 12))]
        for _ in range(streams)
    ]
    expected = sorted((record for layer in layers for record in layer), key=lambda record: record[0])
    omitted = Omitted(before_offset=4)
    if keep is Keep.LATEST:
        latest, omitted = {record[0]: record for record in expected}.values(), Omitted(True, 4, 3)
        expected = [each for each in latest if each[1] is not None and int.from_bytes(each[0][-8:]) >= 3]

    merged = merge([in_pieces(pack_records(layer).data, chance.randrange(1, 99)) for layer in layers], keep, tmp_path)
    packed = [block.data for block in pack(merged, FoldRule(keep, key_time_at=8), omitted)]

    assert list(unpack(packed)) == [record for record in expected if record[4] >= 4]
