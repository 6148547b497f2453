"""A token endpoint that knows one client, by its secret, its signed assertion, or as Azure's metadata service does."""

import base64
import contextlib
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import jwt
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

CLIENT_SECRET = "client-s3cret"
JWT_GRANT = "urn:ietf:params:oauth:grant-type:jwt-bearer"
_JWT_CLIENT = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"
_SIGNER, _CLIENT = rsa.generate_private_key(65537, 2048), rsa.generate_private_key(65537, 2048)
CLIENT_KEY = _CLIENT.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()).decode()
KEYS = {"keys": [jwt.algorithms.RSAAlgorithm.to_jwk(_SIGNER.public_key(), as_dict=True) | {"kid": "only"}]}


def _token(scope):
    """The broker checks its signature, its times and its audience."""
    now = int(time.time())
    claims = {"sub": "operator", "aud": scope, "scope": scope, "iss": "tests", "iat": now - 1, "exp": now + 600}
    return jwt.encode(claims, _SIGNER, "RS256", {"kid": "only"})


TOKEN_START = _token("any").partition(".")[0]


def _is_signed_by_client(assertion):
    try:
        jwt.decode(assertion, _CLIENT.public_key(), ["RS256"], {"require": ["exp"]}, audience="provider", issuer="app")
    except jwt.PyJWTError:
        return False
    return True


class _Endpoint(BaseHTTPRequestHandler):
    def do_GET(self):
        self._answer(self.headers["Metadata"] == "true", dict(parse_qsl(urlsplit(self.path).query)).get("resource"))

    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        if form["grant_type"] == JWT_GRANT:
            known = _is_signed_by_client(form["assertion"])
        elif form.get("client_assertion_type") == _JWT_CLIENT:
            known = _is_signed_by_client(form["client_assertion"])
        else:
            known = (
                self.headers["Authorization"] == f"Basic {base64.b64encode(f'app:{CLIENT_SECRET}'.encode()).decode()}"
            )
        self._answer(known, form.get("scope"))

    def _answer(self, known, scope):
        answer = {"access_token": _token(scope or "other")} if known else {"error": "invalid_client"}
        self.send_response(200 if known else 401)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def token_endpoint():
    with ThreadingHTTPServer(("127.0.0.1", 0), _Endpoint) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/token"
        server.shutdown()
