"""What only the leader of a partition knows. Each function is one attempt, for `Calls.run`."""

from collections.abc import Collection

from kafka.protocol.admin import (
    DescribeLogDirsRequest,
    DescribeProducersRequest,
    DescribeTransactionsRequest,
    ListTransactionsRequest,
)
from kafka.protocol.consumer import ListOffsetsRequest

from streamctl.cluster.answers import CLUSTER_DENIED, DENIED, BrokerError, by_partition, by_topic, is_ok, whole
from streamctl.cluster.calls import Calls
from streamctl.cluster.connection import Address
from streamctl.model.topics import Bounds, TopicPartition, Transaction

_EARLIEST, _LATEST = -2, -1
_STORAGE_ERROR, _NO_OFFSET_YET, _UNKNOWN_TRANSACTION = 56, 78, 105


def bounds(calls: Calls, partitions: Collection[TopicPartition]) -> dict[TopicPartition, Bounds]:
    found = {}
    for leader, led in calls.by_leader(partitions).items():
        # In this order, each figure is at least the one before it however the log moves meanwhile.
        starts = _offsets(calls, leader, led, _EARLIEST)
        stable = _offsets(calls, leader, led, _LATEST, committed=True)
        ends = _offsets(calls, leader, led, _LATEST)
        for each in led:
            if min(starts[each], stable[each], ends[each]) < 0:
                raise BrokerError(_NO_OFFSET_YET, each)
            found[each] = Bounds(starts[each], max(starts[each], stable[each]), ends[each])
    return {each: found[each] for each in partitions}


def first_offsets_from(calls: Calls, partitions: Collection[TopicPartition], time: int) -> dict[TopicPartition, int]:
    found: dict[TopicPartition, int] = {}
    for leader, led in calls.by_leader(partitions).items():
        found |= _offsets(calls, leader, led, max(time, 0))  # Kafka gives negative times other meanings.
    return {each: found[each] for each in partitions if found[each] >= 0}


def sizes(calls: Calls, partitions: Collection[TopicPartition]) -> dict[TopicPartition, int]:
    found: dict[TopicPartition, int] = {}
    for leader, led in calls.by_leader(partitions).items():
        if not calls.link(leader).takes(DescribeLogDirsRequest):
            continue
        topics = [
            DescribeLogDirsRequest.DescribableLogDirTopic(topic=name, partitions=[each.partition for each in some])
            for name, some in by_topic(led).items()
        ]
        answer = calls.ask(leader, DescribeLogDirsRequest(topics=topics), 0, 4)
        is_ok(answer, "the cluster", expected=[CLUSTER_DENIED])
        for directory in answer.results:
            # A disk that has failed holds no leader.
            if is_ok(directory, directory.log_dir, expected=[_STORAGE_ERROR]):
                replicas = by_partition(directory.topics).items()
                found |= {each: replica.partition_size for each, replica in replicas if not replica.is_future_key}
    return {each: found[each] for each in partitions if each in found}


def open_transaction(calls: Calls, partition: TopicPartition) -> Transaction | None:
    (leader,) = calls.by_leader([partition])
    if not calls.link(leader).takes(DescribeProducersRequest):
        return None
    topic = DescribeProducersRequest.TopicRequest(name=partition.topic, partition_indexes=[partition.partition])
    answer = calls.ask(leader, DescribeProducersRequest(topics=[topic]), 0, 0)
    described = whole([partition], by_partition(answer.topics))[partition]
    producers = described.active_producers if is_ok(described, partition, expected=DENIED) else []
    writing = [each for each in producers if each.current_txn_start_offset >= 0]
    oldest = min(writing, key=lambda each: each.current_txn_start_offset, default=None)
    return None if oldest is None else _transaction_of(calls, oldest.producer_id)


def _transaction_of(calls: Calls, producer: int) -> Transaction:
    """Any broker may be its coordinator. One lists only the transactions that the login may describe."""
    for broker in calls.metadata([]).brokers.values():
        if not calls.link(broker).takes(ListTransactionsRequest):
            continue
        listed = calls.ask(broker, ListTransactionsRequest(producer_id_filters=[producer]), 0, 0)
        if is_ok(listed, f"producer {producer}", expected=DENIED) and listed.transaction_states:
            name = listed.transaction_states[0].transactional_id
            answer = calls.ask(broker, DescribeTransactionsRequest(transactional_ids=[name]), 0, 0)
            described = whole([name], {each.transactional_id: each for each in answer.transaction_states})[name]
            is_known = is_ok(described, f"transaction {name}", expected=[_UNKNOWN_TRANSACTION, *DENIED])
            started_at = described.transaction_start_time_ms
            return Transaction(producer, name, started_at if is_known and started_at > 0 else None)
    return Transaction(producer)


def _offsets(
    calls: Calls, leader: Address, led: Collection[TopicPartition], time: int, *, committed: bool = False
) -> dict[TopicPartition, int]:
    """-1 where a search by time finds no record."""
    topic = ListOffsetsRequest.ListOffsetsTopic
    topics = [
        topic(name=name, partitions=[topic.ListOffsetsPartition(partition_index=n, timestamp=time) for _, n in some])
        for name, some in by_topic(dict.fromkeys(led)).items()
    ]
    answer = calls.ask(leader, ListOffsetsRequest(replica_id=-1, isolation_level=int(committed), topics=topics), 2, 7)
    return {each: at.offset for each, at in whole(led, by_partition(answer.topics)).items() if is_ok(at, each)}
