"""Streams 3.0 is the oldest that opens what streamctl writes. The state of older ones is read, and left as it is."""

from collections import Counter

import pytest

from streamctl.fold import sorter
from streamctl.state import tables, tuning
from tests.harness.application import Application
from tests.harness.cli import report, streamctl
from tests.harness.client import Sent
from tests.harness.orders import PRODUCTS, START, orders
from tests.harness.starts import Advice
from tests.harness.stores import snapshot


def fallen_behind(client, home, version, settings=None):
    """An application whose state lacks what another instance has processed since, and the counts of both."""
    app = Application(client, home, version, settings=settings)
    app.create_inputs(1)
    first, second = orders(seed=1, count=60), orders(seed=2, count=60, start=START + 120_000)
    client.send(app.topic("orders"), first)
    app.process()
    client.send(app.topic("orders"), second)
    app.process(home / "other")
    return app, Counter(each.key for each in first + second if each.value)


def assert_resumes(app, counts, state_dir=None):
    with app.running(state_dir) as instance:
        assert not any(instance.ask("replayed").values())
        assert instance.ask("order-counts") == counts


def test_3_0_opens_what_is_caught_up_and_what_is_built_even_with_fifo_compaction(client, tmp_path, monkeypatch):
    # As with a large store, each write is of several files.
    monkeypatch.setenv("STREAMCTL_NATIVE", "0")
    smaller = (tuning, "_FITS_ONE_LEVEL", 0), (tables, "_FILE_SIZE", 0), (sorter, "_LONGEST_STEP", 4)
    for module, name, value in smaller:
        monkeypatch.setattr(module, name, value)
    app, counts = fallen_behind(client, tmp_path, "3.0", {"rocksdb.config.setter": "SampleApp$Fifo"})
    flags = {"b": client.address, "assume_defaults": True, "jobs": 1}

    caught_up = report("restore", state_dir=app.state_dir, **flags)
    report("restore", state_dir=tmp_path / "built", like=app.state_dir, **flags)

    assert {each["action"] for each in caught_up["stores"]} == {"catch-up"}
    assert len(list((tmp_path / "built").glob("*/0_0/rocksdb/order-counts/*.sst"))) > 3
    assert Advice(app).outcomes == {"0_0": "resume"}
    assert_resumes(app, counts)
    assert_resumes(app, counts, tmp_path / "built")


def test_3_0_starts_on_a_snapshot_of_every_kind_that_it_has(client, tmp_path, bucket):
    app = Application(client, tmp_path, "3.0", "every-kind")
    app.create_inputs(1, ("orders", "stock", "products"))
    for name in ("stock", "products"):
        client.send(app.topic(name), [Sent(product, name, START) for product in PRODUCTS])
    rounds = [orders(seed=seed, count=60, start=START + seed * 120_000) for seed in range(3)]
    for sent in rounds:
        client.send(app.topic("orders"), sent)
        app.process()
        if sent is not rounds[-1]:
            like = app.state_dir if sent is rounds[0] else None
            report("snapshot", "create", b=client.address, like=like, to=bucket.url, jobs=1)

    flags = {"b": client.address, "state_dir": tmp_path / "new", "kafka_version": "3.0", "jobs": 1}
    stores = report("restore", from_snapshot=bucket.url, **flags)["stores"]

    assert {each["kind"] for each in stores} == {
        *("key-value", "timestamped-key-value", "timestamped-window", "window", "session", "foreign-key-subscription")
    }
    assert all(each["snapshot_records"] for each in stores)
    assert report("verify", b=client.address, state_dir=tmp_path / "new", jobs=1)["ok"]
    assert_resumes(app, Counter(each.key for sent in rounds for each in sent if each.value), tmp_path / "new")


def test_the_state_of_2_8_is_changed_only_for_a_version_that_is_named(client, tmp_path):
    app, counts = fallen_behind(client, tmp_path, "2.8")
    flags, before = {"b": client.address, "assume_defaults": True, "jobs": 1}, snapshot(app.state_dir)

    for where in ({}, {"rebuild": True}, {"state_dir": tmp_path / "built", "like": app.state_dir}):
        error = report("restore", expect=7, **{"state_dir": app.state_dir} | where, **flags)["error"]
        assert (error["code"], "older than 3.0" in error["message"]) == ("unsupported", True)
    for command in (["restore", "-b", client.address], ["checkpoint", "migrate", "--execute"]):
        assert "2.8 is not supported" in streamctl(*command, state_dir=app.state_dir, kafka_version="2.8", expect=2).err
    planned = report("checkpoint", "migrate", state_dir=app.state_dir, kafka_version="4.4", dry_run=True)
    assert "older than 3.0" in planned["warnings"][0]
    assert "older than 3.0" in streamctl("discover", b=client.address, like=app.state_dir).err
    assert snapshot(app.state_dir) == before
    assert not (tmp_path / "built").exists()
    rows = report("inspect-store", tmp_path / "other", store="order-counts", value_format="long")["rows"]
    assert {row["key"]: row["value"] for row in rows} == counts

    upgraded = report("restore", state_dir=app.state_dir, kafka_version="3.0", **flags)

    assert {each["action"] for each in upgraded["stores"]} == {"catch-up"}
    assert any("older than 3.0" in warning for warning in upgraded["warnings"])
    app.version = "3.0"
    assert_resumes(app, counts)
    report("restore", state_dir=app.state_dir, **flags)


@pytest.mark.parametrize("version", ["2.7", "3.0"])
def test_an_instance_is_seen_to_run_without_the_application_s_lock_file(client, tmp_path, version):
    app = Application(client, tmp_path, version)
    app.create_inputs(1)
    clearing = {"local_only": True, "state_dir": app.state_dir, "execute": True}
    lock = app.state_dir / app.id / ".lock"

    with app.running() as instance:
        assert lock.exists() == (version == "3.0")
        lock.unlink(missing_ok=True)  # As a cleaner of /tmp does.
        assert f"process {instance.pid}" in streamctl("reset", expect=4, **clearing).err
        streamctl("checkpoint", "migrate", state_dir=app.state_dir, kafka_version="4.4", execute=True, expect=4)
        streamctl("restore", b=client.address, state_dir=app.state_dir, kafka_version="4.4", expect=4)

    streamctl("reset", **clearing)
    assert not (app.state_dir / app.id / "0_0").exists()
