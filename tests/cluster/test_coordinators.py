"""Groups whose coordinator moves or is away, on two real brokers."""

import pytest
from kafka import KafkaAdminClient, TopicPartition

import streamctl as api
from tests.harness.broker import Broker
from tests.harness.cli import streamctl
from tests.harness.client import Client
from tests.harness.foo import Foo
from tests.harness.proxy import Proxy, after
from tests.harness.waiting import wait_for

OFFSETS, PARTITIONS = "__consumer_offsets", 7


class Pair:
    """Topics lie on the first broker, which is also the controller."""

    def __init__(self, first, second):
        self.second, self.client = second, Client(first.address)
        self.address = f"{first.address},{second.address}"

    def leaders(self):
        listed = self.client.admin.list_topics(OFFSETS).topics[OFFSETS]
        return {partition.leader for partition in listed.partitions.values()}

    def coordinate_on(self, broker):
        with KafkaAdminClient(bootstrap_servers=self.client.address) as admin:
            admin.alter_partition_reassignments({TopicPartition(OFFSETS, n): [broker] for n in range(PARTITIONS)})
        wait_for(lambda: self.leaders() == {broker}, "the groups to move")


@pytest.fixture(scope="module")
def pair(java, tmp_path_factory):
    home = tmp_path_factory.mktemp("pair")
    settings = {"offsets.topic.num.partitions": PARTITIONS, "broker.session.timeout.ms": 4_000}
    settings["broker.heartbeat.interval.ms"] = 300
    with Broker(home / "1", settings) as first:
        foo = Foo(Client(first.address), home / "state")
        with Broker(home / "2", settings | {"node.id": 2}, joining=first) as second:
            (running := Pair(first, second)).foo = foo
            yield running


@pytest.mark.parametrize(("request_held", "target"), [("OffsetFetch", 1), ("OffsetCommit", 2)])
def test_a_reset_follows_its_coordinator_to_another_broker(pair, request_held, target):
    pair.coordinate_on(1)

    with Proxy(pair.address) as proxy:
        proxy.inject(after(lambda: pair.coordinate_on(2)), request_held, 1)
        streamctl("reset", **pair.foo.flags(b=proxy.address, to_offset=target, offsets_only=True, state_dir=None))

    assert pair.leaders() == {2}
    assert Client(pair.client.address).commits(pair.foo.id) == {(pair.foo.input, 0): target}


def test_groups_that_move_while_they_are_listed_are_not_missed(pair):
    pair.coordinate_on(2)

    with Proxy(pair.address) as proxy, api.open_cluster(api.Connection(proxy.address, timeout=600)) as cluster:
        proxy.inject(after(lambda: pair.coordinate_on(1)), "ListGroups", 1)

        assert cluster.group_ids() == [pair.foo.id]


def test_each_partition_of_the_offsets_topic_is_asked_whether_it_is_loaded(pair):
    """Commits for the groups that were asked about show where Kafka places them."""
    asked = []

    def note(request, forward):
        response = forward()
        asked.extend(each.group_id for each in request.decoded(response).groups)
        return response

    pair.coordinate_on(1)
    with Proxy(pair.address) as proxy, api.open_cluster(api.Connection(proxy.address)) as cluster:
        proxy.inject(note, "DescribeGroups")
        cluster.group_ids()
    for group in set(asked):
        pair.client.commit(group, {(pair.foo.input, 0): 1})

    records = [each for each in pair.client.read(OFFSETS) if b"streamctl-probe" in each.key()]
    assert {each.partition() for each in records} == set(range(PARTITIONS))


def test_groups_whose_only_broker_is_away_are_not_taken_for_absent(pair):
    pair.coordinate_on(2)
    pair.second.stop()
    wait_for(lambda: pair.leaders() == {-1}, "the broker to be missed")
    with KafkaAdminClient(bootstrap_servers=pair.client.address) as admin:
        assert admin.list_groups() == [], "a plain listing has no error, and no group"

    refused = streamctl("discover", b=pair.address, timeout="2s", expect=6)

    assert f"LEADER_NOT_AVAILABLE for {OFFSETS}" in refused.err
