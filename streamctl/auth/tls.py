"""TLS settings in Java's or librdkafka's names, as Python's ssl and librdkafka each take them."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Self

from streamctl.errors import UsageError
from streamctl.system import secret_path
from streamctl.textfile import decoded

if TYPE_CHECKING:
    import ssl

_LARGEST = 16 << 20
_TRUST = ("ssl.ca.pem", "ssl.ca.location", "ssl.truststore.certificates", "ssl.truststore.location")
_KEY = ("ssl.key.pem", "ssl.key.location", "ssl.keystore.key", "ssl.keystore.location")
_CHAIN = ("ssl.certificate.pem", "ssl.certificate.location", "ssl.keystore.certificate.chain")
_HOST_CHECK = "ssl.endpoint.identification.algorithm"
_NO_TLS_1_2_CIPHER = "PSK-AES256-GCM-SHA384"
"""librdkafka has no lowest version. With only a cipher that needs a shared key, TLS 1.2 cannot be agreed."""


def tls_context(properties: Mapping[str, str]) -> "ssl.SSLContext":
    """From `ssl.*` names with no prefix."""
    return Tls.read(properties).context()


@dataclass(frozen=True)
class Tls:
    trusted: str | None = field(repr=False)
    """In PEM. With neither this nor a directory, the system's authorities are trusted."""
    trusted_directory: str | None
    identity: tuple[str, str] | None = field(repr=False)
    verifies: bool
    checks_host: bool
    needs_1_3: bool

    @classmethod
    def read(cls, properties: Mapping[str, str]) -> Self:
        location = properties.get("ssl.ca.location")
        directory = location if location and os.path.isdir(location) else None  # noqa: PTH112 (it never raises)
        verifies = properties.get("enable.ssl.certificate.verification", "").lower() not in ("false", "f", "0")
        checks_host = verifies and properties.get(_HOST_CHECK, "https").lower() not in ("", "none")
        trusted = None if directory or location == "probe" else _trusted(properties)
        return cls(trusted, directory, _identity(properties), verifies, checks_host, _needs_1_3(properties))

    def context(self) -> "ssl.SSLContext":
        import ssl  # It is slow to import.

        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname = self.checks_host
        context.verify_mode = ssl.CERT_REQUIRED if self.verifies else ssl.CERT_NONE
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # Java trusts whatever is in the store, root or not.
        context.minimum_version = ssl.TLSVersion.TLSv1_3 if self.needs_1_3 else ssl.TLSVersion.TLSv1_2
        try:
            if self.trusted or self.trusted_directory:
                context.load_verify_locations(capath=self.trusted_directory, cadata=self.trusted)
            else:
                context.load_default_certs()
            if self.identity:
                # ssl takes a key only from a path.
                with secret_path(self.identity[0]) as chain, secret_path(self.identity[1]) as key:
                    context.load_cert_chain(chain, key)
        except OSError as error:  # For a key that it refuses from a pipe, ssl raises this and not SSLError.
            raise UsageError(f"A certificate or key of the ssl.* settings is not usable: {error}.") from error
        return context

    def for_librdkafka(self) -> dict[str, str]:
        certificate, key = self.identity or (None, None)
        settings = {
            "ssl.ca.pem": self.trusted,
            "ssl.ca.location": self.trusted_directory,
            "ssl.certificate.pem": certificate,
            "ssl.key.pem": key,
            "ssl.cipher.suites": _NO_TLS_1_2_CIPHER if self.needs_1_3 else None,
            "enable.ssl.certificate.verification": str(self.verifies).lower(),
            _HOST_CHECK: "https" if self.checks_host else "none",
        }
        return {name: value for name, value in settings.items() if value}


def _trusted(properties: Mapping[str, str]) -> str | None:
    if not (name := _first_set(properties, _TRUST)):
        return None
    from streamctl.auth.key_stores import trusted_certificates

    with _using(properties, name):
        return trusted_certificates(_content(properties, name), properties.get("ssl.truststore.password"))


def _identity(properties: Mapping[str, str]) -> tuple[str, str] | None:
    key, chain = _first_set(properties, _KEY), _first_set(properties, _CHAIN)
    if not (name := key or chain):
        return None
    from streamctl.auth.key_stores import identity

    certificates = b""
    if key and chain and key != "ssl.keystore.location":
        with _using(properties, chain):
            certificates = b"\n" + _content(properties, chain)
    passwords = properties.get("ssl.keystore.password"), properties.get("ssl.key.password")
    with _using(properties, name):
        return identity(_content(properties, name) + certificates, *passwords)


def _needs_1_3(properties: Mapping[str, str]) -> bool:
    for name in ("ssl.protocol", "ssl.enabled.protocols"):
        versions = set(re.split(r"[,\s]+", (properties.get(name) or "TLS").upper()))
        if not versions & {"TLS", "SSL", "DEFAULT", "TLSV1.2", "TLSV1.3"}:
            raise UsageError(f"{name} allows neither TLSv1.2 nor TLSv1.3, and older versions are not supported.")
    enabled = properties.get("ssl.enabled.protocols", "").upper()
    return "TLSV1.3" in enabled and "TLSV1.2" not in enabled


def _first_set(properties: Mapping[str, str], names: tuple[str, ...]) -> str | None:
    return next((name for name in names if properties.get(name)), None)


def _content(properties: Mapping[str, str], name: str) -> bytes:
    """PEM text in UTF-8, or a binary store as it is."""
    if not name.endswith(".location"):
        return properties[name].encode(errors="replace")
    with Path(properties[name]).open("rb") as file:
        if len(data := file.read(_LARGEST + 1)) > _LARGEST:
            raise ValueError("it is larger than 16 MiB")
    text = decoded(data)
    is_pem = "-----BEGIN" in text and "\0" not in text
    return text.encode() if is_pem else data


@contextmanager
def _using(properties: Mapping[str, str], name: str) -> Iterator[None]:
    # A key that was pasted where its path belongs must not be shown.
    is_path = name.endswith(".location") and "-----" not in properties[name] and len(properties[name]) < 500
    subject = f"{name}={properties[name]}" if is_path else name
    try:
        yield
    except OSError as error:
        raise UsageError(f"Cannot read {subject}: {error.strerror}.") from None
    except ValueError as error:
        raise UsageError(f"Cannot use {subject}: {error}.") from None
