"""Takes each admin request to the broker that can answer it, under the retry policy.

The admin clients of librdkafka and kafka-python are not used. They keep asking a broker that has died or a coordinator
that has moved, and librdkafka hands back some failed requests as offsets.
"""

import random
from collections.abc import Callable, Collection, Mapping
from typing import Any, TypeVar

from kafka.protocol.metadata import FindCoordinatorRequest, MetadataRequest

from streamctl.cluster.answers import GROUP_DENIED, NO_LEADER, UNKNOWN_TOPIC, BrokerError, grouped, is_ok, whole
from streamctl.cluster.connection import Address
from streamctl.cluster.diagnosis import bootstrap_addresses, diagnose
from streamctl.cluster.link import Link, first_to_answer
from streamctl.errors import NotFoundError, UnreachableError
from streamctl.model.topics import TopicPartition
from streamctl.retry import Retry, passes
from streamctl.settings.connection import Connection

T = TypeVar("T")


class Metadata:
    """What one broker knows of the cluster, at one moment."""

    def __init__(self, answer: Any) -> None:
        self.answer = answer
        self.brokers: dict[int, Address] = {each.node_id: (each.host, each.port) for each in answer.brokers}
        self.topics: dict[str, Any] = {each.name: each for each in answer.topics if not each.error_code}

    def leaders(self) -> dict[TopicPartition, Address | None]:
        return {
            TopicPartition(name, each.partition_index): self.brokers.get(each.leader_id)
            for name, topic in self.topics.items()
            for each in topic.partitions
        }


class Calls:
    """Every method but `run` is for use inside an attempt."""

    def __init__(self, connection: Connection, brokers: Collection[Address] = ()) -> None:
        """The brokers are some that are known already, for when no bootstrap address answers."""
        self.timeout, self._client = connection.timeout, connection.admin
        self.patience = self.timeout
        """Seconds for which each request of the present attempt may go unanswered."""
        self._links: dict[Address, Link] = {}
        self.addresses = bootstrap_addresses(self._client)
        random.shuffle(self.addresses)
        self._learn(brokers)
        self._asked: Address | None = None
        """The broker of the latest request."""
        self._has_been_answered = False

    def run(self, doing: str, attempt: Callable[[], T]) -> T:
        """Repeats the whole attempt, so each one looks up its leaders and coordinators afresh."""
        retry = Retry(self.timeout)
        while True:
            self.patience = retry.patience
            try:
                return attempt()
            except (OSError, BrokerError) as error:
                if isinstance(error, BrokerError) and not passes(error.code):
                    raise error.explain(doing) from error
                self._start_over(error)
                if not retry.again(error):
                    raise self._unreachable(doing, error) from error
            except KeyboardInterrupt:
                self.close()  # The answer may still come, and must not pass for that of the next request.
                raise

    def link(self, address: Address | None = None) -> Link:
        """With no address, to any broker."""
        self._asked = address
        if address is None:
            link = next(iter(self._links.values()), None) or first_to_answer(self.addresses, self._connect)
        else:
            link = self._links.get(address) or self._connect(address)
        self._asked, self._links[link.address] = link.address, link
        return link

    def ask(self, address: Address | None, request: Any, oldest: int, newest: int) -> Any:
        """In a version from `oldest` to `newest`."""
        return self.link(address).ask(request, range(oldest, newest + 1), self.patience)

    def metadata(
        self, topics: Collection[str] | None, *, expected: Collection[int] = (UNKNOWN_TOPIC,), rights: bool = False
    ) -> Metadata:
        """Of all topics, for None. A topic with an expected error is left out."""
        request = MetadataRequest(
            topics=None if topics is None else [MetadataRequest.MetadataRequestTopic(name=name) for name in topics],
            allow_auto_topic_creation=False,
            include_cluster_authorized_operations=rights,
            include_topic_authorized_operations=rights,
        )
        answer = self.ask(None, request, 4, 10)
        self._has_been_answered = True
        if not answer.brokers:  # Under ZooKeeper, a broker that has just started knows of no topic either.
            raise ConnectionError("the broker does not know its cluster yet")
        for name, topic in whole(topics or (), {each.name: each for each in answer.topics}).items():
            is_ok(topic, f"topic {name}", expected=expected)
        metadata = Metadata(answer)
        self._learn(metadata.brokers.values())
        return metadata

    def by_leader(self, partitions: Collection[TopicPartition]) -> Mapping[Address, list[TopicPartition]]:
        leaders = self.metadata({each.topic for each in partitions}).leaders()

        def leader(partition: TopicPartition) -> Address:
            if partition not in leaders:
                raise NotFoundError(f"The cluster at {self._client.servers} has no partition {partition}.")
            if address := leaders[partition]:
                return address
            raise BrokerError(NO_LEADER, partition)

        return grouped(partitions, leader)

    def by_coordinator(self, groups: Collection[str], *, skip_denied: bool = False) -> Mapping[Address, list[str]]:
        if groups and self.link().takes(FindCoordinatorRequest, 4):
            answer = self.ask(None, FindCoordinatorRequest(coordinator_keys=list(groups)), 4, 4)
            found = whole(groups, {each.key: each for each in answer.coordinators})
        else:
            found = {group: self.ask(None, FindCoordinatorRequest(key=group), 0, 3) for group in groups}
        expected = [GROUP_DENIED] if skip_denied else []
        allowed = [group for group, each in found.items() if is_ok(each, f"group {group}", expected=expected)]
        return grouped(allowed, lambda group: (found[group].host, found[group].port))

    def coordinator(self, group: str) -> Address:
        return next(iter(self.by_coordinator([group])))

    def close(self) -> None:
        while self._links:
            self._links.popitem()[1].close()

    def _learn(self, brokers: Collection[Address]) -> None:
        self.addresses += [each for each in brokers if each not in self.addresses]

    def _connect(self, address: Address) -> Link:
        return Link(address, self._client, self.patience)

    def _start_over(self, error: Exception) -> None:
        """The broker that said where to go may be the one that is out of date, so another is asked first."""
        consulted = next(iter(self._links), None)
        self.addresses.sort(key=lambda address: address in (consulted, self._asked))
        self.close()
        if not self._has_been_answered and not isinstance(error, TimeoutError):
            diagnose(self._client)

    def _unreachable(self, doing: str, error: Exception) -> UnreachableError:
        cause = "no answer" if isinstance(error, TimeoutError) else getattr(error, "strerror", None) or error
        if self._has_been_answered and self._asked:
            cause, advice = (
                f"{cause} (broker {self._asked[0]}:{self._asked[1]})",
                "Check that the cluster's brokers are up",
            )
        else:
            advice = "Check the address and the security settings"
        return UnreachableError(
            f"Cannot reach the cluster at {self._client.servers} while {doing}: {cause}.",
            f"{advice}, or allow more time with --timeout.",
        )
