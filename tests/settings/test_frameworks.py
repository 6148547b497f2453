import random
from pathlib import Path

import pytest

from streamctl.errors import UsageError
from streamctl.settings.properties import Properties
from streamctl.settings.uses import is_used

BINDER = "spring.cloud.stream.kafka.streams.binder"
SPRING = """
version: @project.version@
shared: &shared {security.protocol: SASL_SSL, sasl.mechanism: GSSAPI}
spring:
  application.name: shop
  datasource.password: ${DB_PASSWORD}
  kafka:
    bootstrapServers: [a:1, "${SECOND:b:2}"]
    consumer.security.protocol: PLAINTEXT
    ssl: {trust-store-location: "file:///etc/my%20trust.p12", trust_store_password: 0123}
    properties:
      <<: *shared
      sasl.mechanism: PLAIN
      "[schema.registry.url]": http://r
    streams:
      state-dir: /data/${spring.application.name}
      properties.restore.consumer.client.id: mine
---
spring.config.activate.on-profile: prod & !eu
spring.kafka.streams.bootstrap-servers: prod:1
"""


def load(text, *assignments, name="application.properties", application_id=None):
    Path(name).write_text(text)
    return Properties.load(Path(name), assignments, application_id)


def used(properties):
    return {name: value for name, value in properties.values.items() if is_used(name)}


@pytest.mark.parametrize("name", ["application.yml", "nameless"])
def test_spring_yaml(name):
    assert used(load(SPRING, name=name)) == {
        "application.id": "shop",
        "bootstrap.servers": "a:1,b:2",
        "security.protocol": "SASL_SSL",
        "sasl.mechanism": "PLAIN",
        "ssl.truststore.location": "/etc/my trust.p12",
        "ssl.truststore.password": "0123",
        "schema.registry.url": "http://r",
        "state.dir": "/data/shop",
        "restore.consumer.client.id": "mine",
    }


@pytest.mark.parametrize(("profiles", "servers"), [("prod", "prod:1"), ("prod,eu", "a:1,b:2"), ("prod,us", "us:1")])
def test_spring_profiles_choose_documents_and_files(monkeypatch, profiles, servers):
    Path("application-us.properties").write_text("spring.kafka.streams.bootstrap-servers[0]=us:1")
    monkeypatch.setenv("SPRING_PROFILES_ACTIVE", profiles)

    assert load(SPRING, name="application.yml").values["bootstrap.servers"] == servers


def test_a_group_activates_a_document_of_a_properties_file():
    text = "spring.profiles.group.live=prod\nspring.application.name=a\n"
    text += "#---\nspring.profiles=prod\nspring.application.name=b"

    assert load(text).application_id(None) == "a"
    assert load(text, "spring.profiles.active=live").application_id(None) == "b"


@pytest.mark.parametrize("seed", range(20))
def test_relaxed_names_and_variables_mean_the_same(monkeypatch, seed):
    rng = random.Random(seed)
    name = "spring.kafka.streams.ssl." + rng.choice("-_").join(
        rng.choice([w, w.title()]) for w in ("key", "store", "key")
    )
    text = f"{name.replace('-', '', rng.randrange(3))}=PEM"

    assert used(load(text)) == {"ssl.keystore.key": "PEM"}
    monkeypatch.setenv("SPRING_KAFKA_STREAMS_SSL_" + rng.choice(["KEYSTOREKEY", "KEY_STORE_KEY"]), "JKS")
    assert used(load(text)) == {"ssl.keystore.key": "JKS"}


def test_bundles_and_jaas_options():
    text = """
        spring.kafka.ssl.bundle=k
        spring.ssl.bundle.pem.k.truststore.certificate=file:ca.pem
        spring.ssl.bundle.pem.k.keystore.private-key=-----BEGIN KEY
        spring.kafka.jaas.enabled=true
        spring.kafka.jaas.login-module=a.Module
        spring.kafka.jaas.options.clientId=x"y
    """
    assert used(load(text)) == {
        "ssl.ca.location": "ca.pem",
        "ssl.keystore.key": "-----BEGIN KEY",
        "sasl.jaas.config": 'a.Module required clientId="x\\"y";',
    }


def test_a_provider_s_reference_is_no_placeholder(monkeypatch):
    monkeypatch.setenv("WHO", "alice")
    text = """
        spring.kafka.properties.config.providers=env
        spring.kafka.properties.config.providers.env.class=org.apache.kafka.common.config.provider.EnvVarConfigProvider
        spring.kafka.client-id=${env:WHO}-\\\\${env:WHO}-${other:WHO}
    """
    assert load(text).values["client.id"] == "alice-alice-WHO"


@pytest.mark.parametrize(
    "line",
    [
        "spring.kafka.ssl.bundle=absent",
        "spring.kafka.ssl.trust-store-location=classpath:trust.jks",
        "spring.kafka.properties.sasl.jaas.config=${UNSET}",
        "spring.kafka.security.protocol=${spring.kafka.security.protocol}",
        "spring.config.import=vault://",
        "spring.cloud.stream.binders.k.environment.spring.kafka.security.protocol=SSL",
        "kafka-streams.ssl.keystore.location=classpath:key.p12",
        "kafka.tls-configuration-name=k\nquarkus.application.name=shop",
    ],
)
def test_security_that_cannot_be_honoured_is_an_error_naming_the_key(line):
    with pytest.raises(UsageError, match=line.partition("=")[0]):
        load(line).connection("a:1", 1)


def test_a_store_that_the_protocol_leaves_unused_is_no_error():
    assert load("spring.kafka.security.protocol=PLAINTEXT\nspring.kafka.ssl.key-password=${UNSET}").connection("a:1", 1)


def test_the_application_s_own_names_are_not_taken_for_kafka_s():
    text = "spring.application.name=shop\nsecurity.jwt.secret=x\nclient.id=${UNSET}\napplication.id=own"

    assert used(load(text)) == {"application.id": "shop"}
    assert load(text + "\nbootstrap.servers=a:1").application_id(None) == "own"


def test_the_binder_s_functions_are_applications_of_their_own():
    text = f"""
        {BINDER}.brokers=a,b:2
        {BINDER}.defaultBrokerPort=7
        {BINDER}.configuration.state.dir=/all
        {BINDER}.functions.count.applicationId=counter
        {BINDER}.functions.join.application-id=joiner
        {BINDER}.functions.join.configuration.state.dir=/join
    """
    with pytest.raises(UsageError, match="several applications: counter, joiner"):
        load(text).application_id(None)
    with pytest.raises(UsageError, match=r"joiner has its own state\.dir"):
        load(text).application_id("joiner")
    assert load(text).application_id("counter") == "counter"
    assert used(load(text, application_id="joiner")) == used(load(text, "application.id=joiner"))
    assert used(load(text, application_id="joiner")) == {
        "bootstrap.servers": "a:7,b:2",
        "application.id": "joiner",
        "state.dir": "/join",
    }


def test_quarkus(monkeypatch):
    text = """
        quarkus.application.name=shop
        %prod.kafka.bootstrap.servers=prod:1
        %dev,test.kafka.bootstrap.servers=dev:1
        kafka.bootstrap.servers=all:1
        kafka.security.protocol=SSL
        quarkus.kafka-streams.security.protocol=SASL_SSL
        quarkus.kafka-streams.sasl.jaas-config=${JAAS:module;}
        quarkus.kafka-streams.schema-registry-url=http://r
        kafka-streams.state.dir=/data
    """
    assert used(load(text)) == {
        "application.id": "shop",
        "bootstrap.servers": "prod:1",
        "security.protocol": "SASL_SSL",
        "sasl.jaas.config": "module;",
        "schema.registry.url": "http://r",
        "state.dir": "/data",
    }
    assert load(text, "quarkus.profile=test").values["bootstrap.servers"] == "dev:1"
    monkeypatch.setenv("QUARKUS_KAFKA_STREAMS_BOOTSTRAP_SERVERS", "pod:1")
    assert load(text).values["bootstrap.servers"] == "pod:1"


def test_the_protocol_alone_marks_a_file_as_quarkus():
    assert used(load("kafka.security.protocol=SSL")) == {"security.protocol": "SSL"}


def test_a_quarkus_import_may_hide_the_protocol():
    with pytest.raises(UsageError, match=r"quarkus\.config\.locations"):
        load("quarkus.config.locations=/etc/kafka.properties").connection("a:1", 1)


def test_a_bundle_keeps_its_limits_on_tls():
    text = "spring.kafka.ssl.bundle=k\nspring.ssl.bundle.jks.k.truststore.location=t\nspring.ssl.bundle.jks.k.options."

    assert used(load(f"{text}enabled-protocols[0]=TLSv1.3"))["ssl.enabled.protocols"] == "TLSv1.3"
    with pytest.raises(UsageError, match=r"ssl\.cipher\.suites"):
        load(f"{text}ciphers=TLS_AES_256_GCM_SHA384").connection("a:1", 1)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.properties", "~~security.protocol~=SSL\nclient.id=a~b"),
        ("a.yml", "spring:\n~~kafka:\n~~~~security.protocol:~SSL\n~~~~client-id:~a~b"),
    ],
)
def test_no_break_spaces_from_a_web_page_hide_no_setting(name, text):
    assert used(load(text.replace("~", "\xa0"), name=name)) == {"security.protocol": "SSL", "client.id": "a\xa0b"}


@pytest.mark.parametrize("escape", ["\\u0000", "\\ud800"])
def test_an_escape_that_is_no_text_matters_only_where_it_is_needed(escape):
    properties = load(f"own=a{escape}\nspring.kafka.streams.state-dir=${{own}}\nspring.application.name=shop")

    assert properties.application_id(None) == "shop"
    with pytest.raises(UsageError, match="in own, it has an escape"):
        properties.state_dir(None)


def test_a_surrogate_pair_in_yaml_is_one_character():
    assert used(load('spring.kafka.client-id: "\\ud83d\\ude00"', name="a.yml")) == {"client.id": "\U0001f600"}
