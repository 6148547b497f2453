"""Every parser of the project, as a function of bytes with a valid sample. Property tests and the fuzzer share them.

Whatever the bytes, a parser returns, or raises one of REFUSALS.
"""

import random
import tempfile
from collections.abc import Callable
from importlib import resources
from pathlib import Path
from typing import NamedTuple

from streamctl.application.layout_file import read_layout
from streamctl.application.topology import read_topology
from streamctl.errors import StreamctlError
from streamctl.fold.bench import Watcher, Workbench
from streamctl.fold.records import fold
from streamctl.formats.base import Replay, Sample
from streamctl.formats.binary import MalformedError
from streamctl.formats.kinds import FORMATS
from streamctl.formats.table import Times
from streamctl.log.checkpoint import read_checkpoint
from streamctl.log.directory import LogDirectories
from streamctl.model.folding import FoldRule
from streamctl.model.query import StoredRow
from streamctl.model.topics import Span, TopicPartition
from streamctl.operations.reset.plan_file import load_plan
from streamctl.settings.keys_file import read_keys
from streamctl.settings.offsets_file import read_offsets_file
from streamctl.state.manifest import has_torn_manifest, last_flush_time
from streamctl.state.position import pack_position, unpack_position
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


def _read_manifest(path):
    path.with_name("CURRENT").write_text(path.name)
    return has_torn_manifest(path.parent), last_flush_time(path.parent)


def _fold_log(path):
    source, partition = LogDirectories([path.parents[1]]), TopicPartition("t", 0)
    span = Span(partition, *source.bounds([partition])[partition][:2])
    with fold([span], FoldRule(headers=True), Workbench(source, path.parent, 1 << 20), Watcher(id, id)) as folded:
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


PARSERS = {
    "checkpoint": Parser(_in_file(read_checkpoint), b"0\n2\napp-s-changelog 0 17\napp-t-changelog 0 -4\n"),
    "position": Parser(unpack_position, pack_position({TopicPartition("orders", 0): 7, TopicPartition("stock", 3): 9})),
    "manifest": Parser(
        _in_file(_read_manifest), bytes.fromhex("000000001600010209030b040567000a640161017a010506010101")
    ),
    "topology": Parser(_in_file(read_topology), (SAMPLES / "topology.txt").read_bytes()),
    "plan": Parser(_in_file(load_plan), (SAMPLES / "plan-version-1.json").read_bytes()),
    "layout": Parser(_in_file(read_layout), (resources.files("streamctl") / "demo_data" / "layout.toml").read_bytes()),
    "offsets": Parser(_in_file(read_offsets_file), (SAMPLES / "offsets.csv").read_bytes()),
    "keys": Parser(_in_file(read_keys), (SAMPLES / "keys.txt").read_bytes()),
    **{f"batch with codec {codec}": _batch(codec) for codec in range(5)},
    **{name: each for form in FORMATS.values() if not form.in_memory for name, each in _row_and_record(form).items()},
}
