"""A proxy on loopback in front of real brokers, which can lose, hold or change any request."""

import contextlib
import socket
import struct
import threading
import time
from collections import Counter
from typing import NamedTuple

from kafka.protocol.api_header import RequestHeader
from kafka.protocol.api_key import ApiKey

HOST = "127.0.0.1"


class Request(NamedTuple):
    api: str
    """As Kafka names it: Fetch, ListOffsets."""
    number: int
    """Among the requests of its API, from 1."""
    broker: str
    frame: bytes

    def decoded(self, response):
        """A response to it, as one of kafka-python's messages."""
        key, version = struct.unpack_from(">hh", self.frame)
        kind = RequestHeader(request_api_key=key, request_api_version=version).get_response_class()
        return kind.decode(response, header=True)


def lose_request(request, forward):
    """The connection breaks before the broker has the request."""


def lose_response(request, forward):
    """The connection breaks after the broker has acted."""
    forward()


def never_answer(request, forward):
    """The connection stays open."""
    return b""


def edited(edit):
    """A fault that lets `edit` change the broker's response, which it is given as one of kafka-python's messages."""

    def fault(request, forward):
        response = request.decoded(forward())
        edit(response)
        return response.encode(header=True)

    return fault


def after(action):
    """A fault that holds the request until `action` has run."""

    def fault(request, forward):
        action()
        return forward()

    return fault


class Proxy:
    """Clients that are given `address` reach the brokers only through it, since it rewrites what they advertise."""

    def __init__(self, brokers, round_trip=0):
        """Each request takes `round_trip` seconds longer, as over a long link."""
        self._round_trip = round_trip
        self._listeners = {broker: socket.create_server((HOST, 0)) for broker in brokers.split(",")}
        ports = {broker: listener.getsockname()[1] for broker, listener in self._listeners.items()}
        self.address = ",".join(f"{HOST}:{port}" for port in ports.values())
        self._rewrites = {_advertised(_port(broker)): _advertised(port) for broker, port in ports.items()}
        self._lock, self._connections = threading.Lock(), set()
        self.reset()

    def __enter__(self):
        for broker, listener in self._listeners.items():
            threading.Thread(target=self._accept, args=(listener, broker), daemon=True).start()
        return self

    def __exit__(self, *_):
        for each in (*self._listeners.values(), *self._connections.copy()):
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()

    def reset(self):
        """Forgets the faults, and counts from the start."""
        with self._lock:
            self.counts, self.struck, self._faults = Counter(), [], {}
            self.bytes_from_brokers = 0

    def inject(self, fault, api, number=None):
        """At that request of the API, or at all of them. Those that were hit are listed in `struck`.

        A fault is called with the request, and a function that gets the broker's response. It returns the response to
        send on, or None to hang up.
        """
        self._faults[api, number] = fault

    def _accept(self, listener, broker):
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=(listener.accept()[0], broker), daemon=True).start()

    def _serve(self, client, broker):
        """One request at a time, as a broker takes them."""
        self._connections.add(client)
        with contextlib.suppress(OSError), client, socket.create_connection((HOST, _port(broker))) as upstream:
            while response := self._answer(_receive(client), broker, upstream):
                _send(client, response)
            while response is not None and client.recv(1 << 16):
                pass
        self._connections.discard(client)

    def _answer(self, frame, broker, upstream):
        api = ApiKey(int.from_bytes(frame[:2])).name
        with self._lock:
            self.counts[api] += 1
            request = Request(api, self.counts[api], broker, frame)
            if fault := self._faults.get((api, request.number)) or self._faults.get((api, None)):
                self.struck.append(request)

        def forward():
            time.sleep(self._round_trip)
            _send(upstream, frame)
            response = _receive(upstream)
            with self._lock:
                self.bytes_from_brokers += len(response)
            if api in ("Metadata", "FindCoordinator", "DescribeCluster"):
                for theirs, ours in self._rewrites.items():
                    response = response.replace(theirs, ours)
            return response

        return fault(request, forward) if fault else forward()


@contextlib.contextmanager
def silent_address():
    """It accepts connections, and never answers."""
    with socket.create_server((HOST, 0), backlog=1024) as listener:
        yield f"{HOST}:{listener.getsockname()[1]}"


def _port(address):
    return int(address.rpartition(":")[2])


def _advertised(port):
    """In every version of the messages, a host is followed at once by its port."""
    return HOST.encode() + port.to_bytes(4)


def _send(connection, frame):
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    connection.sendall(len(frame).to_bytes(4))
    connection.sendall(frame)


def _receive(connection):
    return _read(connection, int.from_bytes(_read(connection, 4)))


def _read(connection, size):
    data = b""
    while len(data) < size:
        if not (more := connection.recv(size - len(data), socket.MSG_WAITALL)):
            raise ConnectionError
        data += more
    return data
