"""State goes from one Streams version to another and back, and the application is started at each step."""

import os
import shutil

import pytest

from tests.harness.application import INPUTS, Application
from tests.harness.cli import report, streamctl
from tests.harness.client import Sent
from tests.harness.orders import PRODUCTS, START, orders
from tests.harness.starts import MODES, Advice, crash, judged, observe
from tests.harness.stores import dump_state, listed_tables, snapshot
from tests.harness.waiting import wait_for

PERSISTENT = "shop,windows,emit-on-close,final-sessions,joins,foreign-key,versioned,tables,read-only,unlogged,custom"


def migrate(app, version, **flags):
    app.version = version
    return report("checkpoint", "migrate", state_dir=app.state_dir, kafka_version=version, execute=True, **flags)


def rows(app):
    """Without the databases and families that have none, which Streams and a migration may each add."""
    state = dump_state(app.state_dir / app.id)
    return {(path, family): found for path, families in state.items() for family, found in families.items() if found}


def positions(app):
    return report("checkpoint", "show", state_dir=app.state_dir)["positions"]


def files(app, *patterns):
    return {path.name for pattern in patterns for path in (app.state_dir / app.id).glob(f"*/{pattern}")}


@pytest.mark.parametrize("route", [("4.4", "4.2", "3.9"), ("4.3", "3.9")], ids="-".join)
def test_every_kind_of_store_makes_the_round_trip_from_3_9(client, tmp_path, route):
    settings = MODES["exactly-once"] | {"topology.optimization": "reuse.ktable.source.topics"}
    app = Application(client, tmp_path, "3.9", f"{PERSISTENT},still-empty", settings=settings)
    app.create_inputs(2, INPUTS)
    for name in INPUTS[1:]:
        # The customers are all in one partition, so the other's offset is unknown.
        client.send(app.topic(name), [Sent(each, name, START, 0 if name == "customers" else -1) for each in PRODUCTS])
    client.send(app.topic("orders"), orders(seed=2, count=200))
    app.process()

    for step, version in enumerate(route, start=1):
        before = rows(app), positions(app)
        migrated = migrate(app, version)

        assert (rows(app), positions(app)) == before
        assert not migrated["warnings"]
        if version in ("4.3", "4.4"):
            assert files(app, ".checkpoint*", "*.position") == {".checkpoint_custom", ".checkpoint_delayed-Buffer"}
        else:
            assert files(app, ".checkpoint*") == {".checkpoint"}
        settled = snapshot(app.state_dir / app.id / "0_0")
        assert migrate(app, version)["changed_tasks"] == []
        assert snapshot(app.state_dir / app.id / "0_0") == settled
        assert set(Advice(app).outcomes.values()) == {"resume"}

        with app.running() as instance:
            assert not any(instance.ask("replayed").values())
            assert rows(app) == before[0]
            client.send(app.topic("orders"), orders(seed=step, count=40, start=START + 400_000 * step))
            instance.drain()
        assert rows(app) != before[0]


@pytest.fixture
def make(client, tmp_path):
    def make(version, parts="basic", mode="exactly-once", settings=None):
        app = Application(client, tmp_path, version, parts, settings=MODES[mode] | (settings or {}))
        app.create_inputs(2)
        client.send(app.topic("orders"), [Sent(f"key-{n}", "x", START, n % 2) for n in range(10)])
        app.process()
        return app

    return make


def crash_first_task(app):
    large = [Sent(f"key-{n}", "x" * 5_000, START, 0) for n in range(30)]
    app.client.send(app.topic("orders"), large)
    crash(app, large[0], app.state_dir / app.id / "0_0" / "rocksdb" / "latest")


@pytest.mark.parametrize(("written_by", "target"), [("3.9", "4.4"), ("4.2", "4.3"), ("4.4", "4.2"), ("4.3", "3.9")])
def test_a_task_that_crashed_under_exactly_once_is_still_rebuilt(make, written_by, target):
    app = make(written_by)
    shutil.rmtree(app.state_dir)  # After a restore, 3.9 leaves a .checkpoint while it runs.
    crash_first_task(app)

    migrated = migrate(app, target)

    assert "0_0" in migrated["warnings"][0]
    assert judged(app).outcomes["0_0"] == "wipe"


def test_a_crash_under_at_least_once_keeps_its_offsets_if_the_guarantee_is_given(make):
    app = make("4.4", mode="at-least-once")
    crash_first_task(app)
    shown = report("checkpoint", "show", state_dir=app.state_dir, task="0_0", store="latest")["offsets"]

    migrate(app, "3.9", command_config=app.properties())

    assert [each["status"] for each in shown] == ["open"]
    after = report("checkpoint", "show", state_dir=app.state_dir, task="0_0", store="latest")["offsets"]
    assert [each["offset"] for each in after] == [shown[0]["offset"]]
    assert judged(app).code == 0


@pytest.mark.parametrize("version", ["4.3", "4.4"])
def test_a_window_store_that_is_still_empty_is_mended_for_good(make, version):
    app = make(version, "basic,still-empty")
    assert set(judged(app).outcomes.values()) == {"wipe"}

    migrate(app, version)

    assert [observe(app) for _ in range(2)] == [{"0_0": ("resume", 0), "0_1": ("resume", 0)}] * 2


def test_headers_formats_are_refused_before_any_change(make):
    app = make("4.4", settings={"dsl.store.format": "HEADERS"})
    before = snapshot(app.state_dir)

    refused = streamctl("checkpoint", "migrate", state_dir=app.state_dir, kafka_version="4.2", execute=True, expect=7)

    assert "headers-key-value" in refused.err
    assert snapshot(app.state_dir) == before
    app.version = "4.2"
    assert judged(app).found() == {"store-format": "fail"}


def test_entries_of_source_topics_that_cannot_be_told_apart_are_left_for_streams(client, tmp_path):
    app = Application(client, tmp_path, "4.2", "global,two-globals", settings=MODES["exactly-once"])
    app.create_inputs(1, ["orders", "products", "prices"])
    for name in ("products", "prices"):
        client.send(app.topic(name), [Sent("tea", name, START)])
    app.settings["sample.parts"] += ",basic"
    client.send(app.topic("orders"), [Sent("a", "tea", START)])
    app.process()
    (tmp_path / "topology.txt").write_text(app.describe())

    assert "--topology" in migrate(app, "4.4")["warnings"][0]
    untold = shutil.copytree(app.state_dir, tmp_path / "untold")
    migrate(app, "4.4", topology=tmp_path / "topology.txt")

    assert files(app, ".checkpoint") == set()
    assert observe(app) == observe(app, untold) == {"global": ("resume", 0), "0_0": ("resume", 0)}


def test_a_running_instance_is_left_alone(make):
    app = make("4.2")
    with app.running():
        streamctl("checkpoint", "migrate", state_dir=app.state_dir, kafka_version="4.4", execute=True, expect=4)


def test_a_compaction_that_follows_the_last_flush_is_no_crash(make):
    app = make("3.9")
    database = app.state_dir / app.id / "0_0" / "rocksdb" / "latest"
    for number in range(3):
        app.client.send(app.topic("orders"), [Sent(f"key-{n}", f"{number}", START, 0) for n in range(10)])
        app.process()
    with app.running():
        wait_for(lambda: len(listed_tables(database)) == 1, "RocksDB to merge the four tables")
    (table,) = database.glob("*.sst")
    os.utime(table)  # As when the compaction ends a moment after the checkpoint is written.

    assert Advice(app).found() == {}
    assert migrate(app, "4.4")["warnings"] == []
    assert set(judged(app).outcomes.values()) == {"resume"}


def test_a_global_store_that_crashed_before_4_3_still_starts(client, tmp_path):
    app = Application(client, tmp_path, "4.2", "global,basic", settings=MODES["exactly-once"])
    app.create_inputs(1, ["orders", "products"])
    client.send(app.topic("products"), [Sent("tea", "x", START)])
    app.process()
    large = [Sent(f"key-{n}", "x" * 5_000, START) for n in range(30)]
    client.send(app.topic("products"), large)
    crash(app, large[0], app.state_dir / app.id / "global" / "rocksdb" / "products", topic="products")

    migrate(app, "4.4")

    assert judged(app).outcomes["global"] == "replay"


def test_a_store_that_has_lost_its_files_does_not_come_out_looking_whole(make):
    app = make("4.2")
    home, whole = app.state_dir / app.id, rows(app)
    shutil.rmtree(home / "0_0" / "rocksdb")
    shutil.rmtree(next((home / "0_1" / "visits").iterdir()))
    before = Advice(app)

    migrate(app, "4.4")

    assert before.found("0_0") == before.found("0_1") == {"store-missing": "risk"}
    assert judged(app).outcomes == {"0_0": "wipe", "0_1": "replay"}
    assert rows(app) == whole
