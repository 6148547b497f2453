"""With no layout and no copy of the state, what one start on an empty directory leaves behind serves as --like."""

from types import SimpleNamespace

import pytest

from tests.harness.application import EXACTLY_ONCE, INPUTS, Application, unique
from tests.harness.cli import report, streamctl
from tests.harness.client import Sent
from tests.harness.orders import PRODUCTS, START, orders
from tests.harness.stores import dump_state
from tests.harness.sweep import IS_WHOLE
from tests.harness.waiting import wait_for
from tests.streams.test_every_kind import IN_MEMORY, KINDS, PARTS, without

TRIALS = {
    "3.9": {},
    "4.4": {"group.protocol": "streams", "dsl.store.format": "HEADERS"},
}
if IS_WHOLE:
    TRIALS |= {"4.2": {"group.protocol": "streams"}, "4.3": {}}
SLOW_RESTORE = {
    "restore.consumer.max.partition.fetch.bytes": 1500,
    "restore.consumer.fetch.min.bytes": 10**7,
    "restore.consumer.fetch.max.wait.ms": 700,
}
LOGGED = set(KINDS) - {"unlogged"}
WITH_TIME = {store for store, (kind, _) in KINDS.items() if kind.endswith(("window", "session", "versioned"))}


@pytest.fixture(scope="module", params=TRIALS)
def trial(request, client, tmp_path_factory):
    """`idle` is the same code under another id, which was started and stopped before there was any input."""
    home, inputs, version = tmp_path_factory.mktemp("lost"), unique("in") + ".", request.param
    settings = {"processing.guarantee": EXACTLY_ONCE, "topology.optimization": "reuse.ktable.source.topics"}
    settings |= TRIALS[version] | {"producer.batch.size": 300}
    app, idle = (Application(client, home, version, PARTS, inputs=inputs, settings=settings) for _ in range(2))
    app.create_inputs(1, INPUTS)
    with idle.running(linger=True):
        pass
    for name in INPUTS[1:]:
        client.send(app.topic(name), [Sent(product, name, START) for product in PRODUCTS])
    client.send(app.topic("orders"), orders(seed=2, count=300))
    app.process()
    flags = {"b": client.address, "application_id": app.id}
    report("restore", **flags, like=app.state_dir, state_dir=home / "expected", kafka_version=version, jobs=1)
    return SimpleNamespace(app=app, idle=idle, flags=flags, expected=dump_state(home / "expected" / app.id))


def stores_of(trial, **flags):
    return {each["store"]: each for each in report("discover", **trial.flags, **flags)["stores"]}


def restore(trial, state_dir, **flags):
    return report("restore", **trial.flags, state_dir=state_dir, kafka_version=trial.app.version, jobs=1, **flags)


def assert_only_memory_is_replayed(trial, state_dir):
    with trial.app.running(state_dir) as instance:
        assert {store for store, count in instance.ask("replayed").items() if count} <= set(IN_MEMORY)


def test_the_refusal_offers_a_start_on_an_empty_directory(trial, tmp_path):
    refused = streamctl("restore", **trial.flags, state_dir=tmp_path, kafka_version=trial.app.version, expect=8)

    assert "start the application with an empty scratch directory as its state.dir" in refused.err


def test_a_start_that_is_stopped_while_it_restores_settles_every_kind(trial, tmp_path):
    app, begun = trial.app, tmp_path / "begun"
    instance = app.start(begun, SLOW_RESTORE)
    try:
        wait_for(lambda: {store for store, count in instance.ask("replayed").items() if count} >= LOGGED, "records")
        assert instance.ask("replayed")["hopping"] < len(app.client.read(app.changelog("hopping"))) / 2
        instance.close()
    finally:
        instance.kill()
    app.client.empty_group(app.id)

    restore(trial, tmp_path / "new", like=begun)
    restore(trial, begun, rebuild=True)  # A catch-up would keep the rows that Streams garbles in a grace buffer.

    assert dump_state(tmp_path / "new" / app.id) == trial.expected
    assert without(dump_state(begun / app.id), "unlogged") == trial.expected
    assert_only_memory_is_replayed(trial, tmp_path / "new")


def test_a_start_with_no_input_settles_the_stores_without_time_and_gives_the_right_defaults(trial, tmp_path):
    found = report("discover", **trial.flags, like=trial.idle.state_dir)
    assert {each["store"] for each in found["questions"]} == WITH_TIME | {"products", "shared"}

    restore(trial, tmp_path, like=trial.idle.state_dir, assume_defaults=True)

    assert dump_state(tmp_path / trial.app.id) == trial.expected
    assert_only_memory_is_replayed(trial, tmp_path)


def test_a_streams_group_tells_the_sub_topologies_and_which_changelogs_are_left_over(trial):
    app = trial.app
    app.client.create_topic(app.changelog("removed"))
    real = {name: each["subtopology"] for name, each in stores_of(trial, like=app.state_dir).items()}
    stores = stores_of(trial)
    app.client.delete_topic(app.changelog("removed"))

    told = {name: each["subtopology"] for name, each in stores.items()}
    if app.settings.get("group.protocol") == "streams":
        assert told == {name: real[name] for name in told}
        assert told.keys() == (LOGGED | set(IN_MEMORY)) - {"products", "shared", "stock", "customers"}
        assert len(set(told.values())) == 3
        with app.running():
            assert stores_of(trial) == stores
    else:
        assert ("removed" in told, set(told.values())) == (True, {None})
