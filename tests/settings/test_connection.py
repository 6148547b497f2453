import base64
import pickle
import sys
from dataclasses import replace

import pytest

from streamctl.errors import DeniedError, UsageError
from streamctl.settings.connection import Connection
from streamctl.settings.masking import is_secret

PLAIN = {"security.protocol": "sasl_plaintext", "sasl.mechanism": "PLAIN"}
OAUTH = {"security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": "OAUTHBEARER"}
MSK = {
    "security.protocol": "SASL_SSL",
    "sasl.mechanism": "AWS_MSK_IAM",
    "sasl.jaas.config": "software.amazon.msk.auth.iam.IAMLoginModule required;",
    "sasl.client.callback.handler.class": "software.amazon.msk.auth.iam.IAMClientCallbackHandler",
}


def jaas(user):
    return f'org.apache.kafka.common.security.plain.PlainLoginModule required username={user} password="hunter2";'


@pytest.mark.parametrize(
    ("prefixes", "admin", "consumer"),
    [
        (["producer.", "main.consumer.", "global.consumer."], "bare", "bare"),
        (["admin."], "admin.", "bare"),
        (["consumer."], "bare", "consumer."),
        (["restore.consumer.", "consumer.", "admin."], "admin.", "restore.consumer."),
    ],
)
def test_prefixes_have_streams_precedence_in_a_worker_too(prefixes, admin, consumer):
    settings = {f"{prefix}sasl.jaas.config": jaas(prefix) for prefix in prefixes} | {"sasl.jaas.config": jaas("bare")}

    connection = pickle.loads(pickle.dumps(replace(Connection("a:1", PLAIN | settings), max_rate=1)))

    assert (connection.admin.login.username, connection.consumer.login.username) == (admin, consumer)
    assert "hunter2" not in repr((connection, connection.admin, connection.admin.login))


def test_irrelevant_settings_are_ignored():
    settings = {"application.id": "x", "consumer.max.poll.records": "1", "sasl.kerberos.service.name": "kafka"}

    assert Connection("a", settings).for_librdkafka() == {"bootstrap.servers": "a:9092", "client.id": "streamctl"}
    assert not any(map(Connection.honours, settings))
    assert Connection.honours("restore.consumer.ssl.keystore.location")


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"ssl.engine.factory.class": "hunter2"}, "ssl.engine.factory.class"),
        ({"consumer.ssl.cipher.suites": "hunter2"}, "consumer.ssl.cipher.suites"),
        ({"security.protcol": "SSL"}, "security.protcol"),
        ({"restore.consumer.security.protocol": "SSL"}, "restore.consumer.security.protocol"),
        ({"security.protocol": "SASL_SSL"}, "Kerberos"),
        (PLAIN | {"sasl.mechanism": "GSSAPI"}, "Kerberos"),
        (PLAIN | {"sasl.password": "hunter2"}, "sasl.username"),
        (PLAIN | {"sasl.jaas.config": jaas("u tokenauth=true")}, "tokenauth"),
        (PLAIN | {"sasl.login.callback.handler.class": "com.example.Vault"}, "sasl.login.callback.handler.class"),
        (OAUTH | {"sasl.jaas.config": jaas("u")}, "OAuthBearerLoginModule"),
        (OAUTH, "sasl.oauthbearer.token.endpoint.url"),
        (MSK | {"sasl.jaas.config": "IAMLoginModule required awsRoleSecretAccessKey=hunter2;"}, "awsRoleSecret"),
    ],
)
def test_a_security_setting_is_never_dropped_in_silence(settings, named):
    with pytest.raises(UsageError, match=named) as raised:
        Connection("a:1", settings)

    assert "hunter2" not in raised.value.message + raised.value.hint


@pytest.mark.parametrize("servers", ["", "a:port", "a:70000", "a:1/path"])
def test_a_malformed_address_is_refused(servers):
    with pytest.raises(UsageError):
        Connection(servers)


def test_a_token_comes_from_a_file_with_its_extensions_unless_it_has_expired(tmp_path):
    settings = OAUTH | {"sasl.oauthbearer.token.endpoint.url": (tmp_path / "token").as_uri()}
    settings |= {"sasl.jaas.config": "OAuthBearerLoginModule required extension_pool=a;"}
    settings |= {"sasl.oauthbearer.extensions": "cluster=b"}

    def given(expiry):
        claims = base64.urlsafe_b64encode(b'{"exp": %d}' % expiry).decode().rstrip("=")
        (tmp_path / "token").write_text(f"e30.{claims}.\n")
        return Connection("a:1", settings).for_librdkafka()["oauth_cb"]("")

    assert given(1 << 40)[1:] == (1 << 40, "streamctl", {"pool": "a", "cluster": "b"})
    with pytest.raises(DeniedError, match="expired"):
        given(1)


def test_msk_gets_a_token_signed_for_the_region(monkeypatch, tmp_path):
    made_up = {"ACCESS_KEY_ID": "MADEUP", "SECRET_ACCESS_KEY": "made-up", "REGION": "eu-west-1"}
    made_up |= {
        "EC2_METADATA_DISABLED": "true",
        "CONFIG_FILE": tmp_path / "no",
        "SHARED_CREDENTIALS_FILE": tmp_path / "no",
    }
    for name, value in made_up.items():
        monkeypatch.setenv(f"AWS_{name}", str(value))

    settings = Connection("127.0.0.1:1", MSK).for_librdkafka()

    url = base64.urlsafe_b64decode(settings["oauth_cb"]("")[0] + "==").decode()
    assert settings["sasl.mechanism"] == "OAUTHBEARER"
    assert "X-Amz-Credential=MADEUP" in url
    assert "eu-west-1" in url


def test_msk_without_its_extra_names_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "aws_msk_iam_sasl_signer", None)

    with pytest.raises(UsageError) as raised:
        Connection("127.0.0.1:1", MSK).for_librdkafka()

    assert "pip install '.[msk]'" in raised.value.hint


def test_secrets_are_told_by_name():
    secret = ["admin.sasl.jaas.config", "ssl.keystore.key", "ssl.key.pem", "basic.auth.user.info", "bearer.auth.token"]
    public = ["ssl.key.location", "basic.auth.credentials.source", "sasl.oauthbearer.token.endpoint.url", "client.id"]

    assert all(map(is_secret, [*secret, "spring.kafka.ssl.key-store-password"]))
    assert not any(map(is_secret, public))
