"""Conditions that take a topology or a history of their own. A real start judges each prediction."""

import os
import shlex
import time

import pytest

from tests.harness.application import Application
from tests.harness.cli import streamctl
from tests.harness.client import Sent
from tests.harness.orders import START, orders
from tests.harness.starts import FAILED, MODES, Advice, copy_state, crash, describe, judged, observe
from tests.harness.waiting import wait_for

PRODUCTS = [Sent(f"product-{n}", "about", START, 0) for n in range(10)]


@pytest.fixture
def make(client, tmp_path):
    def make(version, parts, mode="exactly-once", *, partitions=1, records=None):
        app = Application(client, tmp_path, version, parts, settings=MODES[mode])
        app.create_inputs(partitions)
        if "global" in parts:
            client.create_topic(app.topic("products"), 1, {"cleanup.policy": "compact"})
            client.send(app.topic("products"), PRODUCTS)
        client.send(app.topic("orders"), orders(seed=1, count=30) if records is None else records)
        app.process()
        return app

    return make


def mend(advice, check):
    streamctl(*shlex.split(advice.finding(check)["fix"])[1:])


@pytest.mark.parametrize(("running", "next_version"), [("3.9", "3.9"), ("3.9", "4.4"), ("4.2", "3.9"), ("4.4", "4.4")])
def test_for_a_running_instance_it_predicts_the_start_after_a_clean_shutdown(make, running, next_version):
    app = make(running, "basic,in-memory", partitions=2, records=[Sent("a", "x", START, 0), Sent("b", None, START, 1)])
    topology = describe(app)
    with app.running() as instance:
        app.client.send(app.topic("orders"), [Sent("c", "y", START + 1, 0)])
        instance.drain()
        advice = Advice(app, kafka_version=next_version, topology=topology)

    app.version = next_version
    advice.assert_came_true(observe(app))
    assert advice.document["running"]
    expected = {"3.9": "replay", "4.4": "wipe"}[next_version] if running != "4.2" else "fail"
    assert advice.outcomes["0_1"] == expected


@pytest.mark.parametrize("version", ["3.9", "4.4"])
@pytest.mark.parametrize(("offset", "check"), [(2, "behind-log-start"), (100, "ahead-of-log-end")])
def test_a_global_offset_out_of_range_stops_the_application(make, version, offset, check):
    app = make(version, "basic,global")
    app.client.configure(app.topic("products"), {"cleanup.policy": "compact,delete"})
    app.client.delete_records(app.topic("products"), 0, 5)
    (app.state_dir / app.id / "global" / ".checkpoint").write_text(f"0\n1\n{app.topic('products')} 0 {offset}\n")

    advice = Advice(app)

    assert advice.found("global")[check] == "fail"
    advice.assert_came_true(observe(app, copy_state(app, app.home / "tried"), until_failure=True))
    mend(advice, check)
    rebuilt = Advice(app, topology=describe(app)).tasks["global"]
    with app.running() as instance:
        assert (rebuilt["outcome"], rebuilt["records"]) == ("replay", instance.ask("replayed")["products"])


@pytest.mark.parametrize(("version", "effect"), [("4.2", "fail"), ("4.3", "warning")])
def test_a_global_checkpoint_that_names_a_topic_which_is_gone_is_flagged(make, version, effect):
    app = make(version, "basic,global")
    entries = f"{app.topic('products')} 0 10\nretired 0 7\n"
    (app.state_dir / app.id / "global" / ".checkpoint").write_text(f"0\n2\n{entries}")

    advice = judged(app)

    assert advice.found("global") == {"orphaned-topic": effect}
    assert "retired at line 4" in advice.finding("orphaned-topic")["reason"]


@pytest.mark.parametrize(
    ("version", "parts", "effect"),
    [
        ("3.9", "basic,global", "warning"),
        ("4.3", "basic,global", "fail"),
        ("4.4", "basic,global", "fail"),
        ("4.4", "basic", "warning"),
    ],
)
def test_the_task_of_a_removed_sub_topology_crashes_only_some(make, version, parts, effect):
    app = make(version, f"{parts},counts")
    topology = describe(app, parts)

    advice = judged(app, topology=topology)

    assert advice.found() == {"orphaned-task": effect, "orphaned-store": "warning", "orphaned-topic": "warning"}
    if effect == "fail":
        mend(advice, "orphaned-task")
        assert judged(app, topology=topology).code == 0


def test_an_added_operator_orphans_the_generated_store_and_its_topic(make):
    app = make("4.4", "basic,unnamed")
    (old,) = [path.name for path in (app.state_dir / app.id).glob("0_0/rocksdb/KSTREAM-*")]
    assert Advice(app).found() == {"generated-names": "warning"}

    advice = Advice(app, topology=describe(app, "basic,one-more-operator,unnamed"))

    assert advice.finding("orphaned-store")["store"] == old
    assert app.changelog(old) in advice.finding("orphaned-topic")["reason"]
    assert (advice.found()["store-missing"], advice.found()["state-lost"], advice.code) == ("unsafe", "risk", 3)
    assert observe(app)["0_0"][0] == "wipe"


def test_an_input_that_has_gained_partitions_stops_the_application(make):
    app = make("4.4", "counts")
    app.client.add_partitions(app.topic("orders"), 3)

    from_state, advice = Advice(app), judged(app, topology=describe(app))

    assert from_state.found() == {"changelog-partitions": "fail"}
    assert advice.found() == {"changelog-partitions": "fail", "repartition-partitions": "fail"}
    assert "has 1 partition where 3 are needed" in advice.finding("repartition-partitions")["reason"]


@pytest.mark.parametrize(
    ("parts", "partitions", "found"),
    [
        ("stock-join", 2, {}),
        ("stock-join", 3, {"co-partitioning": "risk"}),
        ("stock-join,counts", 3, {"co-partitioning": "fail"}),
        ("stock-join", 0, {"input-missing": "fail"}),
    ],
)
def test_the_inputs_of_a_join_are_checked_before_a_first_deployment(client, tmp_path, parts, partitions, found):
    app = Application(client, tmp_path, "4.4", parts)
    app.create_inputs(2)
    if partitions:
        app.create_inputs(partitions, ["stock"])
    app.state_dir.joinpath(app.id).mkdir(parents=True)

    advice = Advice(app, topology=describe(app), missing_ok=True)

    assert (advice.found(), advice.code) == (found, 3 if found else 0)
    assert (observe(app) == FAILED) is ("fail" in found.values())


def test_a_key_whose_tombstone_was_compacted_away_comes_back_from_old_state(make, tmp_path):
    app = make("4.4", "basic", "at-least-once", records=[Sent("gone", "x", START), Sent("kept", "x", START)])
    old, log = copy_state(app, tmp_path / "old"), app.changelog("latest")
    app.client.send(app.topic("orders"), [Sent("gone", None, START + 1)])
    app.process()
    app.client.configure(log, {"delete.retention.ms": "0"})
    assert Advice(app, old).found() == {}
    app.client.configure(log, {"segment.ms": "1", "min.cleanable.dirty.ratio": "0.0"})

    def is_forgotten():
        app.client.send(log, [Sent("kept", "x")])
        return b"gone" not in [each.key() for each in app.client.read(log)]

    wait_for(is_forgotten, "the tombstone to go")

    advice = Advice(app, old)
    found = {"stale-state": "risk", "other-log": "warning"}  # No record is left to compare with the rows.
    assert (advice.found(), advice.code) == (found, 3)
    assert Advice(app, old, ignore="stale-state").code == 0
    for path in old.rglob("*"):  # As a copy that was made later, and not with cp -a.
        os.utime(path, (time.time() + 7_200,) * 2)
    assert Advice(app, old).found() == found
    with app.running(old) as instance:
        assert ["gone", "x"] in instance.ask("key-value", store="latest")


def test_an_open_transaction_is_named_with_its_producer_and_age(make):
    app = make("4.4", "basic")
    producer = app.client.begin({app.changelog("latest"): [Sent("a", "doubtful")]})

    advice, at_least_once = Advice(app), Advice(app, settings=MODES["at-least-once"])
    app.client.finish(producer, [app.changelog("latest")], commit=False)

    assert (advice.found(), advice.code) == ({"open-transaction": "warning"}, 0)
    assert all(words in advice.finding("open-transaction")["reason"] for words in ("of producer ", "s ago"))
    assert at_least_once.found() == {"open-transaction": "risk"}
    assert judged(app).outcomes == {"0_0": "resume"}


@pytest.mark.parametrize(("version", "effect"), [("4.2", "risk"), ("4.4", "unsafe")])
def test_turning_transactional_stores_on_after_a_crash_is_flagged(make, version, effect):
    app = make(version, "basic")
    large = [Sent(f"key-{n}", "x" * 5_000, START) for n in range(30)]
    app.client.send(app.topic("orders"), large)
    crash(app, large[0], app.state_dir / app.id / "0_0" / "rocksdb" / "latest")
    app.version, app.settings = "4.4", app.settings | MODES["transactional"]

    advice = Advice(app)

    assert (advice.found()["unclean-close"], advice.code) == (effect, 3)
    if effect == "unsafe":
        instance = app.start()
        wait_for(lambda: instance.log().count("Detected the states of tasks [0_0] are corrupted") > 3, "a loop")
        instance.kill()
        app.client.empty_group(app.id)
        mend(advice, "unclean-close")
    assert observe(app)["0_0"][0] == ("replay" if effect == "risk" else "resume")


def test_a_segment_that_was_flushed_less_far_than_the_newest_loses_its_rows(make):
    early, late = START, START + 130_000
    app = make("4.4", "basic", "at-least-once", records=[Sent("a", "x", early), Sent("a", "x", late)])
    large = [Sent(f"{n:05000}", "x", late) for n in range(30)]
    app.client.send(app.topic("orders"), [Sent("lost", "x", early)])
    app.client.send(app.topic("orders"), large)
    newest = max((app.state_dir / app.id / "0_0" / "visits").iterdir())
    crash(app, large[0], newest, then=[Sent(f"{n:05000}", "x", late) for n in range(30, 60)])
    mended = copy_state(app, app.home / "mended")

    def keys(state_dir):
        with app.running(state_dir) as instance:
            return {row[0] for row in instance.ask("window", store="visits", from_time=early, to_time=early)}

    assert Advice(app).found() == {"segments-disagree": "risk"}
    mend(Advice(app, mended), "segments-disagree")
    assert (keys(app.state_dir), keys(mended)) == ({"a"}, {"a", "lost"})


def test_a_global_store_that_was_left_open_fails_every_start(make):
    app = make("4.4", "basic,global")
    large = [Sent(f"product-{n}", "x" * 5_000, START) for n in range(60)]
    app.client.send(app.topic("products"), large)
    crash(app, large[0], app.state_dir / app.id / "global" / "rocksdb" / "products", topic="products")

    advice = judged(app)

    assert advice.found("global")["unclean-close"] == "fail"
    assert observe(app) == FAILED


def test_the_replay_can_be_capped_and_a_source_topic_counts_up_to_its_commit(client, tmp_path):
    settings = {"topology.optimization": "reuse.ktable.source.topics"}
    app = Application(client, tmp_path, "3.9", "stock-join", settings=settings)
    app.create_inputs(1, ["orders", "stock"])
    client.send(app.topic("stock"), PRODUCTS)
    app.process()
    old = copy_state(app, tmp_path / "old")
    client.send(app.topic("stock"), PRODUCTS[:4])
    app.process()
    client.send(app.topic("stock"), PRODUCTS[:3])

    assert [Advice(app, old, max_replay=limit).code for limit in (3, 4)] == [3, 0]
    assert judged(app, old).tasks["0_0"]["records"] == 4


@pytest.mark.parametrize(
    ("store", "settings", "found"),
    [
        ("latest", {"cleanup.policy": "delete"}, {"changelog-policy": "risk"}),
        ("latest", {"cleanup.policy": "compact,delete"}, {"changelog-policy": "warning"}),
        ("visits", {"cleanup.policy": "compact"}, {"changelog-policy": "warning"}),
        ("versions", {"min.compaction.lag.ms": "0"}, {"changelog-retention": "risk"}),
        ("visits", {"retention.ms": "60000"}, {"changelog-retention": "risk"}),
    ],
)
def test_settings_that_do_not_suit_a_store_are_flagged(settled_app, store, settings, found):
    app = settled_app
    before = app.client.settings(app.changelog(store), settings)
    assert Advice(app).found() == {}

    app.client.configure(app.changelog(store), settings)
    advice = Advice(app)
    app.client.configure(app.changelog(store), before)

    assert advice.found() == found


def test_an_offset_that_retention_is_about_to_pass_is_a_warning(settled_app, tmp_path):
    app, log = settled_app, settled_app.changelog("visits")
    end = app.client.end(log)
    app.client.send(log, [Sent(each.key(), each.value()) for each in app.client.read(log)])
    assert Advice(app).found() == {}

    app.client.delete_records(log, 0, end - 1)

    advice = Advice(app)
    assert (advice.found(), advice.code) == ({"near-log-start": "warning"}, 0)


def test_restored_state_of_a_topic_that_was_made_anew_is_flagged_though_its_offset_fits(make, tmp_path):
    app = make("4.4", "plain", "at-least-once")
    log, restored = app.changelog("upgraded"), tmp_path / "restored"
    streamctl("restore", command_config=app.properties(restored), like=app.state_dir)
    app.client.delete_topic(log)
    app.client.create_topic(log, 1, {"cleanup.policy": "compact"})
    app.client.send(log, orders(seed=9, count=40))

    advice = judged(app, restored)

    assert (advice.found(), advice.tasks["0_0"]["records"]) == ({"other-log": "risk"}, 10)


@pytest.mark.parametrize("victim", ["latest.position", "table"])
def test_a_damaged_file_stops_the_application(make, victim):
    app = make("4.2", "basic")
    task = app.state_dir / app.id / "0_0"
    path = task / victim if victim != "table" else next(task.glob("rocksdb/latest/*.sst"))
    path.write_bytes(path.read_bytes()[:9])

    assert judged(app).found() == {"store-damaged" if victim == "table" else "offset-malformed": "fail"}


@pytest.fixture(scope="module")
def settled_app(client, tmp_path_factory):
    app = Application(client, tmp_path_factory.mktemp("settled"), "4.4", "basic,versioned")
    app.create_inputs(1)
    # Now, so that no retention of these tests has the broker delete them.
    now = int(time.time() * 1000)
    client.send(app.topic("orders"), [Sent(f"key-{n}", "x", now + 10_000 * n) for n in range(40)])
    app.process()
    return app
