"""Both readers go on through what befalls a cluster in mid-read."""

import contextlib
import random
import threading

import pytest
from confluent_kafka import ElectionType
from confluent_kafka import TopicPartition as Partition
from confluent_kafka.admin import NewTopic
from kafka import KafkaAdminClient, TopicPartition

import streamctl as api
from streamctl.cluster.connection import BrokerConnection
from tests.harness.application import unique
from tests.harness.broker import Broker
from tests.harness.cli import streamctl
from tests.harness.client import Client, Sent
from tests.harness.waiting import wait_for

RECORDS = [Sent(f"key-{n:05}", random.Random(n).randbytes(500).hex()) for n in range(1_500)]
RATE = 2 << 20
"""It keeps the fetches small, so that much of the log is still to come when the fault is made."""


@pytest.fixture(scope="module")
def brokers(java, tmp_path_factory):
    home = tmp_path_factory.mktemp("three")
    brisk = {"broker.session.timeout.ms": 2_000, "broker.heartbeat.interval.ms": 300}
    with contextlib.ExitStack() as stack:
        first = stack.enter_context(Broker(home / "1", brisk))
        others = [Broker(home / str(n), brisk | {"node.id": n}, joining=first) for n in (2, 3)]
        yield dict(enumerate([first, *map(stack.enter_context, others)], start=1))


class Log:
    def __init__(self, brokers, workspace, replicas):
        self.client, self.workspace, self.id = Client(brokers[1].address), workspace, unique("app")
        self.topic = f"{self.id}-s-changelog"
        topic = NewTopic(self.topic, 1, replica_assignment=[replicas], config={"cleanup.policy": "compact"})
        self.client.admin.create_topics([topic])[self.topic].result()
        self.client.send(self.topic, RECORDS, {"batch.size": 16_384})
        workspace.declare("s")

    def leader(self):
        return self.client.admin.list_topics(self.topic).topics[self.topic].partitions[0].leader

    def restore(self, fault=lambda: None, timeout=60, **properties):
        """`fault` runs once, after the first records have been read."""
        faults, space = [fault], self.workspace
        request = api.RestoreRequest(
            state_dir=space.state,
            application_id=self.id,
            clues=api.Clues(layout=space.layout),
            kafka_version=api.KafkaVersion(4, 4),
        )

        def on_progress(progress):
            if faults:
                assert progress.done < progress.total / 2
                faults.pop()()

        with api.open_cluster(api.Connection(self.client.address, properties, timeout, RATE)) as cluster:
            api.apply_restore(cluster, api.plan_restore(cluster, request), on_progress=on_progress)
        assert space.pairs("s") == [record[:2] for record in RECORDS]


def test_a_leader_that_hands_over_to_a_follower(brokers, workspace, fold_path):
    log = Log(brokers, workspace, [2, 3, 1])

    def elect():
        with KafkaAdminClient(bootstrap_servers=log.client.address) as admin:
            admin.alter_partition_reassignments({TopicPartition(log.topic, 0): [3, 2, 1]})
        log.client.admin.elect_leaders(ElectionType.PREFERRED, [Partition(log.topic, 0)]).result()
        wait_for(lambda: log.leader() == 3, "the election")

    assert log.leader() == 2
    log.restore(elect)


def test_a_partition_that_moves_to_another_broker(brokers, workspace, fold_path):
    log = Log(brokers, workspace, [2])

    def move():
        with KafkaAdminClient(bootstrap_servers=log.client.address) as admin:
            admin.alter_partition_reassignments({TopicPartition(log.topic, 0): [3]})
        wait_for(lambda: log.leader() == 3, "the partition to move")

    log.restore(move)


def test_a_broker_that_is_killed_and_started_again(brokers, workspace, fold_path):
    log, restart = Log(brokers, workspace, [2]), threading.Thread(target=brokers[2].start)

    log.restore(lambda: (brokers[2].kill(), restart.start()))

    restart.join()


def test_a_broker_that_stays_away_is_exit_6_and_leaves_no_state(brokers, workspace, fold_path):
    log = Log(brokers, workspace, [3])

    with pytest.raises(api.StreamctlError) as failure:
        log.restore(brokers[3].kill, timeout=2)
    brokers[3].start()

    assert failure.value.exit_code == 6
    assert not (workspace.state / log.id / "0_0").exists()


def test_a_topic_that_is_deleted_is_never_taken_for_ended(brokers, workspace, fold_path):
    log = Log(brokers, workspace, [1])

    with pytest.raises(api.StreamctlError, match=log.topic):
        log.restore(lambda: log.client.delete_topic(log.topic), timeout=2)

    assert not (workspace.state / log.id / "0_0").exists()


@pytest.mark.parametrize("length", [10, len(RECORDS)], ids=["shorter", "as-long"])
def test_a_topic_that_is_made_anew_is_never_mixed_with_the_old(brokers, workspace, fold_path, length):
    log = Log(brokers, workspace, [1])

    def recreate():
        log.client.delete_topic(log.topic)
        log.client.create_topic(log.topic, config={"cleanup.policy": "compact"})
        log.client.send(log.topic, [each._replace(value="new") for each in RECORDS[:length]])

    with pytest.raises(api.StreamctlError, match=log.topic) as failure:
        log.restore(recreate, timeout=2)

    assert failure.value.exit_code == 8
    assert not (workspace.state / log.id / "0_0").exists()


def test_an_answer_with_no_records_is_not_taken_for_the_end(brokers, workspace, kernel, monkeypatch):
    """The broker's answers are emptied on their way, as tiered storage would leave them."""
    log, read, silences = Log(brokers, workspace, [1]), BrokerConnection.read_fetch, [3]

    def silenced(channel):
        silences[0] -= 1
        return read(channel)._replace(data=b"") if silences[0] >= 0 else read(channel)

    monkeypatch.setattr(BrokerConnection, "read_fetch", silenced)
    log.restore()

    silences[0] = 10**6
    streamctl("compaction", b=log.client.address, topic=log.topic, timeout="300ms", expect=6)


def test_a_quota(brokers, workspace, kernel, monkeypatch):
    log, pauses, read = Log(brokers, workspace, [1]), [], BrokerConnection.read_fetch
    brokers[1].configure("--entity-type=clients", "--entity-name=limited", "--add-config=consumer_byte_rate=120000")

    def watched(channel):
        pauses.append((fetched := read(channel)).throttle)
        return fetched

    monkeypatch.setattr(BrokerConnection, "read_fetch", watched)
    log.restore(timeout=1, **{"client.id": "limited"})

    assert any(pauses)
