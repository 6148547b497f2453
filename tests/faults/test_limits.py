"""The limits of docs/limits.md on what programs write. test_parsers.py has those on what users write."""

import hashlib
import io
import json
import os
import struct
import tracemalloc
from itertools import repeat
from pathlib import Path

import pytest
import zstandard

from streamctl.errors import DamagedError, UnsupportedError, UsageError
from streamctl.fold.context import MalformedRecordsError
from streamctl.fold.packed import pack_records
from streamctl.log.directory import LogDirectories
from streamctl.log.losses import RecordedOffsets
from streamctl.model.commit_metadata import CommitMetadata
from streamctl.model.task import TaskId
from streamctl.model.topics import TopicPartition
from streamctl.operations.repair import backup, journal, plan_file
from streamctl.snapshots import layers
from streamctl.snapshots.manifest import DataFile
from streamctl.snapshots.markers import read_markers
from streamctl.snapshots.repository import open_repository
from streamctl.snapshots.storage import copy_at_most
from streamctl.state.directory import identities, read_store_dir
from streamctl.state.manifest import encode_manifest, last_flush_time
from streamctl.state.manifest_contents import Manifest
from streamctl.state.notes import read_notes
from streamctl.state.process_id import read_process_id
from streamctl.state.tuning import read_tuning
from streamctl.state.writer import DatabaseWriter
from streamctl.textfile import TooLargeError, read_at_most
from tests.harness.cli import report
from tests.harness.parsers import PARSERS, REFUSALS, SAMPLES
from tests.harness.snapshots import Folder, Growing, create, restore

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
ID = "20260101T000000.000Z-abcdef"
PAGE = (Path(__file__).parents[2] / "docs" / "limits.md").read_text()

# By a file's name: the start of its row in the page, its limit, and what reads the file from the directory above.
FILES = {
    f"snapshots/{ID}.json": ("a snapshot's manifest", "256 MiB", lambda home: open_repository(home).snapshot()),
    f"running/{ID}.json": ("a snapshot's marker", "16 MiB", lambda home: read_markers(open_repository(home), 0)),
    backup.MANIFEST: ("`streamctl-backup.json`", "256 MiB", backup.read_manifest),
    ".streamctl/notes/0_0.json": ("a file of notes", "16 MiB", lambda home: read_notes(home, TaskId(0, 0))),
    "MANIFEST-000001": ("RocksDB's `MANIFEST`", "2 GiB", last_flush_time),
    "CURRENT": ("RocksDB's `CURRENT`", "1 KiB", last_flush_time),
    "OPTIONS-000002": ("RocksDB's `OPTIONS`", "16 MiB", read_tuning),
    "rocksdb/s/IDENTITY": (
        "RocksDB's `IDENTITY`",
        "64 MiB",
        lambda home: identities(read_store_dir(home / "rocksdb/s")),
    ),
    "meta.properties": ("a broker's `meta.properties`", "1 MiB", lambda home: LogDirectories([home]).cluster_id()),
    "leader-epoch-checkpoint": (
        "a checkpoint",
        "64 MiB",
        lambda home: RecordedOffsets.of(home, TopicPartition("t", 0)),
    ),
}


def in_bytes(limit):
    number, unit = limit.split()
    return int(number) * {"KiB": KIB, "MiB": MIB, "GiB": GIB}[unit]


def sparse(path, size):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()
    os.truncate(path, size)


@pytest.mark.parametrize("name", FILES)
def test_a_file_beyond_the_limit_of_the_manual_is_refused_unread(tmp_path, name):
    row, limit, read = FILES[name]
    (tmp_path / "CURRENT").write_text("MANIFEST-000001\n")
    (tmp_path / "t-0").mkdir()
    sparse(tmp_path / name, in_bytes(limit) + 1)

    tracemalloc.start()
    try:
        with pytest.raises(DamagedError, match=f"{name} is damaged: it is larger than {limit}, which is the limit"):
            read(tmp_path)
        assert tracemalloc.get_traced_memory()[1] < MIB
    finally:
        tracemalloc.stop()
    assert [line.split(" | ")[1] for line in PAGE.splitlines() if line.startswith(f"| {row}")] == [limit]


@pytest.mark.parametrize("size", [10, 11])
def test_a_limit_holds_to_the_byte_also_where_the_size_is_not_known_beforehand(tmp_path, size):
    (file := tmp_path / "file").write_bytes(data := bytes(size))
    out, into = os.pipe()
    os.write(into, data)
    os.close(into)

    def copied():
        copy_at_most([data[:5], data[5:]], 0, target := io.BytesIO(), 10)
        return target.getvalue()

    for read in (lambda: read_at_most(file, 10), lambda: read_at_most(Path(f"/dev/fd/{out}"), 10), copied):
        if size == 10:
            assert read() == data
        else:
            with pytest.raises(TooLargeError, match="larger than 10 bytes"):
                read()
    os.close(out)


def test_a_data_file_that_is_longer_than_its_manifest_says_is_not_downloaded(storage):
    storage.write("file", bytes(1_000))

    cause = layers.download(open_repository(storage.url), "file", DataFile("", 999), target := io.BytesIO())

    assert (cause, target.getvalue()) == ("it has 1,000 bytes instead of 999", b"")


def test_a_data_file_is_limited_whatever_its_manifest_says(tmp_path):
    sparse(tmp_path / "file", size := 512 * MIB + 1)
    cause = layers.download(open_repository(tmp_path), "file", DataFile("", size), io.BytesIO())
    assert cause == "it is larger than 512 MiB, which is the limit"

    with zstandard.ZstdCompressor(1).stream_writer(file := io.BytesIO(), closefd=False) as frame:
        for piece in (b"streamctl records 1\n", *repeat(bytes(MIB), 513)):
            frame.write(piece)
    with pytest.raises(MalformedRecordsError, match="decompressed, it is larger than 512 MiB"):
        sum(map(len, layers.decompressed(io.BytesIO(file.getvalue()))))


def test_a_layer_that_decompresses_to_more_than_its_manifest_says_is_damaged(workspace, fold_path):
    Growing(workspace, place := Folder(workspace.home / "snapshots")).save(("a", "1"))
    (manifest,) = place.manifests()
    manifest["stores"][0]["partitions"][0]["layers"][0]["plain_size"] -= 1
    digest = hashlib.sha256(body := json.dumps(manifest).encode()).hexdigest().encode()
    place.write(f"snapshots/{manifest['id']}.json", b'{"version":1,"sha256":"%b","snapshot":%b}' % (digest, body))

    assert "more than the snapshot's manifest says" in restore(workspace, place, expect=7)["error"]["message"]


def test_records_that_compress_very_well_are_spread_over_files_within_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(layers, "_FULL_PLAIN_SIZE", 1_000)
    monkeypatch.setattr(layers, "_LARGEST_FILE", 2_000)

    def write(*sizes):
        blocks = [pack_records([(b"%d" % n, bytes(size), 0, None, n)]) for n, size in enumerate(sizes)]
        return layers.write_layer(open_repository(tmp_path), ID, "s", 0, blocks)

    assert len(write(*[600] * 6).files) == 3
    with pytest.raises(UnsupportedError, match="could not be read again"):
        write(2_000)


def test_no_snapshot_is_saved_whose_manifest_would_be_refused(workspace, monkeypatch):
    Growing(workspace, place := Folder(workspace.home / "snapshots")).append([("a", "1")])
    monkeypatch.setattr("streamctl.snapshots.repository._LARGEST_MANIFEST", 100)

    assert "No snapshot was saved" in create(workspace, place, expect=7)["error"]["message"]
    report("snapshot", "list", place.url, expect=5)


def test_no_plan_is_saved_or_begun_that_would_be_refused(tmp_path, monkeypatch):
    plan = plan_file.load_repair_plan(SAMPLES / "repair-plan-version-1.json")
    size = len(plan_file.encode_plan(plan))
    monkeypatch.setattr(plan_file, "LARGEST_FILE", size)
    monkeypatch.setattr(journal, "_LARGEST", 2 * size - 1)

    with pytest.raises(UsageError, match="was not saved"):
        plan_file.save_repair_plan(plan, tmp_path / "plan")
    assert not list(tmp_path.iterdir())
    with pytest.raises(UsageError, match="does not fit into its journal"):
        journal.require_room(plan)


def test_a_journal_is_read_no_further_than_its_limit():
    with pytest.raises(TooLargeError, match="1 GiB"):
        journal.last_plan(repeat((b"next", bytes(MIB))))


def test_a_large_manifest_is_not_rewritten_but_left_to_rocksdb(tmp_path, monkeypatch):
    (tmp_path / "CURRENT").write_text("MANIFEST-000001\n")
    (tmp_path / "MANIFEST-000001").write_bytes(data := encode_manifest({"default": []}, 2))
    assert Manifest.read(tmp_path)

    monkeypatch.setattr("streamctl.state.manifest_contents._LARGEST", len(data) - 1)
    assert Manifest.read(tmp_path) is None


@pytest.mark.parametrize("headers", ["02 0268 31", "02 0268 818080808000"], ids=["length -25", "a long varint"])
def test_headers_that_a_batch_may_have_are_read_from_a_snapshot_with_and_without_the_kernel(headers):
    """The kernel saves them as the producer wrote them."""
    packed = bytes.fromhex(headers)

    found = PARSERS["snapshot records"].parse(struct.pack("<IIIqq", 1, 0, len(packed), 0, 0) + b"z" + packed)

    assert found[0][-1] == (b"z", b"", 0, [("h", None)], 0)


@pytest.mark.parametrize("named", [b"", b"../MANIFEST-000001", b"MANIFEST-\xff", b"MANIFEST-\x001"])
def test_current_leads_to_no_file_but_a_manifest(named):
    with pytest.raises(DamagedError, match="does not name a MANIFEST"):
        PARSERS["current"].parse(named)


def test_a_row_that_java_could_not_read_is_not_written(tmp_path, fold_path):
    untouched = bytes(GIB)  # Its pages take no memory.

    with pytest.raises(REFUSALS, match="a row has 2 GiB or more"):
        DatabaseWriter(tmp_path / "store", ["default"], tmp_path).add([(untouched, untouched)])


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("repair history", b" " * (64 * KIB + 1), "64 KiB"),
        ("sql query", b" " * 250_001, "250,000 characters"),
        ("sql query", b"select 1" + b" + 1" * 900, "nested too deeply"),
        ("snapshot records", bytes.fromhex("01000010") + bytes(24), "256 MiB"),
        ("snapshot data file", bytes.fromhex("28b52ffd 00 70 010000"), "does not decompress"),
    ],
    ids=["history", "long query", "deep query", "record", "window of 16 MiB"],
)
def test_other_input_beyond_a_limit_is_refused_with_the_cause(name, data, cause):
    with pytest.raises(REFUSALS, match=cause):
        PARSERS[name].parse(data)


def test_what_streams_could_not_have_written_counts_as_absent(tmp_path):
    assert CommitMetadata.parse(str(CommitMetadata(1, {"s" * 24_000: 1})))
    assert CommitMetadata.parse(str(CommitMetadata(1, {"s" * 25_000: 1}))) is None

    sparse(tmp_path / "kafka-streams-process-metadata", 1 << 40)
    assert read_process_id(tmp_path) is None
