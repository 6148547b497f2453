import contextlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from streamctl.auth.token_endpoint import Grant, TokenEndpoint
from streamctl.errors import DeniedError, UnreachableError


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        """Without a status, it closes the connection."""
        if status := next(self.server.statuses, None):
            self.send_response(status)
            self.end_headers()
            self.wfile.write(b'{"access_token": "t"}')

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def answering(*statuses, timeout=30):
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.statuses = iter(statuses)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield TokenEndpoint(f"http://127.0.0.1:{server.server_port}", lambda: Grant({}, None), {}, timeout, "url")
        finally:
            server.shutdown()


def test_a_lost_connection_and_a_busy_endpoint_are_tried_again():
    with answering(None, 503, 429, 200) as fetch:
        assert fetch().value == "t"


def test_a_refusal_is_final():
    with answering(401, 200) as fetch, pytest.raises(DeniedError, match="HTTP 401"):
        fetch()


def test_it_gives_up_at_the_timeout():
    with answering(timeout=0.2) as fetch, pytest.raises(UnreachableError, match="Cannot reach the token endpoint"):
        fetch()
