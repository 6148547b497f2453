"""Requests to the schema registry, with its login and retries."""

import json
from contextlib import suppress
from functools import cached_property, partial
from http import HTTPStatus
from http.client import HTTPException
from typing import Any, TypeVar
from urllib.error import HTTPError, URLError
from urllib.parse import quote
from urllib.request import HTTPRedirectHandler, HTTPSHandler, OpenerDirector, Request, build_opener

from streamctl.auth.tls import tls_context
from streamctl.auth.token_endpoint import Grant, TokenEndpoint, basic_login, is_connection_failure, is_web_url
from streamctl.auth.tokens import Tokens
from streamctl.errors import DeniedError, StreamctlError, UnreachableError, UsageError
from streamctl.model.client_names import honoured
from streamctl.retry import Retry, status_passes
from streamctl.settings.registry import RegistryAddress

T = TypeVar("T")

_LONGEST_ANSWER = 64 << 20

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
                raise UsageError(f"The value of {name} is not supported.", f"Choose one of {', '.join(choices)}.")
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


class _Redirects(HTTPRedirectHandler):
    def redirect_request(self, request: Request, *answer: Any) -> Request | None:
        """Never from https to http."""
        is_safe = answer[-1].startswith(("https:", f"{request.type}:"))
        return super().redirect_request(request, *answer) if is_safe else None


class Registry:
    def __init__(self, address: RegistryAddress) -> None:
        self._address = address

    def subjects(self) -> set[str]:
        if (listed := self.get("subjects", list)) is None:
            raise self.not_a_registry()
        return set(map(str, listed))

    def delete(self, subject: str) -> None:
        """A soft delete: records that carry the schemas' ids can still be read. An absent subject is no error."""
        self._call("DELETE", f"subjects/{quote(subject, safe='')}")

    def get(self, path: str, shape: type[T]) -> T | None:
        """None if there is no such thing."""
        return None if (body := self._call("GET", path)) is None else self._parsed(body, shape)

    def send(self, method: str, path: str, content: object) -> dict[str, Any]:
        """Only for changes that can be made twice."""
        return self._parsed(self._call(method, path, json.dumps(content).encode()) or b"", dict)

    def _parsed(self, body: bytes, shape: type[T]) -> T:
        try:
            answer = json.loads(body)
        except (ValueError, RecursionError):
            answer = None
        if not isinstance(answer, shape):
            raise self.not_a_registry()
        return answer

    def check(self) -> None:
        with suppress(DeniedError):  # A login may read schemas and nothing else.
            if self.get("schemas/types", list) is None:
                self.subjects()

    def not_a_registry(self) -> UnreachableError:
        return UnreachableError(
            f"{self._address.url} does not answer like a schema registry.",
            "Check the URL in --schema-registry or schema.registry.url.",
        )

    @cached_property
    def _login(self) -> RegistryLogin:
        return RegistryLogin(self._address)

    @cached_property
    def _opener(self) -> OpenerDirector:
        context = tls_context(self._login.tls) if self._address.url.startswith("https:") else None
        return build_opener(_Redirects, HTTPSHandler(context=context))

    def _call(self, method: str, path: str, content: bytes | None = None) -> bytes | None:
        retry = Retry(self._address.timeout)
        while True:
            try:
                return self._attempt(method, path, content, retry.patience)
            except (OSError, HTTPException, ValueError) as error:
                status = error.code if isinstance(error, HTTPError) else None
                if status == HTTPStatus.NOT_FOUND:
                    return None
                cause = error.reason if isinstance(error, URLError) else error
                message = f"The schema registry at {self._address.url} failed: {cause}."
                if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
                    raise DeniedError(message, "Check basic.auth.user.info or the bearer.auth settings.") from error
                if content and status in (HTTPStatus.CONFLICT, HTTPStatus.UNPROCESSABLE_ENTITY):
                    raise StreamctlError(
                        f"The schema registry at {self._address.url} refuses {method} {path}: {cause}.",
                        "Check the subject's compatibility level and its mode.",
                    ) from error
                if not ((status_passes(status) if status else is_connection_failure(cause)) and retry.again(cause)):
                    raise UnreachableError(
                        message, "Check the registry's URL and, for https, the schema.registry.ssl.* settings."
                    ) from error

    def _attempt(self, method: str, path: str, content: bytes | None, patience: float) -> bytes:
        headers = {"Content-Type": "application/vnd.schemaregistry.v1+json"} if content else {}
        request = Request(f"{self._address.url}/{path}", content, headers, method=method)
        for name, value in self._login.headers().items():
            request.add_unredirected_header(name, value)  # So that the login goes to no other host.
        with self._opener.open(request, timeout=patience) as response:
            body = bytes(response.read(_LONGEST_ANSWER))
            if response.length and len(body) < _LONGEST_ANSWER:
                raise ConnectionError("the connection closed in the middle of the answer")
            return body
