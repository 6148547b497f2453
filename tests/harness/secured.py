"""A broker with a listener for each kind of login and an authorizer, and the token endpoint that it trusts."""

import base64
import contextlib
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from tests.harness.broker import Broker, free_ports
from tests.harness.certificates import KEY_PASSWORD, STORE_PASSWORD
from tests.harness.client import Client
from tests.harness.waiting import wait_for

PASSWORD, CLIENT_SECRET = "login-s3cret", "client-s3cret"
TOKEN_START = base64.urlsafe_b64encode(b'{"alg": "RS256", "kid": "only"}  ').decode()
SECRETS = (PASSWORD, CLIENT_SECRET, STORE_PASSWORD, KEY_PASSWORD, TOKEN_START, "PRIVATE KEY")
SECURITY = "org.apache.kafka.common.security"
PLAIN, SCRAM = f"{SECURITY}.plain.PlainLoginModule", f"{SECURITY}.scram.ScramLoginModule"
OAUTH = f"{SECURITY}.oauthbearer.OAuthBearerLoginModule"
ALLOWED_URLS = "org.apache.kafka.sasl.oauthbearer.allowed.urls"
_LISTENERS = {"TLS": "SSL", "MUTUAL": "SSL", "LOGIN": "SASL_SSL"}
_SIGNER = rsa.generate_private_key(65537, 2048)


def _encoded(data):
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


class _TokenEndpoint(BaseHTTPRequestHandler):
    """The broker checks a token's signature, its times and its audience, which follows from the scope."""

    def do_POST(self):
        form = self.rfile.read(int(self.headers["Content-Length"])).decode()
        known = self.headers["Authorization"] == "Basic " + base64.b64encode(f"app:{CLIENT_SECRET}".encode()).decode()
        scope = "kafka" if "scope=kafka" in form else "other"
        claims = {
            "sub": "operator",
            "aud": scope,
            "iss": "tests",
            "iat": int(time.time()) - 1,
            "exp": int(time.time()) + 600,
        }
        signed = f"{TOKEN_START}.{_encoded(json.dumps(claims | {'scope': scope}).encode())}"
        token = f"{signed}.{_encoded(_SIGNER.sign(signed.encode(), padding.PKCS1v15(), hashes.SHA256()))}"
        self.send_response(200 if known else 401)
        self.end_headers()
        self.wfile.write(json.dumps({"access_token": token} if known else {"error": "invalid_client"}).encode())

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def token_endpoint():
    with ThreadingHTTPServer(("127.0.0.1", 0), _TokenEndpoint) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/token"
        server.shutdown()


class SecuredBroker(Broker):
    """Everyone may do everything, but for the user `limited`, who has only what is granted."""

    def __init__(self, home, stores, token_url):
        super().__init__(home)
        self.stores, self.token_url = stores, token_url
        self.at = {name: f"127.0.0.1:{port}" for name, port in zip(_LISTENERS, free_ports(3), strict=True)}
        self.settings["listeners"] += "".join(f",{name}://{address}" for name, address in self.at.items())
        self.settings["listener.security.protocol.map"] += "".join(f",{a}:{b}" for a, b in _LISTENERS.items())
        login, keys = "listener.name.login", stores.home / "jwks.json"
        modulus = _encoded(_SIGNER.public_key().public_numbers().n.to_bytes(256))
        keys.write_text(json.dumps({"keys": [{"kty": "RSA", "kid": "only", "n": modulus, "e": "AQAB"}]}))
        self._java = [*self._java, f"-D{ALLOWED_URLS}={keys.as_uri()}"]
        self.settings |= stores.trust() | stores.identity("broker.p12")
        self.settings |= {
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS;User:operator;User:CN=operator",
            "connection.failed.authentication.delay.ms": 0,
            "listener.name.mutual.ssl.client.auth": "required",
            "listener.name.tls.ssl.enabled.protocols": "TLSv1.2",
            f"{login}.sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512,OAUTHBEARER",
            f"{login}.plain.sasl.jaas.config": f"{PLAIN} required user_operator={PASSWORD} user_limited={PASSWORD};",
            f"{login}.scram-sha-512.sasl.jaas.config": f"{SCRAM} required;",
            f"{login}.oauthbearer.sasl.jaas.config": f"{OAUTH} required;",
            f"{login}.oauthbearer.sasl.server.callback.handler.class": (
                f"{SECURITY}.oauthbearer.OAuthBearerValidatorCallbackHandler"
            ),
            "sasl.oauthbearer.jwks.endpoint.url": keys.as_uri(),
            "sasl.oauthbearer.expected.audience": "kafka",
            "sasl.oauthbearer.expected.issuer": "tests",
        }

    def __enter__(self):
        super().__enter__()
        try:
            self.client = Client(self.address)
            scram = ScramCredentialInfo(ScramMechanism.SCRAM_SHA_512, 4096)
            user = UserScramCredentialUpsertion("operator", scram, PASSWORD.encode())
            self.client.admin.alter_user_scram_credentials([user])["operator"].result()
        except BaseException:
            self.kill()
            raise
        return self

    def settings_for(self, login, user="operator", password=None):
        """As a Java client has them."""
        stores = self.stores
        tls = {"bootstrap.servers": self.at["TLS"], "security.protocol": "SSL"} | stores.trust()
        mutual = tls | {"bootstrap.servers": self.at["MUTUAL"]}
        sasl = tls | {"bootstrap.servers": self.at["LOGIN"], "security.protocol": "SASL_SSL"}
        account = f'required username="{user}" password="{password or PASSWORD}";'
        client = f'required clientId="app" clientSecret="{password or CLIENT_SECRET}" scope="kafka";'
        oauth = {"sasl.jaas.config": f"{OAUTH} {client}", "sasl.oauthbearer.token.endpoint.url": self.token_url}
        oauth["sasl.login.callback.handler.class"] = f"{SECURITY}.oauthbearer.OAuthBearerLoginCallbackHandler"
        inline = {
            "ssl.truststore.location": "",
            "ssl.truststore.certificates": stores.authority.chain_pem.replace("\n", " "),
            "ssl.keystore.certificate.chain": stores.client.chain_pem.replace("\n", " \\\n  ") + " ",
            "ssl.keystore.key": stores.client.key_pem.replace("\n", ""),
            "ssl.key.password": KEY_PASSWORD,
        }
        return {
            "tls": tls,
            "mutual-jks": mutual | stores.identity(),
            "mutual-pkcs12": mutual | stores.trust("trust.p12") | stores.identity("client.p12"),
            "mutual-pem": mutual | inline | {"ssl.enabled.protocols": "TLSv1.3"},
            "plain": sasl | {"sasl.mechanism": "PLAIN", "sasl.jaas.config": f"{PLAIN} {account}"},
            "scram": sasl | {"sasl.mechanism": "SCRAM-SHA-512", "sasl.jaas.config": f"{SCRAM} {account}"},
            "oauth": sasl | {"sasl.mechanism": "OAUTHBEARER"} | oauth,
        }[login]

    def grant(self, *rights):
        """Replaces those of `limited`. Each is as in `READ TOPIC name`, where a final * makes a prefix."""
        admin, every = self.client.admin, AclBindingFilter("ANY", None, "ANY", None, None, "ANY", "ANY")
        admin.delete_acls([every])[every].result()
        wanted = {
            AclBinding(
                kind, name.rstrip("*"), "PREFIXED" if "*" in name else "LITERAL", "User:limited", "*", right, "ALLOW"
            )
            for right, kind, name in map(str.split, rights)
        }
        for future in admin.create_acls(list(wanted)).values() if wanted else ():
            future.result()
        wait_for(lambda: set(admin.describe_acls(every).result()) == wanted, "the ACLs")
