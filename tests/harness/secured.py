"""A broker with a listener for each kind of login and an authorizer."""

import json

from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)

from tests.harness.broker import Broker
from tests.harness.certificates import KEY_PASSWORD, STORE_PASSWORD
from tests.harness.client import Client
from tests.harness.identity_provider import CLIENT_KEY, CLIENT_SECRET, JWT_GRANT, KEYS, TOKEN_START
from tests.harness.ports import free_ports
from tests.harness.waiting import wait_for

PASSWORD = "login-s3cret"
SECRETS = (PASSWORD, CLIENT_SECRET, STORE_PASSWORD, KEY_PASSWORD, TOKEN_START, "PRIVATE KEY")
SECURITY = "org.apache.kafka.common.security"
PLAIN, SCRAM = f"{SECURITY}.plain.PlainLoginModule", f"{SECURITY}.scram.ScramLoginModule"
OAUTH = f"{SECURITY}.oauthbearer.OAuthBearerLoginModule"
ALLOWED_URLS = "org.apache.kafka.sasl.oauthbearer.allowed.urls"
CLUSTER, EVERY_TOPIC = "DESCRIBE BROKER kafka-cluster", "DESCRIBE TOPIC *"
_LISTENERS = {"TLS": "SSL", "MUTUAL": "SSL", "LOGIN": "SASL_SSL"}


_JWT_RETRIEVER = f"{SECURITY}.oauthbearer.JwtBearerJwtRetriever"


def _oauthbearer(settings):
    return {f"sasl.oauthbearer.{name}": value for name, value in settings.items()}


def _binding(right, kind, name, permission="ALLOW"):
    pattern = "PREFIXED" if name.endswith("*") and name != "*" else "LITERAL"
    return AclBinding(kind, name.rstrip("*") or "*", pattern, "User:limited", "*", right, permission)


class SecuredBroker(Broker):
    """Everyone may do everything, but for the user `limited`, who has only what is granted."""

    def __init__(self, home, stores, token_url):
        super().__init__(home)
        self.stores, self.token_url = stores, token_url
        self.at = {name: f"127.0.0.1:{port}" for name, port in zip(_LISTENERS, free_ports(3), strict=True)}
        self.settings["listeners"] += "".join(f",{name}://{address}" for name, address in self.at.items())
        self.settings["listener.security.protocol.map"] += "".join(f",{a}:{b}" for a, b in _LISTENERS.items())
        login, keys = "listener.name.login", stores.home / "jwks.json"
        keys.write_text(json.dumps(KEYS))
        (stores.home / "assertion.pem").write_text(CLIENT_KEY)
        self._java = [*self._java, f"-D{ALLOWED_URLS}={keys.as_uri()}"]
        self.settings |= stores.trust() | stores.identity("broker.p12")
        self.settings |= {
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS;User:operator;User:CN=operator",
            "connection.failed.authentication.delay.ms": 0,
            "listener.name.mutual.ssl.client.auth": "required",
            "listener.name.tls.ssl.enabled.protocols": "TLSv1.2",
            f"{login}.sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
            f"{login}.plain.sasl.jaas.config": f"{PLAIN} required user_operator={PASSWORD} user_limited={PASSWORD};",
            f"{login}.scram-sha-256.sasl.jaas.config": f"{SCRAM} required;",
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
            for mechanism in (ScramMechanism.SCRAM_SHA_256, ScramMechanism.SCRAM_SHA_512):
                user = UserScramCredentialUpsertion("operator", ScramCredentialInfo(mechanism, 4096), PASSWORD.encode())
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
        oauth["sasl.mechanism"] = "OAUTHBEARER"
        asserted = oauth | {"sasl.jaas.config": f"{OAUTH} required;"} | _oauthbearer(self._assertion())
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
            "scram-256": sasl | {"sasl.mechanism": "SCRAM-SHA-256", "sasl.jaas.config": f"{SCRAM} {account}"},
            "oauth": sasl | oauth,
            "client-assertion": sasl | asserted,
            "jwt-bearer": sasl | asserted | {"sasl.oauthbearer.jwt.retriever.class": _JWT_RETRIEVER},
        }[login]

    def librdkafka_settings_for(self, login):
        """Those that kafka-python has no way to honour."""
        settings = {
            "bootstrap.servers": self.at["LOGIN"],
            "security.protocol": "SASL_SSL",
            "ssl.ca.pem": self.stores.authority.chain_pem,
            "sasl.mechanisms": "OAUTHBEARER",
        }
        ways = {
            "oidc": {"client.id": "app", "client.secret": CLIENT_SECRET, "scope": "kafka"},
            "jwt-bearer": {"grant.type": JWT_GRANT, **self._assertion()},
            "azure": {"metadata.authentication.type": "azure_imds", "config": "query=api-version=1&resource=kafka"},
        }
        return settings | _oauthbearer({"method": "oidc", "token.endpoint.url": self.token_url, **ways[login]})

    def _assertion(self):
        claims = {"assertion.claim.iss": "app", "assertion.claim.sub": "app", "assertion.claim.aud": "provider"}
        return {"assertion.private.key.file": str(self.stores.home / "assertion.pem"), "scope": "kafka", **claims}

    def grant(self, *rights):
        """Replaces those of `limited`. Each is as in `READ TOPIC name`, where a final * makes a prefix.

        A lone * is every name, and a fourth word `DENY` forbids.
        """
        admin, every = self.client.admin, AclBindingFilter("ANY", None, "ANY", None, None, "ANY", "ANY")
        admin.delete_acls([every])[every].result()
        wanted = {_binding(*right.split()) for right in rights}
        for future in admin.create_acls(list(wanted)).values() if wanted else ():
            future.result()
        wait_for(lambda: set(admin.describe_acls(every).result()) == wanted, "the ACLs")
