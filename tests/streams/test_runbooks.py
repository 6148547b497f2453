"""Follows docs/runbooks.md with a real application. What its prose tells an operator to do is done here."""

import re
import shlex
import shutil
from collections import Counter
from pathlib import Path

import pytest

from tests.harness.application import Application
from tests.harness.cli import streamctl
from tests.harness.client import Sent
from tests.harness.orders import START, orders
from tests.harness.starts import MODES, observe
from tests.harness.waiting import wait_for

TEXT = (Path(__file__).parents[2] / "docs" / "runbooks.md").read_text()
RUNBOOKS = {
    part.partition("\n")[0]: re.findall(r"```sh\n(.*?)```", part, re.DOTALL) for part in TEXT.split("\n## ")[1:]
}
AS_IN_THE_SANDBOX = {"sample.name.latest": "last-order"}
RESUMED = {"0_0": ("resume", 0), "0_1": ("resume", 0)}


class Operator:
    def __init__(self, app, title):
        self.app, self.blocks = app, list(RUNBOOKS[title])

    def next_block(self):
        """Returns what each command has printed."""
        printed = []
        for line in self.blocks.pop(0).splitlines():
            words = [re.sub(r"^orders\b", self.app.topic("orders"), word) for word in shlex.split(line, comments=True)]
            printed.append(streamctl(*words[1:], expect=int(line.partition("# exits ")[2] or 0)).out)
        return printed


@pytest.fixture
def follow(client, tmp_path, monkeypatch):
    def follow(title, records, parts="basic", settings=None):
        app = Application(client, tmp_path, "4.2", parts, settings=MODES["exactly-once"] | (settings or {}))
        app.create_inputs()
        client.send(app.topic("orders"), records)
        with app.running() as instance:
            instance.drain()
            (app.home / "topology.txt").write_text(instance.ask("topology"))
        shutil.copy(app.properties(), app.home / "app.properties")
        monkeypatch.chdir(app.home)
        monkeypatch.setenv(*re.search(r"export (\w+)=(.*)", TEXT).groups())
        streamctl("discover", like="state", topology="topology.txt", save="layout.toml")
        operators.append(Operator(app, title))
        return app, operators[0]

    operators = []
    yield follow
    assert operators[0].blocks == []


def test_every_runbook_is_followed():
    assert all(f'"{title}"' in Path(__file__).read_text() for title in RUNBOOKS)


def test_a_question(follow):
    records = [Sent("alice", "tea", START, 0), Sent("bob", "tea", START, 1)]
    app, operator = follow("A question about the state", records, settings=AS_IN_THE_SANDBOX)
    app.client.send(app.topic("orders"), [Sent("alice", "milk", START, 0), Sent("carol", "tea", START, 1)])

    with app.running() as instance:
        instance.drain()
        found, tables = operator.next_block()
        operator.next_block()

    assert re.search(r"^last-order +0_0 +alice .* milk ", found, re.MULTILINE)
    assert re.search(r"^visits +window_start +TIMESTAMP", tables, re.MULTILINE)
    assert Path("products.csv").read_text().split() == ["product,customers", "tea,2", "milk,1"]


def test_reprocessing(follow):
    app, operator = follow("Reprocess from scratch", orders(seed=1, count=30), "counts")
    first = app.results()

    operator.next_block()
    operator.next_block()
    app.process()

    assert sorted(app.results()) == sorted(first * 2)


def test_skipping_a_record(follow):
    app, operator = follow("Skip a record that stops the application", [Sent("a", "x", START, 0)], "counts")
    app.client.send(app.topic("orders"), [Sent("bad", "x", START, 0), Sent("a", "x", START, 0)])

    operator.next_block()
    app.process()

    assert [value for _, value in app.results()] == ["a=1", "a=2"]


def test_a_poisoned_key(follow):
    records = [Sent("alice", "tea", START, 0), Sent("alice", "poison", START, 0)]
    app, operator = follow("A poisoned key", records, settings=AS_IN_THE_SANDBOX)

    operator.next_block()

    with app.running() as instance:
        assert instance.ask("key-value", store="last-order") == [["alice", "tea"]]


def test_a_bad_deployment(follow):
    """The second partition has no commit at the snapshot, and the deployment adds a store."""
    app, operator = follow("A bad deployment", [Sent("a", "x", START, 0)], "counts")
    operator.next_block()
    app.client.send(app.topic("orders"), [Sent("a", "x", START, 0), Sent("b", "x", START, 1)])
    app.process(settings={"sample.parts": "counts,upgraded"})

    operator.next_block()
    operator.next_block()
    app.process()

    assert sorted(value for _, value in app.results()) == ["a=1", "a=2", "a=2", "b=1", "b=1"]
    assert {each.key(): each.value() for each in app.client.read(app.changelog("upgraded"))} == {b"a": None, b"b": None}


def test_an_unwanted_reset(follow):
    app, operator = follow("An unwanted reset", [Sent("a", "x", START, 0)] * 2, "counts")
    app.client.delete_records(app.topic("orders"), 0, 2)
    operator.next_block()

    operator.next_block()
    app.client.send(app.topic("orders"), [Sent("a", "x", START, 0)])
    app.process()

    assert [value for _, value in app.results()] == ["a=1", "a=2", "a=3"]


def test_a_deleted_changelog(follow):
    app, operator = follow("A deleted changelog", orders(seed=1, count=200))
    for store in ("latest", "visits"):
        app.client.delete_topic(app.changelog(store))

    operator.next_block()

    assert observe(app) == RESUMED
    streamctl("verify", layout="layout.toml", jobs=1)


def test_a_new_topology(follow):
    """The second store's old name is the first one's new name."""
    app, operator = follow("A new topology", [Sent("a", "5", START)], "Totals", {"sample.totals": "total,count"})
    app.settings["sample.totals"] = "filter,filter,total,count"
    Path("v2.txt").write_text(app.describe())

    operator.next_block()
    app.client.send(app.topic("orders"), [Sent("a", "7", START)])
    with app.running() as instance:
        instance.drain()
        assert not any(instance.ask("replayed").values())
    assert sorted(app.results()) == [("count", "1"), ("count", "2"), ("total", "12"), ("total", "5")]

    operator.next_block()
    app.process(settings={"sample.totals": "total,count"})
    assert Counter(app.results()) == {("count", "1"): 1, ("total", "5"): 1, ("count", "2"): 2, ("total", "12"): 2}


def test_a_new_application_id(follow, tmp_path):
    app, operator = follow("A new application id", [Sent("a", "x", START)] * 2, "counts")
    clone = Application(
        app.client, tmp_path, "4.2", name="shop-v2", settings=app.settings | {"application.id": "shop-v2"}
    )

    operator.next_block()
    app.client.send(app.topic("orders"), [Sent("a", "x", START)])
    clone.process(app.state_dir)

    assert [value for _, value in app.results()] == ["a=1", "a=2", "a=3"]


def test_more_partitions(follow):
    records = [Sent(f"key-{number}", "x", START) for number in range(30)]
    app, operator = follow("More partitions", records)
    operator.next_block()
    app.client.add_partitions(app.topic("orders"), 4)
    app.client.send(app.topic("orders"), records)

    operator.next_block()

    with app.running() as instance:
        instance.drain()
        windows = instance.ask("window", store="visits", from_time=START, to_time=START)
    assert [count for _, _, count in windows] == [2] * 30


def test_a_lost_disk(follow):
    app, operator = follow("A lost disk", orders(seed=1, count=200))

    operator.next_block()
    shutil.rmtree(app.state_dir)
    operator.next_block()
    assert observe(app) == RESUMED

    operator.next_block()
    shutil.rmtree(app.state_dir)
    operator.next_block()
    assert observe(app) == RESUMED

    shutil.rmtree(app.state_dir)
    with app.running(app.home / "scratch"):
        pass
    operator.next_block()
    assert observe(app) == RESUMED


def test_a_slow_restart(follow):
    app, operator = follow("A slow restart", orders(seed=1, count=200))
    (app.state_dir / app.id / "0_0" / ".checkpoint").unlink()

    for _ in range(3):
        operator.next_block()

    assert observe(app) == RESUMED


def test_an_upgrade_and_a_rollback(follow):
    app, operator = follow("Upgrade to 4.3, and roll back", [Sent("a", "x", START, 0)])
    operator.next_block()

    for app.version in ("4.3", "4.2"):
        operator.next_block()
        assert observe(app) == RESUMED


def test_an_erasure(follow):
    records = [Sent(key, value, START, 0) for key, value in (("alice", "tea"), ("bob", "tea"), ("alice", None))]
    app, operator = follow("Prove an erasure", records, "upgraded")
    operator.next_block()
    operator.next_block()

    eager = {
        "cleanup.policy": "compact",
        "segment.ms": "1",
        "min.cleanable.dirty.ratio": "0.0",
        "delete.retention.ms": "0",
    }
    for topic in (app.topic("orders"), app.changelog("upgraded")):
        app.client.configure(topic, eager)

        def is_forgotten(topic=topic):
            app.client.send(topic, [Sent("bob", "tea", 0, 0)])
            return b"alice" not in [each.key() for each in app.client.read(topic)]

        wait_for(is_forgotten, "the cleaner")
    operator.next_block()

    assert not [path for path in app.state_dir.rglob("*") if path.is_file() and b"alice" in path.read_bytes()]


def test_a_pipeline(follow):
    app, operator = follow(
        "A deployment pipeline", [Sent("a", "x", START, 0), Sent("b", "x", 0, 0), Sent("c", "x", 0, 1)]
    )

    for _ in range(3):
        operator.next_block()

    assert app.client.commits(app.id) == {(app.topic("orders"), 0): 1, (app.topic("orders"), 1): 0}
