"""Admin requests that create or grow a topic, change its settings or delete its records."""

from collections.abc import Mapping
from typing import Any

from kafka.protocol.admin import (
    CreatePartitionsRequest,
    CreateTopicsRequest,
    DeleteRecordsRequest,
    DescribeConfigsRequest,
    IncrementalAlterConfigsRequest,
)

from streamctl.cluster import partitions as leaders
from streamctl.cluster.answers import DENIED, BrokerError, by_partition, is_ok, name_of, whole
from streamctl.cluster.calls import Calls
from streamctl.cluster.connection import Address
from streamctl.cluster.producer import Producer
from streamctl.errors import DeniedError, NotFoundError, StreamctlError
from streamctl.model.topics import NewTopic, TopicPartition
from streamctl.retry import passes

_TOPIC_RESOURCE, _SET_FOR_THE_TOPIC = 2, 1
_SET, _UNSET = 0, 1
_ALREADY_EXISTS, _INVALID_PARTITIONS, _NOT_CONTROLLER, _POLICY_VIOLATION = 36, 37, 41, 44
_DEFAULT_REPLICATION_SINCE = 4


class TopicAdmin:
    """Each change can be sent twice to the same effect, since the answer to the first may be lost."""

    def __init__(self, calls: Calls) -> None:
        self._calls = calls

    def producer(self, partition: TopicPartition, end: int, largest_batch: int | None = None) -> Producer:
        return Producer(self._calls, partition, end, largest_batch)

    def replication_factor(self, topic: str) -> int | None:
        """None if there is no such topic."""
        found = self._calls.run(f"describing {topic}", lambda: self._calls.metadata([topic])).topics
        return min(len(each.replica_nodes) for each in found[topic].partitions) if topic in found else None

    def require_creatable(self, topic: NewTopic) -> None:
        """The controller checks the ACLs, the settings and its policy, and creates nothing."""
        self._calls.run(f"asking whether {topic.name} can be created", lambda: self._create(topic, only_ask=True))

    def create(self, topic: NewTopic) -> None:
        """Returns once every partition has a leader. A topic that exists already is left as it is."""
        self._calls.run(f"creating {topic.name}", lambda: self._create(topic, only_ask=False))
        self._calls.run(
            f"waiting for the leaders of {topic.name}", lambda: self._require_led(topic.name, topic.partitions)
        )

    def require_growable(self, topic: str, count: int) -> None:
        """The controller checks the ACLs and its policy, and adds nothing."""
        self._calls.run(f"asking whether {topic} can grow", lambda: self._grow(topic, count, only_ask=True))

    def grow(self, topic: str, count: int) -> None:
        """Returns once every partition has a leader. A topic that has enough partitions is left as it is."""
        self._calls.run(f"adding partitions to {topic}", lambda: self._grow(topic, count, only_ask=False))
        self._calls.run(f"waiting for the leaders of {topic}", lambda: self._require_led(topic, count))

    def configure(self, topic: str, settings: Mapping[str, str | None]) -> None:
        """None takes a setting back to the broker's default. Returns once the leaders show the new settings."""
        resource = IncrementalAlterConfigsRequest.AlterConfigsResource
        changes = [
            resource.AlterableConfig(name=name, config_operation=_UNSET if value is None else _SET, value=value)
            for name, value in settings.items()
        ]

        def attempt() -> None:
            changed = [resource(resource_type=_TOPIC_RESOURCE, resource_name=topic, configs=changes)]
            answer = self._calls.ask(None, IncrementalAlterConfigsRequest(resources=changed, validate_only=False), 0, 1)
            result = whole([topic], {each.resource_name: each for each in answer.responses})[topic]
            _require_accepted(result, topic, "change the settings of", "AlterConfigs")

        self._calls.run(f"changing the settings of {topic}", attempt)
        self._calls.run(f"waiting for the new settings of {topic}", lambda: self._require_settings(topic, settings))

    def delete_records(self, partition: TopicPartition, before: int) -> None:
        """Kafka allows this only while the topic's cleanup.policy includes delete."""
        topic = DeleteRecordsRequest.DeleteRecordsTopic
        parts = [topic.DeleteRecordsPartition(partition_index=partition.partition, offset=before)]

        def attempt() -> None:
            (leader,) = self._calls.by_leader([partition])
            request = DeleteRecordsRequest(
                topics=[topic(name=partition.topic, partitions=parts)], timeout_ms=int(self._calls.patience * 1000)
            )
            answer = whole([partition], by_partition(self._calls.ask(leader, request, 0, 2).topics))[partition]
            if not is_ok(answer, partition, expected=[_POLICY_VIOLATION]):
                raise ConnectionError("the leader's cleanup.policy does not include delete")  # It may lag behind.

        self._calls.run(f"deleting the records of {partition}", attempt)

    def _controller(self) -> tuple[Address, int]:
        """And the number of brokers."""
        cluster = self._calls.metadata([])
        if (controller := cluster.brokers.get(cluster.answer.controller_id)) is None:
            raise BrokerError(_NOT_CONTROLLER, "the cluster")
        return controller, len(cluster.brokers)

    def _grow(self, topic: str, count: int, *, only_ask: bool) -> None:
        wanted = CreatePartitionsRequest.CreatePartitionsTopic(name=topic, count=count, assignments=None)
        timeout = int(self._calls.patience * 1000)
        request = CreatePartitionsRequest(topics=[wanted], timeout_ms=timeout, validate_only=only_ask)
        answers = {each.name: each for each in self._calls.ask(self._controller()[0], request, 0, 3).results}
        if (result := whole([topic], answers)[topic]).error_code != _INVALID_PARTITIONS:  # It has as many already.
            _require_accepted(result, topic, "add partitions to", "Alter")

    def _create(self, topic: NewTopic, *, only_ask: bool) -> None:
        controller, brokers = self._controller()
        has_default = self._calls.link(controller).takes(CreateTopicsRequest, _DEFAULT_REPLICATION_SINCE)
        kind = CreateTopicsRequest.CreatableTopic
        wanted = kind(
            name=topic.name,
            num_partitions=topic.partitions,
            replication_factor=topic.replication_factor or (-1 if has_default else min(brokers, 3)),
            assignments=[],
            configs=[kind.CreatableTopicConfig(name=name, value=value) for name, value in topic.settings.items()],
        )
        request = CreateTopicsRequest(
            topics=[wanted], timeout_ms=int(self._calls.patience * 1000), validate_only=only_ask
        )
        answers = {each.name: each for each in self._calls.ask(controller, request, 2, 7).topics}
        if (result := whole([topic.name], answers)[topic.name]).error_code != _ALREADY_EXISTS:
            _require_accepted(result, topic.name, "create", "Create")

    def _require_led(self, topic: str, count: int) -> None:
        try:
            leaders.bounds(self._calls, [TopicPartition(topic, number) for number in range(count)])
        except NotFoundError as error:
            raise ConnectionError("the broker does not list all of the topic's partitions") from error

    def _require_settings(self, topic: str, settings: Mapping[str, str | None]) -> None:
        resource = DescribeConfigsRequest.DescribeConfigsResource
        wanted = [resource(resource_type=_TOPIC_RESOURCE, resource_name=topic, configuration_keys=list(settings))]
        for leader in set(self._calls.metadata([topic]).leaders().values()):
            (result,) = self._calls.ask(leader, DescribeConfigsRequest(resources=wanted), 1, 4).results
            is_ok(result, f"topic {topic}")
            own = {each.name: each.value for each in result.configs if each.config_source == _SET_FOR_THE_TOPIC}
            if any(own.get(name) != value for name, value in settings.items()):
                raise ConnectionError("a leader still shows the old settings")


def _require_accepted(result: Any, topic: str, verb: str, right: str) -> None:
    """The broker's own words say which setting or policy is in the way."""
    if passes(result.error_code):
        raise BrokerError(result.error_code, f"topic {topic}")
    if result.error_code in DENIED:
        raise DeniedError(f"The login may not {verb} topic {topic}.", f"Grant the login {right} on the topic.")
    if result.error_code:
        cause = (result.error_message or name_of(result.error_code)).rstrip(".")
        raise StreamctlError(f"The cluster refuses to {verb} topic {topic}: {cause}.")
