"""State that looks sound and is not what it seems, and its innocent twins. A real application writes and judges it."""

import shutil

import pytest

from tests.harness.application import Application
from tests.harness.cli import report, streamctl
from tests.harness.client import Sent
from tests.harness.orders import START, orders
from tests.harness.starts import FAILED, MODES, Advice, crash, judged, observe
from tests.harness.stores import dump_state, snapshot


def keys(first, last, value="x"):
    return [Sent(f"key-{number}", value, START + number) for number in range(first, last)]


@pytest.fixture
def make(client, tmp_path):
    def make(version, parts, records):
        app = Application(client, tmp_path, version, parts, settings=MODES["exactly-once"])
        app.create_inputs(1)
        client.send(app.topic("orders"), records)
        app.process()
        return app

    return make


def flags_of(app, **flags):
    return {"command_config": app.properties(), "kafka_version": app.version} | flags


def described(app):
    (app.home / "topology.txt").write_text(app.describe())
    return app.home / "topology.txt"


def layout(app, text):
    (app.home / "layout.toml").write_text(f"version = 1\n{text}\n")
    return app.home / "layout.toml"


def turn_logging_off(make, version):
    app = make(version, "Latest", keys(0, 40))
    app.settings["sample.logging"] = "off"
    app.client.send(app.topic("orders"), keys(40, 45))
    app.process()
    return app


def test_a_store_that_was_closed_without_an_offset_is_kept_from_its_unused_changelog(make):
    app = turn_logging_off(make, "4.4")
    rows = dump_state(app.state_dir / app.id)

    done = report("restore", **flags_of(app))
    (verified,) = report("verify", expect=8, command_config=app.properties())["stores"]

    assert [(each["store"], each["reason"]) for each in done["left"]] == [("latest", "it has no changelog")]
    assert dump_state(app.state_dir / app.id) == rows
    assert len(rows["0_0/rocksdb/latest"]["keyValueWithTimestamp"]) == 45
    assert verified["verdict"] == "skipped"
    assert judged(app, topology=described(app)).outcomes == {"0_0": "resume"}


def test_where_no_checkpoint_tells_whether_a_changelog_is_still_used_the_user_is_asked(make):
    app = turn_logging_off(make, "4.2")
    before = snapshot(app.state_dir)

    refused = streamctl("restore", expect=8, **flags_of(app)).err
    advice = Advice(app, topology=described(app))
    verified = streamctl("verify", expect=8, command_config=app.properties())

    assert "5 rows that the topic never had" in refused
    assert snapshot(app.state_dir) == before
    assert (advice.found(), advice.code) == ({"changelog-unused": "unsafe"}, 3)
    assert "crash" not in str(advice.document) + verified.out + verified.err
    assert report("restore", **flags_of(app, allow_rebuild=True, dry_run=True))["stores"][0]["action"] == "rebuild"
    assert judged(app, layout=layout(app, "stores.latest.logged = false")).outcomes == {"0_0": "resume"}


def test_a_store_that_crashed_is_not_taken_for_one_without_a_changelog(make):
    app = make("4.2", "Latest", keys(0, 5))
    large = keys(5, 35, "x" * 5_000)
    app.client.send(app.topic("orders"), large)
    crash(app, large[0], app.state_dir / app.id / "0_0" / "rocksdb" / "latest")

    assert Advice(app).found() == {"offset-missing": "wipe"}
    assert report("restore", **flags_of(app))["stores"][0]["action"] == "rebuild"


def test_state_that_streams_wrote_is_not_caught_up_from_a_topic_that_was_made_anew(make):
    app = make("4.4", "Latest", keys(0, 40))
    changelog, new = app.changelog("latest"), keys(20, 120, "new")
    assert Advice(app).found() == {}
    app.client.delete_topic(changelog)
    app.client.create_topic(changelog, 1, {"cleanup.policy": "compact"})
    app.client.send(changelog, new)

    assert Advice(app).found() == {"other-log": "risk"}
    assert "deleted and created again" in streamctl("restore", expect=8, **flags_of(app)).err
    report("restore", **flags_of(app, allow_rebuild=True))
    with app.running() as instance:
        assert sorted(instance.ask("key-value", store="latest")) == sorted([each.key, "new"] for each in new)


def restore_on_a_guess(app):
    shutil.rmtree(app.state_dir)
    report("restore", **flags_of(app, topology=described(app), assume_defaults=True))


@pytest.mark.parametrize("version", ["3.9", "4.4"])
def test_a_right_guess_is_settled_by_what_streams_writes(make, version):
    app = make(version, "basic", orders(seed=1, count=30))
    restore_on_a_guess(app)

    def guessed():
        return {each["store"] for each in Advice(app).findings if each["check"] == "unconfirmed-guess"}

    assert guessed() == {"latest", "visits"}
    assert judged(app, ignore="unconfirmed-guess").code == 0
    assert guessed() == {"visits"}  # An opening confirms the column families, but not the size of the segments.
    app.client.send(app.topic("orders"), orders(seed=2, count=10, start=START + 60_000))
    app.process()

    assert (guessed(), Advice(app).code) == (set(), 0)
    assert {each["action"] for each in report("restore", **flags_of(app))["stores"]} <= {"up-to-date", "catch-up"}
    assert Advice(app).code == 0


def test_a_wrong_guess_is_not_settled_by_a_start_that_fails(make):
    app = make("4.4", "plain", keys(0, 5))
    restore_on_a_guess(app)
    right = layout(app, 'stores.upgraded.kind = "key-value"')

    assert observe(app) == FAILED
    assert Advice(app).found()["unconfirmed-guess"] == "unsafe"
    assert "not key-value" in Advice(app, layout=right).finding("store-format")["reason"]
    report("restore", **flags_of(app, layout=right))
    assert judged(app).outcomes == {"0_0": "resume"}


def test_a_guess_in_the_wrong_task_stays_a_guess(make):
    app = make("4.4", "Latest", keys(0, 5))
    shutil.rmtree(app.state_dir)
    report("restore", **flags_of(app, layout=layout(app, "stores.latest.subtopology = 1"), assume_defaults=True))

    advice = Advice(app)

    assert (advice.found(), advice.outcomes, advice.code) == ({"unconfirmed-guess": "unsafe"}, {"1_0": "unsafe"}, 3)
    with app.running() as instance:
        assert instance.ask("replayed") == {"latest": 5}
