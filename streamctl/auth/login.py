"""The SASL login that a client's settings describe."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from streamctl.auth.jaas import LoginModule, parse_jaas
from streamctl.auth.oauth import oauth_tokens
from streamctl.auth.tokens import MskSigner, Tokens
from streamctl.errors import UsageError

_PASSWORD_MODULES = ("PlainLoginModule", "ScramLoginModule")
_MODULES = {
    "PLAIN": _PASSWORD_MODULES,
    "SCRAM-SHA-256": _PASSWORD_MODULES,
    "SCRAM-SHA-512": _PASSWORD_MODULES,
    "OAUTHBEARER": ("OAuthBearerLoginModule",),
    "AWS_MSK_IAM": ("IAMLoginModule",),
}
_HANDLERS = ("sasl.login.callback.handler.class", "sasl.client.callback.handler.class")
_MSK_PACKAGE = "software.amazon.msk.auth.iam."
_KNOWN_CLASSES = re.compile(
    r"org\.apache\.kafka\.common\.security\.oauthbearer\."
    r"((secured\.)?OAuthBearerLoginCallbackHandler|(Default|ClientCredentials|File|JwtBearer)JwtRetriever)"
    r"|software\.amazon\.msk\.auth\.iam\.IAM(Client|OAuthBearerLogin)CallbackHandler"
    r"|io\.strimzi\.kafka\.oauth\.client\.JaasClientOauthLoginCallbackHandler"
)
_OAUTH_OPTIONS = re.compile(r"client(Id|Secret)|scope|(extension_|ssl\.).+")
_STRIMZI_OPTIONS = {
    "oauth.token.endpoint.uri": "sasl.oauthbearer.token.endpoint.url",
    "oauth.client.id": "sasl.oauthbearer.client.id",
    "oauth.client.secret": "sasl.oauthbearer.client.secret",
    "oauth.scope": "sasl.oauthbearer.scope",
}
_MSK_OPTIONS = ("awsProfileName", "awsRoleArn", "awsRoleSessionName", "awsStsRegion", "awsDebugCreds", "awsMaxRetries")


@dataclass(frozen=True)
class Login:
    mechanism: str
    """As it goes to the broker."""
    username: str = field(default="", repr=False)
    password: str = field(default="", repr=False)
    tokens: Tokens | None = None


def read_login(settings: Mapping[str, str], servers: str, timeout: float) -> Login:
    """It opens no file and no connection."""
    mechanism = _mechanism(settings)
    module = parse_jaas(text) if (text := settings.get("sasl.jaas.config")) else LoginModule()
    if module.name and module.name.rpartition(".")[2] not in _MODULES[mechanism]:
        raise UsageError(f"With {mechanism}, sasl.jaas.config must name {' or '.join(_MODULES[mechanism])}.")
    for name in (*_HANDLERS, "sasl.oauthbearer.jwt.retriever.class"):
        if settings.get(name) and not _KNOWN_CLASSES.fullmatch(settings[name]):
            raise UsageError(
                f"{name} names a Java class that streamctl cannot run.",
                f"Put the credentials in sasl.jaas.config, and clear the class with -X {name}=",
            )
    if mechanism == "AWS_MSK_IAM" or any(settings.get(name, "").startswith(_MSK_PACKAGE) for name in _HANDLERS):
        return _msk_login(module.options, servers)
    if mechanism == "OAUTHBEARER":
        return _oauth_login(settings, module.options, timeout)
    return _password_login(mechanism, settings, module.options)


def _mechanism(settings: Mapping[str, str]) -> str:
    mechanism = settings.get("sasl.mechanism", "").upper()
    choices = f"Set sasl.mechanism to one of {', '.join(_MODULES)}."
    if mechanism in ("", "GSSAPI"):
        raise UsageError(
            f"sasl.mechanism is {'GSSAPI' if mechanism else 'not set, and so is GSSAPI'}. Kerberos is not supported: "
            "it needs a librdkafka built with GSSAPI, and confluent-kafka's wheels are built without.",
            f"Use a listener with another login, or read a broker's files with --from-log-dir. {choices}",
        )
    if mechanism not in _MODULES:
        raise UsageError(f"sasl.mechanism={settings['sasl.mechanism']} is not supported.", choices)
    return mechanism


def _password_login(mechanism: str, settings: Mapping[str, str], options: Mapping[str, str]) -> Login:
    if options.get("tokenauth", "").lower() == "true":
        raise UsageError(
            "Delegation tokens (tokenauth in sasl.jaas.config) are not supported.",
            "Log in with a user name and password.",
        )
    given = {part: settings.get(f"sasl.{part}") or options.get(part, "") for part in ("username", "password")}
    if lacking := [part for part, value in given.items() if not value]:
        raise UsageError(
            f"A SASL login also needs {' and '.join(f'sasl.{part}' for part in lacking)}.",
            f"Set what is missing, or give the {' and '.join(lacking)} in sasl.jaas.config.",
        )
    return Login(mechanism, given["username"], given["password"])


def _oauth_login(settings: Mapping[str, str], written: Mapping[str, str], timeout: float) -> Login:
    """Strimzi's handler has names of its own for the same things."""
    moved = {_STRIMZI_OPTIONS[name]: value for name, value in written.items() if name in _STRIMZI_OPTIONS}
    options = {
        name.replace("oauth.ssl.", "ssl.").replace("oauth.sasl.extension.", "extension_"): value
        for name, value in written.items()
        if name not in _STRIMZI_OPTIONS
    }
    _refuse_options([name for name in options if not _OAUTH_OPTIONS.fullmatch(name)])
    return Login("OAUTHBEARER", tokens=oauth_tokens({**settings, **moved}, options, timeout))


def _msk_login(options: Mapping[str, str], servers: str) -> Login:
    """MSK takes the same signature as a bearer token, which is the only form that librdkafka can send."""
    _refuse_options([name for name in options if name not in _MSK_OPTIONS])
    if "awsRoleArn" in options and "awsProfileName" in options:
        raise UsageError(
            "sasl.jaas.config has both awsRoleArn and awsProfileName.",
            "Remove awsProfileName, and name the profile in the variable AWS_PROFILE.",
        )
    return Login("OAUTHBEARER", tokens=Tokens(MskSigner(servers, options), {}))


def _refuse_options(options: Collection[str]) -> None:
    if options:
        raise UsageError(
            f"These options of sasl.jaas.config are not supported: {', '.join(sorted(options))}.",
            "Remove these options, or override the setting with -X sasl.jaas.config=VALUE.",
        )
