from pathlib import Path

import pytest

from streamctl.errors import UsageError
from streamctl.settings.properties import Guarantee
from streamctl.settings.uses import NEXT_START, SPRING_CLEANUP
from tests.settings.test_frameworks import BINDER, load, used

PLACEHOLDER = "spring.kafka.streams.properties.processing.guarantee=${GUARANTEE:at_least_once}"


@pytest.mark.parametrize(
    ("text", "flag", "guarantee", "is_trusted"),
    [
        ("bootstrap.servers=a:1", None, None, False),
        ("application.id=shop", None, Guarantee("at_least_once", is_stated=False), False),
        ("application.id=shop", "at-least-once", Guarantee("at-least-once", is_stated=True), True),
        ("processing.guarantee=at_least_once", None, Guarantee("at_least_once", is_stated=True), True),
        ("processing.guarantee=exactly_once", None, Guarantee("exactly_once", is_stated=True), False),
        (PLACEHOLDER, None, Guarantee("at_least_once", is_stated=False), False),
        (PLACEHOLDER + "\nGUARANTEE=at_least_once", None, Guarantee("at_least_once", is_stated=True), True),
    ],
)
def test_a_guarantee_is_stated_or_only_assumed(text, flag, guarantee, is_trusted):
    assert load(text).guarantee(flag) == guarantee
    assert load(text).states_at_least_once(flag) == is_trusted


@pytest.mark.parametrize("value", ["mostly_once", "${GUARANTEE}"])
def test_a_guarantee_that_cannot_be_read_is_an_error_or_is_not_trusted(value):
    properties = load(f"processing.guarantee={value}")

    assert not properties.states_at_least_once(unreadable_ok=True)
    with pytest.raises(UsageError, match="guarantee"):
        properties.states_at_least_once()


@pytest.mark.parametrize(
    "prefix",
    ["", "spring.kafka.streams.properties.", f"{BINDER}.configuration.", "kafka-streams.", "quarkus.kafka-streams."],
)
def test_settings_that_change_the_next_start_are_read_from_every_form(prefix):
    settings = {name: "x" for name in NEXT_START if name not in SPRING_CLEANUP}

    assert used(load("\n".join(f"{prefix}{name}=x" for name in settings))) == settings


def test_spring_s_cleanup_is_read_in_any_spelling():
    text = "spring.kafka.streams.cleanup: {onStartup: true, on_shutdown: false}"

    assert used(load(text, name="a.yml")) == dict(zip(SPRING_CLEANUP, ("true", "false"), strict=True))


@pytest.mark.parametrize("place", ["application.properties", "application-prod.properties"])
def test_a_guarantee_that_another_profile_changes_is_only_assumed_until_a_profile_is_named(place):
    setting = "spring.kafka.streams.properties.processing.guarantee"
    texts = {"application.properties": f"{setting}=at_least_once\n", "application-prod.properties": ""}
    texts[place] += f"#---\nspring.config.activate.on-profile=prod\n{setting}=exactly_once_v2"
    Path("application-prod.properties").write_text(texts["application-prod.properties"])
    text = texts["application.properties"]

    assert load(text).guarantee() == Guarantee("at_least_once", is_stated=False)
    assert load(text, "spring.profiles.active=default").guarantee() == Guarantee("at_least_once", is_stated=True)
    assert load(text, "spring.profiles.active=prod").guarantee() == Guarantee("exactly_once_v2", is_stated=True)
