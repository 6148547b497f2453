"""How keys are sampled from large, windowed and mended stores. tests/streams/test_growth.py has the real growth."""

import shutil

from kafka.partitioner.default import murmur2

from streamctl.application.placement.examiner import logged_keys
from streamctl.formats.kinds import FORMATS
from streamctl.model.topics import Span, TopicPartition
from streamctl.operations.sources import open_log_dirs
from streamctl.operations.verify.job import KeySampler
from streamctl.operations.verify.misplaced import MisplacedKeysJob
from tests.harness.logs import APP, window_key
from tests.harness.orders import START
from tests.harness.stores import put_rows
from tests.harness.verification import edit, faults, verify

MINUTE = 60_000


def java(key, count):
    return (murmur2(key) & 0x7FFFFFFF) % count


def keys(count, name=b"k"):
    return [b"%s-%d" % (name, number) for number in range(count)]


def fill(space, count, records_by_partition, kind="key-value", **facts):
    space.declare("s", kind, partitions=count, **facts)
    for partition in range(count):
        space.write("s", [record for at, record in records_by_partition if at == partition], partition)
    space.restore()


def placed(names, count):
    return [(java(key, count), (key, "v", START)) for key in names]


def test_the_sampler_keeps_an_even_share_of_any_number_of_rows():
    sampler = KeySampler(100)
    for start in range(0, 100_000, 777):
        sampler.add([(number, None) for number in range(start, min(start + 777, 100_000))])

    assert sampler.keys == list(range(0, 100_000, 512))


def test_healthy_state_is_only_sampled(workspace, monkeypatch):
    fill(workspace, 3, placed(keys(10_000), 3))
    monkeypatch.delattr(MisplacedKeysJob, "run")

    assert {(each["placement"], each["misplaced"]) for each in verify(workspace)["stores"]} == {("by-key", None)}


def test_strays_too_rare_for_the_sample_to_prove_anything_are_then_all_found(workspace):
    old = keys(30, b"k-5")
    fill(workspace, 3, placed(keys(30_000), 3) + placed(old, 2))

    found = verify(workspace, 3, examples=30)

    strays = {key.decode() for key in old if java(key, 2) != java(key, 3)}
    assert {each["key"] for each in found["misplaced_keys"]} == strays
    assert sum(each["misplaced"] for each in found["stores"]) == len(strays)


def test_few_keys_pass_with_a_warning_that_it_cannot_be_told(workspace):
    fill(workspace, 5, placed(keys(8), 2))

    found = verify(workspace)

    assert {each["placement"] for each in found["stores"]} == {"undecided"}
    assert "Cannot tell whether the keys of s lie in the tasks" in found["warnings"][0]
    assert "as if placed among 2 partitions, and there are now 5" in found["stores"][0]["notes"][0]


def test_a_store_that_also_differs_is_not_sent_to_be_rebuilt(workspace):
    fill(workspace, 5, placed(keys(60), 2))
    edit(workspace.application_dir / "0_0" / "rocksdb" / "s", "default", {b"unlogged": b"v"})

    found = verify(workspace, 3)

    assert (found["stores"][0]["verdict"], faults(found["stores"][0])) == ("differs", {"extra": 1})
    assert "does not help" in found["error"]["hint"]


def test_strays_that_have_expired_raise_no_alarm_from_a_segment_or_from_the_changelog(workspace):
    def windows(count, time):
        return [(java(key, count), (window_key(key, time), "v", time)) for key in keys(60)]

    fill(workspace, 5, windows(2, START) + windows(5, START + 10 * MINUTE), "window", retention="2m")
    lingering = {record[0]: b"v" for at, record in windows(2, START) if at == 0}
    put_rows(workspace.application_dir / "0_0" / "s" / f"s.{START}", "default", lingering)
    shutil.rmtree(workspace.application_dir / "0_1")

    assert {each["placement"] for each in verify(workspace)["stores"]} == {"by-key"}


def test_strays_that_were_deleted_far_down_the_changelog_raise_no_alarm(workspace):
    strays = [(at, record) for at, record in placed(keys(60), 2) if at != java(record[0], 3)]
    later = placed(keys(9_000, b"later"), 3)
    tombstones = [(at, (key, None, START)) for at, (key, _, _) in strays]
    fill(workspace, 3, strays + later[:6_000] + tombstones + later[6_000:])
    for task in ("0_0", "0_1"):
        shutil.rmtree(workspace.application_dir / task)

    assert [each["placement"] for each in verify(workspace)["stores"]] == ["by-key"]

    with open_log_dirs([workspace.logs]) as logs:
        partition = TopicPartition(f"{APP}-s-changelog", 0)
        whole = Span(partition, 0, logs.bounds([partition])[partition].end)
        assert {key for at, (key, _, _) in strays if at == 0} < set(
            logged_keys(logs, whole, FORMATS["key-value"], None, 1_000)
        )
