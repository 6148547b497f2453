"""Spring Boot's SSL bundles and JAAS options, by Kafka's names."""

from dataclasses import replace

from streamctl.settings.sources.entries import Entry
from streamctl.settings.sources.scope import Scope, Settings, as_path

_STORES = {
    f"{store}.{part}": f"ssl.{store}.{part}"
    for store in ("keystore", "truststore")
    for part in ("location", "password", "type")
}
_SSL = _STORES | {
    "key-password": "ssl.key.password",
    "key-store-key": "ssl.keystore.key",
    "key-store-certificate-chain": "ssl.keystore.certificate.chain",
    "trust-store-certificates": "ssl.truststore.certificates",
    "protocol": "ssl.protocol",
}
_OPTIONS = {"options.enabled-protocols": "ssl.enabled.protocols", "options.ciphers": "ssl.cipher.suites"}
# Kafka's name for the text itself, and librdkafka's for a file of it.
_PEM = {
    "truststore.certificate": ("ssl.truststore.certificates", "ssl.ca.location"),
    "keystore.certificate": ("ssl.keystore.certificate.chain", "ssl.certificate.location"),
    "keystore.private-key": ("ssl.keystore.key", "ssl.key.location"),
}


def ssl_settings(scope: Scope, prefix: str) -> Settings:
    bundle = scope.get(f"{prefix}.ssl.bundle")
    if not bundle or not (bundle.value or bundle.problem):
        return scope.renamed(f"{prefix}.ssl", _SSL)
    if found := _bundle(scope, bundle.value):
        return {name: replace(entry, parts=(*entry.parts, bundle)) for name, entry in found.items()}
    return {"ssl.truststore.location": bundle.failing("no spring.ssl.bundle.jks or .pem of that name is defined")}


def _bundle(scope: Scope, name: str) -> Settings:
    jks, pem = f"spring.ssl.bundle.jks.{name}", f"spring.ssl.bundle.pem.{name}"
    settings = scope.renamed(jks, _STORES | {"key.password": "ssl.key.password"})
    settings |= scope.renamed(pem, {"keystore.private-key-password": "ssl.key.password"})
    for own, (as_text, as_file) in _PEM.items():
        if entry := scope.get(f"{pem}.{own}"):
            settings[as_text if "-----BEGIN" in entry.value else as_file] = entry
    return settings and settings | scope.renamed(jks, _OPTIONS) | scope.renamed(pem, _OPTIONS)


def with_paths(settings: Settings) -> Settings:
    return {
        name: as_path(entry) if "ssl." in name and name.endswith(".location") else entry
        for name, entry in settings.items()
    }


def jaas_settings(scope: Scope, prefix: str, switch: Entry | None) -> Settings:
    """`switch` is the entry that turns them on."""
    if switch is None or switch.value.lower() in ("false", "no", "off", "0"):
        return {}
    module, flag = scope.get(f"{prefix}.login-module"), scope.get(f"{prefix}.control-flag")
    options = scope.under(f"{prefix}.options")
    words = [
        module.value if module else "com.sun.security.auth.module.Krb5LoginModule",
        flag.value.lower() if flag else "required",
        *(f'{name}="{_escaped(option.value)}"' for name, option in options.items()),
    ]
    parts = tuple(filter(None, (switch, module, flag, *options.values())))
    through = tuple(each for part in parts for each in part.through)
    refers_to = tuple(each for part in parts for each in part.refers_to)
    whole = Entry(prefix, " ".join(words) + ";", switch.source, through, parts=parts, refers_to=refers_to)
    return {"sasl.jaas.config": next((part for part in parts if part.problem), whole)}


def _escaped(value: str) -> str:
    return value.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
