"""Admin requests about the cluster, its topics and their partitions."""

import base64
import uuid
from collections import Counter
from collections.abc import Collection, Mapping
from typing import Any

from kafka.protocol.admin import DeleteTopicsRequest, DescribeConfigsRequest

from streamctl.cluster import partitions as leaders
from streamctl.cluster.answers import TOPIC_DENIED, UNKNOWN_TOPIC, BrokerError, allows, is_ok, name_of, whole
from streamctl.cluster.calls import Calls
from streamctl.cluster.connection import Address
from streamctl.cluster.group_admin import GroupAdmin
from streamctl.cluster.topic_admin import TopicAdmin
from streamctl.errors import NotFoundError
from streamctl.model.names import listed
from streamctl.model.topics import Bounds, TopicInfo, TopicPartition, Transaction
from streamctl.retry import Retry, passes
from streamctl.settings.connection import Connection

_TOPIC_RESOURCE, _SET_FOR_THE_TOPIC = 2, 1
_NOT_CONTROLLER, _DELETION_DISABLED = 41, 73


class Admin:
    def __init__(self, connection: Connection, brokers: Collection[Address] = ()) -> None:
        self._calls = calls = Calls(connection, brokers)
        self.groups, self.topic_admin = GroupAdmin(calls), TopicAdmin(calls)
        self.last_leaders: dict[TopicPartition, Address | None] = {}
        self.cluster_id: str | None = calls.run("connecting", lambda: calls.metadata([])).answer.cluster_id

    @property
    def brokers(self) -> tuple[Address, ...]:
        """Every address that is known so far."""
        return tuple(self._calls.addresses)

    def lists_every_group(self) -> bool:
        """Without Describe on the cluster, a broker silently leaves out the groups that the login may not describe."""
        cluster = self._calls.run("describing the cluster", lambda: self._calls.metadata([], rights=True))
        return bool(allows(cluster.answer, "Describe"))

    def lacking_on_topics(self, needed: Collection[tuple[str, str]]) -> list[tuple[str, str]]:
        """Of pairs of an ACL operation and a topic, those that the broker says the login does not have."""
        found = self._described({topic for _, topic in needed}, rights=True)
        return [(right, name) for right, name in needed if name in found and allows(found[name], right) is False]

    def leaders(self) -> dict[TopicPartition, Address | None]:
        """The address of the broker that leads each partition of every topic."""
        self.last_leaders = self._calls.run("listing topics", lambda: self._calls.metadata(None, expected=())).leaders()
        return self.last_leaders

    def topics(self) -> dict[str, int]:
        return dict(Counter(topic for topic, _ in self.leaders()))

    def topic_ids(self, topics: Collection[str]) -> dict[str, str | None]:
        """In the URL-safe base64 that brokers print and store. None for a topic that does not exist."""
        found = self._described(topics)
        return {name: _id_of(found[name]) if name in found else None for name in topics}

    def describe(self, topics: Collection[str]) -> dict[str, TopicInfo]:
        def attempt() -> dict[str, TopicInfo]:
            found = self._calls.metadata(set(topics)).topics
            if absent := sorted(set(topics) - found.keys()):
                raise NotFoundError(f"The cluster has no topic {listed(absent)}.")
            resource = DescribeConfigsRequest.DescribeConfigsResource
            wanted = [resource(resource_type=_TOPIC_RESOURCE, resource_name=n, configuration_keys=None) for n in found]
            answer = self._calls.ask(None, DescribeConfigsRequest(resources=wanted), 1, 4)
            results = whole(topics, {each.resource_name: each for each in answer.results})
            return {name: _info(found[name], results[name]) for name in topics}

        return self._calls.run("reading topic settings", attempt) if topics else {}

    def bounds(self, partitions: Collection[TopicPartition]) -> dict[TopicPartition, Bounds]:
        return self._calls.run("reading offsets", lambda: leaders.bounds(self._calls, partitions)) if partitions else {}

    def first_offsets_from(self, partitions: Collection[TopicPartition], time: int) -> dict[TopicPartition, int]:
        """The first record at or after `time`, for the partitions that have one."""
        return self._calls.run("searching by time", lambda: leaders.first_offsets_from(self._calls, partitions, time))

    def sizes(self, partitions: Collection[TopicPartition]) -> dict[TopicPartition, int]:
        """As their leaders have them. Empty without the right to describe the cluster."""
        return self._calls.run("reading sizes", lambda: leaders.sizes(self._calls, partitions)) if partitions else {}

    def open_transaction(self, partition: TopicPartition) -> Transaction | None:
        """The oldest one, as far as the broker's version and the login's rights let it be known."""
        return self._calls.run("describing transactions", lambda: leaders.open_transaction(self._calls, partition))

    def deletes_topics(self, prefix: str) -> bool:
        """False under delete.topic.enable=false. The controller says so before it looks at a name or an ACL."""
        name = f"{prefix} streamctl only asks"  # No topic can have spaces in its name.
        codes = self._calls.run("asking whether topics can be deleted", lambda: self._delete([name]))
        return codes.get(name) != _DELETION_DISABLED

    def delete_topics(self, topics: Collection[str]) -> dict[str, str]:
        """Waits until they are gone. Returns those that are not, with the reason."""
        if not topics:
            return {}
        refused = self._calls.run(f"deleting {listed(sorted(topics))}", lambda: self._delete(topics))
        retry = Retry(self._calls.timeout)
        while (left := set(topics) & self.topics().keys() - refused.keys()) and retry.again():
            pass
        return {name: name_of(code) for name, code in refused.items()} | dict.fromkeys(
            left, "the cluster still lists the topic"
        )

    def close(self) -> None:
        self._calls.close()

    def _described(self, topics: Collection[str], *, rights: bool = False) -> Mapping[str, Any]:
        """Those that exist."""
        if not topics:
            return {}
        doing = f"describing {listed(sorted(topics))}"
        return self._calls.run(doing, lambda: self._calls.metadata(set(topics), rights=rights)).topics

    def _delete(self, topics: Collection[str]) -> dict[str, int]:
        """The error codes of those that are refused. An absent topic is none: an attempt before may have deleted it."""
        cluster = self._calls.metadata([])
        if (controller := cluster.brokers.get(cluster.answer.controller_id)) is None:
            raise BrokerError(_NOT_CONTROLLER, "the cluster")
        request = DeleteTopicsRequest(topic_names=sorted(set(topics)), timeout_ms=int(self._calls.patience * 1000))
        answers = whole(topics, {each.name: each for each in self._calls.ask(controller, request, 1, 5).responses})
        codes = {name: each.error_code for name, each in answers.items() if each.error_code not in (0, UNKNOWN_TOPIC)}
        for name, code in codes.items():
            if passes(code):
                raise BrokerError(code, f"topic {name}")
        return codes


def _id_of(topic: Any) -> str:
    """All zeros on a cluster that has no topic ids."""
    return base64.urlsafe_b64encode((topic.topic_id or uuid.UUID(int=0)).bytes).decode().rstrip("=")


def _info(topic: Any, settings: Any) -> TopicInfo:
    entries = settings.configs if is_ok(settings, f"topic {topic.name}", expected=[TOPIC_DENIED]) else []
    return TopicInfo(
        _id_of(topic),
        {each.name: each.value for each in entries if each.value is not None},
        {each.name for each in entries if each.config_source == _SET_FOR_THE_TOPIC},
    )
