"""RocksDB reads the kernel's SST files as it reads those of its own writer."""

import random
from bisect import bisect_left, bisect_right
from contextlib import contextmanager

import pytest
from rocksdict import BlockBasedOptions, BottommostLevelCompaction, CompactOptions, Options, Rdict

from streamctl.state import tables
from streamctl.state.database import DamagedDatabaseError, read_every_block
from streamctl.state.new_database import create_database
from streamctl.state.tables import SstFile, Takes, sst_files
from streamctl.state.tuning import read_tuning, table_formats
from tests.harness.stores import deepest_level, dump_database, flip_byte

pytestmark = pytest.mark.usefixtures("kernel")


def random_key(chance):
    """Of every length, with long shared starts, keys that start other keys, and last bytes above 127."""
    start = chance.choice([b"", b"\x00", b"\xff" * 9, b"customer-", b"k" * 300])
    return start + bytes(chance.choices(b"\x00\x01a\x7f\x80\xfe\xff", k=chance.randrange(8)))


def random_rows(chance, count, deletes=0.0):
    sizes = [0, 1, 8, 100, 127, 128, 300] * 20 + [4_096, 20_000]
    keys = sorted({random_key(chance) for _ in range(count)})
    return [(key, None if chance.random() < deletes else chance.randbytes(chance.choice(sizes))) for key in keys]


def written(home, rows, takes=Takes.PUTS, step=97):
    files = sst_files(home, takes)
    for start in range(0, len(rows), step):
        files.add(rows[start : start + step])
    return list(map(SstFile._make, files.finish()))


@contextmanager
def opened(path):
    """For writing, and with Bloom filters, as Streams opens a database."""
    table, options = BlockBasedOptions(), Options(raw_mode=True)
    table.set_bloom_filter(10, False)
    options.set_block_based_table_factory(table)
    options.set_paranoid_checks(True)
    options.enable_statistics()
    database = Rdict(str(path), options, {"default": options})
    yield database, options
    database.close()


def readings(database, probes):
    cursor, seeks = database.iter(), []
    for probe in probes:
        for seek in (cursor.seek, cursor.seek_for_prev):
            seek(probe)
            seeks.append(cursor.key() if cursor.valid() else None)
    cursor.status()
    return list(database.items()), list(database.keys(backwards=True)), [database.get(each) for each in probes], seeks


def expected_readings(rows, probes):
    keys = sorted(rows)
    around = [None, *keys, None]
    seeks = [around[at] for each in probes for at in (bisect_left(keys, each) + 1, bisect_right(keys, each))]
    return sorted(rows.items()), keys[::-1], [rows.get(each) for each in probes], seeks


@pytest.mark.slow
@pytest.mark.parametrize("writer", ["kernel", "rocksdb"])
@pytest.mark.parametrize("seed", range(12))
def test_scans_seeks_and_lookups_are_right_before_and_after_a_delta_and_a_compaction(
    tmp_path, monkeypatch, writer, seed
):
    chance = random.Random(seed)
    monkeypatch.setenv("STREAMCTL_NATIVE", str(writer == "kernel"))
    monkeypatch.setattr(tables, "_FILE_SIZE", chance.choice([30_000, 128 << 20]))
    base, delta = (random_rows(chance, chance.choice([1, 17, 3_000]), deletes=0.3) for _ in range(2))
    probes = [key for key, _ in base + delta] + [random_key(chance) for _ in range(500)]
    create_database(tmp_path / "db", {"default": written(tmp_path, base)}, chance.choice([None, 7]))
    read_every_block(tmp_path / "db", tmp_path)

    with opened(tmp_path / "db") as (database, _):
        live = {key: value for key, value in base if value is not None}
        assert readings(database, probes) == expected_readings(live, probes)

        database.ingest_external_file([str(file.path) for file in written(tmp_path, delta, Takes.EVERYTHING)])
        live = {key: value for key, value in (live | dict(delta)).items() if value is not None}
        assert readings(database, probes) == expected_readings(live, probes)

        before, options = {each["name"] for each in database.live_files()}, CompactOptions()
        options.set_bottommost_level_compaction(BottommostLevelCompaction.force())
        database.compact_range(None, None, options)
        assert not before & {each["name"] for each in database.live_files()}
        assert readings(database, probes) == expected_readings(live, probes)


def test_both_writers_count_alike_and_choose_one_format(tmp_path, monkeypatch):
    rows, found = random_rows(random.Random(1), 3_000, deletes=0.3), []
    for native in ("1", "0"):
        monkeypatch.setenv("STREAMCTL_NATIVE", native)
        with opened(tmp_path / native) as (database, _):
            (file,) = written(tmp_path, rows, Takes.EVERYTHING)
            database.ingest_external_file([str(file.path)])
            text = database.property_value("rocksdb.aggregated-table-properties")
        properties = dict(each.split("=", 1) for each in text.split("; ") if "=" in each)
        counts = [properties[name] for name in ("# entries", "# deletions", "raw key size", "raw value size")]
        found.append((counts, file[1:], table_formats(tmp_path / native)))

    assert found[0] == found[1]
    assert found[0][0][0] == str(len(rows))


def test_the_filter_spares_nearly_every_lookup_of_an_absent_key(tmp_path):
    create_database(
        tmp_path / "db", {"default": written(tmp_path, [(b"%d0" % n, b"") for n in range(10**4, 10**5)])}, 7
    )

    with opened(tmp_path / "db") as (database, options):
        assert not any(database.get(b"%d5" % n) for n in range(10**4, 2 * 10**4))
        spared = options.get_statistics().split("rocksdb.bloom.filter.useful COUNT : ")[1].split()[0]

    assert 9_800 < int(spared) < 10_000


@pytest.mark.parametrize("share", [0, 0.5, 0.9, 0.997])
def test_a_flipped_byte_is_noticed(tmp_path, share):
    rows = [(b"%06d" % n, b"") for n in range(50_000)]
    create_database(tmp_path / "db", {"default": written(tmp_path, rows)}, None)
    (file,) = (tmp_path / "db").glob("*.sst")

    flip_byte(file, int(share * file.stat().st_size))

    with pytest.raises(DamagedDatabaseError):
        read_every_block(tmp_path / "db", tmp_path)


@pytest.mark.parametrize("second", [b"a", b"b"])
@pytest.mark.parametrize("file_size", [0, 1 << 20])
def test_keys_that_do_not_ascend_are_refused_also_across_files(tmp_path, monkeypatch, second, file_size):
    monkeypatch.setattr(tables, "_FILE_SIZE", file_size)

    with pytest.raises(OSError, match="do not ascend"):
        written(tmp_path, [(b"b", b""), (second, b"")])


def test_a_file_ends_before_its_index_outgrows_the_memory(tmp_path):
    rows = [(b"k" * 100_000 + bytes([n]), b"") for n in range(200)]

    files = written(tmp_path, rows)

    assert len(files) == 3
    create_database(tmp_path / "db", {"default": files}, None)
    assert dump_database(tmp_path / "db") == {"default": dict(rows)}


@pytest.mark.parametrize("key_size", range(16_320, 16_345))
def test_a_manifest_opens_wherever_its_edits_meet_the_end_of_a_block(tmp_path, key_size):
    rows = {"default": {b"k" * key_size: b"1"}, "second": {b"a": b"2"}, "empty": {}}

    create_database(tmp_path / "db", {name: written(tmp_path, list(rows[name].items())) for name in rows}, None)

    assert dump_database(tmp_path / "db") == rows


def test_each_new_database_has_its_own_identity_and_remembers_the_applications_levels(tmp_path):
    for name, levels in (("known", 3), ("unknown", None)):
        create_database(tmp_path / name, {"rows": written(tmp_path, [(b"a", b"1")])}, levels)

    assert [deepest_level(tmp_path / name) for name in ("known", "unknown")] == [2, 0]
    assert [read_tuning(tmp_path / name).levels for name in ("known", "unknown")] == [3, None]
    assert not read_tuning(tmp_path / "known").is_applications
    assert set(Options.load_latest(str(tmp_path / "known"))[1]) == {"default", "rows"}
    assert len({file.read_text() for file in tmp_path.glob("*/IDENTITY")}) == 2
