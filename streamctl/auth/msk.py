"""Tokens signed with AWS credentials, for Amazon MSK."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from streamctl.auth.tokens import Token
from streamctl.errors import DeniedError, UsageError


@dataclass(frozen=True)
class MskSigner:
    servers: str
    options: Mapping[str, str] = field(repr=False)

    def __call__(self) -> Token:
        try:
            from aws_msk_iam_sasl_signer import MSKAuthTokenProvider as Signer
        except ImportError:
            raise UsageError(
                "An MSK IAM login needs an extra.", "In a clone of streamctl, run: pip install '.[msk]'"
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
        raise UsageError("The brokers' names do not tell the region for the MSK IAM login.", "Set AWS_REGION.")
