"""An application whose config setter tunes each store in another way: see java/Tuned.java."""

import shutil

import pytest

from streamctl.state import tuning
from tests.harness.application import Application
from tests.harness.cli import report, streamctl
from tests.harness.client import Sent
from tests.harness.starts import Advice
from tests.harness.stores import deepest_level, snapshot

LEVELS = {"levels-1": 1, "levels-4": 4, "levels-9": 9, "leveled": 3, "fifo": 1}
READABLE = [*LEVELS, "snappy", "bzip2", "lz4", "zstd", "blobs", "merge", "wal-dir", "prefix", "table"]
UNREADABLE = {"zlib": "zlib", "reversed": "ReverseBytewiseComparator", "plain-table": "PlainTable"}
ORDERS = [Sent(f"key-{n * 7 % 500:03}", f"{n} {'tea ' * 200}") for n in range(600)]


class Tuned(Application):
    def __init__(self, client, home, stores):
        settings = {"rocksdb.config.setter": "Tuned", "sample.tunings": ",".join(stores)}
        super().__init__(client, home, "4.4", "Tuned", settings=settings)
        self.stores, self.rows = stores, {each.key: each.value for each in ORDERS}
        self.create_inputs(1)
        client.send(self.topic("orders"), ORDERS)
        self.process()

    def database(self, store, state_dir=None):
        return (state_dir or self.state_dir) / self.id / "0_0" / "rocksdb" / store

    def log_elsewhere(self, value):
        """As another instance would, so that the state here falls behind."""
        rows = {"key-000": value, "key-499": value}
        for store in self.stores:
            self.client.send(self.changelog(store), [Sent(*row) for row in rows.items()])
        self.rows |= rows

    def restore(self, state_dir, **flags):
        return report("restore", b=self.client.address, application_id=self.id, state_dir=state_dir, jobs=1, **flags)

    def assert_resumes(self, state_dir):
        with self.running(state_dir) as instance:
            assert not any(instance.ask("replayed").values())
            for store in self.stores:
                assert dict(instance.ask("key-value", store=store)) == self.rows, store
            assert "RocksDBException" not in instance.log()


@pytest.fixture(scope="module")
def app(client, tmp_path_factory):
    return Tuned(client, tmp_path_factory.mktemp("tuned"), READABLE)


@pytest.fixture(scope="module")
def unreadable(client, tmp_path_factory):
    return Tuned(client, tmp_path_factory.mktemp("unreadable"), ["untuned", *UNREADABLE])


@pytest.fixture
def state(app, tmp_path):
    return shutil.copytree(app.state_dir, tmp_path / "state")


@pytest.fixture
def large(monkeypatch):
    """No store is small enough to be kept in level 0 for want of evidence."""
    monkeypatch.setattr(tuning, "_FITS_ONE_LEVEL", 0)


def actions(restored):
    return {each["store"]: each["action"] for each in restored["stores"]}


def test_every_store_is_read_and_passes(app):
    assert deepest_level(app.database("levels-9")) == 8
    assert any(app.database("blobs").glob("*.blob"))

    for store in READABLE:
        rows = report("inspect-store", app.state_dir, store=store)["rows"]
        assert {row["key"]: row["value"] for row in rows} == app.rows, store
    verified = report("verify", b=app.client.address, state_dir=app.state_dir, checksums=True, jobs=1)
    assert {each["store"]: each["verdict"] for each in verified["stores"]} == dict.fromkeys(READABLE, "matches")
    assert Advice(app).outcomes == {"0_0": "resume"}


@pytest.mark.usefixtures("large")
def test_catch_ups_keep_to_the_application_s_levels_compression_and_options_file(app, state):
    options = {store: max(app.database(store, state).glob("OPTIONS-*")) for store in READABLE}
    before = {file: file.read_bytes() for file in options.values()}
    # The small tables are those of the offsets.
    fifo_tables = {table for table in app.database("fifo", state).glob("*.sst") if table.stat().st_size > 10_000}
    zstd_tables = set(app.database("zstd", state).glob("*.sst"))

    for value in range(12):  # Enough to fill the levels above the last, so that the files are merged.
        for store in ("zstd", "levels-4", "levels-1", "fifo"):
            app.client.send(app.changelog(store), [Sent("key-000", str(value)), Sent("key-499", str(value))])
        app.restore(state, store=["zstd", "levels-4", "levels-1", "fifo"])
    app.log_elsewhere("caught up")
    assert set(actions(app.restore(state)).values()) == {"catch-up"}

    assert {file: file.read_bytes() for file in state.rglob("OPTIONS-*")} == before
    assert fifo_tables < set(app.database("fifo", state).glob("*.sst"))
    merged = set(app.database("zstd", state).glob("*.sst"))
    assert not merged & zstd_tables
    assert sum(table.stat().st_size for table in merged) < sum(map(len, app.rows.values())) / 4
    app.assert_resumes(state)


@pytest.mark.usefixtures("large")
def test_the_levels_pass_from_the_state_to_a_copy_a_layout_and_a_rebuild(app, state, tmp_path):
    layout, wanted = tmp_path / "layout.toml", {store: levels - 1 for store, levels in LEVELS.items()} | {"lz4": 6}
    streamctl("discover", b=app.client.address, like=state, save=layout)

    app.restore(tmp_path / "like", like=state, store=list(wanted))
    app.restore(tmp_path / "like", rebuild=True, store=list(wanted))
    app.restore(state, rebuild=True, store=list(wanted))
    app.restore(tmp_path / "layout", layout=layout, kafka_version="4.4")

    for built in (tmp_path / "like", state, tmp_path / "layout"):
        assert {store: deepest_level(app.database(store, built)) for store in wanted} == wanted
    app.assert_resumes(tmp_path / "layout")


def test_small_stores_open_with_no_evidence_of_the_levels(app, tmp_path):
    layout = without_levels(app, tmp_path)

    app.restore(tmp_path / "new", layout=layout, kafka_version="4.4")
    app.log_elsewhere("small")
    app.restore(tmp_path / "new")

    app.assert_resumes(tmp_path / "new")


@pytest.mark.usefixtures("large")
def test_a_store_built_with_too_many_levels_is_found_and_rebuilt_once_they_are_known(app, tmp_path):
    built, stores = tmp_path / "new", ["levels-4", "lz4"]
    app.restore(built, layout=without_levels(app, tmp_path), kafka_version="4.4", store=stores)
    streamctl("discover", b=app.client.address, like=app.state_dir, save=(layout := tmp_path / "levels.toml"))

    failing = [each["store"] for each in Advice(app, built, layout=layout).findings if each["effect"] == "fail"]
    restored = app.restore(built, layout=layout, store=stores)

    assert failing == ["levels-4"]
    assert actions(restored) == {"levels-4": "rebuild", "lz4": "up-to-date"}
    assert deepest_level(app.database("levels-4", built)) == 3


def without_levels(app, home):
    streamctl("discover", b=app.client.address, like=app.state_dir, save=(layout := home / "layout.toml"))
    layout.write_text(layout.read_text().replace("\nlevels =", "\n# levels ="))
    return layout


@pytest.mark.usefixtures("large")
def test_a_migration_to_3_9_rewrites_the_stores_within_their_levels(app, state, monkeypatch):
    app.process(state)  # A catch-up by streamctl might merge a store's tables, into a format that 3.9 reads already.
    monkeypatch.setattr(app, "version", "3.9")

    migrated = report("checkpoint", "migrate", state_dir=state, kafka_version="3.9", execute=True)

    assert {each["store"] for each in migrated["stores"] if each["action"] == "rewrite"} >= set(LEVELS)
    app.assert_resumes(state)


@pytest.mark.parametrize("store", UNREADABLE)
def test_a_store_that_only_the_application_can_read_is_unsupported_and_stays_as_it_is(unreadable, store, tmp_path):
    state = shutil.copytree(unreadable.state_dir, tmp_path / "state")
    for other in set(UNREADABLE) - {store}:
        shutil.rmtree(unreadable.database(other, state))
    cluster, before = f"-b {unreadable.client.address}", snapshot(state / unreadable.id / "0_0")
    lines = [
        f"inspect-store --store {store}",
        "checkpoint show",
        "checkpoint migrate --kafka-version 3.9 --execute",
        f"verify {cluster} --jobs 1",
        f"doctor {cluster} --kafka-version 4.4 --processing-guarantee at_least_once",
        *([f"restore {cluster}"] if store == "zlib" else []),
    ]

    for line in lines:
        failed = streamctl(*line.split(), state_dir=state, expect=7)
        assert UNREADABLE[store] in failed.err, line
        assert "damaged" not in failed.err + failed.out, line

    assert report("inspect-store", state_dir=state, store=store, expect=7)["error"]["code"] == "unsupported"
    assert snapshot(state / unreadable.id / "0_0") == before
    assert len(report("inspect-store", state, store="untuned")["rows"]) == len(unreadable.rows)


def test_restore_leaves_what_it_cannot_write_and_rebuilds_zlib_only_when_told_to(unreadable, tmp_path):
    app, layout = unreadable, tmp_path / "layout.toml"
    state = shutil.copytree(app.state_dir, tmp_path / "state")
    kind = 'kind = "timestamped-key-value"\nlogged = true\n'
    layout.write_text(f"version = 1\n[stores.zlib]\n{kind}[stores.reversed]\n{kind}")
    refused = app.restore(state, layout=layout, rebuild=True, expect=7)["error"]
    assert (refused["code"], "comparator" in refused["message"]) == ("unsupported", True)

    layout.write_text(f"version = 1\n[stores.zlib]\n{kind}")
    assert "zlib" in app.restore(state, layout=layout, expect=7)["error"]["message"]
    restored = app.restore(state, layout=layout, rebuild=True)

    assert actions(restored) == {"untuned": "rebuild", "zlib": "rebuild"}
    with app.running(state) as instance:
        assert not any(instance.ask("replayed").values())
        assert dict(instance.ask("key-value", store="zlib")) == app.rows
