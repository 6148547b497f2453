"""Several fetches in flight to a distant broker, and many small partitions in one fetch."""

import random

import pytest

from streamctl.cluster import rate_limit
from streamctl.cluster.cluster import Cluster
from streamctl.cluster.reader import Reader
from streamctl.errors import StaleError
from streamctl.log.scan import committed_chunks
from streamctl.model.topics import Span, TopicPartition, payload_size
from streamctl.settings.connection import Connection
from tests.harness.application import unique
from tests.harness.cli import report
from tests.harness.client import Sent
from tests.harness.orders import START
from tests.harness.proxy import Proxy, after, edited, lose_request, lose_response

FETCH = 16 << 10
NOT_LEADER = 6


@pytest.fixture(autouse=True)
def small_fetches(monkeypatch):
    monkeypatch.setattr(rate_limit, "_LARGEST_FETCH", FETCH)


@pytest.fixture
def far(client):
    with Proxy(client.address, round_trip=0.01) as proxy:
        yield proxy


def write(client, partitions, sizes, count):
    """A transaction for each size of value, and every third is aborted. Returns each partition's committed keys."""
    topic, committed = unique("app") + "-s-changelog", {number: [] for number in range(partitions)}
    client.create_topic(topic, partitions)
    for turn, size in enumerate(sizes):
        sent = [Sent(f"{turn}-{n}", "v" * size, START, n % partitions) for n in range(count)]
        client.finish(client.begin({topic: sent}, {"batch.size": 1_500}), [topic], commit=turn % 3 != 1)
        for each in sent if turn % 3 != 1 else ():
            committed[each.partition].append(each.key.encode())
    return topic, committed


@pytest.fixture(scope="module")
def long_log(client):
    """Its density changes a hundredfold, both ways, and some of its batches are larger than a fetch."""
    topic, committed = write(client, 1, [900, 900, 900, 1, 1, 1, 17_000, 300, 300, 1, 900, 300], 60)
    return topic, committed[0]


@pytest.fixture(scope="module")
def small_logs(client):
    return write(client, 40, [10, 10, 10], 200)


def spans_of(cluster, topic):
    bounds = cluster.bounds([TopicPartition(topic, number) for number in range(cluster.topics()[topic])])
    return [Span(partition, each.start, each.stable) for partition, each in bounds.items()]


def keys(cluster, span):
    return [record[0] for records, _ in committed_chunks(cluster.raw(span, is_stable=True), span) for record in records]


def read_all(proxy, topic):
    cluster = Cluster(Connection(proxy.address))
    cluster.expect(spans := spans_of(cluster, topic))
    try:
        return {span.partition.partition: keys(cluster, span) for span in spans}
    finally:
        cluster.close()


def refuse(response):
    for partition in response.responses[0].partitions[::2]:
        partition.error_code, partition.records = NOT_LEADER, b""


def throttle(response):
    response.throttle_time_ms, response.responses = 1, []


FAULTS = [lose_request, lose_response, edited(refuse), edited(throttle)]


def test_fetches_overlap_only_where_the_broker_is_distant_and_each_record_comes_once(far, long_log, monkeypatch):
    topic, committed = long_log

    def most_at_once():
        def counted(request, forward):
            under_way.add(request.number)
            counts.append(len(under_way))
            response = forward()
            under_way.remove(request.number)
            return response

        under_way, counts = set(), []
        far.inject(counted, "Fetch")
        assert read_all(far, topic) == {0: committed}
        return max(counts)

    assert most_at_once() > 3
    monkeypatch.setattr("streamctl.cluster.brokers._DISTANT", 1_000)
    assert most_at_once() == 1


def test_any_span_of_a_distant_log_is_read_exactly(far, long_log):
    cluster, chance = Cluster(Connection(far.address)), random.Random(1)
    (whole,) = spans_of(cluster, long_log[0])
    by_offset = {record[4]: record[0] for records, _ in cluster.read(whole, headers=False) for record in records}

    for start, stop in ((chance.randrange(300), chance.randrange(400, whole.stop)) for _ in range(5)):
        expected = [key for offset, key in by_offset.items() if start <= offset < stop]
        assert keys(cluster, Span(whole.partition, start, stop)) == expected
    cluster.close()


@pytest.mark.parametrize("per_batch", [1, 17, 30, 120])
def test_reading_ahead_fetches_little_twice_whatever_the_size_of_the_batches(client, far, per_batch):
    client.create_topic(topic := unique("batches"))
    sent = [Sent(str(n), "v" * 100, START) for n in range(3_000)]
    client.send(topic, sent, {"batch.num.messages": per_batch, "linger.ms": 200})
    with Proxy(client.address) as near, pytest.MonkeyPatch.context() as patched:
        patched.setattr("streamctl.cluster.brokers._DISTANT", 1_000)
        plainly = read_all(near, topic)

    assert read_all(far, topic) == plainly
    assert far.bytes_from_brokers < 1.6 * near.bytes_from_brokers


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fetch_that_fails_among_those_in_flight_loses_nothing(far, long_log, fault):
    for number in (4, 5, 6, 7, 8, 9, 30, 45):
        far.inject(fault, "Fetch", number)

    assert read_all(far, long_log[0]) == {0: long_log[1]}
    assert len(far.struck) == 8


def test_small_partitions_share_their_fetches(far, small_logs):
    assert read_all(far, small_logs[0]) == small_logs[1]
    assert far.counts["Fetch"] <= 3


def test_small_partitions_that_do_not_fit_one_answer_are_read_whole(client, far):
    topic, committed = write(client, 12, [2_000, 2_000, 500], 150)

    assert read_all(far, topic) == committed


@pytest.mark.parametrize("fault", FAULTS)
def test_a_shared_fetch_that_fails_for_some_or_all_partitions_loses_nothing(far, small_logs, fault):
    far.inject(fault, "Fetch", 1)

    assert read_all(far, small_logs[0]) == small_logs[1]
    assert far.struck


def test_a_topic_that_is_made_anew_before_a_shared_fetch_is_noticed(client, far):
    def make_anew():
        client.delete_topic(topic)
        client.create_topic(topic, 3)
        client.send(topic, [Sent("other", "v", START, n % 3) for n in range(60)])

    topic, _ = write(client, 3, [10], 9)
    far.inject(after(make_anew), "Fetch", 1)

    with pytest.raises(StaleError, match="has been made anew"):
        read_all(far, topic)


@pytest.mark.usefixtures("kernel")
@pytest.mark.parametrize("jobs", [1, 2])
def test_a_restore_of_many_small_tasks_makes_fewer_fetches_than_it_has_tasks(far, small_logs, workspace, jobs):
    topic, committed = small_logs
    workspace.declare("s", partitions=40)
    workspace.layout.write_text(
        workspace.layout.read_text().replace('"app"', f'"{topic.removesuffix("-s-changelog")}"')
    )

    report("restore", b=far.address, layout=workspace.layout, state_dir=workspace.state, kafka_version="4.4", jobs=jobs)

    assert far.counts["Fetch"] < 30
    assert report("inspect-store", workspace.state, store="s", count=True)["count"] == sum(map(len, committed.values()))


@pytest.mark.parametrize("repeated_from", [0, 140, 280, 300])
def test_librdkafka_gets_no_log_that_would_expand_to_fill_the_memory(client, monkeypatch, repeated_from):
    topic, chance, cluster = unique("packed"), random.Random(1), Cluster(Connection(client.address))
    values = [chance.randbytes(2_000) if n < repeated_from else bytes(100_000) for n in range(300)]
    client.create_topic(topic)
    client.send(topic, [Sent("k", each, START) for each in values], {"compression.type": "zstd", "batch.size": 16_000})
    readers, read = [], Reader.read
    monkeypatch.setattr(Reader, "read", lambda *given, **named: readers.append(given) or read(*given, **named))

    chunks = list(cluster.read(*spans_of(cluster, topic), headers=False))
    cluster.close()

    assert [record[1] for records, _ in chunks for record in records] == values
    assert max(payload_size(records) for records, _ in chunks) < 3 << 20
    assert bool(readers) == (repeated_from == 300)
