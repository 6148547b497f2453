"""The SASL login that a client's settings describe."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import partial
from urllib.parse import urlsplit

from streamctl.errors import UsageError
from streamctl.settings.client_names import honoured
from streamctl.settings.jaas import LoginModule, parse_jaas
from streamctl.settings.tokens import ClientCredentials, MskSigner, Tokens, token_in_file

_PASSWORD_MODULES = ("PlainLoginModule", "ScramLoginModule")
_MODULES = {
    "PLAIN": _PASSWORD_MODULES,
    "SCRAM-SHA-256": _PASSWORD_MODULES,
    "SCRAM-SHA-512": _PASSWORD_MODULES,
    "OAUTHBEARER": ("OAuthBearerLoginModule",),
    "AWS_MSK_IAM": ("IAMLoginModule",),
}
_OAUTH, _ENDPOINT = "sasl.oauthbearer.", "sasl.oauthbearer.token.endpoint.url"
_HANDLERS = ("sasl.login.callback.handler.class", "sasl.client.callback.handler.class")
_MSK_PACKAGE = "software.amazon.msk.auth.iam."
_KNOWN_CLASSES = re.compile(
    r"org\.apache\.kafka\.common\.security\.oauthbearer\."
    r"((secured\.)?OAuthBearerLoginCallbackHandler|(Default|ClientCredentials|File)JwtRetriever)"
    r"|software\.amazon\.msk\.auth\.iam\.IAM(Client|OAuthBearerLogin)CallbackHandler"
)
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
    for name in (*_HANDLERS, f"{_OAUTH}jwt.retriever.class"):
        if settings.get(name) and not _KNOWN_CLASSES.fullmatch(settings[name]):
            raise UsageError(
                f"{name} names a Java class that streamctl cannot run.",
                f"Give the credentials themselves, and pass -X {name}=",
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
            f"Use a listener with another login, or read a broker's files with --log-dir. {choices}",
        )
    if mechanism not in _MODULES:
        raise UsageError(f"sasl.mechanism={settings['sasl.mechanism']} is not supported.", choices)
    return mechanism


def _password_login(mechanism: str, settings: Mapping[str, str], options: Mapping[str, str]) -> Login:
    if options.get("tokenauth", "").lower() == "true":
        raise UsageError("Delegation tokens, tokenauth in sasl.jaas.config, are not supported.")
    given = {part: settings.get(f"sasl.{part}") or options.get(part, "") for part in ("username", "password")}
    if lacking := [part for part, value in given.items() if not value]:
        raise UsageError(
            f"A SASL login also needs {' and '.join(f'sasl.{part}' for part in lacking)}.",
            f"Set that, or give the {' and '.join(lacking)} in sasl.jaas.config.",
        )
    return Login(mechanism, given["username"], given["password"])


def _msk_login(options: Mapping[str, str], servers: str) -> Login:
    """MSK takes the same signature as a bearer token, which is the only form that librdkafka can send."""
    _refuse_others([name for name in options if name not in _MSK_OPTIONS])
    if "awsRoleArn" in options and "awsProfileName" in options:
        raise UsageError("sasl.jaas.config has both awsRoleArn and awsProfileName.", "Set AWS_PROFILE for the latter.")
    return Login("OAUTHBEARER", tokens=Tokens(MskSigner(servers, options), {}))


def _oauth_login(settings: Mapping[str, str], options: Mapping[str, str], timeout: float) -> Login:
    _refuse_others(
        [name for name in options if not re.fullmatch(r"client(Id|Secret)|scope|(extension_|ssl\.).+", name)]
    )
    url, extensions = settings.get(_ENDPOINT, ""), _extensions(settings, options)
    if _scheme(url) == "file":
        return Login("OAUTHBEARER", tokens=Tokens(partial(token_in_file, url), extensions))
    client = settings.get(f"{_OAUTH}client.id") or options.get("clientId")
    secret = settings.get(f"{_OAUTH}client.secret") or options.get("clientSecret")
    if not (client and secret):
        raise UsageError(
            "An OAUTHBEARER login needs clientId and clientSecret in sasl.jaas.config.",
            f"Or set {_OAUTH}client.id and {_OAUTH}client.secret.",
        )
    scope = settings.get(f"{_OAUTH}scope") or options.get("scope")
    encodes = settings.get(f"{_OAUTH}header.urlencode", "").lower() == "true"
    # In both clients the endpoint has TLS settings of its own, and does not take the brokers'.
    tls = honoured(options) | {f"ssl.ca.{form}": settings.get(f"https.ca.{form}", "") for form in ("location", "pem")}
    fetch = ClientCredentials(url, client, secret, scope, encodes, tls, timeout)
    return Login("OAUTHBEARER", tokens=Tokens(fetch, extensions))


def _scheme(url: str) -> str:
    try:
        parts = urlsplit(url)
        if parts.scheme == "file" or (parts.scheme in ("http", "https") and parts.hostname and parts.port != 0):
            return parts.scheme
    except ValueError:
        pass
    raise UsageError(f"An OAUTHBEARER login needs an https, http or file URL in {_ENDPOINT}.")


def _extensions(settings: Mapping[str, str], options: Mapping[str, str]) -> dict[str, str]:
    found = {name.removeprefix("extension_"): value for name, value in options.items() if name.startswith("extension_")}
    for pair in filter(None, settings.get(f"{_OAUTH}extensions", "").split(",")):
        name, _, found[name.strip()] = pair.partition("=")
    if not all(re.fullmatch(r"(?!auth=)[A-Za-z]+=[ -~]+", f"{name}={value}") for name, value in found.items()):
        raise UsageError(f"An extension in sasl.jaas.config or {_OAUTH}extensions is not of the form letters=text.")
    return found


def _refuse_others(options: Collection[str]) -> None:
    if options:
        raise UsageError(f"These options of sasl.jaas.config are not supported: {', '.join(sorted(options))}.")
