"""What tests do to a cluster, written without any of streamctl's code."""

import uuid
from concurrent.futures import wait
from contextlib import closing
from typing import NamedTuple

from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    ConsumerGroupTopicPartitions,
    IsolationLevel,
    KafkaError,
    Producer,
    TopicPartition,
)
from confluent_kafka.admin import (
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    NewPartitions,
    NewTopic,
    OffsetSpec,
)
from kafka import KafkaAdminClient
from kafka.admin import MemberToRemove

from tests.harness.waiting import PATIENCE, wait_for


class Sent(NamedTuple):
    key: str | bytes | None
    value: str | bytes | None
    timestamp: int = 0
    partition: int = -1
    headers: list | None = None


class Client:
    def __init__(self, address):
        self.address = address
        self._config = {"bootstrap.servers": address, "log_level": 0}
        self.admin = AdminClient(self._config)

    def topics(self):
        listed = self.admin.list_topics(timeout=PATIENCE).topics
        return {name: len(topic.partitions) for name, topic in listed.items()}

    def create_topic(self, name, partitions=1, config=None):
        self.admin.create_topics([NewTopic(name, partitions, 1, config=config or {})])[name].result()
        wait_for(lambda: self.is_led(name, partitions), f"the leaders of {name}")

    def is_led(self, topic, partitions):
        wanted = {TopicPartition(topic, number): OffsetSpec.latest() for number in range(partitions)}
        return topic in self.topics() and not any(
            future.exception() for future in self.admin.list_offsets(wanted).values()
        )

    def delete_topic(self, name):
        self.admin.delete_topics([name])[name].result()
        wait_for(lambda: name not in self.topics() and self._is_free(name), f"{name} to go")

    def _is_free(self, topic):
        """ZooKeeper keeps the name for a while after the topic has left the listings."""
        return not self.admin.create_topics([NewTopic(topic, 1, 1)], validate_only=True)[topic].exception()

    def delete_everything(self):
        """But for Kafka's own topics, and groups that still have members."""
        groups = [each.group_id for each in self.admin.list_consumer_groups().result().valid]
        topics = [name for name in self.topics() if not name.startswith("__")]
        for delete, names in ((self.admin.delete_consumer_groups, groups), (self.admin.delete_topics, topics)):
            wait(delete(names).values() if names else ())

    def configure(self, topic, settings):
        entries = [
            ConfigEntry(name, value, incremental_operation=AlterConfigOpType.SET) for name, value in settings.items()
        ]
        resource = ConfigResource("topic", topic, incremental_configs=entries)
        self.admin.incremental_alter_configs([resource])[resource].result()
        wait_for(lambda: self.settings(topic, settings) == settings, f"the new settings of {topic}")

    def settings(self, topic, names):
        resource = ConfigResource("topic", topic)
        described = self.admin.describe_configs([resource])[resource].result()
        return {name: described[name].value for name in names}

    def add_partitions(self, topic, total):
        self.admin.create_partitions([NewPartitions(topic, total)])[topic].result()
        wait_for(lambda: self.is_led(topic, total), f"the new partitions of {topic}")

    def delete_records(self, topic, partition, before):
        for future in self.admin.delete_records([TopicPartition(topic, partition, before)]).values():
            future.result()

    def end(self, topic, partition=0):
        (future,) = self.admin.list_offsets({TopicPartition(topic, partition): OffsetSpec.latest()}).values()
        return future.result().offset

    def ends(self, topics, level=IsolationLevel.READ_UNCOMMITTED):
        """By topic and partition number."""
        counts = self.topics()
        wanted = {TopicPartition(topic, n): OffsetSpec.latest() for topic in topics for n in range(counts[topic])}
        listed = self.admin.list_offsets(wanted, isolation_level=level)
        return {(each.topic, each.partition): future.result().offset for each, future in listed.items()}

    def send(self, topic, records, settings=None):
        _send(self._producer(settings or {}), topic, records)

    def begin(self, records_by_topic, settings=None):
        """Write records in a transaction, and return the producer that holds it open."""
        producer = self._producer(
            {"transactional.id": uuid.uuid4().hex, "transaction.timeout.ms": 900_000, **(settings or {})}
        )
        producer.init_transactions(PATIENCE)
        producer.begin_transaction()
        for topic, records in records_by_topic.items():
            _send(producer, topic, records)
        return producer

    def finish(self, producer, topics, *, commit):
        (producer.commit_transaction if commit else producer.abort_transaction)(PATIENCE)
        self.wait_for_markers(topics)

    def transact(self, records_by_topic, *, commit):
        self.finish(self.begin(records_by_topic), records_by_topic, commit=commit)

    def wait_for_markers(self, topics):
        """A producer hears that its transaction has ended before the markers are written."""
        wait_for(lambda: self.ends(topics, IsolationLevel.READ_COMMITTED) == self.ends(topics), "the markers")

    def _producer(self, settings):
        defaults = {"partitioner": "murmur2_random", "enable.idempotence": True, "retry.backoff.ms": 20}
        return Producer(self._config | defaults | settings)

    def read(self, topic):
        """Every committed record of a topic."""
        starts = {(topic, number): OFFSET_BEGINNING for number in range(self.topics()[topic])}
        return sorted(self._messages(starts), key=lambda message: (message.partition(), message.offset()))

    def has_records_from(self, starts):
        """Whether any of the partitions has a committed record at or after its offset."""
        with closing(self._messages(starts)) as messages:
            return bool(starts) and next(messages, None) is not None

    def _messages(self, starts):
        settings = {"group.id": "tests", "enable.auto.commit": False, "enable.partition.eof": True}
        settings |= {"fetch.wait.max.ms": 10, "auto.offset.reset": "earliest"}
        with closing(Consumer(self._config | settings)) as consumer:
            for topic in {topic for topic, _ in starts}:
                consumer.list_topics(topic, timeout=PATIENCE)  # Otherwise the first fetch waits half a second.
            consumer.assign([TopicPartition(*place, offset) for place, offset in starts.items()])
            ended = set()
            while len(ended) < len(starts):
                message = consumer.poll(PATIENCE)
                if message.error() is None:
                    yield message
                elif message.error().code() == KafkaError._PARTITION_EOF:
                    ended.add((message.topic(), message.partition()))

    def commits(self, group):
        request = [ConsumerGroupTopicPartitions(group)]
        listed = self.admin.list_consumer_group_offsets(request, require_stable=True)[group].result()
        return {(each.topic, each.partition): each.offset for each in listed.topic_partitions}

    def commit(self, group, offsets):
        wanted = [TopicPartition(topic, number, offset) for (topic, number), offset in offsets.items()]

        def accepted():
            future = self.admin.alter_consumer_group_offsets([ConsumerGroupTopicPartitions(group, wanted)])[group]
            return not future.exception() and not any(each.error for each in future.result().topic_partitions)

        wait_for(accepted, f"a commit for {group}")

    def annotate_commits(self, group, metadata):
        """Not through confluent-kafka, which now and then sends a byte too many. One text, or one by partition."""
        with KafkaAdminClient(bootstrap_servers=self.address) as admin:
            commits = admin.list_group_offsets(group)[group]
            texts = metadata if isinstance(metadata, dict) else dict.fromkeys(commits, metadata)
            admin.alter_group_offsets(group, {each: at._replace(metadata=texts[each]) for each, at in commits.items()})
        assert self.commit_metadata(group) == set(texts.values())

    def commit_metadata(self, group):
        with KafkaAdminClient(bootstrap_servers=self.address) as admin:
            return {each.metadata for each in admin.list_group_offsets(group)[group].values()}

    def members(self, group):
        return self.admin.describe_consumer_groups([group])[group].result().members

    def fence(self, prefix):
        """Abort the transactions of killed producers, as their successors would."""
        with KafkaAdminClient(bootstrap_servers=self.address) as admin:
            names = [each.transactional_id for listed in admin.list_transactions().values() for each in listed]
        for name in (name for name in names if name.startswith(prefix)):
            self._producer({"transactional.id": name}).init_transactions(PATIENCE)

    def empty_group(self, group):
        """Evict what a stopped application leaves in its group, which would linger for a session."""
        with KafkaAdminClient(bootstrap_servers=self.address) as admin:
            if members := self.members(group):
                admin.remove_group_members(group, [MemberToRemove(each.member_id) for each in members])
            wait_for(
                lambda: all(
                    each["group_state"] == "Empty" for each in admin.list_groups() if each["group_id"] == group
                ),
                f"group {group} to empty",
            )


def _send(producer, topic, records):
    failures = []
    producer.list_topics(topic, timeout=PATIENCE)  # Otherwise the first record waits a second for a lookup.
    for record in records:
        key, value, timestamp, partition, headers = Sent(*record)
        producer.produce(
            topic,
            value,
            key,
            partition,
            lambda error, _: error and failures.append(error),
            timestamp=timestamp,
            headers=headers or [],
        )
        producer.poll(0)
    assert producer.flush(PATIENCE) == 0
    assert not failures
