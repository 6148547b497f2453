"""Every parser of the project, as a function of bytes with a valid sample. Property tests and the fuzzer share them.

Whatever the bytes, a parser returns, or raises one of REFUSALS.
"""

import base64
import contextlib
import functools
import hashlib
import io
import os
import random
import tempfile
from collections.abc import Callable
from datetime import UTC, datetime
from importlib import resources
from itertools import chain
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import zstandard
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from streamctl.application.layout_file import read_layout
from streamctl.application.saved_formats import save_formats
from streamctl.application.topology import read_topology
from streamctl.application.topology_pairs import pair_topologies
from streamctl.auth.jaas import parse_jaas
from streamctl.auth.tls import Tls
from streamctl.errors import StreamctlError
from streamctl.fold.context import JobContext, MalformedRecordsError, Watcher
from streamctl.fold.packed import merge, pack_records, unpack
from streamctl.fold.path import why_not_native
from streamctl.fold.records import fold
from streamctl.formats.base import Replay, Sample
from streamctl.formats.binary import MalformedError
from streamctl.formats.kinds import FORMATS
from streamctl.formats.routing import key_parts, subscriber_key, with_context_partition, with_subscriber_partition
from streamctl.formats.table import Times
from streamctl.log.checkpoint import read_checkpoint
from streamctl.log.directory import LogDirectories
from streamctl.log.losses import RecordedOffsets
from streamctl.model.commit_metadata import CommitMetadata
from streamctl.model.folding import FoldRule, Keep
from streamctl.model.query import StoredRow
from streamctl.model.task import TaskId
from streamctl.model.topics import Span, TopicPartition
from streamctl.model.version import KafkaVersion
from streamctl.operations.config import effective_settings, ignored_settings
from streamctl.operations.edit.rows_file import read_edits
from streamctl.operations.edit.values import EditAction
from streamctl.operations.erasure.search_keys import read_keys
from streamctl.operations.repair import backup
from streamctl.operations.repair.journal import last_plan
from streamctl.operations.repair.plan_file import load_repair_plan
from streamctl.operations.reset.offsets_file import read_offsets_file
from streamctl.operations.reset.plan_file import load_plan
from streamctl.registry.client import RegistryLogin
from streamctl.serdes import wire
from streamctl.serdes.choice import Serdes
from streamctl.serdes.framed import bodies_of
from streamctl.serdes.pasted import as_numbers, readings, spaced_like
from streamctl.serdes.schemas import as_json
from streamctl.settings.next_start import NextStart
from streamctl.settings.properties import Properties
from streamctl.snapshots.layers import decompressed
from streamctl.snapshots.manifest import NewerFormatError, decode_manifest, new_id
from streamctl.snapshots.markers import read_markers
from streamctl.snapshots.repository import files_of, open_repository
from streamctl.snapshots.source import remembered_layout
from streamctl.state import notes
from streamctl.state.manifest import (
    ListedFile,
    encode_manifest,
    has_torn_manifest,
    in_records,
    last_flush_time,
    last_table_creation,
    oldest_data_time,
    read_manifest,
    split_edits,
)
from streamctl.state.manifest_contents import Manifest
from streamctl.state.offsets_family import pack_position, unpack_position
from streamctl.state.process_id import read_process_id
from streamctl.state.tables import Takes, sst_files
from streamctl.state.tuning import own_options, read_tuning, table_formats
from streamctl.state.writer import DatabaseWriter
from streamctl.stores.repair_history import decode_rewrite
from tests.harness.batches import batch_of, sealed
from tests.harness.histories import random_record
from tests.harness.orders import START
from tests.harness.stores import dump_database

SAMPLES = Path(__file__).parents[1] / "samples"
REFUSALS = (StreamctlError, MalformedError)

_TOKENS = [b"\x00", b"\xff" * 8, b"\x7f\xff\xff\xff", b"\x80" * 9, b"-1", b"9" * 30, b"1e999", b"null", b"true", b"[]"]
_TOKENS += [
    b"{}",
    b'""',
    b'"',
    b"\\",
    b"\n",
    b"\r",
    b",",
    b"..",
    b"[" * 3_000,
    b"\xef\xbb\xbf",
    "é٣".encode(),
    b"\\ud800",
]


class Parser(NamedTuple):
    parse: Callable[[bytes], object]
    sample: bytes
    tries: int = 400
    """How many garbled inputs the suite gives it."""


def mutated(chance, sample):
    data = bytearray(sample)
    for _ in range(chance.choice([1, 1, 2, 5])):
        at, other = chance.randrange(len(data) + 1), chance.randrange(len(data) + 1)
        new = chance.choice(
            [b"", chance.randbytes(1), chance.choice(_TOKENS), data[other : other + chance.randrange(40)]]
        )
        data[at : at + chance.choice([0, 1, 1, 2, 4, 8, 30, len(data)])] = new
    return bytes(data)


def _in_file(read, name="file"):
    def parse(data):
        with tempfile.TemporaryDirectory() as home:
            (path := Path(home, name)).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)
            return read(path)

    return parse


def _refusing(errors, parse):
    """For a parser whose callers put these errors into words."""

    def refuse(data):
        try:
            return parse(data)
        except errors as error:
            raise MalformedError(error) from error

    return refuse


def _text(data):
    """As Python decodes a command line."""
    return data.decode(errors="surrogateescape")


def _read_edits(path):
    return read_edits(path, EditAction.PUT, *[lambda name: Serdes().named(name or "auto")] * 2)


def _read_manifest(path):
    path.with_name("CURRENT").write_text(path.name)
    return [read(path.parent) for read in (has_torn_manifest, last_flush_time, last_table_creation, oldest_data_time)]


def _rewrite_manifest(path):
    """The input is the edits, between bars, so that their checksums fit. What is written reads back the same."""
    path.write_bytes(in_records(path.read_bytes().split(b"|")))
    path.with_name("CURRENT").write_text(path.name)
    if (manifest := Manifest.read(path.parent)) is None:
        raise MalformedError("it is left to RocksDB")
    manifest.new_number()
    path.write_bytes(manifest.encode())
    assert Manifest.read(path.parent) == manifest


def _read_current(path):
    path.with_name("MANIFEST-000001").touch()
    return _refusing(FileNotFoundError, read_manifest)(path.parent)


def _read_cluster_id(path):
    path.with_name("t-0").mkdir()
    return LogDirectories([path.parent]).cluster_id()


def _database_files():
    with patch("time.time", return_value=START / 1000):
        manifest = encode_manifest({"default": [ListedFile(3, 6, 900, b"a", b"z")], "offsets": []}, 4)
    options = own_options(["default"], 7) + "  compression_per_level=kNoCompression:kLZ4Compression\n"
    options += "  comparator=leveldb.BytewiseComparator\n  format_version=5\n  checksum=kXXH3\n"
    return {
        "manifest": Parser(
            _in_file(_read_manifest, "MANIFEST-000001"),
            bytes.fromhex("000000001600010209030b040567000a640161017a010506010101"),
        ),
        "manifest to rewrite": Parser(_in_file(_rewrite_manifest, "MANIFEST-000001"), b"|".join(split_edits(manifest))),
        "current": Parser(_in_file(_read_current, "CURRENT"), b"MANIFEST-000001\n", 100),
        "options": Parser(_in_file(lambda path: read_tuning(path.parent), "OPTIONS-000002"), options.encode()),
        "table footer": Parser(
            _in_file(lambda path: table_formats(path.parent), "000003.sst"),
            b"\4" + bytes(40) + bytes.fromhex("05000000 f7cff485b741e288"),
            100,
        ),
    }


def _on_each_path(parse):
    """The kernel and its twin in Python give the same answer, or both refuse."""

    def on_both(data):
        answers, refusal = [], None
        for native in ("0",) if why_not_native() else ("0", "1"):
            with patch.dict(os.environ, STREAMCTL_NATIVE=native):
                try:
                    answers.append(parse(data))
                except MalformedError as error:
                    answers.append(None)
                    refusal = error
        assert answers[0] == answers[-1]
        if refusal:
            raise refusal
        return answers[0]

    return on_both


def _write_rows(data):
    """Each line is a row, and one with no = deletes. RocksDB reads back what was written."""
    rows = [(key, value if mark else None) for key, mark, value in (line.partition(b"=") for line in data.split(b"\n"))]
    with tempfile.TemporaryDirectory() as home:
        writer = DatabaseWriter(Path(home, "store"), ["default"], Path(home))
        _refusing(StreamctlError, writer.add)(rows)
        writer.finish(None)
        found = list(dump_database(Path(home, "store"))["default"].items())
    assert found == [row for row in rows if row[1] is not None]
    return found


def _records_to_tables(kind):
    """From a snapshot's records to SST files, which the kernel does in one go."""
    form, chance = FORMATS[kind], random.Random(kind)
    replay, records = Replay(form.retention(60_000), START), [random_record(chance, form.shape, START) for _ in "abc"]

    def parse(data):
        with tempfile.TemporaryDirectory() as home:
            blocks, tables = merge([iter([data])], Keep.LATEST, Path(home)), {}

            def files_of(segment):
                if segment not in tables:
                    tables[segment] = sst_files(Path(home), Takes.EVERYTHING)
                return [tables[segment]]

            if why_not_native():
                for segment, rows in form.rows(blocks, replay):
                    files_of(segment)[0].add(rows)
            else:
                from streamctl.fold import native

                native.write_rows(blocks, form.row_rule(replay), files_of)
            return [files.finish() for files in tables.values()]

    packed = pack_records(sorted({r.key: (r.key, r.value, START, [("h", b"x")], 0) for r in records}.values()))
    return Parser(_refusing(MalformedRecordsError, parse), packed.data, 100)


def _notes():
    store = '{"cluster_id":"c","topic":"t","topic_id":null,"offsets":{"0":7},"current_at":1,"stream_time":2,'
    store += '"retention":{"period":9,"segment_interval":3},"identities":{"s":"i"},"written_at":4,"assumed":false,'

    def read_task(home):
        found = notes.read_notes(home, TaskId(0, 0))
        return [each.retention and each.retention.oldest_live_segment(START) for each in found.stores.values()]

    kinds = {
        "notes/0_0": (read_task, f'"stores":{{"s":{store}"portable":true}}}},"in_memory":["m"],"unbuilt":[]'),
        "reset": (notes.read_reset_notes, '"stores":["s"],"topics_read":["t"],"tokens":["once"]'),
        "unfinished-shard": (notes.unfinished_shard, '"shard":"0/3"'),
        "relocation": (notes.last_relocation, '"id":"a1"'),
    }

    def parser(name, read, fields):
        file = f".streamctl/{name}.json"
        parse = _in_file(lambda path: read(path.parents[file.count("/")]), file)
        return Parser(parse, f'{{"version":1,{fields}}}'.encode(), 200)

    return {f"own file {name}": parser(name, *each) for name, each in kinds.items()}


def _read_journal(data):
    """Each line is a record, with a colon after its key."""
    return last_plan(line.partition(b":")[::2] for line in data.split(b"\n"))


def _read_commit_metadata(data):
    found = CommitMetadata.parse(base64.b64encode(data).decode())
    assert found is None or CommitMetadata.parse(str(found)) == found
    return found, CommitMetadata.parse(_text(data))


def _route(data):
    parts = [part for shape in ("window", "foreign-key-subscription") for part in key_parts(shape)]
    changed = data and (subscriber_key(data), with_subscriber_partition(data, 1), with_context_partition(data, 1))
    return changed, [part.suits([data]) and part.of([data]) for part in parts]


def _read_typed_key(data):
    for name in ("auto", "string", "json", "long", "double", "bytes", "base64"):
        with contextlib.suppress(StreamctlError):
            readings(_text(data), Serdes().named(name))
    return as_numbers(_text(data)), spaced_like(data, b'{"id" : 1, "at": [2]}')


@functools.cache
def _engine():
    import duckdb

    return duckdb.connect(config={"autoinstall_known_extensions": False, "autoload_known_extensions": False})


def _read_query(data):
    """The query is parsed, and never run."""
    from streamctl.operations.sql.engine import explaining_errors
    from streamctl.operations.sql.statement import needs_of

    with explaining_errors():
        return needs_of(_text(data), _engine())


def _read_documents(data):
    """Each line is the JSON value of a row, from which `sql` learns the column's type."""
    from streamctl.operations.sql.decoders import Decoder
    from streamctl.operations.sql.engine import sql_type

    decoder = Decoder(Serdes().named("json"))
    return decoder.decode(data.split(b"\n"), None), sql_type(decoder.shape)


def _pair_with_sample(path):
    return pair_topologies(read_topology(SAMPLES / "topology.txt"), read_topology(path))


def _fold_log(path):
    source, partition = LogDirectories([path.parents[1]]), TopicPartition("t", 0)
    span = Span(partition, *source.bounds([partition])[partition][:2])
    with fold([span], FoldRule(headers=True), JobContext(source, path.parent, 1 << 20), Watcher(id, id)) as folded:
        return list(folded.blocks)


def _batch(codec):
    """Its checksum is made to fit, or hardly any input would get further."""
    parse = _in_file(_fold_log, f"t-0/{0:020}.log")
    records = [(n, START, b"key", b"value" * 20, [("h", None)]) for n in range(3)]
    return Parser(lambda data: parse(sealed(data) if len(data) > 21 else data), batch_of(0, records, codec=codec))


def _row_and_record(form):
    """The first byte says where the key ends and the value begins."""

    def split(data):
        return data[1 : 1 + sum(data[:1])], data[1 + sum(data[:1]) :]

    def joined(key, value):
        return bytes([len(key)]) + key + value

    chance, record = random.Random(form.kind), None
    while not (record and record.value):
        record = random_record(chance, form.shape, START)
    logged = (record.key, record.value, START, record.headers, 0)
    (_, rows), *_ = form.rows([[logged]], Replay(form.retention(60_000), START))
    return {
        f"row of {form.kind}": Parser(
            lambda data: form.check_row(Sample(StoredRow(form.envelope.family, *split(data)), Times())),
            joined(*rows[0]),
        ),
        f"record of {form.kind}": Parser(
            lambda data: form.check_record((*split(data), START, None, 0)), joined(*logged[:2])
        ),
    }


def _read_settings(path):
    """It connects to nothing. -X declares the providers, so that no input leads them out of this directory."""
    home, declared = path.parent, ["config.providers=file,dir,env"]
    path.write_bytes(path.read_bytes().replace(b"HOME", bytes(home)))
    (home / "secrets").write_text("user=app")
    (home / "password").write_text("s3cret")
    for name, kind in {"file": "File", "dir": "Directory", "env": "EnvVar"}.items():
        options = {"class": f"org.apache.kafka.common.config.provider.{kind}ConfigProvider"}
        options |= {"param.allowed.paths": home, "param.allowlist.pattern": "SAMPLE_.*"}
        declared += [f"config.providers.{name}.{option}={value}" for option, value in options.items()]
    found = Properties.load(path, declared)
    shown = effective_settings(found, {}), ignored_settings(found, {})
    start = NextStart.read(found)
    shown += (list(start.refused_by(KafkaVersion(4, 4), exactly_once=True)), list(start.unpredictable()))
    own = found.application_id(None), found.state_dir(None), found.guarantee(), found.heartbeat
    return shown, own, found.connection(None, 1), (registry := found.registry(None, 1)) and RegistryLogin(registry)


def _read_key_store(path):
    """With no password for the store, no digest stops the damage before it is parsed."""
    return Tls.read({f"ssl.{kind}store.location": str(path) for kind in ("key", "trust")} | {"ssl.key.password": "pw"})


def _key_stores():
    """Ed25519 signs without chance, so the samples are the same in every run."""
    key, name = Ed25519PrivateKey.from_private_bytes(bytes(32)), x509.Name.from_rfc4514_string("CN=sample")
    day = datetime(2020, 1, 1, tzinfo=UTC)
    certificate = x509.CertificateBuilder(name, name, key.public_key(), 1, day, day).sign(key, None)
    der, pem = (key.private_bytes(form, PrivateFormat.PKCS8, NoEncryption()) for form in (Encoding.DER, Encoding.PEM))
    return {
        "jks store": Parser(_in_file(_read_key_store), _jks(der, certificate.public_bytes(Encoding.DER))),
        "pem store": Parser(_in_file(_read_key_store), pem + certificate.public_bytes(Encoding.PEM)),
    }


def _jks(key, certificate):
    def sized(data, width, tag=b""):
        return tag + len(data).to_bytes(width) + data

    secret, pad = "pw".encode("utf-16-be"), bytes(20)
    while len(pad) < 20 + len(key):
        pad += hashlib.sha1(secret + pad[-20:]).digest()
    cipher = bytes(a ^ b for a, b in zip(bytes(20) + key, pad, strict=False)) + hashlib.sha1(secret + key).digest()
    protected = sized(bytes.fromhex("300e060a2b060104012a021101010500") + sized(cipher, 1, b"\x04"), 1, b"\x30")
    alias, stored = sized(b"a", 2) + bytes(8), sized(b"X.509", 2) + sized(certificate, 4)
    entries = b"\0\0\0\1" + alias + sized(protected, 4) + b"\0\0\0\1" + stored + b"\0\0\0\2" + alias + stored
    return bytes.fromhex("feedfeed 00000002 00000002") + entries + bytes(20)


def _avro():
    order = bytes.fromhex("0e 0404e2 8080f2818389850c 02 02 6162 02 0261 020000c03f00 00 02 0478 79")
    serde = Serdes().named("avro:order.avsc", SAMPLES)
    typed = as_json(serde.show(order).value)

    def use(serde, key=typed):
        return serde.show(order), bodies_of(key, [frame.codec for frame in serde.catalog.frames_of("")])

    assert serde.show(order).problem is None
    return {
        "avro record": Parser(serde.show, wire.id_prefix(7) + order),
        "avro key": Parser(lambda data: use(serde, data.decode(errors="surrogateescape")), typed.encode()),
        "avro schema": Parser(
            _in_file(lambda path: use(Serdes().named(f"avro:{path}"))), (SAMPLES / "order.avsc").read_bytes()
        ),
    }


def _snapshot_files():
    """Checksums are made to fit, or hardly any input would get further."""

    def enveloped(body):
        return b'{"version":1,"sha256":"%b","snapshot":%b}' % (hashlib.sha256(body).hexdigest().encode(), body)

    def read_body(body):
        try:
            manifest = decode_manifest(enveloped(body))
        except (ValueError, NewerFormatError) as error:
            raise MalformedError(error) from error
        return files_of(manifest), remembered_layout(manifest, (), {}), new_id(0, manifest.id)

    def merge_records(data):
        return [list(chain(*merge([iter([data]), iter([records])], keep, Path()))) for keep in Keep]

    def read_data_file(data):
        return sum(1 for _ in unpack(decompressed(io.BytesIO(data))))

    def read_marker(path):
        return read_markers(open_repository(path.parents[1]), 0)

    def read_manifest_file(path):
        return open_repository(path.parents[1]).snapshot()

    records = pack_records([(b"a", b"1", START, [("h", b"x"), ("n", None)], 7), (b"b", None, START, None, 3)]).data
    body = (SAMPLES / "snapshot-version-1.json").read_bytes().strip()
    name = f"{decode_manifest(enveloped(body)).id}.json"
    return {
        "snapshot manifest": Parser(read_body, body),
        "snapshot manifest file": Parser(_in_file(read_manifest_file, f"snapshots/{name}"), enveloped(body), 100),
        "snapshot marker": Parser(_in_file(read_marker, f"running/{name}"), b'{"needs":["a"],"version":1}', 200),
        "snapshot records": Parser(_on_each_path(_refusing(MalformedRecordsError, merge_records)), records),
        "snapshot data file": Parser(
            _refusing(MalformedRecordsError, read_data_file), zstandard.compress(b"streamctl records 1\n" + records)
        ),
    }


_WRITTEN_BY_THE_KERNEL = [
    kind
    for kind, form in FORMATS.items()
    if not form.in_memory and form.row_rule(Replay(form.retention(60_000), START))
]

PARSERS = {
    **_snapshot_files(),
    "checkpoint": Parser(_in_file(read_checkpoint), b"0\n2\napp-s-changelog 0 17\napp-t-changelog 0 -4\n"),
    "position": Parser(unpack_position, pack_position({TopicPartition("orders", 0): 7, TopicPartition("stock", 3): 9})),
    **_database_files(),
    "rows for tables": Parser(_on_each_path(_write_rows), b"=0\na=1\nab\nabc=\n" + b"k" * 200 + b"=" + b"v" * 300, 30),
    **{f"records for tables of {kind}": _records_to_tables(kind) for kind in _WRITTEN_BY_THE_KERNEL},
    **_notes(),
    "process id": Parser(
        _in_file(lambda path: read_process_id(path.parent), "kafka-streams-process-metadata"),
        b'{"processId":"00000001-0000-4000-8000-000000000000"}',
        100,
    ),
    "leader epochs": Parser(
        _in_file(lambda path: RecordedOffsets.of(path.parent, TopicPartition("t", 0)), "t-0/leader-epoch-checkpoint"),
        b"0\n2\n0 0\n3 17\n",
        100,
    ),
    "broker's meta.properties": Parser(
        _in_file(_read_cluster_id, "meta.properties"),
        b"#\nversion=1\ncluster.id=\\u0061bc\n",
        100,
    ),
    "journal": Parser(
        _refusing(ValueError, _read_journal),
        b"first:%b\nend:" % (SAMPLES / "repair-plan-version-1.json").read_bytes().replace(b"\n", b""),
    ),
    "repair history": Parser(
        _refusing(ValueError, decode_rewrite), b'{"version":1,"topic_id":"a","time":1700000000000,"command":"rescale"}'
    ),
    "commit metadata": Parser(_read_commit_metadata, base64.b64decode(str(CommitMetadata(START, {"s": 5})))),
    "record to move": Parser(_route, bytes(16) + b"\0\0\0\1t" + bytes(12)),
    "typed key": Parser(_read_typed_key, b'{"id": 1.5e+3, "at": ["\\t\\u00e9"]}'),
    "sql query": Parser(
        _read_query, b'with t as (select * from "a-b") select key, value.n from t join s using (key)', 100
    ),
    "sql documents": Parser(_read_documents, b'{"a":1,"b":[1.5,null]}\n{"a":"x","A":{"c":true}}\n[]'),
    "topology to pair": Parser(_in_file(_pair_with_sample), (SAMPLES / "topology.txt").read_bytes(), 100),
    "layout to change": Parser(
        _in_file(lambda path: save_formats(path, "s", {"key_format": "long"})),
        b'version = 1\n[stores.s]\nkey_format = "json"\n\n# other\n[stores."t"]\nkind = "key-value"\n',
        100,
    ),
    "topology": Parser(_in_file(read_topology), (SAMPLES / "topology.txt").read_bytes()),
    "plan": Parser(_in_file(load_plan), (SAMPLES / "plan-version-1.json").read_bytes()),
    "repair plan": Parser(_in_file(load_repair_plan), (SAMPLES / "repair-plan-version-1.json").read_bytes()),
    "backup manifest": Parser(
        _in_file(lambda path: backup.read_manifest(path.parent), backup.MANIFEST),
        (SAMPLES / "backup-version-1.json").read_bytes(),
    ),
    "rows to edit": Parser(_in_file(_read_edits), (SAMPLES / "rows.jsonl").read_bytes()),
    "layout": Parser(_in_file(read_layout), (resources.files("streamctl") / "demo_data" / "layout.toml").read_bytes()),
    "offsets": Parser(_in_file(read_offsets_file), (SAMPLES / "offsets.csv").read_bytes()),
    "keys": Parser(_in_file(read_keys), (SAMPLES / "keys.txt").read_bytes()),
    "jaas": Parser(
        lambda data: parse_jaas(data.decode("latin-1")), b"""a.B required /* c */ user=u password="\\160\\"" x='y';"""
    ),
    **{
        f"settings in {name}": Parser(_in_file(_read_settings, name), (SAMPLES / name).read_bytes())
        for name in ("application.properties", "application.yml", "binder.yml", "quarkus.properties")
    },
    **_key_stores(),
    **_avro(),
    "frame": Parser(
        lambda data: list(wire.possible_bodies(data)), wire.id_prefix(7) + wire.index_prefix((1, 200)) + b"\x08\x07"
    ),
    **{f"batch with codec {codec}": _batch(codec) for codec in range(5)},
    **{name: each for form in FORMATS.values() if not form.in_memory for name, each in _row_and_record(form).items()},
}
