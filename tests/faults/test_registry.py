"""A schema registry whose answers are lost, late or errors for a while."""

import socket
import threading

import pytest

from streamctl.errors import UnreachableError
from streamctl.registry.client import Registry
from streamctl.settings.registry import RegistryAddress


def answer(status, body=b"", length=None):
    return b"HTTP/1.1 %d Status\r\nContent-Length: %d\r\n\r\n%s" % (status, length or len(body), body)


GOOD, SILENCE = answer(200, b'["a-value"]'), None


@pytest.fixture
def answering():
    """A registry that gives these answers in turn, the last for ever, and the list of the requests that it got."""
    listener, asked, silent = socket.create_server(("127.0.0.1", 0)), [], []

    def serve(answers):
        while True:
            try:
                connection, _ = listener.accept()
            except OSError:
                return
            asked.append(connection.recv(1 << 16))
            if (reply := answers[min(len(asked), len(answers)) - 1]) is SILENCE:
                silent.append(connection)
                continue
            with connection:
                connection.sendall(reply)

    def start(*answers, timeout=8):
        threading.Thread(target=serve, args=[answers], daemon=True).start()
        return Registry(RegistryAddress(f"http://127.0.0.1:{listener.getsockname()[1]}", timeout=timeout)), asked

    yield start
    listener.shutdown(socket.SHUT_RDWR)
    for each in (listener, *silent):
        each.close()


@pytest.mark.parametrize(
    "first",
    [b"", SILENCE, answer(200, b'["a-', length=11), answer(500), answer(503), answer(429)],
    ids=["hung up", "silent", "cut short", "500", "503", "429"],
)
def test_a_failure_that_passes_is_tried_again(answering, first):
    registry, _ = answering(first, GOOD)

    assert registry.subjects() == {"a-value"}


def test_a_deletion_whose_answer_was_lost_is_done(answering):
    registry, asked = answering(b"", answer(404))

    registry.delete("a-value")

    assert [request.split()[:2] for request in asked] == [[b"DELETE", b"/subjects/a-value"]] * 2


def test_a_failure_that_stays_ends_at_the_timeout(answering):
    registry, _ = answering(answer(503), timeout=0.3)

    with pytest.raises(UnreachableError, match="The schema registry at"):
        registry.subjects()


def test_a_refusal_is_not_tried_again(answering):
    registry, asked = answering(answer(422), GOOD)

    with pytest.raises(UnreachableError):
        registry.subjects()

    assert len(asked) == 1
