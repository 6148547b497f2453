"""The rule that tells keys which added partitions left behind from keys that were never placed by their hash."""

import random
import struct
import zlib
from collections import Counter

import pytest
from kafka.partitioner.default import murmur2

from streamctl.application.placement.likelihood import decide_placement
from streamctl.application.placement.values import KeySample, PlacedKey, Placement
from streamctl.cluster.partitioners import Partitioner
from tests.harness.orders import START

HASHES = {Partitioner.MURMUR2: lambda key: murmur2(key) & 0x7FFFFFFF, Partitioner.CRC32: zlib.crc32}
SEEDS = range(200)


def keys(count, seed=0):
    return [b"customer-%d" % number for number in random.Random(seed).sample(range(10**6), count)]


def placed(names, *counts, partitioner=Partitioner.MURMUR2):
    """Each key has had a record under each number of partitions."""
    return {PlacedKey(HASHES[partitioner](key) % count, key) for key in names for count in counts}


def decide(sample, count, **options):
    return decide_placement(KeySample(set(sample)), count, **options)


@pytest.mark.parametrize("partitioner", HASHES)
@pytest.mark.parametrize(
    ("history", "count"),
    [((2,), 5), ((2, 5), 5), ((2,), 4), ((1, 4), 4), ((2, 3, 5), 5), ((2, 4, 8), 8), ((6, 7, 8), 9), ((50, 64), 64)],
)
def test_growth_is_found_with_the_counts_that_there_were(partitioner, history, count):
    sample = placed(keys(60), *history, partitioner=partitioner)

    result = decide(sample, count)

    assert (result.placement, result.routing.partitioner) == (Placement.MISPLACED, partitioner)
    assert result.earlier_counts == tuple(each for each in history if each != count)
    assert set(result.misplaced_keys) == sample - placed(keys(60), count, partitioner=partitioner)


@pytest.mark.parametrize("times", [1, 2], ids=["window", "session"])
def test_a_key_that_ends_in_its_window_is_placed_without_it(times):
    def windowed(sample):
        return {PlacedKey(at, key + struct.pack(">q", START + n) * times) for at, key in sample for n in range(3)}

    assert decide(windowed(placed(keys(60), 5)), 5).placement is Placement.BY_KEY
    assert decide(windowed(placed(keys(60), 2)), 5).routing == (Partitioner.MURMUR2, 8 * times)


@pytest.mark.parametrize("partitioner", HASHES)
@pytest.mark.parametrize("size", [0, 1, 10, 500])
def test_keys_that_lie_where_they_belong_pass(partitioner, size):
    assert decide(placed(keys(size), 6, partitioner=partitioner), 6).placement is Placement.BY_KEY


@pytest.mark.slow
@pytest.mark.parametrize(("count", "used"), [(2, 2), (5, 2), (5, 5)])
def test_keys_that_were_not_placed_by_their_hash_raise_no_alarm(count, used):
    def outcomes(size):
        samples = ({PlacedKey(n % used, key) for n, key in enumerate(keys(size, seed))} for seed in SEEDS)
        return Counter(decide(sample, count).placement for sample in samples)

    assert Placement.MISPLACED not in outcomes(4) + outcomes(16)
    assert outcomes(60) == {Placement.NOT_BY_KEY: len(SEEDS)}


def test_the_same_keys_in_every_task_raise_no_alarm():
    sample = {PlacedKey(partition, key) for key in keys(30) for partition in range(5)}

    assert decide(sample, 5).placement is Placement.NOT_BY_KEY


@pytest.mark.parametrize("own", [1, 40])
def test_a_processor_s_own_keys_beside_those_of_its_records_neither_raise_an_alarm_nor_hide_one(own):
    extra = {PlacedKey(partition, b"own-%d" % n) for n in range(own) for partition in range(5)}

    assert decide(placed(keys(4_000), 5) | extra, 5).placement is Placement.BY_KEY
    assert decide(placed(keys(4_000), 2, 5) | extra, 5).earlier_counts == (2,)


def test_own_keys_are_not_taken_for_growth_because_their_task_was_searched_more_closely():
    sample = placed(keys(500), 5) | {PlacedKey(0, b"own-%d" % n) for n in range(30)}

    assert decide(sample, 5).placement is Placement.MISPLACED
    assert decide_placement(KeySample(sample, Counter({0: 100_000})), 5).placement is Placement.UNDECIDED


def test_too_few_keys_leave_it_undecided():
    assert {decide(placed(keys(8, seed), 2), 5).placement for seed in range(30)} == {Placement.UNDECIDED}


def test_keys_that_all_lie_in_the_first_partition_prove_nothing_however_many_they_are():
    result = decide(placed(keys(2_000), 1), 5)

    assert (result.placement, result.earlier_counts, result.routing) == (Placement.UNDECIDED, (1,), None)


def test_some_of_eight_partitions_are_not_taken_for_all_of_six():
    seen = {each for each in placed(keys(400), 8) if each.partition < 4}

    assert decide(seen, 6).placement is Placement.MISPLACED
    assert decide(seen, 6, may_be_more=True).placement is Placement.BY_KEY
