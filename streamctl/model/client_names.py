"""Which client settings count, in Java's and librdkafka's names and under Streams' prefixes."""

import re
from collections.abc import Mapping, Sequence
from typing import Final

from streamctl.errors import UsageError
from streamctl.model.names import suggestion

ADMIN: Final = ("", "admin.")
CONSUMER: Final = ("", "consumer.", "restore.consumer.")
"""A later prefix overrides an earlier one."""

_PREFIX = re.compile(r"^(admin|consumer|restore\.consumer)\.")
_ALIASES = {
    "sasl.mechanisms": "sasl.mechanism",
    "sasl.oauthbearer.client.credentials.client.id": "sasl.oauthbearer.client.id",
    "sasl.oauthbearer.client.credentials.client.secret": "sasl.oauthbearer.client.secret",
    "sasl.oauthbearer.assertion.jwt.template.file": "sasl.oauthbearer.assertion.template.file",
}
_HONOURED = {
    "client.id",
    "security.protocol",
    "enable.ssl.certificate.verification",
    "https.ca.location",
    "https.ca.pem",
    *(f"ssl.{name}" for name in ("protocol", "enabled.protocols", "endpoint.identification.algorithm")),
    *(f"ssl.truststore.{name}" for name in ("location", "password", "certificates")),
    *(f"ssl.keystore.{name}" for name in ("location", "password", "key", "certificate.chain")),
    *(f"ssl.{part}.{form}" for part in ("ca", "certificate", "key") for form in ("location", "pem")),
    "ssl.key.password",
    *(f"sasl.{name}" for name in ("mechanism", "username", "password", "jaas.config")),
    *(f"sasl.{side}.callback.handler.class" for side in ("login", "client")),
    *(f"sasl.oauthbearer.{name}" for name in ("token.endpoint.url", "client.id", "client.secret", "scope")),
    *(f"sasl.oauthbearer.{name}" for name in ("extensions", "header.urlencode", "jwt.retriever.class")),
    *(f"sasl.oauthbearer.{name}" for name in ("grant.type", "metadata.authentication.type", "config")),
    *(f"sasl.oauthbearer.assertion.{name}" for name in ("algorithm", "file", "template.file")),
    *(f"sasl.oauthbearer.assertion.private.key.{name}" for name in ("file", "pem", "passphrase")),
    *(f"sasl.oauthbearer.assertion.claim.{name}" for name in ("aud", "iss", "sub", "jti.include")),
    *(f"sasl.oauthbearer.assertion.claim.{name}.seconds" for name in ("exp", "nbf")),
}
_SECURITY = re.compile(r"(security|sasl|ssl|enable\.(ssl|sasl))\.")
# What only tunes a JVM, what only a broker reads, and what the content of a store tells better.
_HARMLESS = re.compile(
    r"ssl\.((key|trust)store\.type|(key|trust)manager\.algorithm|secure\.random\.implementation|client\.auth)"
    r"|sasl\.(kerberos\..+|login\.(refresh|retry|connect|read)\..+|enabled\.mechanisms|mechanism\..+\.protocol)"
    r"|sasl\.oauthbearer\.(method|jwks\..+|expected\..+|clock\.skew\.seconds|(scope|sub)\.claim\.name)"
    r"|security\.inter\.broker\.protocol"
)


def is_honoured(written: str) -> bool:
    return _plain(written) in _HONOURED


def honoured(properties: Mapping[str, str], stripped: str = "") -> dict[str, str]:
    """With their prefixes still on. Raises for a security setting that would otherwise be dropped.

    `stripped` is what stood before each name where it was written.
    """
    for written, value in properties.items():
        name = _plain(written)
        if value and _SECURITY.match(name) and name not in _HONOURED and not _HARMLESS.fullmatch(name):
            raise UsageError(
                f"The security setting {stripped}{written} is not supported.",
                f"{suggestion(name, _HONOURED)} To connect without it, pass -X {stripped}{written}=".strip(),
            )
    return {written: value for written, value in properties.items() if is_honoured(written)}


def resolved(properties: Mapping[str, str], prefixes: Sequence[str]) -> dict[str, str]:
    """The settings of one client, without prefixes or aliases."""
    return {
        _plain(written): value
        for prefix in prefixes
        for written, value in properties.items()
        if written == prefix + _PREFIX.sub("", written)
    }


def _plain(written: str) -> str:
    name = _PREFIX.sub("", written)
    return _ALIASES.get(name, name)
