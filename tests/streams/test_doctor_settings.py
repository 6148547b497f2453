"""The application's settings change between two starts. A real start judges each prediction."""

import os

import pytest

from tests.harness.application import Application, FailedError
from tests.harness.cli import report, streamctl
from tests.harness.client import Sent
from tests.harness.orders import START
from tests.harness.starts import MODES, Advice, copy_state, describe, judged, observe

ROWS = [Sent(f"key-{n}", "x", START, n % 2) for n in range(10)]
MAX_AGE = {"state.cleanup.dir.max.age.ms": 3_600_000}


def deployed(client, home, version="4.4", parts="upgraded", mode="exactly-once", settings=None):
    app = Application(client, home, version, parts, settings=MODES[mode] | (settings or {}))
    for topic in ("orders", "stock"):
        client.create_topic(app.topic(topic), 2, {"cleanup.policy": "compact"})
        client.send(app.topic(topic), ROWS)
    app.process()
    return app


@pytest.fixture(scope="module")
def app(client, tmp_path_factory):
    return deployed(client, tmp_path_factory.mktemp("settings"))


def test_a_task_directory_beyond_the_maximum_age_since_its_shutdown_is_wiped(app, tmp_path):
    state_dir = copy_state(app, tmp_path / "state")
    with app.running(state_dir):
        os.utime(state_dir / app.id / "0_0", (0, 0))
        assert Advice(app, state_dir, MAX_AGE).code == 0
    assert Advice(app, state_dir, MAX_AGE).code == 0
    os.utime(state_dir / app.id / "0_0", (0, 0))

    advice = Advice(app, state_dir, MAX_AGE)

    assert advice.outcomes == {"0_0": "wipe", "0_1": "resume"}
    assert (advice.found(), advice.code) == ({"state-cleanup": "wipe"}, 3)
    assert "This prediction holds for a start before" in advice.document["warnings"][0]
    assert Advice(app, state_dir, {"state.cleanup.dir.max.age.ms": -1}).code == 0
    with app.running(state_dir, MAX_AGE) as instance:
        assert instance.ask("replayed-by-partition") == {"upgraded/0": advice.tasks["0_0"]["records"]}


@pytest.mark.parametrize(
    ("version", "name", "value", "is_refused"),
    [
        ("4.4", "processing.guarantee", "exactly_once", True),
        ("3.9", "processing.guarantee", "exactly_once", False),
        ("4.4", "processing.guarantee", "EXACTLY_ONCE_V2", True),
        ("4.4", "upgrade.from", "4.3", False),
        ("4.4", "upgrade.from", "4.4", True),
        ("4.2", "upgrade.from", "2.3", True),
        ("3.9", "upgrade.from", "2.3", False),
        ("4.4", "topology.optimization", "merge.repartition.topics, single.store.self.join", False),
        ("4.4", "topology.optimization", "all,merge.repartition.topics", True),
        ("4.4", "dsl.store.format", "plain", True),
        ("4.2", "dsl.store.format", "plain", False),
        ("4.4", "state.cleanup.dir.max.age.ms", "7d", True),
        ("4.4", "commit.interval.ms", "120001", True),
    ],
)
def test_a_value_fails_the_start_only_on_the_versions_that_refuse_it(
    app, monkeypatch, version, name, value, is_refused
):
    monkeypatch.setattr(app, "version", version)
    monkeypatch.setitem(app.settings, name, value)

    advice = Advice(app)

    assert ("settings" in advice.found()) is is_refused
    if is_refused:
        assert (set(advice.outcomes.values()), advice.code) == ({"fail"}, 3)
        assert f"{name}={value}" in advice.finding("settings")["reason"]
        with pytest.raises(FailedError) as failure:
            app.describe()
        assert "StreamsConfig" in failure.value.log
    else:
        assert "Topologies" in app.describe()


def test_headers_can_be_turned_on_but_not_off(app, tmp_path):
    state_dir, headers = copy_state(app, tmp_path / "state"), {"dsl.store.format": "HEADERS"}
    assert judged(app, state_dir, headers).code == 0
    assert Advice(app, state_dir, headers).found() == {}

    advice = Advice(app, state_dir)

    assert (advice.found(), advice.code) == ({"store-format": "unsafe"}, 3)
    assert observe(app, state_dir) == "fail"


def test_turning_the_optimization_on_wipes_a_table_that_had_a_changelog(client, tmp_path):
    app = deployed(client, tmp_path, parts="stock-join")
    topology, optimized = describe(app), {"topology.optimization": "all"}
    assert Advice(app, topology=topology).found() == {}
    assert "topology.optimization" in Advice(app, settings=optimized).left_out("settings")

    advice = Advice(app, settings=optimized, topology=topology)

    assert (advice.found(), advice.code) == ({"changelog-switched": "unsafe"}, 3)
    assert observe(app, settings=optimized)["0_0"] == ("wipe", 5)
    assert Advice(app, settings=optimized, topology=topology).code == 0


def test_turning_the_optimization_off_empties_a_table_that_had_none(client, tmp_path):
    app = deployed(client, tmp_path, parts="stock-join", settings={"topology.optimization": "all"})
    topology = describe(app)
    assert Advice(app, topology=topology).found() == Advice(app, topology=topology, cluster_only=True).found() == {}
    del app.settings["topology.optimization"]

    advice = Advice(app, topology=topology)

    assert (advice.found(), advice.code) == ({"changelog-switched": "unsafe"}, 3)
    assert "stock was restored" in Advice(app, topology=topology, cluster_only=True).left_out("changelog-switched")
    with app.running() as instance:
        assert instance.ask("key-value", store="stock") == []


@pytest.mark.parametrize("mode", ["exactly-once", "at-least-once"])
def test_a_guarantee_that_only_the_code_states_is_asked_for_where_it_decides(client, tmp_path, mode):
    app = deployed(client, tmp_path, "4.2", mode=mode)
    (silent := tmp_path / "silent.properties").write_text(f"application.id={app.id}")
    flags = {"command_config": silent, "b": client.address, "state_dir": app.state_dir, "kafka_version": "4.2"}
    assert report("doctor", **flags)["guarantee_assumed"]

    (app.state_dir / app.id / "0_0" / ".checkpoint").unlink()

    if mode == "exactly-once":
        assert "--processing-guarantee exactly_once_v2" in streamctl("doctor", **flags, expect=8).err
        stated = report("doctor", **flags, processing_guarantee="exactly_once_v2", expect=3)
        assert (stated["tasks"][0]["outcome"], stated["guarantee_assumed"]) == ("wipe", False)
    else:
        assert report("doctor", **flags)["tasks"][0]["outcome"] == "replay"
