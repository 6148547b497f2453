"""The settings of one Kafka client, in the terms of each library that connects."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from streamctl.auth.tls import Tls
from streamctl.errors import UsageError

if TYPE_CHECKING:
    import ssl

    from streamctl.auth.login import Login

_PROTOCOLS = ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")


class Client:
    """As in Java, security.protocol alone decides whether the TLS and SASL settings are used."""

    def __init__(self, servers: str, settings: Mapping[str, str], timeout: float) -> None:
        self.servers, self._settings, self.timeout = servers, settings, timeout
        self.id = settings.get("client.id") or "streamctl"
        self.protocol = settings.get("security.protocol", "PLAINTEXT").upper()
        if self.protocol not in _PROTOCOLS:
            raise UsageError(
                f"security.protocol={settings['security.protocol']} is not supported.",
                f"Choose one of {', '.join(_PROTOCOLS)}.",
            )
        self.login: Login | None = None
        if self.protocol.startswith("SASL"):
            from streamctl.auth.login import read_login

            self.login = read_login(settings, servers, timeout)

    def __reduce__(self) -> tuple[type[Self], tuple[str, Mapping[str, str], float]]:
        """A worker reads the stores and gets its token by itself."""
        return type(self), (self.servers, self._settings, self.timeout)

    @cached_property
    def _tls(self) -> Tls | None:
        return Tls.read(self._settings) if self.protocol.endswith("SSL") else None

    @cached_property
    def ssl_context(self) -> "ssl.SSLContext | None":
        return self._tls.context() if self._tls else None

    def for_librdkafka(self) -> dict[str, Any]:
        settings: dict[str, Any] = {"bootstrap.servers": self.servers, "client.id": self.id}
        if self.protocol != "PLAINTEXT":
            settings["security.protocol"] = self.protocol
        if self._tls:
            settings |= self._tls.for_librdkafka()
        if login := self.login:
            settings["sasl.mechanism"] = login.mechanism
            if tokens := login.tokens:
                tokens.current()  # A failure inside the callback would lose its cause.
                settings["oauth_cb"] = lambda _: (*tokens.current(), self.id, tokens.extensions)
            else:
                settings |= {"sasl.username": login.username, "sasl.password": login.password}
        return settings

    def for_kafka_python(self) -> dict[str, Any]:
        """Without the token provider, which must be of a class of kafka-python's."""
        settings: dict[str, Any] = {
            "bootstrap_servers": self.servers.split(","),
            "client_id": self.id,
            "security_protocol": self.protocol,
        }
        if context := self.ssl_context:
            settings |= {"ssl_context": context, "ssl_check_hostname": context.check_hostname}
        if login := self.login:
            settings["sasl_mechanism"] = login.mechanism
            settings |= {"sasl_plain_username": login.username, "sasl_plain_password": login.password}
        return settings
