"""How to reach a cluster, in the terms of each of the two Kafka clients."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Final

from streamctl.errors import UsageError

if TYPE_CHECKING:
    import ssl

DEFAULT_TIMEOUT: Final = 30.0
DEFAULT_HEARTBEAT: Final = 3.0
"""A Kafka consumer's, in seconds."""

# Each setting that both clients can honour: librdkafka's name, and kafka-python's.
_SHARED = {
    "client.id": "client_id",
    "security.protocol": "security_protocol",
    "sasl.mechanism": "sasl_mechanism",
    "sasl.username": "sasl_plain_username",
    "sasl.password": "sasl_plain_password",
    "ssl.ca.location": "ssl_cafile",
    "ssl.certificate.location": "ssl_certfile",
    "ssl.key.location": "ssl_keyfile",
    "ssl.key.password": "ssl_password",
}
_HOST_CHECK = "ssl.endpoint.identification.algorithm"
_ALIASES = {"sasl.mechanisms": "sasl.mechanism"}
_CHOICES = {
    "security.protocol": ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"),
    "sasl.mechanism": ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"),
}
_ADDRESS = re.compile(r"(?:[A-Za-z_]+://)?(\[[0-9A-Za-z:.%]+\]|[A-Za-z0-9._-]+)(?::([0-9]{1,5}))?")


@dataclass(frozen=True)
class Connection:
    bootstrap_servers: str
    properties: Mapping[str, str] = field(default_factory=dict, repr=False)
    """Client settings. Those that mean nothing to streamctl are ignored, unless they concern security."""
    timeout: float = DEFAULT_TIMEOUT
    """Seconds for which any one wait on the network may last."""
    max_rate: int | None = None
    """Bytes a second that may be fetched."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "bootstrap_servers", _checked_servers(self.bootstrap_servers))
        object.__setattr__(self, "properties", _honoured(self.properties))
        if not 0 < self.timeout <= 86_400:
            raise UsageError("The timeout must be longer than zero and at most a day.")

    @property
    def client_id(self) -> str:
        return self.properties["client.id"]

    @property
    def uses_sasl(self) -> bool:
        return self.properties.get("security.protocol", "").startswith("SASL")

    def ssl_context(self) -> "ssl.SSLContext | None":
        if not self.properties.get("security.protocol", "").endswith("SSL"):
            return None
        import ssl  # It is slow to import.

        context = ssl.create_default_context(cafile=self.properties.get("ssl.ca.location"))
        context.check_hostname = self.properties.get(_HOST_CHECK) != "none"
        if certificate := self.properties.get("ssl.certificate.location"):
            key, password = self.properties.get("ssl.key.location"), self.properties.get("ssl.key.password", "")
            context.load_cert_chain(certificate, key, password)
        return context

    def for_librdkafka(self) -> dict[str, str]:
        return {"bootstrap.servers": self.bootstrap_servers, **self.properties}

    def for_kafka_python(self) -> dict[str, object]:
        return {
            "bootstrap_servers": self.bootstrap_servers.split(","),
            "ssl_check_hostname": self.properties.get(_HOST_CHECK) != "none",
            **{_SHARED[name]: value for name, value in self.properties.items() if name in _SHARED},
        }


def _checked_servers(text: str) -> str:
    servers = []
    for server in filter(None, re.split(r"[,\s]+", text)):
        address = _ADDRESS.fullmatch(server)
        if not address or not 0 < int(address[2] or 9092) < 65_536:
            raise UsageError(f"{server!r} is not the address of a broker.", "Write it as host:port.")
        servers.append(f"{address[1]}:{address[2] or 9092}")
    if not servers:
        raise UsageError("No cluster was named.", "Pass --bootstrap-server.")
    return ",".join(servers)


def _honoured(properties: Mapping[str, str]) -> dict[str, str]:
    kept = {"client.id": "streamctl"}
    for written, value in properties.items():
        name = _ALIASES.get(written, written)
        if name in _CHOICES:
            kept[name] = _one_of(name, value)
        elif name in _SHARED:
            kept[name] = value
        elif name == _HOST_CHECK:
            kept[name] = "none" if value.lower() in ("", "none") else "https"
        elif re.match(r"((admin|(\w+\.)?consumer)\.)?(security|sasl|ssl|enable\.ssl)\.", name):
            raise UsageError(
                f"The security setting {name} is not supported.",
                f"Use these instead: {', '.join(list(_SHARED)[1:])}.",
            )
    needed = ("sasl.mechanism", "sasl.username", "sasl.password")
    if kept.get("security.protocol", "").startswith("SASL") and (lacking := set(needed) - set(kept)):
        raise UsageError(f"A SASL login also needs {', '.join(sorted(lacking))}.")
    return kept


def _one_of(name: str, value: str) -> str:
    if value.upper() not in _CHOICES[name]:
        raise UsageError(f"{name}={value} is not supported.", f"Choose one of {', '.join(_CHOICES[name])}.")
    return value.upper()
