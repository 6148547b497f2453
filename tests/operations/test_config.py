import socket
from pathlib import Path

import pytest

from streamctl.cli.main import run
from streamctl.output.report import Format
from tests.harness.cli import arguments, capturing, report, streamctl

SECRETS = """
config.providers=env
config.providers.env.class=org.apache.kafka.common.config.provider.EnvVarConfigProvider
client.id=${env:HIDDEN}
ssl.key.password=hunter2
schema.registry.url=https://me:hunter2@registry
basic.auth.user.info=me:hunter2
my.setting=hunter2
hunter2
"""


def saved(text, name="app.properties"):
    Path(name).write_text(text)
    return name


def test_each_setting_has_its_source(monkeypatch):
    monkeypatch.setenv("STREAMCTL_STATE_DIR", "/data")
    monkeypatch.setenv("STREAMCTL_JOBS", "3")
    file = saved(
        "# a\nbootstrap.servers=a:1,\\\n b:2\napplication.id=shop\nclient.id=old\nnum.stream.threads=2\nacks=1"
    )

    shown = report("config", "-X", "client.id=new", command_config=file, b="c:3")

    assert {row["name"]: (row["value"], row["source"]) for row in shown["settings"]} == {
        "bootstrap.servers": ("c:3", "flag --bootstrap-server"),
        "application.id": ("shop", "app.properties:4"),
        "client.id": ("new", "-X"),
        "state.dir": ("/data", "variable STREAMCTL_STATE_DIR"),
        "security.protocol": ("PLAINTEXT", "default"),
        "--command-config": (file, "flag --command-config"),
        "--jobs": ("3", "variable STREAMCTL_JOBS"),
        "--timeout": ("30s", "default"),
    }
    assert [(row["name"], row["reason"]) for row in shown["ignored"]] == [
        ("bootstrap.servers", "overridden"),
        ("client.id", "overridden"),
        ("num.stream.threads", "not used"),
        ("acks", "not used"),
    ]


def test_a_setting_that_a_placeholder_names_is_not_listed_as_ignored():
    file = saved("my.dir=/data\nmy.other=1\nspring.kafka.streams.state-dir=${my.dir}", "copied from prod.properties")

    assert [row["name"] for row in report("config", command_config=file)["ignored"]] == ["my.other"]


@pytest.mark.parametrize("output", [each for each in Format if each is not Format.PROMETHEUS])
def test_no_secret_is_shown(monkeypatch, output):
    monkeypatch.setenv("HIDDEN", "hunter2")

    result = streamctl("config", command_config=saved(SECRETS), output=output, debug=True)

    assert "hunter2" not in result.out + result.err
    assert "@registry" in result.out
    assert "env:HIDDEN" in result.out


@pytest.mark.parametrize(
    "text",
    [
        'sasl.jass.config=a.B required password="hunter2";',
        "sasl.pasword=hunter2",
        "schema.registry.url=http://r\nschema.registry.ssl.keystore.pwd=hunter2",
        "bearer.auth.tokn=hunter2",
        "config.providers.vault.param.auth=hunter2",
        "state.dir=D:/data\\\nssl.key.password=hunter2",
        "security.protocol=SASL_SSL\\\nsasl.password=hunter2",
        "bootstrap.servers=a:1,\\\nsasl.password=hunter2",
        "bootstrap.servers=me:hunter2@a:1",
    ],
)
def test_a_slip_in_the_file_shows_no_secret(text):
    with capturing() as (out, err):
        run(arguments("config", command_config=saved(f"bootstrap.servers=a:1\n{text}"), debug=True))

    assert "********" in out.getvalue()
    assert "hunter2" not in out.getvalue() + err.getvalue()


def test_settings_that_have_no_effect_are_warned_of():
    file = saved("sasl.password=${file:/etc/secrets:password}")

    warned = streamctl("config", command_config=file).err

    assert "no provider in config.providers fills" in warned
    assert "PLAINTEXT and does not use sasl.password" in warned
    assert "PLAINTEXT" not in streamctl("config", "-X", "security.protocol=PLAINTEXT", command_config=file).err


@pytest.mark.parametrize(
    "setting", ["schema.registry.ssl.cipher.suites", "basic.auth.credentials.source", "bearer.auth.credentials.source"]
)
def test_a_registry_setting_that_cannot_be_honoured_is_named(setting):
    assert setting in streamctl("config", "-X", f"{setting}=CUSTOM", schema_registry="https://r", expect=2).err


def test_a_setting_that_cannot_be_resolved_is_shown_and_then_fails():
    file = saved("db.password: ${DB}\nspring:\n  kafka.bootstrap-servers: ${BROKERS}", "application.yml")

    shown = report("config", command_config=file, expect=2)

    (row,) = [row for row in shown["settings"] if row["problem"]]
    assert (row["written_as"], row["source"]) == ("spring.kafka.bootstrap-servers", "application.yml:3")
    assert "${BROKERS} is not set" in shown["error"]["message"]
    assert report("config", command_config=file, b="a:1")["ok"]


def test_a_check_needs_a_cluster():
    assert "--bootstrap-server" in streamctl("config", check=True, expect=2).err


def test_a_check_tries_the_cluster_and_the_registry(broker):
    file = saved(f"spring.kafka.bootstrap-servers: {broker.address}", "application.yml")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        registry = f"http://me:hunter2@127.0.0.1:{deaf.getsockname()[1]}"
        both = report("config", command_config=file, check=True, schema_registry=registry, timeout="3s", expect=6)

    assert [(row["service"], row["ok"]) for row in both["checks"]] == [("cluster", True), ("registry", False)]
    assert "hunter2" not in str(both)
    assert [row["ok"] for row in report("config", command_config=file, check=True)["checks"]] == [True]


def test_an_address_from_a_variable_is_shown_in_the_list_and_in_the_error(monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("BROKERS", address := f"127.0.0.1:{deaf.getsockname()[1]}")
        file = saved("spring.kafka.bootstrap-servers=${BROKERS}")
        shown = report("config", command_config=file, check=True, timeout="1s", expect=6)

    assert value_of(shown, "bootstrap.servers") == (address, ["variable BROKERS"])
    assert address in shown["error"]["message"]


@pytest.mark.parametrize("value", ["hunter2", "me:hunter2@a:1", "a:1,hunter2"])
def test_what_is_no_address_stays_masked(monkeypatch, value):
    monkeypatch.setenv("BROKERS", value)
    with capturing() as (out, err):
        run(arguments("config", command_config=saved("spring.kafka.bootstrap-servers=${BROKERS}")))

    assert "********" in out.getvalue()
    assert "hunter2" not in out.getvalue() + err.getvalue()


def value_of(shown, name):
    return next((row["value"], row["through"]) for row in shown["settings"] if row["name"] == name)


def test_a_property_that_the_jvm_knows_is_filled_as_the_jvm_would(monkeypatch):
    file = saved("java.io.tmpdir=/file\nspring.kafka.streams.state-dir=${java.io.tmpdir:/default}/streams")

    def state_dir(**flags):
        return value_of(report("config", command_config=file, **flags), "state.dir")

    assert state_dir() == ("/tmp/streams", ["${java.io.tmpdir} from the JVM's default on Linux"])
    monkeypatch.setenv("JAVA_TOOL_OPTIONS", "-Xmx1g -Djava.io.tmpdir=/scratch")
    assert state_dir() == ("/scratch/streams", ["${java.io.tmpdir} from variable JAVA_TOOL_OPTIONS"])
    assert state_dir(command_property="java.io.tmpdir=/mine") == ("/mine/streams", ["${java.io.tmpdir} from -X"])


def test_a_property_that_only_the_application_s_jvm_knows_does_not_take_its_default():
    file = saved("kafka-streams.state.dir=${user.home:/data}/streams")

    assert "-X user.home=VALUE" in streamctl("config", command_config=file, expect=2).err
    assert value_of(report("config", "-X", "user.home=/home/app", command_config=file), "state.dir")[0] == (
        "/home/app/streams"
    )


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ("spring.kafka.streams.application-id=${APP_ID:shop}", "application.id uses the default of ${APP_ID}"),
        ("state.dir=state", "state.dir is relative"),
        ("spring.kafka.security.protocol=SSL\nspring.config.import=vault://", "is not followed"),
        ("spring.profiles=prod\nspring.kafka.streams.state-dir=/a", "app.properties:2 sets state.dir for a profile"),
    ],
)
def test_what_the_application_may_see_otherwise_is_warned_of(text, warning):
    assert warning in streamctl("config", command_config=saved(text)).err
