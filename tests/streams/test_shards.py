"""Two real instances, each on its shard, judge how the tasks are dealt."""

from collections import Counter

import pytest

from tests.harness.application import EXACTLY_ONCE, Application
from tests.harness.cli import report
from tests.harness.client import Sent
from tests.harness.orders import PRODUCTS, START, orders

# Odd counts, so that each sub-topology starts on the other instance than the one before it.
PARTITIONS = {"orders": 3, "customers": 5, "products": 2}
ORDERS = orders(seed=1, count=200)
CUSTOMERS = [Sent(f"customer-{number}", "known", START, number % 5) for number in range(20)]
# What the state of a sub-topology with only such stores does not show.
UNSEEN = {
    "in-memory": 'stores.cache.kind = "in-memory-key-value"\nstores.recent.kind = "in-memory-window"',
    "unlogged": "stores.unlogged.logged = false",
}


def processed(client, home, version, parts):
    """An application that has stopped but lingers in its group. Its topology is saved beside its state."""
    settings = {"processing.guarantee": EXACTLY_ONCE, "consumer.session.timeout.ms": 240_000}
    app = Application(client, home, version, parts, settings=settings)
    for name, count in PARTITIONS.items():
        app.create_inputs(count, [name])
    client.send(app.topic("products"), [Sent(name, "fresh", START, at % 2) for at, name in enumerate(PRODUCTS)])
    client.send(app.topic("customers"), CUSTOMERS)
    client.send(app.topic("orders"), ORDERS)
    with app.running(linger=True) as instance:
        instance.drain()
        (app.home / "topology.txt").write_text(instance.ask("topology"))
    return app


def restore_shards(app, **flags):
    flags |= {"b": app.client.address, "like": app.state_dir, "topology": app.home / "topology.txt", "jobs": 1}
    volumes = [app.home / f"volume-{index}" for index in range(2)]
    return {
        volume: report("restore", state_dir=volume, shard=f"{index}/2", **flags) for index, volume in enumerate(volumes)
    }


def tasks_with(store, application_dir):
    return {path.parent.parent.name for path in application_dir.glob(f"*/rocksdb/{store}")}


@pytest.mark.parametrize("version", ["3.9", "4.4"])
def test_two_instances_replay_nothing_on_their_shards(client, tmp_path, version):
    app = processed(client, tmp_path, version, "shop,tables")
    shards = restore_shards(app)

    counts = Counter()
    with app.running_together(shards) as instances:
        for instance, restored in zip(instances, shards.values(), strict=True):
            replayed = instance.ask("replayed")
            assert replayed == dict.fromkeys(replayed, 0)
            assert replayed.keys() >= {"order-counts", "last-order", "product-counts", "customers"}
            assert instance.ask("tasks") == len(restored["shard_tasks"])
            assert restored["process_id"] in instance.log()
            assert dict(instance.ask("key-value", store="products")) == dict.fromkeys(PRODUCTS, "fresh")
            counts.update(dict(instance.ask("key-value", store="product-counts")))
    assert counts == Counter(order.value for order in ORDERS if order.value)


@pytest.mark.parametrize(("version", "first", "share"), [("4.4", "in-memory", 2), ("3.9", "unlogged", 3)])
def test_tasks_in_memory_take_a_turn_in_the_deal_and_unlogged_ones_do_not(client, tmp_path, version, first, share):
    app = processed(client, tmp_path, version, f"{first},tables")
    (tmp_path / "layout.toml").write_text(f"version = 1\n{UNSEEN[first]}")
    shards = restore_shards(app, layout=tmp_path / "layout.toml")
    restored = [tasks_with("customers", volume / app.id) for volume in shards]

    with app.running_together(shards) as instances:
        assert [instance.ask("replayed")["customers"] for instance in instances] == [0, 0]
    assert [tasks_with("customers", volume / app.id) for volume in shards] == restored
    assert [len(tasks) for tasks in restored] == [share, 5 - share]
