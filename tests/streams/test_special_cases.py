"""Situations that need an application of their own."""

import random
import shutil

import pytest

from tests.harness.application import EXACTLY_ONCE, INPUTS, Application, unique
from tests.harness.cli import report, streamctl
from tests.harness.client import Sent
from tests.harness.orders import PRODUCTS, START, orders
from tests.harness.stores import dump_state
from tests.harness.waiting import wait_for

EOS = {"processing.guarantee": EXACTLY_ONCE}


@pytest.fixture
def make_app(client, tmp_path):
    def make(version="4.4", parts="shop", records=None, **options):
        app = Application(client, tmp_path, version, parts, **options)
        app.create_inputs(2, INPUTS)
        for name in INPUTS[1:]:
            client.send(app.topic(name), [Sent(product, f"{name} of {product}", START) for product in PRODUCTS])
        client.send(app.topic("orders"), orders(seed=4, count=200) if records is None else records)
        return app

    return make


def on(app, **flags):
    return {"b": app.client.address, "application_id": app.id} | flags


def replays(app, state_dir, settings=None):
    with app.running(state_dir, settings) as instance:
        return {store for store, count in instance.ask("replayed").items() if count}


def test_a_broker_and_a_logged_topology_are_enough(make_app, tmp_path):
    settings = EOS | {"topology.optimization": "reuse.ktable.source.topics"}
    app = make_app(parts="counts,windows,still-empty,joins,foreign-key,versioned,tables,in-memory", settings=settings)
    with app.running() as instance:
        instance.drain()
        logged = "".join(f"2026-01-02 03:04:05 INFO [main] {line}\r\n" for line in instance.ask("topology").split("\n"))
        expected = {
            store: sorted(instance.ask("key-value", store=store)) for store in ("order-counts", "customers", "products")
        }
    (tmp_path / "app.log").write_text(logged, newline="")
    shutil.rmtree(app.state_dir)
    flags = on(app, topology=tmp_path / "app.log", state_dir=app.state_dir, kafka_version="4.4")

    refused = streamctl("restore", expect=8, **flags)
    assert "hopping: which kind is the store" in refused.err
    assert not app.state_dir.exists()
    assumed = streamctl("restore", assume_defaults=True, **flags).err

    assert "store sessions is of kind session. If that is wrong" in assumed
    assert f"store customers is restored from {app.topic('customers')}" in assumed
    assert "store versions keeps rows for 5m" in assumed
    with app.running() as instance:
        assert {store for store, count in instance.ask("replayed").items() if count} == {
            "cache",
            "recent",
            "held-store",
        }
        assert {store: sorted(instance.ask("key-value", store=store)) for store in expected} == expected


@pytest.mark.parametrize(
    ("version", "before", "after", "kind"),
    [
        ("3.9", {"sample.parts": "plain"}, {"sample.parts": "upgraded"}, "timestamped-key-value"),
        ("4.2", {"sample.parts": "plain"}, {"sample.parts": "upgraded"}, "timestamped-key-value"),
        (
            "4.3",
            {"sample.parts": "plain"},
            {"sample.parts": "upgraded", "dsl.store.format": "HEADERS"},
            "headers-key-value",
        ),
        (
            "4.4",
            {"sample.parts": "upgraded"},
            {"sample.parts": "upgraded", "dsl.store.format": "HEADERS"},
            "headers-key-value",
        ),
    ],
)
def test_a_store_half_way_through_an_upgrade(make_app, tmp_path, version, before, after, kind):
    app = make_app(version, records=[Sent(key, "old", START, 0) for key in "abcde"], settings=EOS)
    app.process(settings=before)
    app.client.send(app.topic("orders"), [Sent("a", "new", START + 1, 0), Sent("b", None, START + 1, 0)])
    app.process(settings=after)
    half_way = shutil.copytree(app.state_dir, tmp_path / "half-way")
    assert sum(map(bool, dump_state(half_way / app.id)["0_0/rocksdb/upgraded"].values())) == 2

    def inspected():
        shown = report("inspect-store", state_dir=half_way, store="upgraded")
        return shown["kind"], [(row["key"], row["value"]) for row in shown["rows"]]

    assert inspected() == (kind, [("a", "new"), ("c", "old"), ("d", "old"), ("e", "old")])
    app.client.send(app.topic("orders"), [Sent("c", "new", START + 2, 0), Sent("d", None, START + 2, 0)])
    app.process(settings=after)
    caught_up = report("restore", **on(app, state_dir=half_way))
    report("restore", **on(app, state_dir=tmp_path / "anew", like=half_way))

    assert caught_up["stores"][0]["action"] == "catch-up"
    assert inspected() == (kind, [("a", "new"), ("c", "new"), ("e", "old")])
    with app.running(half_way, after) as instance:
        assert instance.ask("replayed") == {"upgraded": 0}
        assert sorted(instance.ask("key-value", store="upgraded")) == [["a", "new"], ["c", "new"], ["e", "old"]]
    assert replays(app, tmp_path / "own", after) == {"upgraded"}
    assert dump_state(tmp_path / "anew" / app.id) == dump_state(tmp_path / "own" / app.id)


def test_segmented_stores_half_way_through_the_upgrade_to_headers(make_app, tmp_path):
    """Without emit-on-close sessions, on whose old rows Streams itself fails after this upgrade."""
    app, headers = make_app(parts="windows,emit-on-close,joins", settings=EOS), {"dsl.store.format": "HEADERS"}
    app.process()
    for step in (1, 2):
        app.client.send(app.topic("orders"), orders(seed=step, count=8, start=START + 385_000 + 15_000 * step))
        app.process(settings=headers)
        if step == 1:
            half_way = shutil.copytree(app.state_dir, tmp_path / "half-way")

    caught_up = report("restore", **on(app, state_dir=half_way))["stores"]
    report("restore", **on(app, state_dir=tmp_path / "anew", like=half_way))

    assert {each["action"] for each in caught_up} <= {"catch-up", "up-to-date"}
    mixed = {
        path.split("/")[1] for path, rows in dump_state(half_way / app.id).items() if sum(map(bool, rows.values())) > 1
    }
    assert mixed >= {"tumbling", "sessions", "final-tumbling", "pairs-outer-this-join-store"}
    for store in mixed:
        for flags in ({}, {"key": "customer-1", "count": True}):
            ours, anew = (
                report("inspect-store", state, store=store, **flags) for state in (half_way, tmp_path / "anew")
            )
            assert ours.get("count") == anew.get("count")
            assert [(row["key"], row["value"]) for row in ours.get("rows", [])] == [
                (row["key"], row["value"]) for row in anew.get("rows", [])
            ]
    assert replays(app, half_way, headers) == set()


@pytest.mark.parametrize("version", ["3.9", "4.4"])
def test_custom_and_unlogged_stores_are_kept_and_a_coming_wipe_is_foretold(make_app, tmp_path, version):
    app = make_app(version, "shop,custom,unlogged", settings=EOS)
    app.process()
    unlogged = dump_state(app.state_dir / app.id)["0_0/rocksdb/unlogged"]

    rebuilt = report("restore", **on(app, state_dir=app.state_dir, rebuild=True))
    fresh = report("restore", **on(app, state_dir=tmp_path / "fresh", like=app.state_dir))

    assert {each["store"]: each["kind"] for each in rebuilt["left"]} == {"custom": "custom", "unlogged": "key-value"}
    assert (app.state_dir / app.id / "0_0" / "custom" / "data.txt").exists()
    assert dump_state(app.state_dir / app.id)["0_0/rocksdb/unlogged"] == unlogged
    assert not [warning for warning in rebuilt["warnings"] if "wipe" in warning]
    assert replays(app, app.state_dir) == set()
    assert "will wipe tasks 0_0, 0_1 and restore every store again, because store custom" in fresh["warnings"][-1]
    assert replays(app, tmp_path / "fresh") == {"custom", "order-counts", "last-order"}


@pytest.mark.parametrize("version", ["3.9", "4.4"])
def test_a_versioned_store_matches_byte_for_byte_however_its_records_are_ordered(make_app, tmp_path, version):
    chance = random.Random(6)
    times = [START + 15_000 * (step // 40 - chance.randrange(24)) for step in range(1_500)]
    records = [Sent(f"k{chance.randrange(12)}", chance.choice([None, "", "tea", "dates"]), time) for time in times]
    # In larger batches Streams expires segments ahead of the records that it has yet to apply.
    app = make_app(version, "versioned", records, settings={"restore.consumer.max.poll.records": 1})
    app.process()

    streamctl("restore", **on(app, like=app.state_dir, state_dir=tmp_path / "ours", store="versions"))

    assert "versions" in replays(app, tmp_path / "own")
    for task in ("0_0", "0_1"):
        own, ours = (dump_state(tmp_path / name / app.id / task / "rocksdb") for name in ("own", "ours"))
        assert ours == own


def test_a_global_store_that_a_processor_fills_is_not_taken_for_a_copy_of_its_topic(make_app, tmp_path):
    app = make_app("3.9", "shop,processed-global")
    app.process()
    flags = on(app, like=app.state_dir, state_dir=tmp_path / "new")

    assert "shouted: does the store hold its topic's records" in streamctl("restore", expect=8, **flags).err
    restored = report("restore", assume_defaults=True, **flags)

    assert [(each["store"], each["reason"]) for each in restored["left"]] == [
        ("shouted", "it is a global store that the application's own processor fills")
    ]
    assert replays(app, tmp_path / "new") == {"shouted"}


@pytest.mark.parametrize("version", ["3.9", "4.4"])
def test_aborted_writes_that_a_crash_left_on_disk_do_not_survive(make_app, version):
    app = make_app(version, settings=EOS)
    app.process()
    committed = dump_state(app.state_dir / app.id)
    # More than a write buffer holds, in a transaction that never commits.
    with app.running(settings={"commit.interval.ms": 100_000}) as instance:
        app.client.send(app.topic("orders"), [Sent(f"big-{n}", "x" * 500_000, START, 0) for n in range(40)])
        wait_for(lambda: any(map(_is_large_and_whole, app.state_dir.rglob("last-order/*.sst"))), "a flush")
        instance.kill()
        app.client.fence(app.id)

    restored = report("restore", **on(app, state_dir=app.state_dir, kafka_version=version))

    assert {each["action"] for each in restored["stores"] if each["task"] == "0_0"} >= {"rebuild"}
    assert dump_state(app.state_dir / app.id) == committed


def _is_large_and_whole(table):
    """RocksDB names a table in the MANIFEST once it is whole."""
    stat = table.stat()
    return stat.st_size > 1 << 20 and max(table.parent.glob("MANIFEST-*")).stat().st_mtime_ns >= stat.st_mtime_ns


def test_state_for_no_particular_version_starts_on_all_of_them(make_app, tmp_path):
    """With an empty window store and a grace buffer, whose offsets 4.3 and later keep in ways of their own."""
    app = make_app("3.9", "shop,versioned,still-empty", settings=EOS)
    app.process()
    for partition in (0, 1):
        app.client.send(app.changelog("still-empty"), [Sent(b"k" + bytes(12), None, partition=partition)])
        app.client.delete_records(app.changelog("still-empty"), partition, 1)
    streamctl("discover", **on(app, like=app.state_dir, save=tmp_path / "layout.toml"))
    streamctl("restore", **on(app, layout=tmp_path / "layout.toml", state_dir=tmp_path / "portable"))

    for app.version in ("3.9", "4.2", "4.3", "4.4"):
        assert replays(app, shutil.copytree(tmp_path / "portable", tmp_path / app.version)) == set()


def test_transactional_stores_and_an_empty_grace_buffer_start_on_restored_state(make_app, tmp_path):
    records = [order._replace(partition=0) for order in orders(seed=5, count=50)]
    app = make_app(parts="shop,versioned", records=records, settings=EOS)
    app.process()
    streamctl("restore", **on(app, like=app.state_dir, state_dir=tmp_path / "new"))

    assert (tmp_path / "new" / app.id / "0_1" / ".checkpoint_delayed-Buffer").read_text().endswith(" 1 -4\n")
    with app.running(shutil.copytree(tmp_path / "new", tmp_path / "plain")) as instance:
        assert "corrupt" not in instance.log()
    assert replays(app, tmp_path / "new", {"enable.transactional.statestores": "true"}) == set()


def test_reset_refuses_a_running_application_of_the_streams_protocol_and_spares_its_sibling(make_app):
    name = unique("foo")
    foo = make_app(name=name, settings={"group.protocol": "streams"})
    sibling = make_app(name=f"{name}-bar")
    sibling.process()
    spared = {topic for topic in foo.client.topics() if topic.startswith(sibling.id)}
    flags = on(foo, input_topics=foo.topic("orders"), execute=True)

    with foo.running() as instance:
        instance.drain()
        counts = sorted(instance.ask("key-value", store="product-counts"))
        assert "under the streams protocol" in streamctl("reset", expect=4, **flags).err
        listed = {each["application_id"]: each for each in report("discover", b=foo.client.address)["applications"]}
    assert (listed[foo.id]["protocol"], listed[foo.id]["changelogs"]) == ("streams", 3)
    assert (listed[sibling.id]["protocol"], listed[sibling.id]["changelogs"]) == ("classic", 3)
    first_run = foo.results()
    done = report("reset", state_dir=foo.state_dir, **flags)

    assert {topic for topic in foo.client.topics() if topic.startswith(f"{name}-")} == spared
    reasons = {each["topic"]: each["reason"] for each in done["topics"]}
    assert reasons[sibling.changelog("last-order")] == f"it belongs to application {sibling.id}"
    with foo.running() as instance:
        instance.drain()
        assert sorted(instance.ask("key-value", store="product-counts")) == counts
    assert sorted(foo.results()) == sorted(first_run * 2)
