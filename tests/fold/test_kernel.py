"""The kernel and Python give the same answers, and refuse the same logs in the same words."""

import gzip
import random
from dataclasses import replace

import lz4.frame
import pytest
import zstandard

from streamctl.errors import StreamctlError
from streamctl.fold.batches import whole_batches
from streamctl.fold.context import JobContext, Watcher
from streamctl.fold.records import fold
from streamctl.fold.search import search
from streamctl.fold.summary import summarize
from streamctl.formats.binary import MalformedError
from streamctl.log import batch
from streamctl.log.directory import LogDirectories
from streamctl.model.folding import FoldRule, Keep
from streamctl.model.summary import SummaryRule
from streamctl.model.topics import Span, TopicPartition
from tests.harness.batches import ATTRIBUTES_AT, batch_of, random_batches, sealed, spoilt

PARTITION = TopicPartition("t", 0)
RULES = [FoldRule(), FoldRule(Keep.HISTORY), FoldRule(Keep.HISTORY, grace=3_000), FoldRule(key_time_at=9)]


def ignore(_):
    pass


def write_log(home, batches, per_segment=25):
    directory = home / str(PARTITION)
    directory.mkdir(exist_ok=True)
    for old in directory.iterdir():
        old.unlink()
    for at in range(0, len(batches), per_segment):
        name = f"{int.from_bytes(batches[at][:8]):020}.log"
        (directory / name).write_bytes(b"".join(batches[at : at + per_segment]))


def folded(span, bench, rule):
    stop = min(span.stop, bench.source.bounds([PARTITION])[PARTITION].stable)
    with fold([span._replace(stop=stop)], rule, bench, Watcher(ignore, ignore)) as result:
        records = [record if rule.headers else (*record[:3], record[4]) for block in result.blocks for record in block]
        return records, result.records, result.stream_time


def summarized(span, bench):
    rule, tombstones = SummaryRule(span.stop * 3 // 4, [1_010_000, 1_030_000], 4), []
    return summarize(span, rule, bench, ignore, tombstones.extend), tombstones


def searched(span, bench):
    hits = []
    found = search(span, frozenset([b"\x00", b"prefix-a", b"vvv" * 90]), bench, ignore, hits.extend, in_values=True)
    return hits, found.records, found.position, list(found.sample)


def answers(home, memory, rules, cut=(0, 0), cores=1):
    """Each answer, or the error in its place."""

    def attempt(ask, *more):
        try:
            source = LogDirectories([home])
            start, _, end = source.bounds([PARTITION])[PARTITION]
            return ask(Span(PARTITION, start + cut[0], end - cut[1]), JobContext(source, home, memory, cores), *more)
        except (StreamctlError, MalformedError) as error:
            return type(error), str(error)

    return [*(attempt(folded, rule) for rule in rules), attempt(summarized), attempt(searched)]


@pytest.fixture
def on_both(kernel, monkeypatch):
    def on_both(*arguments):
        native = answers(*arguments)
        with monkeypatch.context() as patched:
            patched.setenv("STREAMCTL_NATIVE", "0")
            assert native == answers(*arguments)
        return native

    return on_both


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(12))
def test_both_paths_agree_whether_or_not_they_spill(tmp_path, on_both, seed):
    chance = random.Random(seed)
    write_log(tmp_path, random_batches(chance, 60, key_tail=chance.randbytes(9) * (seed % 4 > 0)))
    rules, cut = [replace(rule, headers=bool(seed % 2)) for rule in RULES], (chance.randrange(30), chance.randrange(30))

    in_memory = on_both(tmp_path, 1 << 24, rules, cut)

    assert on_both(tmp_path, chance.choice([1, 5_000]), rules, cut) == in_memory
    assert in_memory[-2][0].superseded > 0


@pytest.mark.slow
@pytest.mark.parametrize(("cores", "memory"), [(2, 1 << 24), (3, 5_000), (64, 1 << 24)])
def test_a_sort_on_several_threads_gives_the_same_records(tmp_path, on_both, monkeypatch, cores, memory):
    monkeypatch.setattr("streamctl.fold.native._OFFSETS_PER_THREAD", 1)
    chance = random.Random(cores)
    write_log(tmp_path, random_batches(chance, 1_500, key_tail=chance.randbytes(9)), per_segment=500)

    latest, history, *_ = on_both(tmp_path, memory, [replace(rule, headers=True) for rule in RULES], (3, 3), cores)

    assert len(history[0]) > len(latest[0]) > 0
    assert sum(len(value or b"") for _, value, *_ in history[0]) > 3 * (128 << 10), "parcels fill up"


@pytest.mark.parametrize("start", [b"", b"every key starts with this"])
def test_keys_are_ordered_wherever_they_first_differ(tmp_path, on_both, start):
    """The kernel compares eleven bytes at a time, and fills a shorter key up with zeros."""
    ends = [b"", b"\x00", b"\x00\x00", b"\x01", b"\xff"]
    keys = [start + fill * size + end for fill in (b"\x00", b"k") for size in [*range(36), 2_000] for end in ends] * 2
    random.Random(1).shuffle(keys)
    write_log(tmp_path, [batch_of(0, [(n, 0, key, b"%d" % n, []) for n, key in enumerate(keys)])])
    written = [(key, offset) for offset, key in enumerate(keys)]

    latest, history, *_ = on_both(tmp_path, 1 << 24, RULES[:2])

    assert [(record[0], record[-1]) for record in latest[0]] == sorted(dict(written).items())
    assert [(record[0], record[-1]) for record in history[0]] == sorted(written)


def test_each_of_many_keys_keeps_its_latest_record(tmp_path, on_both):
    """They make the kernel's table grow several times, and overflow some of its buckets."""
    chance = random.Random(1)
    records = [(n, 0, b"%d" % chance.randrange(30_000), b"v" * chance.randrange(9), []) for n in range(60_000)]
    write_log(tmp_path, [batch_of(0, records)])

    (latest, _, _), *_ = on_both(tmp_path, 1 << 26, RULES[:1])

    assert [(record[0], record[-1]) for record in latest] == sorted({each[2]: each[0] for each in records}.items())


@pytest.mark.usefixtures("kernel")
def test_both_paths_find_the_same_whole_batches():
    chance, sizes = random.Random(1), set()
    for _ in range(1_000):
        batches = [bytearray(each) for each in random_batches(chance, 3)]
        for _ in range(chance.randrange(3)):
            chance.choice(batches)[chance.randrange(27)] = chance.choice([0, 1, 0x7F, 0x80, 0xFF])
        data = b"".join(batches)[: chance.choice([None, chance.randrange(3_000), chance.randrange(30)])]
        until = chance.choice([batch.NO_LIMIT, chance.randrange(120)])

        found = whole_batches(data, until)

        assert found == batch.whole_batches(data, until)
        sizes.add("none" if found[0] == 0 else "all" if found[0] == len(data) else "some")
    assert sizes == {"none", "some", "all"}


@pytest.mark.slow
def test_records_that_are_larger_than_a_parcel_pass_through_the_threads_whole(tmp_path, on_both, monkeypatch):
    monkeypatch.setattr("streamctl.fold.native._OFFSETS_PER_THREAD", 1)
    values = [random.Random(n).randbytes(size) for n, size in enumerate([10, 131_050, 300_000, 1_000_000] * 4)]
    write_log(tmp_path, [batch_of(n, [(0, 0, b"%02d" % n, value, [])]) for n, value in enumerate(values)])

    (records, _, _), *_ = on_both(tmp_path, 1 << 24, RULES[:1], (0, 0), 2)

    assert [record[1] for record in records] == values


@pytest.mark.usefixtures("kernel")
def test_a_thread_that_cannot_spill_fails_the_fold(tmp_path, monkeypatch):
    monkeypatch.setattr("streamctl.fold.native._OFFSETS_PER_THREAD", 1)
    write_log(tmp_path, random_batches(random.Random(1), 60))
    source = LogDirectories([tmp_path])

    with pytest.raises(FileNotFoundError):
        folded(Span(PARTITION, 0, 10**6), JobContext(source, tmp_path / "absent", 100, cores=2), FoldRule())


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_both_paths_refuse_the_same_damage(tmp_path, on_both, seed):
    chance, outcomes = random.Random(seed), set()
    for _ in range(150):
        batches = random_batches(chance, 3)
        victim = chance.randrange(3)
        write_log(tmp_path, [spoilt(chance, each) if at == victim else each for at, each in enumerate(batches)])

        first, second = on_both(tmp_path, 1 << 24, RULES[:1])[-2]
        outcomes.add(second.rpartition(": ")[2] if isinstance(first, type) else "read")

    assert outcomes >= {"read", "its records do not parse.", "its records do not decompress."}


@pytest.mark.slow
@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
def test_a_batch_that_would_fill_the_memory_is_refused(tmp_path, on_both, codec):
    packers = {"gzip": lambda data: gzip.compress(data, 1), "lz4": lz4.frame.compress, "zstd": zstandard.compress}
    bomb = packers[codec](bytes(257 << 20)) if codec in packers else b"\xff\xff\xff\xff\x07"
    header = bytearray(batch_of(0, [(0, 0, b"k", b"v", [])])[:61])
    header[ATTRIBUTES_AT] = 1 + ["gzip", "snappy", "lz4", "zstd"].index(codec)
    write_log(tmp_path, [sealed(header + bomb)])

    assert all("decompresses to more than 256 MiB" in message for _, message in on_both(tmp_path, 1 << 24, []))
