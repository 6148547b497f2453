"""Admin calls, through librdkafka. Each one ends within the connection's timeout."""

import time
from collections import Counter
from collections.abc import Collection
from concurrent.futures import Future
from typing import Any

import confluent_kafka as kafka_api
from confluent_kafka import ConsumerGroupTopicPartitions, IsolationLevel, KafkaError, KafkaException
from confluent_kafka.admin import AclOperation, ConfigResource, ConfigSource, OffsetSpec

from streamctl.cluster.calls import PAUSE, Calls
from streamctl.model import names
from streamctl.model.topics import Bounds, Member, TopicInfo, TopicPartition
from streamctl.settings.connection import Connection


class Admin(Calls):
    def __init__(self, connection: Connection) -> None:
        super().__init__(connection)
        self.last_leaders: dict[TopicPartition, tuple[str, int] | None] = {}
        with self._failures.connecting():
            self.cluster_id: str | None = self._call(
                "connecting", lambda timeout: self._wait(self._client.describe_cluster(request_timeout=timeout))
            ).cluster_id

    def lists_every_group(self) -> bool:
        """Without Describe on the cluster, a broker silently leaves out the groups that the login may not describe."""

        def describe(timeout: float) -> Any:
            return self._wait(
                self._client.describe_cluster(request_timeout=timeout, include_authorized_operations=True)
            )

        return AclOperation.DESCRIBE in (self._call("describing the cluster", describe).authorized_operations or ())

    def lacking_on_topics(self, needed: Collection[tuple[str, str]]) -> list[tuple[str, str]]:
        """Of pairs of an ACL operation and a topic, those that the broker says the login does not have."""

        def describe(timeout: float) -> dict[str, Any]:
            topics = kafka_api.TopicCollection(list({topic for _, topic in needed}))
            futures = self._client.describe_topics(topics, request_timeout=timeout, include_authorized_operations=True)
            return {name: self._wait(future, {KafkaError.UNKNOWN_TOPIC_OR_PART}) for name, future in futures.items()}

        found = self._call("describing topics", describe) if needed else {}
        return [(right, name) for right, name in needed if not _allows(found[name], right)]

    def lacking_on_group(self, group: str, needed: Collection[str]) -> list[str]:
        described = self._describe_groups([group], include_authorized_operations=True)
        return [right for right in needed for each in described if not _allows(each, right)]

    def leaders(self) -> dict[TopicPartition, tuple[str, int] | None]:
        """The address of the broker that leads each partition of every topic."""
        listed = self._call("listing topics", lambda timeout: self._client.list_topics(timeout=timeout))
        addresses = {broker.id: (str(broker.host), broker.port) for broker in listed.brokers.values()}
        self.last_leaders = {
            TopicPartition(name, number): addresses.get(partition.leader)
            for name, topic in listed.topics.items()
            for number, partition in topic.partitions.items()
        }
        return self.last_leaders

    def topics(self) -> dict[str, int]:
        return dict(Counter(topic for topic, _ in self.leaders()))

    def topic_ids(self, topics: Collection[str]) -> dict[str, str | None]:
        """In the URL-safe base64 that brokers print and store. None for a topic that does not exist."""

        def describe(timeout: float) -> dict[str, str | None]:
            futures = self._client.describe_topics(kafka_api.TopicCollection(list(topics)), request_timeout=timeout)
            absent = {KafkaError.UNKNOWN_TOPIC_OR_PART}
            described = {name: self._wait(future, absent) for name, future in futures.items()}
            url_safe = str.maketrans("+/", "-_")
            return {name: each and str(each.topic_id).translate(url_safe) for name, each in described.items()}

        return self._call(f"describing {names.listed(sorted(topics))}", describe) if topics else {}

    def describe(self, topics: Collection[str]) -> dict[str, TopicInfo]:
        def configs(timeout: float) -> dict[str, Any]:
            resources = [ConfigResource(ConfigResource.Type.TOPIC, topic) for topic in topics]
            futures = self._client.describe_configs(resources, request_timeout=timeout)
            denied = {KafkaError.TOPIC_AUTHORIZATION_FAILED}
            return {resource.name: self._wait(future, denied) or {} for resource, future in futures.items()}

        ids, own = self.topic_ids(topics), ConfigSource.DYNAMIC_TOPIC_CONFIG.value
        return {
            topic: TopicInfo(
                ids[topic],
                {name: entry.value for name, entry in entries.items() if entry.value is not None},
                {name for name, entry in entries.items() if entry.source == own},
            )
            for topic, entries in (self._call("reading topic settings", configs) if topics else {}).items()
        }

    def bounds(self, partitions: Collection[TopicPartition]) -> dict[TopicPartition, Bounds]:
        # In this order, each figure is at least the one before it however the log moves meanwhile.
        starts = self._offsets(partitions, OffsetSpec.earliest(), IsolationLevel.READ_UNCOMMITTED)
        stable = self._offsets(partitions, OffsetSpec.latest(), IsolationLevel.READ_COMMITTED)
        ends = self._offsets(partitions, OffsetSpec.latest(), IsolationLevel.READ_UNCOMMITTED)
        return {each: Bounds(starts[each], max(starts[each], stable[each]), ends[each]) for each in partitions}

    def first_offsets_from(self, partitions: Collection[TopicPartition], time: int) -> dict[TopicPartition, int]:
        """The first record at or after `time`, for the partitions that have one."""
        found = self._offsets(partitions, OffsetSpec.for_timestamp(time), IsolationLevel.READ_UNCOMMITTED)
        return {partition: offset for partition, offset in found.items() if offset >= 0}

    def commits(self, groups: Collection[str], *, skip_denied: bool = False) -> dict[str, dict[TopicPartition, int]]:
        def fetch(timeout: float) -> dict[str, Any]:
            # A call takes one group, so all are sent before any is waited for.
            futures: dict[str, Future[Any]] = {}
            for group in groups:
                request = [ConsumerGroupTopicPartitions(group)]
                futures |= self._client.list_consumer_group_offsets(request, request_timeout=timeout)
            denied = {KafkaError.GROUP_AUTHORIZATION_FAILED} if skip_denied else set()
            found = {
                group: self._wait(each, {KafkaError.GROUP_ID_NOT_FOUND, *denied}) for group, each in futures.items()
            }
            return {group: each for group, each in found.items() if _error_code(futures[group]) not in denied}

        return {
            group: {
                TopicPartition(each.topic, each.partition): each.offset
                for each in (listed.topic_partitions if listed else [])
                if each.offset >= 0
            }
            for group, listed in self._call(f"reading the commits of {names.listed(sorted(groups))}", fetch).items()
        }

    def members(self, group: str) -> list[Member]:
        """Empty for a group of the streams protocol, which librdkafka cannot see into."""
        members = [member for each in self._describe_groups([group]) for member in each.members]
        return [
            Member(each.member_id, each.group_instance_id, each.client_id, each.host.lstrip("/")) for each in members
        ]

    def assigned_by_streams(self, groups: Collection[str]) -> set[str]:
        """Those of the classic groups whose running members are Streams instances."""
        return {each.group_id for each in self._describe_groups(groups) if each.partition_assignor == "stream"}

    def delete_group(self, group: str) -> None:
        def delete(timeout: float) -> None:
            futures = self._client.delete_consumer_groups([group], request_timeout=timeout)
            self._wait(futures[group], {KafkaError.GROUP_ID_NOT_FOUND})

        self._call(f"deleting group {group}", delete)

    def delete_topics(self, topics: Collection[str]) -> dict[str, str]:
        """Waits until they are gone. Returns those that are not, with the reason."""
        if not topics:
            return {}
        deadline = time.monotonic() + self._timeout
        futures = self._client.delete_topics(
            list(topics), operation_timeout=self._timeout, request_timeout=self._timeout
        )
        failed = {}
        for topic, future in futures.items():
            try:
                self._wait(future, {KafkaError.UNKNOWN_TOPIC_OR_PART})
            except KafkaException as error:
                failed[topic] = error.args[0].str()
        while (left := set(topics) & set(self.topics()) - set(failed)) and time.monotonic() < deadline:
            time.sleep(PAUSE)
        return failed | dict.fromkeys(left, "it is still listed")

    def _describe_groups(self, groups: Collection[str], **options: bool) -> list[Any]:
        def describe(timeout: float) -> list[Any]:
            futures = self._client.describe_consumer_groups(list(groups), request_timeout=timeout, **options)
            return [self._wait(future, {KafkaError.GROUP_ID_NOT_FOUND}) for future in futures.values()]

        return list(filter(None, self._call("describing groups", describe))) if groups else []

    def _offsets(
        self, partitions: Collection[TopicPartition], spec: OffsetSpec, isolation: IsolationLevel
    ) -> dict[TopicPartition, int]:
        def fetch(timeout: float) -> dict[TopicPartition, int]:
            request = {kafka_api.TopicPartition(*partition): spec for partition in partitions}
            futures = self._client.list_offsets(request, isolation_level=isolation, request_timeout=timeout)
            return {
                TopicPartition(each.topic, each.partition): self._wait(future).offset
                for each, future in futures.items()
            }

        return self._call("reading offsets", fetch) if partitions else {}


def _allows(described: Any, right: str) -> bool:
    """Where the broker does not tell, it is left to refuse the request itself."""
    allowed = described and described.authorized_operations
    return allowed is None or AclOperation[right.upper()] in allowed


def _error_code(future: Future[Any]) -> int | None:
    error = future.exception()
    return error.args[0].code() if error else None
