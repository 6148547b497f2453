"""Whichever request of a command is lost, or whichever answer, the command ends as it would have undisturbed."""

import shutil
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
from confluent_kafka import Consumer

from streamctl.state.lock import hold_lock
from tests.harness.application import Application, unique
from tests.harness.cli import report, streamctl
from tests.harness.client import Sent
from tests.harness.foo import Foo
from tests.harness.orders import START, orders
from tests.harness.proxy import Proxy
from tests.harness.stores import dump_state
from tests.harness.sweep import comparable, sweep
from tests.harness.waiting import wait_for

KEY, STORE = "customer-3", "last-order"
LATER = START + 10**9


@pytest.fixture(scope="module")
def proxy(client):
    with Proxy(client.address) as running:
        yield running


@pytest.fixture(scope="module")
def shop(client, tmp_path_factory):
    """A real application, whose state is behind one of its changelogs."""
    app = Application(client, tmp_path_factory.mktemp("shop"))
    app.create_inputs(partitions=1)
    client.send(app.topic("orders"), [*orders(seed=1, count=40), Sent(KEY, "tea", START + 80_000)])
    app.process()
    shutil.copytree(app.state_dir, app.home / "behind")
    client.send(app.topic("orders"), [Sent("customer-4", "rice", START + 81_000)])
    app.process()
    app.layout = app.home / "layout.toml"
    streamctl("discover", b=client.address, application_id=app.id, like=app.state_dir, save=app.layout)
    return app


@pytest.fixture(scope="module")
def unfinished(client):
    """A topic that ends in an open transaction."""
    client.create_topic(topic := unique("unfinished"), config={"cleanup.policy": "compact"})
    client.send(topic, [("a", "1"), ("a", None)])
    producer = client.begin({topic: [("b", "2")]})
    yield topic
    client.finish(producer, [topic], commit=False)


def _readers(shop, unfinished):
    own = {"application_id": shop.id}
    state, behind = own | {"state_dir": shop.state_dir}, own | {"state_dir": shop.home / "behind"}
    replayed = {"store": STORE, "from_changelog": True, "layout": shop.layout}
    return {
        "discover": ("discover", own),
        "discover-all": ("discover", {}),
        "inspect-store": ("inspect-store", own | replayed),
        "verify": ("verify", state | {"jobs": 1}),
        "doctor": ("doctor", behind | {"kafka_version": "4.4", "processing_guarantee": "at_least_once"}),
        "checkpoint-show": ("checkpoint show", behind),
        "compaction": ("compaction", own | {"jobs": 1}),
        "compaction-in-a-transaction": ("compaction", {"topic": unfinished, "jobs": 1}),
        "tombstones": ("tombstones", {"topic": shop.changelog(STORE)}),
        "tombstones-key": ("tombstones", state | {"key": KEY, "expect": 3}),
        "config-check": ("config", own | {"check": True}),
        "reset-dry-run": ("reset", state | {"all_input_topics": True, "to_datetime": START + 40_000, "dry_run": True}),
    }


@pytest.mark.parametrize(
    "name",
    [
        *("discover", "discover-all", "inspect-store", "verify", "doctor", "checkpoint-show", "compaction"),
        *("compaction-in-a-transaction", "tombstones", "tombstones-key", "config-check", "reset-dry-run"),
    ],
)
def test_a_command_that_reads(proxy, shop, unfinished, monkeypatch, name):
    command, flags = _readers(shop, unfinished)[name]
    stopped_at = time.time_ns()  # Reports give ages.
    monkeypatch.setattr("streamctl.model.units.time", SimpleNamespace(time_ns=lambda: stopped_at))

    def run(start):
        start()
        return comparable(streamctl(*command.split(), b=proxy.address, output="json", **flags))

    sweep(proxy, name, run)


@pytest.mark.parametrize(
    "words", [("inspect-store", "--store", STORE), ("inspect-store", "--key", "customer-4"), ("sql", f'from "{STORE}"')]
)
def test_the_tail_of_a_running_application(proxy, shop, words):
    behind = shop.home / "behind"

    def run(start):
        start()
        return comparable(streamctl(*words, state_dir=behind, b=proxy.address, output="json", jobs=1))

    with hold_lock(behind / shop.id):
        answer, _ = sweep(proxy, f"tail {words[0]} {words[1]}", run)

    assert answer["rows"] == report(*words, state_dir=shop.state_dir)["rows"]
    assert answer["rows"] != report(*words, state_dir=behind, expect=(0, 5)).get("rows")


@pytest.mark.parametrize("name", ["anew", "catch-up", "in-workers", "without-the-kernel"])
def test_restore(proxy, shop, tmp_path, monkeypatch, name):
    state, flags = tmp_path / "state", {"kafka_version": "4.4", "jobs": 2 if name == "in-workers" else 1}
    if name == "without-the-kernel":
        monkeypatch.setenv("STREAMCTL_NATIVE", "0")

    def run(start):
        shutil.rmtree(state, ignore_errors=True)
        if name == "catch-up":
            shutil.copytree(shop.home / "behind", state)
        start()
        result = streamctl("restore", b=proxy.address, state_dir=state, layout=shop.layout, output="json", **flags)
        return comparable(result), dump_state(state / shop.id)

    _, rows = sweep(proxy, f"restore {name}", run, changes=True)

    (store,) = (path for path in rows if path.endswith(STORE))
    assert rows[store] == dump_state(shop.state_dir / shop.id)[store]


def test_snapshot_create(proxy, shop, tmp_path):
    place, flags = tmp_path / "snapshots", {"b": proxy.address, "layout": shop.layout, "jobs": 1}

    def run(start):
        shutil.rmtree(place, ignore_errors=True)
        start()
        created = report("snapshot", "create", to=place, **flags)
        files = sorted(path.name for path in place.glob("data/*/*/*"))
        return created["stores"], created["warnings"], created["rollback_point"], files

    *_, is_rollback_point, files = sweep(proxy, "snapshot create", run)

    assert (is_rollback_point, len(files)) == (True, 3)


def _linger(client, foo):
    """A static member does not leave its group when it closes."""
    settings = {"group.id": foo.id, "group.instance.id": "stopped", "session.timeout.ms": 300_000}
    consumer = Consumer({"bootstrap.servers": client.address, "enable.auto.commit": False, **settings})
    consumer.subscribe([foo.input])
    wait_for(lambda: consumer.poll(0.01) or consumer.assignment(), "the member to join", longest_pause=0.02)
    consumer.close()


RESETS = {
    "to-earliest": ({}, 0),
    "to-datetime": ({"to_datetime": LATER}, 4),
    "shift-by": ({"shift_by": -1, "offsets_only": True, "state_dir": None}, 2),
    "delete-group": ({"delete_group": True}, 0),
    "backup-dir": ({"backup_dir": "backup"}, 0),
    "force": ({"force": True, "command_property": "heartbeat.interval.ms=1"}, 0),
}


@pytest.mark.parametrize("name", RESETS)
def test_reset(proxy, client, tmp_path, name):
    flags, target = RESETS[name]

    def run(start):
        foo = Foo(client, tmp_path / "state")
        if name == "to-datetime":
            client.configure(foo.input, {"message.timestamp.after.max.ms": str(LATER)})
            client.send(foo.input, [Sent("k", "v", LATER + step) for step in (-1, 0, 1)])
        elif name == "backup-dir":
            client.send(foo.changelog, [Sent("k", "saved", START)], {"enable.idempotence": False})
        elif name == "force":
            _linger(client, foo)
        start()
        result = streamctl("reset", **foo.flags(b=proxy.address, output="json", **flags))
        outcome = {
            "commits": list(client.commits(foo.id).values()),
            "marks": client.commit_metadata(foo.id),
            "topics": len(foo.topics()),
            "has_state": (foo.directory / "0_0").exists(),
            "saved": [file.read_bytes() for file in Path("backup").rglob("*.log")],
            "groups": sum(foo.id in each.group_id for each in client.admin.list_consumer_groups().result().valid),
            "report": comparable(result, foo.id, foo.input),
        }
        shutil.rmtree("backup", ignore_errors=True)
        client.admin.delete_consumer_groups([foo.id])[foo.id].result()
        client.admin.delete_topics([foo.input, foo.changelog])[foo.input].result()
        return outcome

    outcome = sweep(proxy, f"reset {name}", run, changes=True)

    assert outcome["commits"] == [target]
    assert (outcome["topics"], outcome["has_state"]) == ((1, True) if name == "shift-by" else (0, False))
    assert (name == "backup-dir") == any(b"saved" in log for log in outcome["saved"])
