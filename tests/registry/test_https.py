"""A registry and a token endpoint behind TLS, in one server that wants a client certificate."""

import base64
import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from streamctl.errors import DeniedError, UnreachableError, UsageError
from streamctl.registry.client import Registry
from streamctl.settings.connection import Connection
from streamctl.settings.registry import RegistryAddress
from tests.harness.certificates import KEY_PASSWORD, Party

AUTHORITY = Party("authority", signs=True)
OWN = Party("own", AUTHORITY)
SECRET = "it's,s3cret"
LOGIN = f"Basic {base64.b64encode(f'app:{SECRET}'.encode()).decode()}"
OAUTH_MODULE = "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.headers["Authorization"])
        if self.path.startswith("/moved"):
            self.answer(302, [], Location=f"http://127.0.0.1:{self.server.server_port}/subjects")
        else:
            self.answer(200, ["orders-value"])

    def do_POST(self):
        self.server.asked.append(self.rfile.read(int(self.headers["Content-Length"])).decode())
        is_known = self.headers["Authorization"] == LOGIN
        self.answer(*((200, {"access_token": "t0ken"}) if is_known else (401, {"error": "invalid_client"})))

    def answer(self, status, document, **headers):
        body = json.dumps(document).encode()
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path):
    (tmp_path / "own.pem").write_text(OWN.key_pem + OWN.chain_pem)
    (tmp_path / "ca.pem").write_text(AUTHORITY.chain_pem, encoding="utf-16")  # As PowerShell saves it.
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cadata=AUTHORITY.chain_pem)
    context.load_cert_chain(tmp_path / "own.pem", password=KEY_PASSWORD)
    context.verify_mode = ssl.CERT_REQUIRED
    with HTTPServer(("127.0.0.1", 0), Handler) as running:
        running.socket = context.wrap_socket(running.socket, server_side=True)
        running.asked, running.url = [], f"https://127.0.0.1:{running.server_port}"
        running.tls = {"ssl.truststore.location": str(tmp_path / "ca.pem"), "ssl.key.password": KEY_PASSWORD}
        running.tls["ssl.keystore.location"] = str(tmp_path / "own.pem")
        threading.Thread(target=running.serve_forever, args=(0.01,)).start()
        yield running
        running.shutdown()


def registry(server, settings, url=None):
    tls = {f"schema.registry.{name}": value for name, value in server.tls.items()}
    return Registry(RegistryAddress.from_properties(url or server.url, tls | settings, 10))


def oauth(server, secret=SECRET):
    own = {"credentials.source": "OAUTHBEARER", "issuer.endpoint.url": server.url, "scope": "read"}
    return {
        f"bearer.auth.{name}": value for name, value in (own | {"client.id": "app", "client.secret": secret}).items()
    }


@pytest.mark.parametrize(
    ("settings", "address", "cause"),
    [
        ({"schema.registry.ssl.truststore.location": ""}, "127.0.0.1:{}", "certificate verify failed"),
        ({}, "localhost:{}", "Hostname mismatch"),
        ({}, "127.0.0.1:{}/moved", "failed: Found"),
    ],
    ids=["untrusted", "another name", "redirected to http"],
)
def test_tls_is_not_given_up(server, settings, address, cause):
    with pytest.raises(UnreachableError, match=cause):
        registry(server, settings, f"https://{address.format(server.server_port)}").subjects()


def test_a_password_with_signs_arrives_whole_from_the_url_and_from_jaas(server):
    jaas = f'a.PlainLoginModule required username=app password="{SECRET}";'

    registry(server, {"basic.auth.credentials.source": "SASL_INHERIT", "sasl.jaas.config": jaas}).subjects()
    registry(server, {}, server.url.replace("//", f"//app:{SECRET}@") + ", https://second").subjects()

    assert server.asked == [LOGIN, LOGIN]


@pytest.mark.parametrize("password", ["12/hunter2", "/hunter2", "12?hunter2", "12#hunter2"])
def test_the_start_of_a_password_does_not_pass_for_a_port(password):
    with pytest.raises(UsageError, match="malformed"):
        RegistryAddress(f"https://app:{password}@registry")


@pytest.mark.parametrize("inherits", [False, True])
def test_the_registry_fetches_one_token_for_its_requests(server, inherits):
    inherited = {
        "bearer.auth.credentials.source": "SASL_OAUTHBEARER_INHERIT",
        "sasl.oauthbearer.token.endpoint.url": server.url,
        "sasl.jaas.config": f'{OAUTH_MODULE} clientId=app clientSecret="{SECRET}" scope=read;',
    }
    client = registry(server, inherited if inherits else oauth(server))

    assert client.subjects() == client.subjects() == {"orders-value"}
    assert server.asked == ["grant_type=client_credentials&scope=read", "Bearer t0ken", "Bearer t0ken"]


def test_a_wrong_client_secret_is_denied(server):
    with pytest.raises(DeniedError, match="invalid_client") as raised:
        registry(server, oauth(server, "hunter2")).subjects()

    assert "bearer.auth.issuer.endpoint.url" in raised.value.hint


@pytest.mark.parametrize("is_strimzi", [False, True])
def test_the_clusters_token_endpoint_has_its_stores_in_jaas(server, is_strimzi):
    settings = {"security.protocol": "SASL_SSL", "sasl.mechanism": "OAUTHBEARER", **server.tls}
    if is_strimzi:
        settings["sasl.login.callback.handler.class"] = (
            "io.strimzi.kafka.oauth.client.JaasClientOauthLoginCallbackHandler"
        )
        login = {"oauth.token.endpoint.uri": server.url, "oauth.client.id": "app", "oauth.client.secret": SECRET}
    else:
        settings["sasl.oauthbearer.token.endpoint.url"] = server.url
        login = {"clientId": "app", "clientSecret": SECRET}

    def token(options):
        jaas = " ".join([OAUTH_MODULE, *(f'{name}="{value}"' for name, value in options.items()), ";"])
        return Connection("127.0.0.1:1", settings | {"sasl.jaas.config": jaas}).admin.login.tokens.current().value

    assert token(login | {"oauth." * is_strimzi + name: value for name, value in server.tls.items()}) == "t0ken"
    with pytest.raises(UnreachableError, match="certificate verify failed"):
        token(login)
