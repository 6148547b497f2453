"""Finds out why brokers that are there drop a client, over a connection of our own."""

from contextlib import closing

from streamctl.cluster import refusals
from streamctl.cluster.channel import Address, Channel
from streamctl.errors import DeniedError
from streamctl.settings.client import Client

_PATIENCE = 3.0
_MOST_SERVERS = 3


def diagnose(client: Client) -> None:
    """Raises DeniedError if a bootstrap server refuses the settings, and none takes them."""
    servers = [each.rpartition(":") for each in client.servers.split(",")[:_MOST_SERVERS]]
    timeout, refusal = min(client.timeout / 2 / len(servers), _PATIENCE), None
    for host, _, port in servers:
        try:
            _try((host.strip("[]"), int(port)), client, timeout)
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
        channel = Channel(address, client, timeout)
    except OSError as error:
        if not client.ssl_context or isinstance(error, TimeoutError):
            raise
        _greet(address, Client(client.servers, {"client.id": client.id}, timeout), timeout)  # It sends no credentials.
        raise refusals.of_protocol(name, "does not use TLS", "PLAINTEXT or SASL_PLAINTEXT") from error
    with closing(channel):
        channel.greet()
        try:
            channel.ask_about_no_topic()
        except OSError as error:
            if client.login or isinstance(error, TimeoutError):
                raise
            _greet(address, client, timeout)  # A broker that has just stopped hangs up too.
            wanted = "SASL_SSL" if client.ssl_context else "SASL_PLAINTEXT"
            raise refusals.of_protocol(name, "expects a SASL login", wanted) from error


def _greet(address: Address, client: Client, timeout: float) -> None:
    with closing(Channel(address, client, timeout)) as channel:
        channel.greet()
