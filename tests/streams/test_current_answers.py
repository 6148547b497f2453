"""A running application judges what inspect-store and sql make of its disk and its changelogs."""

from contextlib import closing
from dataclasses import dataclass
from functools import partial

import pytest

import streamctl as api
from streamctl.operations.inspect.running import Tails
from streamctl.operations.inspect.sources import LocalStores
from tests.harness.application import AT_LEAST_ONCE, EXACTLY_ONCE, INPUTS, Application
from tests.harness.cli import report, streamctl
from tests.harness.client import Sent
from tests.harness.orders import PRODUCTS, START, orders
from tests.harness.ports import free_ports
from tests.harness.sweep import sample_of

PARTS = "shop,windows,emit-on-close,final-sessions,joins,foreign-key,versioned,tables,unlogged,in-memory"
KEY_VALUE = ("order-counts", "last-order", "customers", "products", "cache")
LAST = START + 520_000
TRIALS = {"3.9-at-least-once": AT_LEAST_ONCE, "4.2-exactly-once": EXACTLY_ONCE, "4.4-exactly-once": EXACTLY_ONCE}


@dataclass
class Trial:
    app: Application
    instance: object
    unflushed: dict
    """The current rows of each store in the first run, when the disk had none."""
    flushed: dict
    """What the disk had once that run was closed."""

    def flags(self, **more):
        return {"state_dir": self.app.state_dir, "b": self.app.client.address, "jobs": 1} | more


def every_store(app, **flags):
    """Sorted, and without the numbers that a join's store and its changelog each count for themselves."""
    names = {row["store"] for row in report("inspect-store", app.state_dir, no_count=True)["stores"]} - {"unlogged"}
    answers = {name: report("inspect-store", app.state_dir, store=name, jobs=1, **flags)["rows"] for name in names}
    return {name: sorted(str(row | {"sequence": 0}) for row in rows) for name, rows in answers.items()}


@pytest.fixture(scope="module", params=sample_of(TRIALS, 1, always=["4.4-exactly-once"]))
def trial(request, client, tmp_path_factory):
    """In its second run, with rows on disk that later records have changed, deleted and expired."""
    version, settings = request.param.partition("-")[0], {"processing.guarantee": TRIALS[request.param]}
    if version != "4.2":  # The topic customers is then the changelog of its table.
        settings["topology.optimization"] = "reuse.ktable.source.topics"
    app = Application(client, tmp_path_factory.mktemp("current"), version, PARTS, settings=settings)
    app.create_inputs(2, INPUTS)
    for name in INPUTS[1:]:
        client.send(app.topic(name), [Sent(product, name, START) for product in PRODUCTS])
    client.send(app.topic("orders"), orders(seed=4, count=200))
    with app.running() as instance:
        instance.drain()
        client.wait_for_markers([topic for topic in client.topics() if topic.startswith(f"{app.id}-")])
        (topology := app.home / "topology.txt").write_text(instance.ask("topology"))
        assert (
            "--assume-defaults"
            in report("inspect-store", app.state_dir, b=client.address, store="versions")["warnings"][0]
        )
        assert report("inspect-store", app.state_dir, store="order-counts", count=True)["count"] == 0
        unflushed = every_store(app, b=client.address, topology=topology, assume_defaults=True)
    flushed = every_store(app)
    with app.running() as instance:
        client.send(app.topic("products"), [Sent("tea", None, START + 1), Sent("rice", "new", START + 1)])
        client.send(app.topic("customers"), [Sent("tea", None, START + 1), Sent("rice", "new", START + 1)])
        later = orders(seed=5, count=60, start=START + 400_000)
        client.send(app.topic("orders"), [*later, Sent("newcomer", "tea", LAST), Sent("customer-1", None, LAST)])
        instance.drain()
        client.wait_for_markers([topic for topic in client.topics() if topic.startswith(f"{app.id}-")])
        yield Trial(app, instance, unflushed, flushed)


def test_before_the_first_flush_the_answer_is_what_the_disk_has_later(trial):
    assert len([name for name, rows in trial.flushed.items() if rows]) > 15
    assert trial.unflushed == trial.flushed


def test_the_rows_are_those_that_the_application_itself_finds(trial):
    for store in KEY_VALUE:
        own = sorted(map(tuple, trial.instance.ask("key-value", store=store)))
        flags = trial.flags(store=store, value_format="long" if store == "order-counts" else None)
        rows = report("inspect-store", **flags)["rows"]
        assert sorted((row["key"], row["value"]) for row in rows) == own != [], store
        assert report("inspect-store", reverse=True, **flags)["rows"] == rows[::-1]
        queried = report("sql", f'select key, value from "{store}" order by key', **trial.flags())["rows"]
        assert [(row["key"], row["value"]) for row in queried] == own


def test_sql_gives_the_same_rows_from_the_changelogs_alone(trial):
    query = 'select key, c.value, l.value from "order-counts" c join "last-order" l using (key) order by key'

    assert report("sql", query, from_changelog=True, **trial.flags())["rows"] == (
        report("sql", query, **trial.flags())["rows"] or None
    )


def test_only_the_tail_is_read_where_the_disk_has_an_offset(trial):
    connect = partial(api.open_cluster, api.Connection(trial.app.client.address))
    state = api.LocalState(path=trial.app.state_dir)
    with closing(Tails(connect)) as tails, LocalStores(state, tails).opened("order-counts") as view:
        uses_disk = [bool(part.changes) for part in view.parts]

    # Before 4.3, a task under exactly-once has no checkpoint while it runs.
    assert uses_disk == [trial.app.version != "4.2"] * 2


def test_the_answer_says_up_to_which_offset_it_is_current(trial):
    answer = report("inspect-store", **trial.flags(store="order-counts", key="newcomer"))

    for partition, messages in _by_partition(trial.app.client.read(topic := trial.app.changelog("order-counts"))):
        offset = answer["current_to"][f"{topic}-{partition}"]
        assert offset - messages[-1].offset() == (
            trial.app.settings["processing.guarantee"] == EXACTLY_ONCE
        )  # A marker.
        assert f"offset {offset} of partition {partition}" in answer["warnings"][0]
    listed = report("inspect-store", **trial.flags(store=["order-counts", "last-order"]))["stores"]
    assert sum(row["rows"] for row in listed if row["store"] == "order-counts") == len(
        trial.instance.ask("key-value", store="order-counts")
    )
    streamctl("inspect-store", expect=5, **trial.flags(store="last-order", key="customer-1"))


def _by_partition(messages):
    return [(number, [each for each in messages if each.partition() == number]) for number in (0, 1)]


def test_a_key_is_found_in_every_store_of_a_running_application(trial):
    found = report("inspect-store", **trial.flags(key="newcomer"))

    assert {row["store"] for row in found["rows"]} >= {"order-counts", "last-order", "tumbling", "sessions", "versions"}
    assert {row["store"] for row in found["rows"]} >= {"cache", "recent"}  # These are in memory.
    assert any("unlogged" in each and "missing from this answer" in each for each in found["warnings"])


def test_without_the_cluster_the_answer_says_how_to_get_a_current_one(trial):
    flags = {"state_dir": trial.app.state_dir, "store": "order-counts"}
    nowhere = f"127.0.0.1:{free_ports(1)[0]}"

    assert "--bootstrap-server" in report("inspect-store", **flags)["warnings"][0]
    assert "current_to" not in report("inspect-store", b=trial.app.client.address, disk_only=True, **flags)
    assert "current_to" in report("inspect-store", command_config=trial.app.properties(), store="order-counts")
    assert "--disk-only" in streamctl("inspect-store", b=nowhere, timeout="200ms", expect=6, **flags).err
    settings = report("inspect-store", command_property=f"bootstrap.servers={nowhere}", timeout="200ms", **flags)
    assert "could not be added" in settings["warnings"][0]


def test_every_kind_of_store_is_what_the_disk_has_once_the_application_has_stopped(trial):
    current = every_store(trial.app, b=trial.app.client.address)
    counts = " union all ".join(f"select '{name}' store, count(*) n from \"{name}\"" for name in current)
    counted = {row["store"]: row["n"] for row in report("sql", counts, **trial.flags())["rows"]}

    trial.instance.close()

    assert current == every_store(trial.app) != trial.flushed
    assert counted == {name: len(rows) for name, rows in current.items()}
