"""Asks an identity provider for a token."""

import base64
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple
from urllib.parse import urlencode, urlsplit

from streamctl.auth.tls import tls_context
from streamctl.auth.tokens import Token, expiry_of, json_object
from streamctl.errors import DeniedError, UnreachableError
from streamctl.retry import Retry, status_passes


class Grant(NamedTuple):
    headers: Mapping[str, str]
    form: Mapping[str, str | None] | None
    """Fields that are None are left out. With no form at all, the request is a GET."""


def basic_login(login: str) -> dict[str, str]:
    """The header for user:password."""
    return {"Authorization": f"Basic {base64.b64encode(login.encode(errors='replace')).decode()}"}


def is_web_url(url: str) -> bool:
    """An @ in the path is the end of a password with a slash in it, whose start would pass for a host and port."""
    try:
        parts = urlsplit(url)
        is_addressed = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    return is_addressed and "@" not in parts.path + parts.fragment


def is_connection_failure(cause: object) -> bool:
    """Whether the connection of a web request failed. A refusal by TLS does not count, as it would recur."""
    from http.client import IncompleteRead  # These are slow to import.
    from ssl import SSLEOFError, SSLError

    return (
        isinstance(cause, SSLEOFError) if isinstance(cause, SSLError) else isinstance(cause, OSError | IncompleteRead)
    )


@dataclass(frozen=True, repr=False)
class TokenEndpoint:
    url: str
    grant: Callable[[], Grant]
    tls: Mapping[str, str]
    timeout: float
    setting: str
    """The name of the setting that holds the URL."""

    def __call__(self) -> Token:
        status, answer = self._ask()
        if status == 200 and isinstance(value := answer.get("access_token") or answer.get("id_token"), str):
            return Token(value, expiry_of(value, answer.get("expires_in")))
        # Only the standard's error code is shown, since a description may repeat what was sent.
        code = str(answer.get("error"))
        cause = f" ({code})" if re.fullmatch(r"(invalid|unauthorized|unsupported|access)_[a-z_]{1,20}", code) else ""
        raise DeniedError(
            f"The token endpoint at {self._host} gave no token: HTTP {status}{cause}.",
            f"Check the client's credentials, the scope and {self.setting}.",
        )

    @property
    def _host(self) -> str:
        return urlsplit(self.url).netloc.rpartition("@")[2]

    def _ask(self) -> tuple[int, dict[str, Any]]:
        from http.client import HTTPException  # These are slow to import.
        from urllib.error import URLError

        retry = Retry(self.timeout)
        while True:
            grant = self.grant()  # An assertion may be good for one use only.
            try:
                status, answer = self._attempt(grant, retry.patience)
            except (OSError, HTTPException, ValueError) as error:
                cause = error.reason if isinstance(error, URLError) else error
                if not (is_connection_failure(cause) and retry.again(cause)):
                    shown = cause if isinstance(error, OSError) else type(error).__name__
                    message = f"Cannot reach the token endpoint at {self._host}: {shown}."
                    raise UnreachableError(message, f"Check {self.setting}.") from None
            else:
                if not (status_passes(status) and retry.again()):
                    return status, answer

    def _attempt(self, grant: Grant, patience: float) -> tuple[int, dict[str, Any]]:
        """It follows no redirect, which would hand the secret to another host."""
        from urllib import request

        opener = request.OpenerDirector()
        secure = request.HTTPSHandler(context=tls_context(self.tls))
        for handler in (request.ProxyHandler(), request.HTTPHandler(), secure):
            opener.add_handler(handler)
        body = urlencode({name: value for name, value in grant.form.items() if value}).encode() if grant.form else None
        url = urlsplit(self.url)._replace(netloc=self._host).geturl()
        asked = request.Request(url, body, {"Accept": "application/json", **grant.headers})
        with opener.open(asked, timeout=patience) as response:
            return response.status, json_object(response.read(1 << 20))
