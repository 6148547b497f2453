"""RocksDB reads, and goes on writing, a database whose MANIFEST streamctl has written anew."""

import shutil
import struct

import pytest
from rocksdict import Options, Rdict, WriteOptions

from streamctl.model.topics import TopicPartition
from streamctl.state.manifest import in_records, read_manifest, split_edits
from streamctl.state.offsets_family import StoredOffsets
from streamctl.state.relisting import add_offsets_family, drop_offsets_family
from tests.harness.stores import dump_database, listed_tables, put_rows, snapshot

STORED = StoredOffsets({TopicPartition("log", 0): 7}, {}, is_open=False)
OFFSET_ROWS = {b"log-0": struct.pack(">q", 7), b"status": bytes(8)}


def opened(path, families):
    options = Options(raw_mode=True)
    options.create_missing_column_families(True)
    options.set_atomic_flush(True)
    return Rdict(str(path), options, dict.fromkeys(families, options))


@pytest.fixture
def database(tmp_path):
    """With a history as Streams leaves one: flushes, a compaction, and overlapping files in level 0."""
    path, unlogged = tmp_path / "store", WriteOptions()
    unlogged.disable_wal = True
    whole = opened(path, ["default", "offsets", "rows", "gone"])
    families = [whole.get_column_family(name) for name in ("offsets", "rows")]
    for turn in range(4):
        for family in families:
            for number in range(turn, 40):
                family.put(b"%d" % number, b"%d" % turn, unlogged)
            family.delete(b"%d" % (30 + turn), unlogged)
            family.flush()
            if turn == 1:
                family.compact_range(None, None)
    whole.drop_column_family("gone")
    for handle in (*families, whole):
        handle.close()
    return path


@pytest.mark.parametrize("reopenings", [0, 2])
def test_the_family_goes_and_comes_back_and_no_other_row_changes(database, tmp_path, reopenings):
    for _ in range(reopenings):
        opened(database, Rdict.list_cf(str(database))).close()
    before = dump_database(database)
    del before["offsets"]

    assert drop_offsets_family(database)
    assert dump_database(database) == before
    assert {name.lstrip("/") for name in listed_tables(database)} == {file.name for file in database.glob("*.sst")}

    assert add_offsets_family(database, STORED, tmp_path)
    assert dump_database(database) == before | {"offsets": OFFSET_ROWS}

    put_rows(database, "rows", {b"39": b"later"})
    put_rows(database, "offsets", {b"log-0": b"later"})
    before["rows"][b"39"] = b"later"
    assert dump_database(database) == before | {"offsets": OFFSET_ROWS | {b"log-0": b"later"}}


def test_a_family_that_exists_is_left_to_rocksdb(database, tmp_path):
    before = snapshot(database)

    assert not add_offsets_family(database, STORED, tmp_path)
    assert snapshot(database) == before


@pytest.mark.parametrize("oddity", ["logged rows", "stray table", "torn", "flipped", "unknown edit", "half a group"])
def test_an_unusual_database_is_left_to_rocksdb(database, oddity):
    (manifest,), data = database.glob("MANIFEST-*"), read_manifest(database)
    assert drop_offsets_family(shutil.copytree(database, database.with_name("usual")))
    if oddity == "logged rows":
        running = opened(database, Rdict.list_cf(str(database)))
        running[b"key"] = b"only in the log"
        database = shutil.copytree(database, database.with_name("crashed"))
        running.close()
    elif oddity == "stray table":
        shutil.copy(next(database.glob("*.sst")), database / "000999.sst")
    else:
        changed = {
            "torn": data[:-1],
            "flipped": bytes([data[0] ^ 1]) + data[1:],
            "unknown edit": in_records([*split_edits(data), b"\x05\x00\x01k"]),
            "half a group": in_records([*split_edits(data), b"\xac\x02\x01"]),
        }
        manifest.write_bytes(changed[oddity])
    before = snapshot(database)

    assert not drop_offsets_family(database)
    assert snapshot(database) == before
