"""Both readers go on through what befalls a cluster in mid-read."""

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
from tests.harness.broker import ThreeBrokers
from tests.harness.cli import report, streamctl
from tests.harness.client import Client, Sent
from tests.harness.orders import START
from tests.harness.sweep import sample_of
from tests.harness.waiting import PATIENCE, wait_for

RECORDS = [Sent(f"key-{n:05}", random.Random(n).randbytes(500).hex()) for n in range(1_500)]
COMPACT = {"cleanup.policy": "compact"}
RATE = 2 << 20
"""It keeps the fetches small, so that much of the log is still to come when the fault is made."""


@pytest.fixture(scope="module")
def cluster(java, tmp_path_factory):
    settings = {
        "offsets.topic.num.partitions": 3,
        "log.retention.check.interval.ms": 300,
        "log.initial.task.delay.ms": 0,
    }
    with ThreeBrokers(tmp_path_factory.mktemp("three"), settings) as running:
        yield running


@pytest.fixture
def brokers(cluster):
    """All are up, and each leads what it was assigned."""
    cluster.revive()

    def is_settled():
        admin = Client(cluster.address).admin
        admin.elect_leaders(ElectionType.PREFERRED).exception()
        listed = admin.list_topics(timeout=PATIENCE)
        partitions = [each for topic in listed.topics.values() for each in topic.partitions.values()]
        return len(listed.brokers) == 3 and all(
            each.leader == each.replicas[0] and len(each.isrs) == len(each.replicas) for each in partitions
        )

    wait_for(is_settled, "the cluster to settle")
    return cluster


class Log:
    """A changelog, with a partition for each list of replicas. The first of a list is the leader."""

    def __init__(self, brokers, workspace, *replicas, records=RECORDS, name=None, bootstrap=1):
        self.client, self.workspace, self.id = Client(brokers[bootstrap].address), workspace, name or unique("app")
        self.topic = f"{self.id}-s-changelog"
        topic = NewTopic(self.topic, len(replicas), replica_assignment=list(replicas), config=COMPACT)
        self.client.admin.create_topics([topic])[self.topic].result()
        self.send(records)
        workspace.declare("s", partitions=len(replicas))

    def send(self, records):
        self.client.send(self.topic, records, {"batch.size": 16_384})

    def partition(self):
        """Through a new client, since an old one may ask a broker that is frozen."""
        admin = Client(self.client.address).admin
        return admin.list_topics(self.topic).topics[self.topic].partitions[0]

    def leader(self):
        return self.partition().leader

    def hand_over(self, replicas):
        with KafkaAdminClient(bootstrap_servers=self.client.address) as admin:
            admin.alter_partition_reassignments({TopicPartition(self.topic, 0): replicas})
        self.elect(ElectionType.PREFERRED, replicas[0])

    def elect(self, how, winner):
        def has_won():
            admin = Client(self.client.address).admin
            admin.elect_leaders(how, [Partition(self.topic, 0)]).exception()
            return self.leader() == winner

        wait_for(has_won, "the election")

    def restore(self, fault=lambda: None, timeout=60, jobs=1, **properties):
        """`fault` runs once, after the first records have been read."""
        faults, space = [fault], self.workspace
        request = api.RestoreRequest(
            state_dir=space.state,
            application_id=self.id,
            clues=api.Clues(layout=space.layout),
            kafka_version=api.KafkaVersion(4, 4),
        )

        def on_progress(progress):
            if faults and progress.done:
                assert progress.done < progress.total / 2 or jobs > 1
                faults.pop()()

        with api.open_cluster(api.Connection(self.client.address, properties, timeout, RATE)) as cluster:
            api.apply_restore(cluster, api.plan_restore(cluster, request), jobs=jobs, on_progress=on_progress)
        assert not faults
        assert sorted(space.pairs("s")) == [record[:2] for record in RECORDS]


def coordinated_by(brokers, number):
    """An application id whose group has that broker for its coordinator."""

    def try_one():
        admin, name = Client(brokers.address).admin, unique("app")
        described = admin.describe_consumer_groups([name], request_timeout=3)[name]
        return not described.exception() and described.result().coordinator.id == number and name

    return wait_for(try_one, "a group on that broker")


@pytest.mark.parametrize(
    ("victim", "how", "fold_path", "jobs"),
    [
        *sample_of([(1, "kill", "native", 1), (2, "kill", "python", 1), (3, "kill", "native", 2)], 1),
        *sample_of([(1, "stop", "python", 2), (2, "stop", "native", 1)], 1),
        *sample_of([(3, "freeze", "native", 1), (1, "freeze", "python", 1)], 1),
    ],
    indirect=["fold_path"],
)
def test_a_restore_outlasts_any_one_broker(brokers, workspace, victim, how, fold_path, jobs):
    """The broker leads the partition that is being read, coordinates the group, and is the only bootstrap server."""
    others = [number for number in (1, 2, 3) if number != victim]
    replicas = [victim, *others], [*others, victim], [victim, *reversed(others)]
    log = Log(brokers, workspace, *replicas, name=coordinated_by(brokers, victim), bootstrap=victim)
    log.client.commit(log.id, {(log.topic, 0): 7})

    with api.open_cluster(api.Connection(log.client.address, timeout=24)) as connected:
        connected.topics()
        log.restore(getattr(brokers[victim], how), timeout=24, jobs=jobs)
        assert connected.commits(log.id) == {(log.topic, 0): 7}


def test_a_leader_that_hands_over_to_a_follower(brokers, workspace, fold_path):
    """The log has several leader epochs, none of which was cut."""
    log = Log(brokers, workspace, [2, 3, 1], records=RECORDS[:600])
    log.hand_over([1, 2, 3])
    log.send(RECORDS[600:])

    log.restore(lambda: log.hand_over([3, 2, 1]))


@pytest.mark.parametrize(
    ("fold_path", "length"),
    [("native", len(RECORDS)), ("native", 10), ("python", len(RECORDS))],
    indirect=["fold_path"],
)
def test_a_log_that_an_unclean_election_cuts_is_never_mixed_with_what_follows(brokers, workspace, fold_path, length):
    log = Log(brokers, workspace, [2, 3], records=RECORDS[:10])
    brokers[3].freeze()
    wait_for(lambda: log.partition().isrs == [2], "the follower to fall out of sync")
    log.send(RECORDS[10:])

    def cut():
        brokers[2].freeze()
        wait_for(lambda: log.leader() == -1, "the leader to be missed")
        brokers[3].thaw()
        log.elect(ElectionType.UNCLEAN, 3)
        # Until broker 3 knows that it leads, broker 3 would copy the whole log from broker 2, and no record is lost.
        wait_for(lambda: Client(log.client.address).is_led(log.topic, 1), "the new leader to answer")
        brokers[2].thaw()
        # Until broker 2 knows of the election, broker 2 could serve the rest of the old log to the restore.
        wait_for(lambda: sorted(log.partition().isrs) == [2, 3], "the old leader to follow")
        assert Client(log.client.address).end(log.topic) == 10
        log.send([each._replace(value="new") for each in RECORDS[:length]])

    with pytest.raises(api.StreamctlError, match="unclean leader election") as failure:
        log.restore(cut)

    assert failure.value.exit_code == 8
    assert not (workspace.state / log.id / "0_0").exists()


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
        log.client.create_topic(log.topic, config=COMPACT)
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
        return {at: each._replace(data=b"") if silences[0] >= 0 else each for at, each in read(channel).items()}

    monkeypatch.setattr(BrokerConnection, "read_fetch", silenced)
    log.restore()

    silences[0] = 10**6
    streamctl("compaction", b=log.client.address, topic=log.topic, timeout="300ms", expect=6)


def test_a_quota(brokers, workspace, kernel, monkeypatch):
    log, pauses, read = Log(brokers, workspace, [1]), [], BrokerConnection.read_fetch
    brokers[1].configure("--entity-type=clients", "--entity-name=limited", "--add-config=consumer_byte_rate=120000")

    def watched(channel):
        fetched = read(channel)
        pauses.extend(each.throttle for each in fetched.values())
        return fetched

    monkeypatch.setattr(BrokerConnection, "read_fetch", watched)
    log.restore(timeout=1, **{"client.id": "limited"})

    assert any(pauses)


def test_no_replica_seems_to_lack_the_segments_that_retention_has_deleted(brokers, workspace):
    log = Log(brokers, workspace, [1, 2], records=[])
    log.client.configure(log.topic, {"cleanup.policy": "delete", "segment.ms": "1"})
    for number in range(3):
        log.send([Sent(f"k{number}", None, START + 10 * number)])
    homes = [brokers[number].log_dir / f"{log.topic}-0" for number in (1, 2)]

    log.client.configure(log.topic, {"retention.bytes": "1"})
    wait_for(lambda: all([each.stem for each in home.glob("*.log")] == [f"{2:020}"] for home in homes), "retention")

    for home in homes:
        listed = report("tombstones", from_log_dir=home.parent, topic=log.topic)
        assert [row["key"] for row in listed["tombstones"]] == ["k2"]


@pytest.mark.parametrize("how", ["election", "kill"])
def test_a_repair_writes_each_record_once_when_the_leader_changes(brokers, workspace, how):
    records = [Sent(f"key-{number:05}", f"{number:05}" * 200) for number in range(4_000)]
    log = Log(brokers, workspace, [2, 3], records=records)
    workspace.layout.write_text(workspace.layout.read_text().replace('"app"', f'"{log.id}"'))
    journal = NewTopic(f"{log.id}-streamctl-repair", 1, replica_assignment=[[1]])  # It must outlive broker 2.
    log.client.admin.create_topics([journal])[journal.topic].result()
    edits = [api.KeyEdit(each.key.encode(), api.EditAction.PUT, each.value.encode()[::-1] + b"!") for each in records]
    request = api.EditRequest(store="s", edits=edits, clues=api.Clues(layout=workspace.layout))
    faults = [brokers[2].kill if how == "kill" else lambda: log.hand_over([3, 2])]

    def on_progress(progress):
        if faults and progress.done:
            assert progress.done < progress.total / 2
            faults.pop()()

    with api.open_cluster(api.Connection(log.client.address, timeout=60)) as connected:
        api.apply_repair(connected, api.plan_edit(connected, request), on_progress=on_progress)

    written = Client(log.client.address).read(log.topic)[len(records) :]
    assert (faults, log.leader()) == ([], 3)
    assert [(each.key(), each.value()) for each in written] == [(each.key, each.value) for each in edits]
