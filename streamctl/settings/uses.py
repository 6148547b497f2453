"""Which of Kafka's settings streamctl reads."""

import re

from streamctl.settings.connection import Connection

_CLIENT = r"(?:(?:admin|(?:restore\.)?consumer)\.)?"
_OWN = re.compile(
    r"application\.id|state\.dir|processing\.guarantee|enable\.transactional\.statestores|bootstrap\.servers"
    r"|isolation\.level|auto\.offset\.reset|((main\.)?consumer\.)?heartbeat\.interval\.ms|config\.providers(\..*)?"
)
_REGISTRY = re.compile(r"schema\.registry\.(url$|ssl\.)|(schema\.registry\.)?(basic|bearer)\.auth\.")
_SECURITY = re.compile(rf"{_CLIENT}(security|sasl|ssl|enable\.ssl)\.")


def is_used(name: str) -> bool:
    return bool(_OWN.fullmatch(name)) or is_for_registry(name) or is_for_cluster(name)


def is_for_registry(name: str) -> bool:
    return bool(_REGISTRY.match(name))


def is_for_cluster(name: str) -> bool:
    """Every security setting counts, since the connection either honours it or refuses it."""
    return not name.endswith("bootstrap.servers") and (bool(_SECURITY.match(name)) or Connection.honours(name))


def layer_of(name: str) -> str | None:
    """SSL or SASL, for a setting that matters only if security.protocol has that in it."""
    found = _SECURITY.match(name)
    return found[1].upper() if found and found[1] in ("ssl", "sasl") else None
