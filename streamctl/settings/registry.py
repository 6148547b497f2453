"""How to reach a schema registry."""

import base64
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self
from urllib.parse import unquote, urlsplit

from streamctl.errors import UsageError
from streamctl.settings.connection import DEFAULT_TIMEOUT

_PREFIX = "schema.registry."
_BEARER_SOURCE = "bearer.auth.credentials.source"


@dataclass(frozen=True)
class RegistryAddress:
    url: str
    """Of several, the first is used. A login in it is moved to `login`, so that the URL can be shown."""
    login: str | None = field(default=None, repr=False)
    """user:password"""
    timeout: float = DEFAULT_TIMEOUT
    settings: Mapping[str, str] = field(default_factory=dict, repr=False, hash=False)
    """The ssl.* and bearer.auth.* settings, without the registry's prefix."""

    @classmethod
    def from_properties(cls, url_flag: str | None, values: Mapping[str, str], timeout: float) -> Self | None:
        """By the names that Confluent's serializers read. A bare ssl.* is the cluster's, and is not taken."""
        if not (url := url_flag or values.get(f"{_PREFIX}url")):
            return None
        own = {name: value for name, value in values.items() if name.startswith(("basic.auth.", "bearer.auth."))}
        own |= {name.removeprefix(_PREFIX): value for name, value in values.items() if name.startswith(_PREFIX)}
        login = own.get("basic.auth.user.info") or values.get("basic.auth.user.info")
        if own.get("basic.auth.credentials.source", "").upper() == "SASL_INHERIT":
            login = _sasl_login(values) or login
        settings = {name: value for name, value in own.items() if value and name.startswith(("ssl.", "bearer.auth."))}
        if "ssl.endpoint.identification.algorithm" in own:  # Empty, it has a meaning.
            settings["ssl.endpoint.identification.algorithm"] = own["ssl.endpoint.identification.algorithm"]
        return cls(url, login, timeout, settings)

    def __post_init__(self) -> None:
        try:
            parts = urlsplit(self.url.split(",")[0].strip())
            is_usable = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
        except ValueError:
            is_usable = False
        if not is_usable:
            raise UsageError("The schema registry's URL is malformed.", "Write it as in https://registry:8081.")
        login, _, host = parts.netloc.rpartition("@")
        object.__setattr__(self, "url", f"{parts.scheme}://{host}{parts.path.rstrip('/')}")
        object.__setattr__(self, "login", unquote(login) or self.login)

    def headers(self) -> dict[str, str]:
        """Those that log in. Checked only here, so that a command that needs no registry does not fail on them."""
        source, token = self.settings.get(_BEARER_SOURCE, "STATIC_TOKEN"), self.settings.get("bearer.auth.token")
        if source.upper() != "STATIC_TOKEN":
            raise UsageError(
                f"{_BEARER_SOURCE}={source} is not supported.",
                f"Fetch a token, and set bearer.auth.token and {_BEARER_SOURCE}=STATIC_TOKEN.",
            )
        if not token:
            return {"Authorization": f"Basic {base64.b64encode(self.login.encode()).decode()}"} if self.login else {}
        headers = {
            "Authorization": f"Bearer {token}",
            "target-sr-cluster": self.settings.get("bearer.auth.logical.cluster"),
            "Confluent-Identity-Pool-Id": self.settings.get("bearer.auth.identity.pool.id"),
        }
        # http.client would refuse these too, but with the token in its message.
        if not all(value.isascii() and value.isprintable() for value in headers.values() if value):
            raise UsageError("A bearer.auth setting has characters that HTTP does not allow.")
        return {name: value for name, value in headers.items() if value}


def _sasl_login(values: Mapping[str, str]) -> str | None:
    jaas = dict(re.findall(r'(username|password)\s*=\s*["\']([^"\']*)["\']', values.get("sasl.jaas.config", "")))
    user, password = (jaas.get(name) or values.get(f"sasl.{name}") for name in ("username", "password"))
    return f"{user}:{password}" if user and password else None
