"""How to reach a cluster."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Final

from streamctl.errors import UsageError
from streamctl.model.client_names import ADMIN, CONSUMER, honoured, is_honoured, resolved
from streamctl.settings.client import Client

DEFAULT_TIMEOUT: Final = 30.0
DEFAULT_HEARTBEAT: Final = 3.0
"""A Kafka consumer's, in seconds."""

_ADDRESS = re.compile(r"(?:[A-Za-z_]+://)?(\[[0-9A-Za-z:.%]+\]|[A-Za-z0-9._-]+)(?::([0-9]{1,5}))?")


@dataclass(frozen=True)
class Connection:
    bootstrap_servers: str
    properties: Mapping[str, str] = field(default_factory=dict, repr=False)
    """Client settings. Those that mean nothing to streamctl are ignored, unless they concern security."""
    timeout: float = DEFAULT_TIMEOUT
    """Seconds for which a failing request is retried with no progress."""
    max_rate: int | None = None
    """Bytes a second that may be fetched."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "bootstrap_servers", _checked_servers(self.bootstrap_servers))
        object.__setattr__(self, "properties", honoured(self.properties))
        if not 0 < self.timeout <= 86_400:
            raise UsageError("The timeout must be longer than zero and at most a day.", "Write it as in --timeout 30s.")
        if self.admin.protocol != self.consumer.protocol:
            names = [name for name in self.properties if name.endswith(".security.protocol")]
            raise UsageError(
                f"With {' and '.join(names)}, the admin client would use {self.admin.protocol} and the consumer "
                f"{self.consumer.protocol}, but a listener has one protocol.",
                "Set security.protocol with no prefix.",
            )

    @staticmethod
    def honours(name: str) -> bool:
        """Whether a property, with one of Streams' prefixes or none, affects the connection."""
        return name == "bootstrap.servers" or is_honoured(name)

    @cached_property
    def admin(self) -> Client:
        """For everything but reading records."""
        return Client(self.bootstrap_servers, resolved(self.properties, ADMIN), self.timeout)

    @cached_property
    def consumer(self) -> Client:
        """For reading records, as Streams' restore consumer does."""
        settings = resolved(self.properties, CONSUMER)
        is_alike = settings == resolved(self.properties, ADMIN)
        return self.admin if is_alike else Client(self.bootstrap_servers, settings, self.timeout)

    def for_librdkafka(self) -> dict[str, Any]:
        return self.admin.for_librdkafka()


def _checked_servers(text: str) -> str:
    if "@" in text:
        raise UsageError(
            "The address of a broker has a login in it.",
            "Write the address as host:port, and give the login in sasl.jaas.config.",
        )
    servers = []
    for server in filter(None, re.split(r"[,\s]+", text)):
        address = _ADDRESS.fullmatch(server)
        if not address or not 0 < int(address[2] or 9092) < 65_536:
            raise UsageError(f"{server!r} is not the address of a broker.", "Write it as host:port.")
        servers.append(f"{address[1]}:{address[2] or 9092}")
    if not servers:
        raise UsageError("No cluster was named.", "Pass --bootstrap-server HOST:PORT.")
    return ",".join(servers)
