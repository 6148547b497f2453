"""Which of Kafka's settings streamctl reads."""

import re

from streamctl.errors import UsageError
from streamctl.settings.client_names import honoured

_OWN = re.compile(
    r"application\.id|state\.dir|processing\.guarantee|enable\.transactional\.statestores|bootstrap\.servers"
    r"|isolation\.level|auto\.offset\.reset|((main\.)?consumer\.)?heartbeat\.interval\.ms|config\.providers(\..*)?"
)
_REGISTRY = re.compile(r"schema\.registry\.(url$|ssl\.)|(schema\.registry\.)?(basic|bearer)\.auth\.")


def is_used(name: str) -> bool:
    return bool(_OWN.fullmatch(name)) or is_for_registry(name) or is_for_cluster(name)


def is_for_registry(name: str) -> bool:
    return bool(_REGISTRY.match(name))


def is_for_cluster(name: str) -> bool:
    """A security setting that the connection would refuse counts too."""
    try:
        return bool(honoured({name: "any"}))
    except UsageError:
        return True


def layer_of(name: str) -> str | None:
    """SSL or SASL, for a setting that matters only if security.protocol has that in it."""
    found = re.search(r"(?:^|\.)(ssl|sasl)\.", name)
    return found[1].upper() if found else None
