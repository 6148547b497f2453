"""Where the tokens of an OAUTHBEARER login come from, in Java's and librdkafka's settings."""

import re
import time
import uuid
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote_plus

from streamctl.auth.token_endpoint import Grant, TokenEndpoint, basic_login, is_web_url
from streamctl.auth.tokens import Tokens, json_object, token_in_file
from streamctl.errors import UsageError
from streamctl.model.client_names import honoured
from streamctl.textfile import read_text

_OAUTH, _ENDPOINT = "sasl.oauthbearer.", "sasl.oauthbearer.token.endpoint.url"
_JWT_GRANT = "urn:ietf:params:oauth:grant-type:jwt-bearer"
_JWT_CLIENT = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"
_AZURE_ENDPOINT = "http://169.254.169.254/metadata/identity/oauth2/token"

_ASSERTION = "sasl.oauthbearer.assertion."


class OAuthClient(NamedTuple):
    id: str | None
    secret: str | None
    scope: str | None


def oauth_client(settings: Mapping[str, str], options: Mapping[str, str]) -> OAuthClient:
    """A sasl.oauthbearer.* setting overrides its option of sasl.jaas.config."""

    def chosen(name: str, option: str) -> str | None:
        own = settings.get(f"{_OAUTH}client.credentials.{name}") or settings.get(f"{_OAUTH}{name}")
        return own or options.get(option)

    return OAuthClient(
        chosen("client.id", "clientId"), chosen("client.secret", "clientSecret"), chosen("scope", "scope")
    )


def oauth_tokens(settings: Mapping[str, str], options: Mapping[str, str], timeout: float) -> Tokens:
    """`options` are those of sasl.jaas.config."""
    extensions, is_azure = _extensions(settings, options), _is_azure(settings)
    url = _azure_url(settings) if is_azure else settings.get(_ENDPOINT, "")
    if url.lower().startswith("file:"):
        return Tokens(partial(token_in_file, url), extensions)
    if not is_web_url(url):
        raise UsageError(f"An OAUTHBEARER login needs an https, http or file URL in {_ENDPOINT}.")
    grant = partial(Grant, {"Metadata": "true"}, None) if is_azure else _grant(settings, options)
    # In both clients the endpoint has TLS settings of its own, and does not take the brokers'.
    tls = honoured(options) | {f"ssl.ca.{form}": settings.get(f"https.ca.{form}", "") for form in ("location", "pem")}
    return Tokens(TokenEndpoint(url, grant, tls, timeout, _ENDPOINT), extensions)


def _grant(settings: Mapping[str, str], options: Mapping[str, str]) -> Callable[[], Grant]:
    client, secret, scope = oauth_client(settings, options)
    form = {"grant_type": _grant_type(settings), "scope": scope}
    if form["grant_type"] == _JWT_GRANT:
        assertion = Assertion(settings)
        return lambda: Grant({}, form | {"assertion": assertion.text()})
    if Assertion.replaces_secret(settings):
        assertion, form = Assertion(settings), form | {"client_id": client, "client_assertion_type": _JWT_CLIENT}
        return lambda: Grant({}, form | {"client_assertion": assertion.text()})
    if not (client and secret):
        raise UsageError(
            "An OAUTHBEARER login needs clientId and clientSecret in sasl.jaas.config.",
            f"Or set {_OAUTH}client.id and {_OAUTH}client.secret.",
        )
    encodes = settings.get(f"{_OAUTH}header.urlencode", "").lower() == "true"
    login = ":".join(map(quote_plus if encodes else str, (client, secret)))
    return partial(Grant, basic_login(login), form)


def _grant_type(settings: Mapping[str, str]) -> str:
    by_class = settings.get(f"{_OAUTH}jwt.retriever.class", "").endswith("JwtBearerJwtRetriever")
    chosen = settings.get(f"{_OAUTH}grant.type") or (_JWT_GRANT if by_class else "client_credentials")
    if chosen not in ("client_credentials", _JWT_GRANT):
        raise UsageError(f"{_OAUTH}grant.type must be client_credentials or {_JWT_GRANT}.")
    return chosen


def _is_azure(settings: Mapping[str, str]) -> bool:
    kind = settings.get(name := f"{_OAUTH}metadata.authentication.type", "").lower() or "none"
    if kind not in ("none", "azure_imds"):
        raise UsageError(f"{name} must be none or azure_imds.")
    if kind == "none" and settings.get(f"{_OAUTH}config"):
        raise UsageError(f"{_OAUTH}config is supported only with {name}=azure_imds.")
    return kind != "none"


def _azure_url(settings: Mapping[str, str]) -> str:
    query = re.search(r"(?:^|,)\s*query=([^,]+)", settings.get(f"{_OAUTH}config", ""))
    if not (url := settings.get(_ENDPOINT) or (query and _AZURE_ENDPOINT)):
        raise UsageError(f"An azure_imds login needs {_ENDPOINT}, or query= in {_OAUTH}config.")
    return f"{url}{'&' if '?' in url else '?'}{query[1]}" if query else url


def _extensions(settings: Mapping[str, str], options: Mapping[str, str]) -> dict[str, str]:
    found = {name.removeprefix("extension_"): value for name, value in options.items() if name.startswith("extension_")}
    for pair in filter(None, settings.get(f"{_OAUTH}extensions", "").split(",")):
        name, _, found[name.strip()] = pair.partition("=")
    if not all(re.fullmatch(r"(?!auth=)[A-Za-z]+=[ -~]+", f"{name}={value}") for name, value in found.items()):
        raise UsageError(
            f"An extension in sasl.jaas.config or {_OAUTH}extensions is malformed.",
            "Write each extension as name=value, with only letters in the name.",
        )
    return found


class Assertion:
    """A JWT that proves who the client is: read from a file, or signed anew for each request."""

    def __init__(self, settings: Mapping[str, str]) -> None:
        self._given = {
            name.removeprefix(_ASSERTION): value
            for name, value in settings.items()
            if value and name.startswith(_ASSERTION)
        }
        self._algorithm = self._given.get("algorithm", "RS256").upper()
        if self._algorithm not in ("RS256", "ES256"):
            raise UsageError(f"{_ASSERTION}algorithm must be RS256 or ES256.")
        if not self._given.keys() & {"file", "private.key.file", "private.key.pem"}:
            raise UsageError(f"A login with an assertion needs {_ASSERTION}file or {_ASSERTION}private.key.file.")
        self._before, self._after = self._seconds("claim.nbf.seconds", 60), self._seconds("claim.exp.seconds", 300)

    @staticmethod
    def replaces_secret(settings: Mapping[str, str]) -> bool:
        """In the client credentials grant, as Java decides it."""
        return bool(settings.get(f"{_ASSERTION}file") or settings.get(f"{_ASSERTION}claim.iss"))

    def text(self) -> str:
        if path := self._given.get("file"):
            return read_text(Path(path), "assertion file").strip()
        import jwt  # It is slow to import, as is cryptography.

        from streamctl.auth.key_stores import private_key

        header, payload = self._template()
        name = "private.key.pem" if "private.key.pem" in self._given else "private.key.file"
        pem = self._given[name] if name.endswith("pem") else read_text(Path(self._given[name]), "private key")
        try:
            key: Any = private_key(pem.encode(), self._given.get("private.key.passphrase"), "its passphrase")
        except ValueError as error:
            raise UsageError(f"Cannot use {_ASSERTION}{name}: {error}.") from None
        header |= {"alg": self._algorithm, "typ": "JWT"}
        try:
            return jwt.encode(self._claims(payload), key, self._algorithm, header)
        except (jwt.PyJWTError, TypeError, ValueError):
            raise UsageError(
                f"Cannot sign the assertion with {self._algorithm}.",
                f"Check that the key in {_ASSERTION}{name} and any template suit {_ASSERTION}algorithm.",
            ) from None

    def _claims(self, from_template: Mapping[str, Any]) -> dict[str, Any]:
        now = int(time.time())
        named = {claim: value for claim in ("aud", "iss", "sub") if (value := self._given.get(f"claim.{claim}"))}
        unique = {"jti": str(uuid.uuid4())} if self._given.get("claim.jti.include", "").lower() == "true" else {}
        return {**named, **from_template, "iat": now, "nbf": now - self._before, "exp": now + self._after, **unique}

    def _template(self) -> tuple[dict[str, Any], dict[str, Any]]:
        if not (path := self._given.get("template.file")):
            return {}, {}
        template = json_object(read_text(Path(path), "assertion template").encode())
        header, payload = template.get("header", {}), template.get("payload", {})
        if not (template and isinstance(header, dict) and isinstance(payload, dict)):
            raise UsageError(f"The assertion template {path} is not a JSON object with a header or a payload.")
        return header, payload

    def _seconds(self, name: str, default: int) -> int:
        if not re.fullmatch(r"[0-9]{1,9}", text := self._given.get(name, str(default))):
            raise UsageError(f"{_ASSERTION}{name} must be a number of seconds.")
        return int(text)
