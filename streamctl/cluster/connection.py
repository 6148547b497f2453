"""One blocking connection to a broker.

Both clients copy a response several times, in small pieces. Here its batches go from the socket into one bytes object.
"""

import socket
import struct
import time
from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property
from typing import Any, Final, NamedTuple, TypeAlias

from streamctl.cluster import refusals
from streamctl.errors import UnsupportedError
from streamctl.model.topics import TopicPartition
from streamctl.settings.client import Client

Address: TypeAlias = tuple[str, int]

OLDEST_BROKER: Final = "2.3"
"""The first with version 11 of Fetch."""

_FETCH, _SASL_HANDSHAKE, _API_VERSIONS, _SASL_AUTHENTICATE = (1, 11), (17, 1), (18, 0), (36, 0)
"""API keys with the versions that brokers from 2.3 to 4.4 all take."""
_TLS_ALERT = 0x1503


class Fetched(NamedTuple):
    throttle: float
    """Seconds for which the broker will not listen. It sends no records then."""
    error: int
    high_watermark: int = -1
    stable: int = -1
    aborted: tuple[tuple[int, int], ...] = ()
    data: bytes = b""


class BrokerConnection:
    """Any method may raise OSError, after which it is of no more use."""

    def __init__(self, address: Address, client: Client, timeout: float) -> None:
        self.address, self._name = address, f"{address[0]}:{address[1]}"
        self._client_id = sized(client.id)
        self._requests = self._unread = 0
        self._fetching: list[TopicPartition] = []
        self._socket = socket.create_connection(address, timeout)
        self._stream = None
        try:
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            if context := client.ssl_context:
                with refusals.of_tls(self._name):
                    self._socket = context.wrap_socket(self._socket, server_hostname=address[0])
            self._stream = self._socket.makefile("rb")
            if client.login:
                self._log_in(client)
        except BaseException:
            self.close()
            raise

    def set_patience(self, seconds: float) -> None:
        """How long the broker may stay silent before TimeoutError."""
        self._socket.settimeout(seconds)

    def exchange(self, api: tuple[int, int], body: bytes) -> bytes:
        """Any request, by its API key and version. Both bodies start after the plain header."""
        self._send(api, body)
        self._begin_answer()
        return self._read(self._unread)

    @cached_property
    def versions(self) -> Mapping[int, range]:
        """Those that the broker takes, for each API key. Raises if the broker is too old to be used at all."""
        self._send(_API_VERSIONS, b"")
        self._begin_answer()
        error, count = self._unpack(">hi")
        offered = struct.iter_unpack(">hhh", self._read(6 * count))
        versions = {key: range(oldest, newest + 1) for key, oldest, newest in offered}
        if error:
            raise ConnectionError(f"the broker answers ApiVersions with Kafka's error code {error}")
        if versions.get(_FETCH[0], range(0)).stop <= _FETCH[1]:
            raise UnsupportedError(
                f"The broker at {self._name} is too old: streamctl needs Kafka {OLDEST_BROKER} or later.",
                "Upgrade the brokers. Commands that only read can use a copy of a log directory, with --from-log-dir.",
            )
        return versions

    def ask_fetch(
        self, offsets: Mapping[TopicPartition, int], size: int, patience: float, *, committed: bool, total: int = 0
    ) -> None:
        """As a consumer that keeps no fetch session. `size` is for each partition, and `total` for all of them."""
        topics: dict[str, list[bytes]] = defaultdict(list)
        for (topic, number), offset in offsets.items():
            topics[topic].append(struct.pack(">iiqqi", number, -1, offset, -1, size))
        limits = struct.pack(">iiiibiii", -1, int(patience * 1000), 1, total or size, committed, 0, -1, len(topics))
        wanted = b"".join(
            sized(topic) + struct.pack(">i", len(some)) + b"".join(some) for topic, some in topics.items()
        )
        self._fetching = list(offsets)
        self._send(_FETCH, limits + wanted + bytes(4) + sized(""))

    def read_fetch(self) -> dict[TopicPartition, Fetched]:
        """For each partition that was asked for. One that the answer leaves out has no records."""
        self._begin_answer()
        throttle, error, _, topics = self._unpack(">ihii")
        answers = dict.fromkeys(self._fetching, Fetched(throttle / 1000, error))
        for _ in range(0 if error else topics):
            topic = self._read(*self._unpack(">h")).decode(errors="replace")
            for _ in range(*self._unpack(">i")):
                number, error, high_watermark, stable, _, count = self._unpack(">ihqqqi")
                aborted = tuple(struct.iter_unpack(">qq", self._read(16 * max(count, 0))))
                _, size = self._unpack(">ii")
                fetched = Fetched(throttle / 1000, error, high_watermark, stable, aborted, self._read(max(size, 0)))
                answers[TopicPartition(topic, number)] = fetched
        self._read(self._unread)
        return answers

    def round_trip(self) -> float:
        """Seconds for the smallest request and its answer."""
        started = time.monotonic()
        self.greet()
        return time.monotonic() - started

    def greet(self) -> None:
        """What a broker answers even before a login."""
        self.exchange(_API_VERSIONS, b"")

    def close(self) -> None:
        if self._stream:
            self._stream.close()
        self._socket.close()

    def _log_in(self, client: Client) -> None:
        from kafka.net.sasl import get_sasl_mechanism  # kafka-python is slow to import.

        from streamctl.cluster.sasl import kafka_python_settings

        settings = kafka_python_settings(client)
        self._send(_SASL_HANDSHAKE, sized(settings["sasl_mechanism"]))
        self._begin_answer()
        error, count = self._unpack(">hi")
        offered = [self._read(*self._unpack(">h")).decode(errors="replace") for _ in range(count)]
        if error:
            raise refusals.of_mechanism(self._name, settings["sasl_mechanism"], offered)
        mechanism = get_sasl_mechanism(settings["sasl_mechanism"])(host=self.address[0], **settings)
        while not mechanism.is_done():
            token = mechanism.auth_bytes()
            self._send(_SASL_AUTHENTICATE, struct.pack(">i", len(token)) + token)
            self._begin_answer()
            error, length = self._unpack(">hh")
            message = self._read(max(length, 0)).decode(errors="replace")
            if error:
                raise refusals.of_login(self._name, message)
            mechanism.receive(self._read(*self._unpack(">i")))
        if not mechanism.is_authenticated():
            raise refusals.of_login(self._name, "the broker could not prove that it knows the password")

    def _send(self, api: tuple[int, int], body: bytes) -> None:
        self._requests += 1
        message = struct.pack(">hhi", *api, self._requests) + self._client_id + body
        self._socket.sendall(struct.pack(">i", len(message)) + message)

    def _begin_answer(self) -> None:
        self._unread = 8
        with refusals.of_tls(self._name):  # Under TLS 1.3 a client's certificate is refused after the handshake.
            (size,) = self._unpack(">i")
        if size >> 16 == _TLS_ALERT:
            raise refusals.of_protocol(self._name, "expects TLS", "SSL or SASL_SSL")
        if self._unpack(">i") != (self._requests,):
            raise ConnectionError("the answer is not that of a Kafka broker")
        self._unread = size - 4

    def _unpack(self, layout: str) -> tuple[Any, ...]:
        return struct.unpack(layout, self._read(struct.calcsize(layout)))

    def _read(self, size: int) -> bytes:
        if not (self._stream and 0 <= size <= self._unread):
            raise ConnectionError("the answer is malformed")
        data = self._stream.read(size)
        if len(data) < size:
            raise ConnectionError("the broker closed the connection")
        self._unread -= size
        return data


def sized(text: str) -> bytes:
    return struct.pack(">h", len(encoded := text.encode())) + encoded
