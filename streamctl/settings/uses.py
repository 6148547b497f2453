"""Which of Kafka's settings streamctl reads."""

import re
from typing import Final

from streamctl.errors import UsageError
from streamctl.model.client_names import honoured, is_honoured

SPRING_CLEANUP: Final = ("spring.kafka.streams.cleanup.on-startup", "spring.kafka.streams.cleanup.on-shutdown")
"""Kafka has no name for these, so they keep Spring's."""
SHAPING_STATE: Final = (
    "state.cleanup.dir.max.age.ms",
    "topology.optimization",
    "dsl.store.format",
    "default.dsl.store",
    "dsl.store.suppliers.class",
    "upgrade.from",
    "rocksdb.config.setter",
    *SPRING_CLEANUP,
)
"""They decide which state the next start looks for, or whether it keeps any."""
TOPIC_PREFIX: Final = "__internal.override.topic.prefix__"
DECISIVE: Final = (
    "application.id",
    "bootstrap.servers",
    "security.protocol",
    "state.dir",
    "processing.guarantee",
    "enable.transactional.statestores",
    TOPIC_PREFIX,
    *SHAPING_STATE,
)
"""A command that missed one of these would act on another application, or misjudge its state."""
NEXT_START: Final = (
    *SHAPING_STATE,
    "state.cleanup.delay.ms",
    "group.protocol",
    "ensure.explicit.internal.resource.naming",
    "commit.interval.ms",
    "producer.transaction.timeout.ms",
    "transaction.timeout.ms",
    "num.standby.replicas",
    "acceptable.recovery.lag",
    "task.assignor.class",
    "replication.factor",
    "processor.wrapper.class",
)
"""Every setting that affects the next start."""

_OWN = re.compile(
    r"((main\.)?consumer\.)?(isolation\.level|auto\.offset\.reset|heartbeat\.interval\.ms)|config\.providers(\..*)?"
)
_LISTED = frozenset((*DECISIVE, *NEXT_START))
_REGISTRY = re.compile(
    r"schema\.registry\.(url$|ssl\.)|(schema\.registry\.)?((basic|bearer)\.auth\.|context\.name\.strategy$)"
)
_UNDERSTOOD = re.compile(
    r"schema\.registry\.url|context\.name\.strategy|config\.providers(\.[^.]+\.(class|param\.(allowed\.paths|allowlist\.pattern)))?"
    r"|(schema\.registry\.)?((basic|bearer)\.auth\.credentials\.source|ssl\.(key|trust)store\.type"
    r"|bearer\.auth\.(logical\.cluster|identity\.pool\.id|issuer\.endpoint\.url|client\.id|scope))"
)


def is_used(name: str) -> bool:
    return bool(_OWN.fullmatch(name)) or name in _LISTED or is_for_registry(name) or is_for_cluster(name)


def is_unfamiliar(name: str) -> bool:
    """Used because of its prefix alone. It may be a misspelt password setting, or a provider's own login."""
    is_own = name in _LISTED or (_OWN.fullmatch(name) and not name.startswith("config.providers"))
    is_known = is_own or _UNDERSTOOD.fullmatch(name) or is_honoured(name.removeprefix("schema.registry."))
    return is_used(name) and not is_known


def is_for_registry(name: str) -> bool:
    return bool(_REGISTRY.match(name))


def is_for_cluster(name: str) -> bool:
    """A security setting that the connection would refuse counts too."""
    try:
        return bool(honoured({name: "any"}))
    except UsageError:
        return True


def security_layer_of(name: str) -> str | None:
    """SSL or SASL, for a setting that matters only if security.protocol has that in it."""
    found = re.search(r"(?:^|\.)(ssl|sasl)\.", name)
    return found[1].upper() if found else None
