"""Every parser of the project, as a function of bytes with a valid sample. Property tests and the fuzzer share them.

Whatever the bytes, a parser returns, or raises one of REFUSALS.
"""

import hashlib
import random
import tempfile
from collections.abc import Callable
from datetime import UTC, datetime
from importlib import resources
from pathlib import Path
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from streamctl.application.layout_file import read_layout
from streamctl.application.topology import read_topology
from streamctl.auth.jaas import parse_jaas
from streamctl.auth.tls import Tls
from streamctl.errors import StreamctlError
from streamctl.fold.context import JobContext, MalformedRecordsError, Watcher
from streamctl.fold.packed import merge, pack_records
from streamctl.fold.records import fold
from streamctl.formats.base import Replay, Sample
from streamctl.formats.binary import MalformedError
from streamctl.formats.kinds import FORMATS
from streamctl.formats.table import Times
from streamctl.log.checkpoint import read_checkpoint
from streamctl.log.directory import LogDirectories
from streamctl.model.folding import FoldRule, Keep
from streamctl.model.query import StoredRow
from streamctl.model.topics import Span, TopicPartition
from streamctl.operations.config import effective_settings, ignored_settings
from streamctl.operations.edit.rows_file import read_edits
from streamctl.operations.edit.values import EditAction
from streamctl.operations.erasure.search_keys import read_keys
from streamctl.operations.repair import backup
from streamctl.operations.repair.plan_file import load_repair_plan
from streamctl.operations.reset.offsets_file import read_offsets_file
from streamctl.operations.reset.plan_file import load_plan
from streamctl.registry.client import RegistryLogin
from streamctl.serdes import wire
from streamctl.serdes.choice import Serdes
from streamctl.serdes.framed import bodies_of
from streamctl.serdes.schemas import as_json
from streamctl.settings.properties import Properties
from streamctl.snapshots.manifest import NewerFormatError, decode_manifest, new_id
from streamctl.snapshots.repository import files_of
from streamctl.snapshots.source import remembered_layout
from streamctl.state.manifest import has_torn_manifest, last_flush_time
from streamctl.state.offsets_family import pack_position, unpack_position
from tests.harness.batches import batch_of, sealed
from tests.harness.histories import random_record
from tests.harness.orders import START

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
            (path := Path(home, name)).parent.mkdir(exist_ok=True)
            path.write_bytes(data)
            return read(path)

    return parse


def _read_edits(path):
    return read_edits(path, EditAction.PUT, *[lambda name: Serdes().named(name or "auto")] * 2)


def _read_manifest(path):
    path.with_name("CURRENT").write_text(path.name)
    return has_torn_manifest(path.parent), last_flush_time(path.parent)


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

    def read_manifest(body):
        digest = hashlib.sha256(body).hexdigest().encode()
        try:
            manifest = decode_manifest(b'{"version":1,"sha256":"%b","snapshot":%b}' % (digest, body))
        except (ValueError, NewerFormatError) as error:
            raise MalformedError(error) from error
        return files_of(manifest), remembered_layout(manifest, (), {}), new_id(0, manifest.id)

    def merge_records(data):
        try:
            return list(merge([iter([data]), iter([records])], Keep.LATEST, Path()))
        except MalformedRecordsError as error:
            raise MalformedError(error) from error

    records = pack_records([(b"a", b"1", START, [("h", b"x"), ("n", None)], 7), (b"b", None, START, None, 3)]).data
    return {
        "snapshot manifest": Parser(read_manifest, (SAMPLES / "snapshot-version-1.json").read_bytes().strip()),
        "snapshot records": Parser(merge_records, records),
    }


PARSERS = {
    **_snapshot_files(),
    "checkpoint": Parser(_in_file(read_checkpoint), b"0\n2\napp-s-changelog 0 17\napp-t-changelog 0 -4\n"),
    "position": Parser(unpack_position, pack_position({TopicPartition("orders", 0): 7, TopicPartition("stock", 3): 9})),
    "manifest": Parser(
        _in_file(_read_manifest), bytes.fromhex("000000001600010209030b040567000a640161017a010506010101")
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
        for name in ("application.properties", "application.yml", "quarkus.properties")
    },
    **_key_stores(),
    **_avro(),
    "frame": Parser(
        lambda data: list(wire.possible_bodies(data)), wire.id_prefix(7) + wire.index_prefix((1, 200)) + b"\x08\x07"
    ),
    **{f"batch with codec {codec}": _batch(codec) for codec in range(5)},
    **{name: each for form in FORMATS.values() if not form.in_memory for name, each in _row_and_record(form).items()},
}
