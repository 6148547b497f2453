"""The expected values are those that Spring Boot 2.7 and 3.4 give Streams, with and without the binder."""

import pytest

from streamctl.errors import UsageError
from tests.settings.test_frameworks import BINDER, load, used

BOOT, CLOUD = "spring.kafka", "spring.cloud.stream.kafka.streams"
NAME, FUNCTION = "spring.application.name=name", f"{BINDER}.functions.totals.application-id=function"
DEFAULT, BINDING = f"{CLOUD}.default.consumer", f"{CLOUD}.bindings.totals-in-0.consumer"


def of(*lines, assigned=()):
    return load("\n".join(lines), *assigned)


@pytest.mark.parametrize(
    ("lines", "chosen"),
    [
        ([NAME, f"{BOOT}.streams.properties.application.id=map"], "name"),
        ([NAME, f"{BOOT}.streams.application-id=own", f"{BOOT}.streams.properties.application.id=map"], "map"),
        ([NAME, f"{BOOT}.streams.application-id=own", f"{BOOT}.properties.application.id=map"], "own"),
        ([f"{BINDER}.application-id=binder", f"{BINDER}.configuration.application.id=map"], "map"),
        ([NAME, f"{DEFAULT}.application-id=default"], "default"),
        ([FUNCTION, f"{DEFAULT}.application-id=default"], "default"),
        ([f"{BINDING}.application-id=binding", f"{DEFAULT}.application-id=default"], "binding"),
        ([FUNCTION, f"{BINDING}.configuration.application.id=map"], "map"),
        ([FUNCTION, f"{BINDER}.functions.totals.configuration.application.id=map"], "function"),
        ([NAME, f"{CLOUD}.bindings.totals-in-1.consumer.application-id=second"], "name"),
        (["SPRING_CLOUD_STREAM_KAFKA_STREAMS_BINDINGS_TOTALS_IN_0_CONSUMER_APPLICATION_ID=binding"], "binding"),
    ],
)
def test_the_application_id(lines, chosen):
    assert of(*lines).application_id(None) == chosen


def test_a_binding_overrides_the_defaults_and_they_the_function_and_the_binder():
    places = [BINDER, f"{BINDER}.functions.totals", DEFAULT, BINDING]
    lines = [f"{place}.configuration.state.dir=/{at}" for at, place in enumerate(places)]

    assert [of(*lines[: at + 1]).values["state.dir"] for at in range(4)] == ["/0", "/1", "/2", "/3"]


def test_a_renamed_binding_is_still_its_function_s():
    renaming = "spring.cloud.stream.function.bindings.totals-in-0=orders"

    properties = of(FUNCTION, renaming, f"{CLOUD}.bindings.orders.consumer.configuration.state.dir=/data")

    assert used(properties) == {"application.id": "function", "state.dir": "/data"}


def test_the_function_that_is_named_beats_one_without_an_id():
    text = f"{BINDER}.functions.other.configuration.state.dir=/other\n{FUNCTION}"

    assert used(load(text, application_id="function")) == {"application.id": "function"}


def test_a_named_binder_hides_what_it_overrides():
    inner = f"spring.cloud.stream.binders.k.environment.{BINDER}.application-id=inner"

    with pytest.raises(UsageError, match="named binder"):
        of(f"{BINDER}.application-id=outer", inner).application_id(None)


@pytest.mark.parametrize("prefix", [BOOT, f"{BOOT}.streams"])
def test_servers_on_which_the_versions_of_boot_disagree_need_the_flag(prefix):
    lines = [f"{BOOT}.bootstrap-servers=a:1,b:1", f"{prefix}.properties.bootstrap.servers=c:1"]

    with pytest.raises(UsageError, match="choose the cluster with --bootstrap-server"):
        of(*lines).connection(None, 1)
    assert of(*lines).connection("d:1", 1).bootstrap_servers == "d:1"
    assert of(*lines, f"{BINDER}.application-id=shop").values["bootstrap.servers"] == "c:1"
    assert of(lines[0], lines[1].replace("c:1", "b:1, a:1")).values["bootstrap.servers"] == "b:1, a:1"


@pytest.mark.parametrize(("boot", "chosen"), [("localhost:9092", "binder:1"), ("boot:1", "boot:1")])
def test_the_binder_s_brokers_replace_only_boot_s_default(boot, chosen):
    assert of(f"{BOOT}.bootstrap-servers={boot}", f"{BINDER}.brokers=binder:1").values["bootstrap.servers"] == chosen


def test_the_binder_s_consumer_properties_win_for_consumers_alone():
    lines = [
        f"{BINDER}.configuration.client.id=all",
        f"{BINDER}.configuration.isolation.level=read_uncommitted",
        f"{BINDER}.consumer-properties.client.id=reader",
        f"{BINDER}.consumer-properties.isolation.level=read_committed",
        f"{BINDER}.consumer-properties.processing.guarantee=exactly_once_v2",
        f"{BINDER}.consumer-properties.schema.registry.url=http://r",
    ]
    properties = of(*lines)

    assert (properties.connection("a:1", 1).admin.id, properties.connection("a:1", 1).consumer.id) == ("all", "reader")
    assert properties.consumer("isolation.level") == "read_committed"
    assert properties.guarantee() is None
    assert properties.registry(None, 1).url == "http://r"
    assert of(*lines, assigned=["client.id=mine"]).connection("a:1", 1).consumer.id == "mine"


def test_boot_s_consumer_settings_reach_streams_only_through_the_binder():
    lines = [f"{BOOT}.consumer.auto-offset-reset=latest", f"{BOOT}.streams.properties.isolation.level=read_committed"]
    names = ("auto.offset.reset", "isolation.level")

    assert list(map(of(*lines).consumer, names)) == [None, "read_committed"]
    assert list(map(of(*lines, FUNCTION).consumer, names)) == ["latest", "read_uncommitted"]
