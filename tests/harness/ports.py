"""Loopback ports for servers that bind them seconds later, while other tests are taking ports too."""

import socket


def free_ports(count):
    return [_reserved_port() for _ in range(count)]


def _reserved_port():
    """It is left in TIME_WAIT: for a minute the system hands it to nobody, but a server may still bind it."""
    with socket.create_server(("127.0.0.1", 0)) as server, socket.create_connection(server.getsockname()):
        server.accept()[0].close()  # The side that closes first is the one that waits.
        return server.getsockname()[1]
