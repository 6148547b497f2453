"""How to reach a schema registry."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self
from urllib.parse import unquote, urlsplit

from streamctl.auth.jaas import parse_jaas
from streamctl.auth.oauth import oauth_client
from streamctl.auth.token_endpoint import is_web_url
from streamctl.errors import UsageError
from streamctl.settings.connection import DEFAULT_TIMEOUT

_PREFIX = "schema.registry."


@dataclass(frozen=True)
class RegistryAddress:
    url: str
    """Of several, the first is used. A login in it is moved to `login`, so that the URL can be shown."""
    login: str | None = field(default=None, repr=False)
    """user:password"""
    timeout: float = DEFAULT_TIMEOUT
    settings: Mapping[str, str] = field(default_factory=dict, repr=False, hash=False)
    """The ssl.*, basic.auth.* and bearer.auth.* settings, without the registry's prefix."""

    @classmethod
    def from_properties(cls, url_flag: str | None, values: Mapping[str, str], timeout: float) -> Self | None:
        """By the names that Confluent's serializers read. A bare ssl.* is the cluster's, and is not taken."""
        if not (url := url_flag or values.get(f"{_PREFIX}url")):
            return None
        own = {name: value for name, value in values.items() if name.startswith(("basic.auth.", "bearer.auth."))}
        own |= {name.removeprefix(_PREFIX): value for name, value in values.items() if name.startswith(_PREFIX)}
        strategy = own.get("context.name.strategy") or values.get("context.name.strategy")
        if strategy and not strategy.endswith(".NullContextNameStrategy") and "/contexts/" not in url:
            raise UsageError(
                "context.name.strategy names a Java class, so streamctl cannot tell which context has the schemas.",
                "Put the context into the URL, as in --schema-registry https://registry:8081/contexts/.shop",
            )
        login = own.get("basic.auth.user.info") or values.get("basic.auth.user.info")
        if own.get("basic.auth.credentials.source", "").upper() == "SASL_INHERIT":
            login = _sasl_login(values) or login
        settings = {name: value for name, value in own.items() if value and re.match(r"ssl\.|\w+\.auth\.", name)}
        if own.get("bearer.auth.credentials.source", "").upper() == "SASL_OAUTHBEARER_INHERIT":
            settings = _inherited_oauth(values) | settings
        if "ssl.endpoint.identification.algorithm" in own:  # Empty, it has a meaning.
            settings["ssl.endpoint.identification.algorithm"] = own["ssl.endpoint.identification.algorithm"]
        return cls(url, login, timeout, settings)

    def __post_init__(self) -> None:
        first = re.split(r",\s*(?=https?://|$)", self.url.strip())[0]  # A password may hold a comma.
        if not is_web_url(first) or "@" in urlsplit(first).query:
            raise UsageError(
                "The schema registry's URL is malformed.",
                "Write it as in https://registry:8081, with any login in basic.auth.user.info.",
            )
        parts = urlsplit(first)
        login, _, host = parts.netloc.rpartition("@")
        object.__setattr__(self, "url", f"{parts.scheme}://{host}{parts.path.rstrip('/')}")
        object.__setattr__(self, "login", unquote(login) or self.login)


def _jaas_options(values: Mapping[str, str]) -> Mapping[str, str]:
    return parse_jaas(text).options if (text := values.get("sasl.jaas.config")) else {}


def _sasl_login(values: Mapping[str, str]) -> str | None:
    options = _jaas_options(values)
    user, password = (values.get(f"sasl.{name}") or options.get(name) for name in ("username", "password"))
    return f"{user}:{password}" if user and password else None


def _inherited_oauth(values: Mapping[str, str]) -> dict[str, str]:
    options = _jaas_options(values)
    client = oauth_client(values, options)
    found = {
        "issuer.endpoint.url": values.get("sasl.oauthbearer.token.endpoint.url"),
        "client.id": client.id,
        "client.secret": client.secret,
        "scope": client.scope,
        "logical.cluster": options.get("extension_logicalCluster"),
        "identity.pool.id": options.get("extension_identityPoolId"),
    }
    return {f"bearer.auth.{name}": value for name, value in found.items() if value}
