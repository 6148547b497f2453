"""librdkafka's admin client, and how its answers are waited for."""

import time
from collections.abc import Callable, Collection
from concurrent.futures import Future
from typing import Any, Final, TypeVar

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

from streamctl.cluster.failures import Failures, is_transient
from streamctl.errors import UsageError
from streamctl.settings.connection import Connection

T = TypeVar("T")

PAUSE: Final = 0.05


class Calls:
    def __init__(self, connection: Connection) -> None:
        self._timeout = connection.timeout
        self._failures = Failures(connection.admin)
        try:
            settings: dict[str, Any] = self._failures.client_settings() | {"allow.auto.create.topics": False}
            self._client = AdminClient(settings)
        except KafkaException as error:
            raise UsageError(f"The client settings are not usable: {error.args[0].str()}.") from error

    def _call(self, doing: str, attempt: Callable[[float], T]) -> T:
        """Tries again while leaders or coordinators move, giving each attempt the time that is left."""
        deadline = time.monotonic() + self._timeout
        self._client.poll(0)  # A token is renewed only here.
        while True:
            try:
                return attempt(max(deadline - time.monotonic(), PAUSE))
            except KafkaException as error:
                self._client.poll(PAUSE)
                cause = error.args[0]
                if not is_transient(cause) or time.monotonic() >= deadline:
                    raise self._failures.explain(cause, doing) from error

    def _wait(self, future: Future[Any], as_none: Collection[int] = ()) -> Any:
        """In short steps, so that Ctrl-C and a refused login are noticed at once."""
        while True:
            try:
                return future.result(PAUSE)
            except TimeoutError:
                self._client.poll(0)
                self._failures.raise_if_hopeless()
            except KafkaException as error:
                if error.args[0].code() in as_none:
                    return None
                raise
