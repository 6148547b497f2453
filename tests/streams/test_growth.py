"""A real application's topics grow from 2 to 5 partitions, which leaves keys in tasks that no longer get them."""

import shutil
import zlib
from dataclasses import dataclass
from pathlib import Path

import pytest
from kafka.partitioner.default import murmur2

from tests.harness.application import Application
from tests.harness.cli import report, streamctl
from tests.harness.client import Sent
from tests.harness.orders import START
from tests.harness.starts import Advice, copy_state

PARTS = "shop,windows,emit-on-close,final-sessions,joins,foreign-key,versioned,global,in-memory,Placements"
CUSTOMERS = [f"customer-{number}" for number in range(60)]
PRODUCTS = [f"{'am'[number % 2]}-product-{number}" for number in range(60)]
LIBRDKAFKA = {"partitioner": "consistent_random"}

BY_CUSTOMER = {
    *("order-counts", "last-order", "wishes", "wished-stock", "versions", "delayed-Buffer"),
    *("tumbling", "hopping", "sliding", "sessions", "final-tumbling", "final-sliding", "final-sessions"),
    *("pairs-outer-this-join-store", "pairs-outer-other-join-store", "pairs-outer-shared-join-store"),
}
BY_PRODUCT = {"product-counts", "stock", "wished-subscription-store"}
ON_DISK = {*BY_CUSTOMER, *BY_PRODUCT, "click-counts"}
IN_MEMORY = {"cache", "recent", "held-store"}
INNOCENT = {"last-buyer": "not-by-key", "custom-counts": "not-by-key", "narrow-counts": "by-key", "products": None}


def java(key, count):
    return (murmur2(key.encode()) & 0x7FFFFFFF) % count


def crc32(key, count):
    return zlib.crc32(key.encode()) % count


def moved(keys, partition=java):
    """Each key that changes its partition, with the old one and the new."""
    return {(key, partition(key, 2), partition(key, 5)) for key in keys if partition(key, 2) != partition(key, 5)}


@dataclass
class Growth:
    app: Application
    topology: Path
    before: dict
    """What verify and doctor said at each stage."""
    just_grown: dict

    def verify(self, expect, **flags):
        defaults = {"b": self.app.client.address, "state_dir": self.app.state_dir, "jobs": 1, "examples": 100}
        return report("verify", expect=expect, **defaults | flags)

    def only(self, tmp_path, *partitions):
        """The state of an instance that holds the tasks of some partitions."""
        state = copy_state(self.app, tmp_path / "some")
        for task in (state / self.app.id).glob("*_*"):
            if int(task.name.partition("_")[2]) not in partitions:
                shutil.rmtree(task)
        return state


def feed(app, at):
    pairs = list(zip(CUSTOMERS, PRODUCTS, strict=True))
    app.client.send(app.topic("orders"), [Sent(*pair, at + number) for number, pair in enumerate(pairs)])
    app.client.send(app.topic("stock"), [Sent(product, "1", at) for product in PRODUCTS])
    app.client.send(app.topic("clicks"), [Sent(customer, "x", at) for customer in CUSTOMERS], LIBRDKAFKA)
    for name in ("narrow", "products"):
        app.client.send(app.topic(name), [Sent(customer, "x", at) for customer in CUSTOMERS])
    app.process()


@pytest.fixture(scope="module")
def growth(client, tmp_path_factory):
    home = tmp_path_factory.mktemp("growth")
    app = Application(client, home, "4.4", PARTS)
    app.create_inputs(2, ("orders", "stock", "clicks", "narrow", "products"))
    app.create_inputs(5, ("wide",))
    growth = Growth(app, home / "topology.txt", {}, {})
    growth.topology.write_text(app.describe())
    feed(app, START)
    growth.before = {"verify": growth.verify(0), "doctor": Advice(app)}
    for topic, count in client.topics().items():
        if topic.startswith(app.id) and count == 2 and topic != app.topic("narrow"):
            client.add_partitions(topic, 5)
    growth.just_grown = {"verify": growth.verify(3), "doctor": Advice(app)}
    feed(app, START + 5_000)
    return growth


def placements(found):
    return {each["store"]: each["placement"] for each in found["stores"]}


def named(found, store):
    rows = [each for each in found["misplaced_keys"] if each["store"] == store]
    return {(each["key"], *(int(each[name].partition("_")[2]) for name in ("task", "belongs_in"))) for each in rows}


def suspected(advice):
    return {each["store"]: each["effect"] for each in advice.findings if each["check"] == "misplaced-keys"}


def test_before_the_growth_nothing_is_suspected(growth):
    assert placements(growth.before["verify"]) == dict.fromkeys(ON_DISK, "by-key") | INNOCENT
    assert suspected(growth.before["doctor"]) == {}


def test_streams_runs_on_with_a_part_of_each_count_in_two_tasks(growth):
    rows = report("inspect-store", state_dir=growth.app.state_dir, store="order-counts", value_format="long")["rows"]

    split = {key for key, _, _ in moved(CUSTOMERS)}
    assert len(rows) == len(CUSTOMERS) + len(split) > 90
    assert {(row["key"] in split, row["value"]) for row in rows} == {(True, 1), (False, 2)}


@pytest.mark.parametrize("stage", ["just grown", "run since"])
def test_verify_names_the_keys_in_every_kind_of_store_and_spares_the_others(growth, stage):
    found = growth.just_grown["verify"] if stage == "just grown" else growth.verify(3)

    assert placements(found) == dict.fromkeys(ON_DISK, "misplaced") | INNOCENT
    assert {each["store"] for each in found["stores"] if each["verdict"] != "matches"} == ON_DISK
    sides = {"pairs-outer-this-join-store": CUSTOMERS[::2], "pairs-outer-other-join-store": CUSTOMERS[1::2]}
    for store in BY_CUSTOMER:
        assert named(found, store) == moved(sides.get(store, CUSTOMERS)), store
    for store in BY_PRODUCT:
        assert named(found, store) == moved(PRODUCTS), store
    assert named(found, "click-counts") == moved(CUSTOMERS, crc32)
    assert sum(each["misplaced"] for each in found["stores"] if each["store"] == "stock") == len(moved(PRODUCTS))
    assert "restore --rebuild" not in found["error"]["hint"]


def test_a_filter_narrows_what_is_named(growth):
    found = growth.verify(3, store="order-counts", task="0_1,0_2", jobs=2)

    assert named(found, "order-counts") == {each for each in moved(CUSTOMERS) if each[1] == 1}
    assert growth.verify(0, store=list(INNOCENT))["misplaced_keys"] == []


def test_an_instance_that_holds_only_a_new_task_is_told_which_of_its_keys_lie_elsewhere(growth, tmp_path):
    found = growth.verify(3, state_dir=growth.only(tmp_path, 3), store="order-counts", examples=3)

    assert [(each["task"], each["verdict"], each["misplaced"]) for each in found["stores"]] == [("0_3", "misplaced", 0)]
    assert len(found["misplaced_keys"]) == 3
    assert named(found, "order-counts") < {each for each in moved(CUSTOMERS) if each[2] == 3}
    assert found["absent_tasks"] == ["0_0", "0_1", "0_2", "0_4"]


def test_an_instance_that_holds_only_an_old_task_names_its_own(growth, tmp_path):
    found = growth.verify(3, state_dir=growth.only(tmp_path, 0), topology=growth.topology)

    assert placements(found) == dict.fromkeys(ON_DISK, "misplaced") | INNOCENT
    assert named(found, "tumbling") == {each for each in moved(CUSTOMERS) if each[1] == 0}


def test_a_log_directory_shows_it_too(growth, broker):
    flags = {"from_log_dir": broker.log_dir, "state_dir": growth.app.state_dir, "store": "order-counts", "jobs": 1}

    result = streamctl("verify", expect=3, examples=100, **flags)

    lines = [line.split() for line in result.out.splitlines()]
    assert all([f"0_{old}", "order-counts", key, f"0_{new}"] in lines for key, old, new in moved(CUSTOMERS))
    assert "murmur2 put them among 2 partitions, and there are now 5" in result.out


def test_without_a_position_or_a_topology_a_narrower_input_leaves_it_undecided(growth, tmp_path):
    flags = {"b": growth.app.client.address, "state_dir": tmp_path / "state", "store": "narrow-counts", "jobs": 1}
    report("restore", like=growth.app.state_dir, **flags)

    found = growth.verify(0, **flags)

    assert placements(found) == {"narrow-counts": "undecided"}
    assert "Cannot tell whether the keys of narrow-counts" in found["warnings"][0]
    assert placements(growth.verify(0, topology=growth.topology, **flags)) == {"narrow-counts": "by-key"}


def test_doctor_finds_it_by_sampling(growth):
    # Without a directory or a topology, nothing says that these do not read the topic that was left as it was.
    expected = dict.fromkeys(ON_DISK, "risk") | dict.fromkeys(IN_MEMORY, "warning")
    advice = Advice(growth.app)

    assert suspected(growth.just_grown["doctor"]) == expected
    assert (advice.code, suspected(advice)) == (3, expected)


def test_doctor_finds_it_with_only_the_cluster_and_the_topology(growth):
    advice = Advice(growth.app, topology=growth.topology, cluster_only=True)

    assert suspected(advice) == dict.fromkeys(ON_DISK | IN_MEMORY, "risk")
