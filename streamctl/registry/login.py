"""The registry's TLS settings and login. Checked apart from its address, which a command may never use."""

from functools import partial

from streamctl.auth.token_endpoint import Grant, TokenEndpoint, basic_login, is_web_url
from streamctl.auth.tokens import Tokens
from streamctl.errors import UsageError
from streamctl.model.client_names import honoured
from streamctl.settings.registry import RegistryAddress

_SOURCES = {
    "basic.auth.credentials.source": ("URL", "USER_INFO", "SASL_INHERIT"),
    "bearer.auth.credentials.source": ("STATIC_TOKEN", "OAUTHBEARER", "SASL_OAUTHBEARER_INHERIT"),
}
_ENDPOINT = "bearer.auth.issuer.endpoint.url"


class RegistryLogin:
    """Making one opens no file and no connection."""

    def __init__(self, address: RegistryAddress) -> None:
        self._address, self._settings = address, address.settings
        for name, choices in _SOURCES.items():
            if self._settings.get(name, choices[0]).upper() not in choices:
                raise UsageError(f"That {name} is not supported.", f"Choose one of {', '.join(choices)}.")
        self.tls = honoured(self._settings, "schema.registry.")
        is_fetched = "OAUTHBEARER" in self._settings.get("bearer.auth.credentials.source", "").upper()
        self._tokens = Tokens(self._endpoint(), {}) if is_fetched else None

    def headers(self) -> dict[str, str]:
        token = self._tokens.current().value if self._tokens else self._settings.get("bearer.auth.token")
        if not token:
            return basic_login(self._address.login) if self._address.login else {}
        headers = {
            "Authorization": f"Bearer {token}",
            "target-sr-cluster": self._settings.get("bearer.auth.logical.cluster"),
            "Confluent-Identity-Pool-Id": self._settings.get("bearer.auth.identity.pool.id"),
        }
        # http.client would refuse these too, but with the token in its message.
        if not all(value.isascii() and value.isprintable() for value in headers.values() if value):
            raise UsageError("A bearer.auth setting has characters that HTTP does not allow.")
        return {name: value for name, value in headers.items() if value}

    def _endpoint(self) -> TokenEndpoint:
        client, secret = (self._settings.get(f"bearer.auth.client.{part}") for part in ("id", "secret"))
        if not (client and secret and is_web_url(url := self._settings.get(_ENDPOINT, ""))):
            raise UsageError(
                f"The registry's OAuth login needs a URL in {_ENDPOINT}, bearer.auth.client.id and "
                "bearer.auth.client.secret."
            )
        form = {"grant_type": "client_credentials", "scope": self._settings.get("bearer.auth.scope")}
        grant = partial(Grant, basic_login(f"{client}:{secret}"), form)
        return TokenEndpoint(url, grant, self.tls, self._address.timeout, _ENDPOINT)
