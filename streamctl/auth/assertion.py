"""The JWT by which a client proves itself to an identity provider (RFC 7523): from a file, or signed here."""

import re
import time
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from streamctl.auth.tokens import json_object
from streamctl.errors import UsageError
from streamctl.textfile import read_text

_PREFIX = "sasl.oauthbearer.assertion."


class Assertion:
    def __init__(self, settings: Mapping[str, str]) -> None:
        self._given = {
            name.removeprefix(_PREFIX): value for name, value in settings.items() if value and name.startswith(_PREFIX)
        }
        self._algorithm = self._given.get("algorithm", "RS256").upper()
        if self._algorithm not in ("RS256", "ES256"):
            raise UsageError(f"{_PREFIX}algorithm must be RS256 or ES256.")
        if not self._given.keys() & {"file", "private.key.file", "private.key.pem"}:
            raise UsageError(f"A login with an assertion needs {_PREFIX}file or {_PREFIX}private.key.file.")
        self._before, self._after = self._seconds("claim.nbf.seconds", 60), self._seconds("claim.exp.seconds", 300)

    @staticmethod
    def replaces_secret(settings: Mapping[str, str]) -> bool:
        """In the client credentials grant, as Java decides it."""
        return bool(settings.get(f"{_PREFIX}file") or settings.get(f"{_PREFIX}claim.iss"))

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
            raise UsageError(f"Cannot use {_PREFIX}{name}: {error}.") from None
        header |= {"alg": self._algorithm, "typ": "JWT"}
        try:
            return jwt.encode(self._claims(payload), key, self._algorithm, header)
        except (jwt.PyJWTError, TypeError, ValueError):
            raise UsageError(
                f"Cannot sign with {self._algorithm}: {_PREFIX}{name} or the template does not fit."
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
            raise UsageError(f"{_PREFIX}{name} must be a number of seconds.")
        return int(text)
