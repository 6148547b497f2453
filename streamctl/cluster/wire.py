"""What librdkafka cannot ask a broker, through kafka-python."""

import logging
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import kafka
from kafka.admin import MemberToRemove
from kafka.errors import AuthorizationError, KafkaError, NoError
from kafka.net.sasl.oauth import AbstractTokenProvider

from streamctl.errors import DeniedError, UnreachableError
from streamctl.model.topics import Commit, Member, TopicPartition, Transaction
from streamctl.settings.client import Client
from streamctl.settings.connection import Connection
from streamctl.settings.security.tokens import Tokens

logging.getLogger("kafka").addHandler(logging.NullHandler())


class Group(NamedTuple):
    id: str
    protocol: str
    """`streams` for KIP-1071, `consumer` for classic ones, and empty for a group that only has commits."""
    state: str


class _TokenProvider(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, tokens: Tokens) -> None:
        self._tokens = tokens

    def token(self) -> str:
        return self._tokens.current().value

    def extensions(self) -> dict[str, str]:
        return self._tokens.extensions


def kafka_python_settings(client: Client) -> dict[str, Any]:
    tokens = client.login and client.login.tokens
    return client.for_kafka_python() | ({"sasl_oauth_token_provider": _TokenProvider(tokens)} if tokens else {})


class Wire:
    def __init__(self, connection: Connection) -> None:
        self._servers = connection.bootstrap_servers
        timeout = int(connection.timeout * 1000)
        with self._asking("connecting"):
            self._client = kafka.KafkaAdminClient(
                **kafka_python_settings(connection.admin), request_timeout_ms=timeout, bootstrap_timeout_ms=timeout
            )

    def groups(self) -> list[Group]:
        """librdkafka leaves out groups of the streams protocol, and describes a running one as dead."""
        with self._asking("listing groups"):
            listed = self._client.list_groups()
        return sorted(Group(each["group_id"], each["protocol_type"], each.get("group_state", "")) for each in listed)

    def commits(self, group: str) -> dict[TopicPartition, Commit]:
        """With their metadata, which confluent-kafka 2.16 reads beyond its end."""
        with self._asking(f"reading the commits of group {group}"):
            listed = self._client.list_group_offsets(group)[group]
        return {
            TopicPartition(*each): Commit(at.offset, at.metadata or "") for each, at in listed.items() if at.offset >= 0
        }

    def commit(self, group: str, commits: Mapping[TopicPartition, Commit]) -> dict[TopicPartition, str]:
        """Returns the partitions that were refused, with the reason."""
        wanted = {kafka.TopicPartition(*each): kafka.OffsetAndMetadata(*commit) for each, commit in commits.items()}
        with self._asking(f"committing for group {group}"):
            results = self._client.alter_group_offsets(group, wanted)
        return {TopicPartition(*each): error.message for each, error in results.items() if error is not NoError}

    def evict(self, group: str, members: Collection[Member]) -> None:
        """A member that has left meanwhile is no error. The caller looks at the group afterwards."""
        with self._asking(f"evicting the members of group {group}"):
            self._client.remove_group_members(group, [MemberToRemove(each.id, each.instance_id) for each in members])

    def open_transaction(self, partition: TopicPartition) -> Transaction | None:
        producers = []
        with self._asking("describing producers", optional=True):
            for state in self._client.describe_producers([kafka.TopicPartition(*partition)]).values():
                producers = [each for each in state.active_producers if each.current_transaction_start_offset >= 0]
        oldest = min(producers, key=lambda each: each.current_transaction_start_offset, default=None)
        if oldest is None:
            return None
        with self._asking("describing transactions", optional=True):
            listed = self._client.list_transactions(producer_id_filters=[oldest.producer_id])
            names = [each.transactional_id for listings in listed.values() for each in listings]
            for name, described in self._client.describe_transactions(names).items():
                started_at = described.transaction_start_time_ms
                return Transaction(oldest.producer_id, name, started_at if started_at > 0 else None)
        return Transaction(oldest.producer_id)

    def close(self) -> None:
        self._client.close()

    @contextmanager
    def _asking(self, doing: str, *, optional: bool = False) -> Iterator[None]:
        """An optional question only adds detail, so any refusal leaves it unanswered."""
        try:
            yield
        except (KafkaError, OSError) as error:
            if not optional:
                denied = isinstance(error, AuthorizationError)
                hint = "Check the login and its ACLs." if denied else "Check that every broker is up."
                message = f"The cluster at {self._servers} failed while {doing}: {error}."
                raise (DeniedError if denied else UnreachableError)(message, hint) from error
