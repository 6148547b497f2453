"""A client's settings in the terms of kafka-python, whose SASL mechanisms log a connection in."""

from typing import Any

from kafka.net.sasl.oauth import AbstractTokenProvider

from streamctl.auth.tokens import Tokens
from streamctl.settings.client import Client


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
