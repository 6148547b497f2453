"""Finds out why brokers that are there drop a client, over a connection of our own."""

from contextlib import closing

from streamctl.cluster import refusals
from streamctl.cluster.connection import Address, BrokerConnection
from streamctl.errors import DeniedError
from streamctl.settings.client import Client

_PATIENCE = 3.0
_MOST_SERVERS = 3
_SASL_HANDSHAKE = (17, 1)
_UNSUPPORTED_MECHANISM = (33).to_bytes(2)
"""The error code of a listener with SASL. One without answers ILLEGAL_SASL_STATE."""


def bootstrap_addresses(client: Client) -> list[Address]:
    servers = (each.rpartition(":") for each in client.servers.split(","))
    return list(dict.fromkeys((host.strip("[]"), int(port)) for host, _, port in servers))


def diagnose(client: Client) -> None:
    """Raises DeniedError if a bootstrap server refuses the settings, and none takes them."""
    servers = bootstrap_addresses(client)[:_MOST_SERVERS]
    timeout, refusal = min(client.timeout / 2 / len(servers), _PATIENCE), None
    for address in servers:
        try:
            _try(address, client, timeout)
        except DeniedError as error:
            refusal = refusal or error
        except OSError:
            continue
        else:
            return
    if refusal:
        raise refusal


def _try(address: Address, client: Client, timeout: float) -> None:
    name = f"{address[0]}:{address[1]}"
    try:
        broker = BrokerConnection(address, client, timeout)
    except OSError as error:
        if not client.ssl_context or isinstance(error, TimeoutError):
            raise
        _greet(address, Client(client.servers, {"client.id": client.id}, timeout), timeout)  # It sends no credentials.
        raise refusals.of_protocol(name, "does not use TLS", "PLAINTEXT or SASL_PLAINTEXT") from error
    with closing(broker):
        broker.greet()
        if not client.login and _wants_login(broker):
            raise refusals.of_protocol(
                name, "expects a SASL login", "SASL_SSL" if client.ssl_context else "SASL_PLAINTEXT"
            )


def _wants_login(broker: BrokerConnection) -> bool:
    """It offers a mechanism with no name. That the listener hangs up on other requests could be just a fault."""
    return broker.exchange(_SASL_HANDSHAKE, bytes(2)).startswith(_UNSUPPORTED_MECHANISM)


def _greet(address: Address, client: Client, timeout: float) -> None:
    with closing(BrokerConnection(address, client, timeout)) as broker:
        broker.greet()
