"""A real application with key-value stores judges restore, inspect-store and reset."""

import shutil
from collections import Counter
from itertools import product

import pytest

from tests.harness.application import AT_LEAST_ONCE, EXACTLY_ONCE, Application
from tests.harness.cli import report, streamctl
from tests.harness.client import Sent
from tests.harness.orders import START, orders
from tests.harness.stores import dump_state, flip_byte, snapshot
from tests.harness.sweep import sample_of

STORES = ("order-counts", "last-order", "product-counts")
EMPTY_PARTITION = 2
ORDERS = [order._replace(partition=int(order.key[-1]) % 2) for order in orders(seed=1, count=300)]
RESULTS = {
    "order-counts": Counter(order.key for order in ORDERS if order.value),
    "last-order": {key: value for key, value in {order.key: order.value for order in ORDERS}.items() if value},
    "product-counts": Counter(order.value for order in ORDERS if order.value),
}


def answers(instance):
    return {store: dict(instance.ask("key-value", store=store)) for store in STORES}


@pytest.fixture(
    scope="module",
    params=sample_of(list(product(("3.9", "4.4"), (AT_LEAST_ONCE, EXACTLY_ONCE))), 1, always=[("4.4", EXACTLY_ONCE)]),
    ids="-".join,
)
def make_shop(request, client, tmp_path_factory):
    version, guarantee = request.param

    def make():
        app = Application(
            client, tmp_path_factory.mktemp("shop"), version, settings={"processing.guarantee": guarantee}
        )
        app.create_inputs(partitions=3)
        client.send(app.topic("orders"), ORDERS)
        app.process()
        return app

    return make


@pytest.fixture(scope="module")
def shop(make_shop):
    """Shared by the tests that leave its topics and its state alone."""
    return make_shop()


@pytest.fixture(scope="module")
def own_restore(shop):
    """The rows that Streams itself restores."""
    with shop.running(shop.home / "own") as instance:
        assert all(instance.ask("replayed")[store] for store in STORES)
    return dump_state(shop.home / "own" / shop.id)


def restore(app, state_dir, **flags):
    defaults = {"b": app.client.address, "application_id": app.id, "like": app.state_dir, "kafka_version": app.version}
    return report("restore", state_dir=state_dir, **defaults | flags)


def test_the_application_replays_nothing_and_answers_correctly(shop, own_restore, tmp_path):
    partial = shutil.copytree(shop.state_dir, tmp_path / "partial", ignore=shutil.ignore_patterns("?_1", "?_2"))
    restore(shop, tmp_path / "state", like=partial, jobs=2)

    assert dump_state(tmp_path / "state" / shop.id) == own_restore
    with shop.running(tmp_path / "state") as instance:
        assert instance.ask("replayed") == dict.fromkeys(STORES, 0)
        assert answers(instance) == RESULTS
        timestamps = instance.ask("timestamped", store="order-counts")
    rows = report("inspect-store", state_dir=tmp_path / "state", store="order-counts", value_format="long")["rows"]
    assert sorted([row["key"], row["value"], row["timestamp"]] for row in rows) == sorted(timestamps)


def test_the_log_directory_gives_the_same_state_as_the_broker(broker, shop, own_restore, tmp_path):
    restore(shop, tmp_path, b=None, from_log_dir=broker.log_dir, kafka_version=None)

    assert dump_state(tmp_path / shop.id) == own_restore
    with shop.running(tmp_path) as instance:
        assert instance.ask("replayed") == dict.fromkeys(STORES, 0)


def test_with_no_version_the_offsets_go_where_the_like_state_has_them(shop, tmp_path):
    restored = restore(shop, tmp_path, kafka_version=None)

    assert restored["offsets_in"] == {"3.9": "checkpoint", "4.4": "store"}[shop.version]
    assert (tmp_path / shop.id / "0_0" / ".checkpoint").exists() == (shop.version == "3.9")


def test_inspecting_changes_no_byte_and_no_mtime(shop):
    before = snapshot(shop.state_dir)

    listing = report("inspect-store", state_dir=shop.state_dir)["stores"]
    rows = report("inspect-store", state_dir=shop.state_dir, store="last-order")["rows"]

    assert snapshot(shop.state_dir) == before
    assert {row["key"]: row["value"] for row in rows} == RESULTS["last-order"]
    assert {each["store"]: each["kind"] for each in listing} == {
        "order-counts": "timestamped-key-value",
        "last-order": "key-value",
        "product-counts": "timestamped-key-value",
    }
    for store in STORES:
        assert sum(each["rows"] for each in listing if each["store"] == store) == len(RESULTS[store])
    last_offset = shop.client.read(shop.changelog("last-order"))[-1].offset()
    assert [each["offset"] for each in listing if each["store"] == "last-order"][1] == last_offset


def test_a_damaged_table_file_is_an_error_and_not_fewer_rows(shop, tmp_path):
    state = shutil.copytree(shop.state_dir, tmp_path / "state")
    for table in (state / shop.id / "0_1" / "rocksdb" / "last-order").glob("*.sst"):
        flip_byte(table, 10)

    for flags in ({}, {"store": "last-order"}, {"store": "last-order", "count": True}):
        result = streamctl("inspect-store", state_dir=state, expect=7, **flags)
        assert "0_1/rocksdb/last-order is damaged" in result.err
        assert not result.out


def test_a_running_application_can_be_inspected_but_not_changed(shop, tmp_path):
    state = shutil.copytree(shop.state_dir, tmp_path / "state")
    flags = {"b": shop.client.address, "application_id": shop.id, "state_dir": state}
    commits = shop.client.commits(shop.id)
    with shop.running(state) as instance:
        inspected = streamctl("inspect-store", state_dir=state, store="last-order", count=True)
        locked = streamctl("restore", expect=4, **flags)
        streamctl("reset", input_topics=shop.topic("orders"), execute=True, expect=4, **flags)
        live = streamctl("reset", execute=True, expect=4, **flags | {"state_dir": None})
        restore(shop, tmp_path / "beside")

        assert answers(instance) == RESULTS
        assert f"process {instance.pid} (java) holds its lock" in locked.err
    assert int(inspected.out) == len(RESULTS["last-order"])
    assert "is running" in inspected.err
    assert "on 127.0.0.1" in live.err
    assert shop.client.commits(shop.id) == commits
    assert shop.changelog("last-order") in shop.client.topics()
    assert not (state / shop.id / ".streamctl").exists()


def test_a_record_written_after_an_empty_partition_was_restored_is_not_skipped(make_shop, tmp_path):
    app = make_shop()
    restore(app, tmp_path)
    app.client.send(app.topic("orders"), [Sent("newcomer", "figs", START, EMPTY_PARTITION)])
    app.process()

    with app.running(tmp_path) as instance:
        assert instance.ask("replayed") == dict.fromkeys(STORES, 1)
        assert answers(instance)["last-order"]["newcomer"] == "figs"


def test_after_a_reset_the_application_reaches_the_same_results(make_shop):
    app = make_shop()
    first_run = app.results()

    flags = {"application_id": app.id, "input_topics": app.topic("orders"), "state_dir": app.state_dir}
    streamctl("reset", b=app.client.address, execute=True, **flags)

    assert not [topic for topic in app.client.topics() if topic.startswith(f"{app.id}-")]
    assert not list((app.state_dir / app.id).glob("?_?"))
    with app.running() as instance:
        instance.drain()
        assert answers(instance) == RESULTS
    assert sorted(app.results()[len(first_run) :]) == sorted(first_run)
