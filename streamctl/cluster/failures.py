"""Turns what librdkafka reports into errors that name the cause."""

import logging
import re

from confluent_kafka import KafkaError

from streamctl.cluster.diagnosis import diagnose
from streamctl.errors import DeniedError, NotFoundError, StreamctlError, UnreachableError
from streamctl.retry import passes
from streamctl.settings.client import Client

_DENIED = {
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.GROUP_AUTHORIZATION_FAILED,
    KafkaError.CLUSTER_AUTHORIZATION_FAILED,
    KafkaError._AUTHENTICATION,
}
_ABSENT = {KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError._UNKNOWN_TOPIC, KafkaError._UNKNOWN_PARTITION}
_NOBODY_THERE = re.compile(r"Connection refused|Failed to resolve|timed out|unreachable|No route")

_LOG = logging.getLogger("streamctl.librdkafka")
_LOG.addHandler(logging.NullHandler())


class Failures:
    """A call that times out does not say why. The reason comes earlier, through a callback, and is kept here."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._last_cause = ""
        self._login_refused = self._is_suspect = self._was_diagnosed = False

    def client_settings(self) -> dict[str, object]:
        return {**self._client.for_librdkafka(), "error_cb": self.note, "logger": _LOG}

    def note(self, error: KafkaError) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            self._last_cause = re.sub(r"^\S+: | \(after \d+ms in state .*", "", error.str())
            self._is_suspect |= not _NOBODY_THERE.search(error.str())
        self._login_refused |= error.code() == KafkaError._AUTHENTICATION

    def raise_if_hopeless(self) -> None:
        """librdkafka would try until the timeout, and its words for a wrong protocol are only a guess."""
        if self._is_suspect and not self._was_diagnosed:
            self._was_diagnosed = True
            diagnose(self._client)
        if self._login_refused:
            raise self.unanswered("logging in")

    def explain(self, error: KafkaError, doing: str) -> StreamctlError:
        if error.code() in _DENIED:
            return DeniedError(f"Access was denied while {doing}: {error.str()}.", "Check the login and its ACLs.")
        if is_transient(error):
            return self.unanswered(doing, error.str())
        kind = NotFoundError if error.code() in _ABSENT else StreamctlError
        return kind(f"The cluster refused while {doing}: {error.str()}.")

    def unanswered(self, doing: str, otherwise: str = "no answer") -> UnreachableError:
        servers = self._client.servers
        if self._login_refused:
            return DeniedError(f"{servers} refused the login: {self._last_cause}.", "Check the credentials.")
        return UnreachableError(
            f"Cannot reach the cluster at {servers} while {doing}: {self._last_cause or otherwise}.",
            "Check the address and the security settings, or allow more time with --timeout.",
        )


def is_transient(error: KafkaError) -> bool:
    """librdkafka reports an unknown topic only when it has given up on it."""
    return passes(error.code()) and error.code() not in _ABSENT
