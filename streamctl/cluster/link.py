"""A connection that carries kafka-python's messages, and the search for a broker that will take one."""

import struct
from collections.abc import Callable, Sequence
from contextlib import suppress
from queue import Empty, SimpleQueue
from threading import Thread
from typing import Any

from streamctl.cluster.connection import Address, BrokerConnection
from streamctl.errors import StreamctlError, UnsupportedError
from streamctl.settings.client import Client

_HEAD_START = 0.25
"""Seconds for which an address is tried alone, before the next one joins in."""


class Link:
    """It sends each request once. Any method may raise OSError, after which it is of no more use."""

    def __init__(self, address: Address, client: Client, patience: float) -> None:
        self.address = address
        self._broker = BrokerConnection(address, client, patience)
        try:
            self._versions = self._broker.versions
        except BaseException:
            self.close()
            raise

    def takes(self, kind: Any, version: int = 0) -> bool:
        """Whether the broker knows this version of a kind of request, or a later one."""
        return self._versions.get(kind.API_KEY, range(0)).stop > version

    def ask(self, request: Any, versions: range, patience: float) -> Any:
        """In the newest of the versions that the broker takes."""
        shared = set(versions).intersection(self._versions.get(request.API_KEY, ()))
        if not shared:
            raise UnsupportedError(
                f"The broker at {self.address[0]}:{self.address[1]} takes no {request.name} "
                f"of a version from {versions[0]} to {versions[-1]}, so streamctl cannot do this there."
            )
        self._broker.set_patience(patience)
        version = max(shared)
        no_tags = b"\0" if request.flexible_version_q(version) else b""
        body = self._broker.exchange((request.API_KEY, version), no_tags + request.encode(version))
        request.with_header()
        try:
            # The connection has read the correlation id, which the header starts with.
            return request.header.get_response_class().decode(bytes(4) + body, header=True)
        except (ValueError, IndexError, struct.error) as error:
            raise ConnectionError("the answer is malformed") from error

    def close(self) -> None:
        self._broker.close()


def first_to_answer(addresses: Sequence[Address], connect: Callable[[Address], Link]) -> Link:
    """An address that never answers holds up no other. If none does, a refusal is raised before a mere failure."""
    outcomes: SimpleQueue[Link | Exception] = SimpleQueue()
    waiting, failures = list(addresses), list[Exception]()

    def try_one(address: Address) -> None:
        try:
            outcomes.put(connect(address))
        except Exception as error:
            outcomes.put(error)

    def close_the_rest(count: int) -> None:
        for outcome in (outcomes.get() for _ in range(count)):
            if isinstance(outcome, Link):
                outcome.close()

    while len(failures) < len(addresses):
        if waiting:
            Thread(target=try_one, args=[waiting.pop(0)], daemon=True).start()
        with suppress(Empty):
            if isinstance(outcome := outcomes.get(timeout=_HEAD_START), Link):
                unfinished = len(addresses) - len(waiting) - len(failures) - 1
                Thread(target=close_the_rest, args=[unfinished], daemon=True).start()
                return outcome
            failures.append(outcome)
    raise max(failures, key=lambda error: (isinstance(error, StreamctlError), isinstance(error, TimeoutError)))
