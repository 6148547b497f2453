"""Bearer tokens for OAUTHBEARER, and how long they are good for."""

import base64
import json
import math
import os
import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

from streamctl.errors import DeniedError, UsageError, how_to_install
from streamctl.textfile import read_text

_ASSUMED_LIFE = 300
_RENEWED_AFTER = 0.7
"""Of its life. librdkafka asks again after 0.8, and must then get a new one."""


class Token(NamedTuple):
    value: str
    expires_at: float
    """In epoch seconds."""


class Tokens:
    """One token for all the connections of a process, for as long as it is fresh."""

    def __init__(self, fetch: Callable[[], Token], extensions: Mapping[str, str]) -> None:
        self._fetch, self.extensions = fetch, dict(extensions)
        self._token, self._renew_at = Token("", 0), 0.0

    def current(self) -> Token:
        if (now := time.time()) >= self._renew_at:
            token = self._fetch()
            if not re.fullmatch(r"[A-Za-z0-9._~+/-]+=*", token.value):
                raise DeniedError(
                    "The token for the OAUTHBEARER login is not a bearer token.",
                    "Check what the token endpoint or the token file gives.",
                )
            if token.expires_at <= now:
                raise DeniedError("The token for the OAUTHBEARER login has expired.", "Check this machine's clock.")
            self._token, self._renew_at = token, now + _RENEWED_AFTER * (token.expires_at - now)
        return self._token


def token_in_file(url: str) -> Token:
    value = read_text(Path(unquote(re.sub(r"^\w+:(//[^/]*)?", "", url))), "token file").strip()
    return Token(value, expiry_of(value, None))


def expiry_of(token: str, stated_life: object) -> float:
    """A broker goes by the claim in the token. An opaque token has only what the endpoint said."""
    with suppress(ValueError, IndexError, KeyError, TypeError, OverflowError):
        if math.isfinite(claim := float(json_object(base64.urlsafe_b64decode(token.split(".")[1] + "=="))["exp"])):
            return claim
    return time.time() + (int(str(stated_life)) if re.fullmatch(r"[0-9]{1,9}", str(stated_life)) else _ASSUMED_LIFE)


def json_object(data: bytes) -> dict[str, Any]:
    try:
        parsed = json.loads(data)
    except (ValueError, RecursionError):
        return {}
    return parsed if isinstance(parsed, dict) else {}


@dataclass(frozen=True)
class MskSigner:
    servers: str
    options: Mapping[str, str] = field(repr=False)

    def __call__(self) -> Token:
        try:
            from aws_msk_iam_sasl_signer import MSKAuthTokenProvider as Signer
        except ImportError:
            raise UsageError(
                "An MSK IAM login needs the library aws-msk-iam-sasl-signer-python, which is not installed.",
                how_to_install("msk"),
            ) from None
        region, role, profile = self._region(), self.options.get("awsRoleArn"), self.options.get("awsProfileName")
        try:
            if role:
                session = self.options.get("awsRoleSessionName", "streamctl")
                value, expiry = Signer.generate_auth_token_from_role_arn(region, role, session)
            elif profile:
                value, expiry = Signer.generate_auth_token_from_profile(region, profile)
            else:
                value, expiry = Signer.generate_auth_token(region)
        except Exception as error:  # The signer passes on whatever boto3 raises, and trips over absent credentials.
            cause = "none were found" if isinstance(error, AttributeError) else str(error)
            raise DeniedError(f"Cannot get AWS credentials for the MSK IAM login: {cause}.") from None
        return Token(value, expiry / 1000)

    def _region(self) -> str:
        named = re.search(r"\.kafka(?:-serverless)?\.([a-z0-9-]+)\.amazonaws\.com", self.servers)
        if region := (named and named[1]) or os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION"):
            return region
        raise UsageError(
            "The MSK IAM login needs an AWS region, and the brokers' host names have none.",
            "Set the variable AWS_REGION.",
        )
