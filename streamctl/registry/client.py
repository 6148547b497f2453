"""Talks to the registry."""

import json
from contextlib import suppress
from functools import cached_property
from http import HTTPStatus
from http.client import HTTPException
from typing import Any, TypeVar
from urllib.error import HTTPError, URLError
from urllib.parse import quote
from urllib.request import HTTPRedirectHandler, HTTPSHandler, OpenerDirector, Request, build_opener

from streamctl.auth.tls import tls_context
from streamctl.auth.token_endpoint import is_lost
from streamctl.errors import DeniedError, UnreachableError
from streamctl.registry.login import RegistryLogin
from streamctl.retry import Retry, status_passes
from streamctl.settings.registry import RegistryAddress

T = TypeVar("T")

_LONGEST_ANSWER = 64 << 20


class _Redirects(HTTPRedirectHandler):
    def redirect_request(self, request: Request, *answer: Any) -> Request | None:
        """Never from https to less."""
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
        if (body := self._call("GET", path)) is None:
            return None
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
        return UnreachableError(f"{self._address.url} does not answer like a schema registry.", "Check the URL.")

    @cached_property
    def _login(self) -> RegistryLogin:
        return RegistryLogin(self._address)

    @cached_property
    def _opener(self) -> OpenerDirector:
        context = tls_context(self._login.tls) if self._address.url.startswith("https:") else None
        return build_opener(_Redirects, HTTPSHandler(context=context))

    def _call(self, method: str, path: str) -> bytes | None:
        retry = Retry(self._address.timeout)
        while True:
            try:
                return self._attempt(method, path, retry.patience)
            except (OSError, HTTPException, ValueError) as error:
                status = error.code if isinstance(error, HTTPError) else None
                if status == HTTPStatus.NOT_FOUND:
                    return None
                cause = error.reason if isinstance(error, URLError) else error
                message = f"The schema registry at {self._address.url} failed: {cause}."
                if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
                    raise DeniedError(message, "Check basic.auth.user.info or the bearer.auth settings.") from error
                if not ((status_passes(status) if status else is_lost(cause)) and retry.again(cause)):
                    raise UnreachableError(message, "Check the URL, and for https schema.registry.ssl.*.") from error

    def _attempt(self, method: str, path: str, patience: float) -> bytes:
        request = Request(f"{self._address.url}/{path}", method=method)
        for name, value in self._login.headers().items():
            request.add_unredirected_header(name, value)  # So that the login goes to no other host.
        with self._opener.open(request, timeout=patience) as response:
            body = bytes(response.read(_LONGEST_ANSWER))
            if response.length and len(body) < _LONGEST_ANSWER:
                raise ConnectionError("the connection closed in the middle of the answer")
            return body
