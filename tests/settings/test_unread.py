"""A file is read whole, or the command says what it cannot read."""

import json

import pytest

from streamctl.errors import UsageError
from streamctl.settings.uses import TOPIC_PREFIX
from tests.harness.cli import report, streamctl
from tests.operations.test_config import saved
from tests.settings.test_frameworks import BINDER, load, used

SHOP = {"application.id": "shop", "processing.guarantee": "exactly_once_v2"}
CONFIG_MAP = "apiVersion: v1\nkind: ConfigMap\ndata:\n  app.properties: |\n    application.id=shop\n"
VARIABLES = "env:\n- name: KAFKA_STREAMS_PROCESSING_GUARANTEE\n  value: exactly_once_v2\n"


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.json", json.dumps(SHOP), "JSON"),
        ("a.json", json.dumps(SHOP, indent=2), "JSON"),
        ("a.xml", '<properties>\n<entry key="application.id">shop</entry>\n</properties>', "XML"),
        ("a.conf", "kafka {\n application.id = shop\n processing {\n guarantee = exactly_once_v2\n }\n}", "HOCON"),
        ("a.conf", 'state.dir = "/data"', "in quotes, as in TOML, HOCON"),
        ("a.toml", '[streams]\napplication.id = "shop"', "in quotes, as in TOML"),
        ("a.toml", '[streams]\n"application.id" = "shop"', "TOML"),
        ("a.ini", "application.id=shop\n[processing]\nguarantee=exactly_once_v2", "INI"),
        ("a.ini", "[prod]\napplication.id=shop\n[test]\napplication.id=trial", "INI"),
        ("a.sh", "export SPRING_KAFKA_STREAMS_APPLICATION_ID=shop", "environment variables"),
        ("a.env", "QUARKUS_KAFKA_STREAMS_APPLICATION_ID=shop", "environment variables"),
        ("a.env", "SPRING_APPLICATION_NAME=shop\nPROCESSING_GUARANTEE=exactly_once_v2", "seems to set processing"),
        ("a.yaml", CONFIG_MAP, "Kubernetes"),
        ("piped", CONFIG_MAP, "Kubernetes"),
        ("a.properties", CONFIG_MAP, "nested as in YAML"),
        ("a.yaml", "apiVersion: v1\nkind: Secret\ndata:\n  app.properties: YT1i", "Kubernetes"),
        ("a.yaml", "apiVersion: apps/v1\nkind: Deployment\n" + VARIABLES, "Kubernetes"),
        ("a.yml", "services:\n  shop:\n    environment:\n      APPLICATION_ID: shop", "Docker Compose"),
        ("a.yml", "replicaCount: 2\nkafka:\n  brokers: a:1", "Helm"),
        ("a.yml", "kafka:\n  bootstrap.servers: a:1\n" + VARIABLES, "seems to set processing.guarantee"),
        ("a.yml", "kafka:\n  bootstrap.servers: a:1\nopts: -Dstate.dir=/data", "seems to set state.dir"),
        ("a.yml", "config:\n  spring.kafka.streams.state-dir: /data", "a.yml:2 seems to set state.dir"),
        ("a.yml", "server:\n  port: 80", "finds no setting"),
        ("a.yml", "micronaut.application.name: a\nkafka.streams.orders.application.id: shop", "Micronaut"),
        ("a.yml", "kafka:\n  application.id: shop\n  streams.default.num.stream.threads: 2", "Micronaut"),
        ("a.txt", "Topologies:\n   Sub-topology: 0\n", "finds no setting"),
        ("a.properties", "kafka.brokers=a:1", "finds no setting"),
        ("a.properties", "application.id=shop\nprocessing_guarantee=exactly_once_v2", "seems to set processing"),
        ("a.properties", "bootstrap.servers=a:1\nksql.streams.state.dir=/data", "seems to set state.dir"),
        ("a.properties", "spring.application.name=a\napp.kafka.applicationId=shop", "seems to set application.id"),
        ("a.properties", "spring.application.name=a\nprocessing.guarantee=exactly_once_v2", "seems to set processing"),
        ("a.properties", "spring.application.name=a\napp.kafka.security-protocol=SSL", "seems to set security"),
        ("a.properties", "spring.kafka.streams.topology.optimization=all", "seems to set topology.optimization"),
        ("a.properties", "spring.application.name=a\nspring.config.import=configserver:", "may set application.id"),
        *(("a.properties", f"state.dir=/{each}", "placeholder") for each in ("${A}", "$A", "$(A)", "{{ a }}", "@a@")),
    ],
)
def test_a_file_that_would_be_read_in_part_is_refused(name, text, cause):
    assert cause in streamctl("config", command_config=saved(text, name), expect=2).err


@pytest.mark.parametrize(
    ("name", "text", "settings"),
    [
        ("a.properties", "# Nothing is needed.\n", {}),
        ("a.properties", "request.timeout.ms=5000\nacks=all", {}),
        ("a.ini", "[default]\napplication.id=shop\n[consumer]\ngroup.id=a", {"application.id": "shop"}),
        ("a.yml", json.dumps(SHOP), SHOP),
        ("a.yml", "bootstrap:\n  servers: [a:1, b:2]", {"bootstrap.servers": "a:1,b:2"}),
        ("a.properties", "rocksdb.config.setter=a.Main$Tuning", {"rocksdb.config.setter": "a.Main$Tuning"}),
        (
            "a.env",
            "SPRING_KAFKA_STREAMS_APPLICATION_ID=shop\nSPRING_KAFKA_PROPERTIES_PROCESSING_GUARANTEE=exactly_once_v2",
            SHOP,
        ),
        (
            "a.properties",
            "app.kafka.state-dir=/data\nspring.kafka.streams.state-dir=${app.kafka.state-dir}",
            {"state.dir": "/data"},
        ),
    ],
)
def test_a_file_that_is_read_whole_passes(name, text, settings):
    assert used(load(text, name=name)) == settings
    streamctl("config", command_config=name)


@pytest.mark.parametrize(
    "line",
    [
        "azure.application-id=7",
        "mail.security.protocol=ssl",
        "app.kafka.security.protocol=PLAINTEXT",
        "app.kafka.application-id=${spring.application.name}",
        "spring.datasource.url=jdbc:db://host?applicationId=7",
        "spring.kafka.consumer.bootstrap-servers=${KAFKA_BOOTSTRAP_SERVERS:a:1}",
        "spring.cloud.stream.kafka.binder.configuration.security.protocol=SSL",
    ],
)
def test_what_is_for_another_library_or_client_raises_no_alarm(line):
    assert used(load(f"spring.application.name=shop\n{line}")) == {"application.id": "shop"}
    streamctl("config", command_config="application.properties")


def test_a_flag_or_an_assignment_stands_in_for_what_is_not_read():
    text = "application.id=shop\napp.processing.guarantee=exactly_once_v2\nstate.dir=${DATA}"

    assert load(text).application_id(None) == "shop"
    assert load(text).guarantee("exactly_once_v2").is_exactly_once
    assert str(load(text, "state.dir=/$A").state_dir(None)) == "/$A"
    with pytest.raises(UsageError, match=r"app\.processing\.guarantee \(application\.properties:2\)"):
        load(text).guarantee()


@pytest.mark.parametrize("form", ["", "spring.kafka.streams.properties.", f"{BINDER}.configuration.", "kafka-streams."])
def test_another_prefix_for_internal_topics_is_refused(form):
    properties = load(f"{form}{TOPIC_PREFIX}=shared")

    with pytest.raises(UsageError, match=TOPIC_PREFIX):
        properties.application_id("shop")
    assert properties.application_id("shared") == "shared"
    assert properties.application_id("shop", names_topics=False) == "shop"


@pytest.mark.parametrize(
    "command",
    ["reset --dry-run", "restore", "doctor --kafka-version 4.4", "verify", "discover", "compaction", "tombstones"],
)
def test_no_command_looks_for_topics_under_the_wrong_prefix(command):
    file = saved(f"application.id=shop\nstate.dir=state\n{TOPIC_PREFIX}=shared")

    assert TOPIC_PREFIX in streamctl(*command.split(), command_config=file, expect=2).err


def test_local_state_can_be_read_under_any_prefix(workspace):
    workspace.declare("s")
    workspace.write("s", [("k", "v")])
    workspace.restore()

    assert workspace.pairs("s", command_property=f"{TOPIC_PREFIX}=shared") == [("k", "v")]


@pytest.mark.parametrize(
    "text",
    [
        "spring.cloud.stream.kafka.streams.bindings.totals-in-0.consumer.configuration.processing.guarantee=",
        "SPRING_KAFKA_STREAMS_PROPERTIES_PROCESSING_GUARANTEE=",
    ],
)
def test_doctor_judges_a_crash_by_a_binding_s_or_a_variable_s_guarantee(workspace, text):
    workspace.declare("s")
    workspace.write("s", [("k", "v")])
    workspace.restore(kafka_version="4.2")
    (workspace.application_dir / "0_0" / ".checkpoint").unlink()
    file = saved(f"{text}exactly_once_v2")

    judged = report("doctor", state_dir=workspace.state, kafka_version="4.2", command_config=file, expect=3)

    assert [task["outcome"] for task in judged["tasks"]] == ["wipe"]
