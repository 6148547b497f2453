"""A real application with every kind of store is rescaled, renamed and cloned.

Its control has had the new partition count, the new topology and its own id from the start, and gets the same input.
The tests of a trial run in their order.
"""

import random
import shutil
from collections import Counter

import pytest

from tests.harness.application import INPUTS, Application
from tests.harness.cli import report, streamctl
from tests.harness.client import Sent
from tests.harness.orders import PRODUCTS, START
from tests.harness.repairs import follow
from tests.harness.starts import MODES, Advice, describe
from tests.harness.stores import dump_state
from tests.harness.sweep import IS_WHOLE
from tests.streams.test_every_kind import side_by_side
from tests.streams.test_repairs import PARTS

TRIALS = {
    "4.4-exactly-once-streams-protocol": ("4.4", 4, MODES["exactly-once"] | {"group.protocol": "streams"}),
    "3.9-at-least-once-classic": ("3.9", 3, MODES["at-least-once"]),
}
if IS_WHOLE:
    TRIALS["4.3-exactly-once-classic-headers"] = ("4.3", 3, MODES["exactly-once"] | {"dsl.store.format": "HEADERS"})
    TRIALS["4.2-at-least-once-streams-protocol"] = ("4.2", 4, MODES["at-least-once"] | {"group.protocol": "streams"})
CUSTOMERS, ROUND = [f"customer-{number}" for number in range(40)], 200_000
TABLES = ("last-order", "product-counts", "cache", "wishes", "stock", "wished-stock", "customers")
WINDOWS = ("tumbling", "hopping", "sliding", "recent", "final-tumbling", "final-sliding")
NAMES = {
    each: f"new.{each}"
    for each in (*TABLES, *WINDOWS, "final-sessions", "versions", "pairs", "wished", "delayed", "held")
}
NAMES |= {"tumbling": "hopping", "hopping": "tumbling", "order-counts": "sessions", "sessions": "new.sessions"}
"""Two stores swap their names, and a table takes the name of a session store."""
SECOND_VERSION = {"sample.first": "prices", **{f"sample.name.{old}": new for old, new in NAMES.items()}}
NAMED_AFTER = {
    "pairs": ("-outer-this-join-store", "-outer-other-join-store", "-outer-shared-join-store"),
    "wished": ("-subscription-store",),
    "delayed": ("-Buffer",),
    "held": ("-store",),
}
PAIRS = {old + end: new + end for old, new in NAMES.items() for end in NAMED_AFTER.get(old, [""])}


class Trial:
    def __init__(self, client, home, version, partitions, settings):
        self.client, self.home, self.partitions, self.rounds, self.results = client, home, partitions, 0, []
        settings = settings | {"repartition.purge.interval.ms": 3_600_000}
        self.app = Application(client, home, version, PARTS, settings=settings)
        self.control = Application(client, home, version, PARTS, settings=settings | SECOND_VERSION)
        self.app.create_inputs(2, INPUTS)
        self.control.create_inputs(partitions, INPUTS)
        self.run_on()

    def run_on(self):
        """Both get more input. Returns how many records the application replayed of each store at its start.

        No record is later than a grace period allows, and in the end every task has the same stream time.
        """
        chance, start = random.Random(self.rounds), START + self.rounds * ROUND
        values = [None, *PRODUCTS]
        times = [start + number * 1_500 - chance.choice([0, 0, 0, 5_000, 25_000]) for number in range(120)]
        orders = [Sent(chance.choice(CUSTOMERS), chance.choice(values), time) for time in times]
        self.rounds, self.time = self.rounds + 1, start + 190_000
        orders += [Sent(key, chance.choice(PRODUCTS), self.time) for key in CUSTOMERS[::2]]
        for each in (self.app, self.control):
            self.client.send(each.topic("orders"), orders)
            self.client.send(each.topic("stock"), [Sent(product, f"{start}", start) for product in PRODUCTS])
            self.client.send(
                each.topic("customers"), [Sent(key, f"{start}", start) for key in CUSTOMERS[self.rounds :]]
            )
        (self.found, replayed), (self.expected, _) = side_by_side(
            lambda: self.answers(self.app), lambda: self.answers(self.control)
        )
        return replayed

    def answers(self, app):
        times = {"from_time": self.time - 150_000, "to_time": self.time}
        questions = [
            *(("key-value", store, {}) for store in TABLES),
            ("timestamped", "order-counts", {}),
            *(("window", store, times) for store in WINDOWS),
            *(
                ("session", store, {"from_key": "a", "to_key": "z", **times})
                for store in ("sessions", "final-sessions")
            ),
            *(("as-of", "versions", {"key": key}) for key in CUSTOMERS),
        ]
        with app.running() as instance:
            instance.drain()
            found = {
                (store, flags.get("key")): sorted(
                    instance.ask(ask, store=app.settings.get(f"sample.name.{store}", store), **flags), key=str
                )
                for ask, store, flags in questions
            }
            replayed = {store for store, count in instance.ask("replayed").items() if count}
        return found | self.join_rows(app), replayed

    def join_rows(self, app):
        """Of the stores that no query can reach. Each task counts the duplicates of a window store for itself."""
        found = {}
        for path, families in dump_state(app.state_dir / app.id).items():
            store = path.rpartition("/")[2].removeprefix("new.").partition(".")[0]
            rows = [row for name, some in families.items() if name != "offsets" for row in some.items()]
            if store.endswith(("this-join-store", "other-join-store")):
                rows = [(key[:-4], value) for key, value in rows if int.from_bytes(key[-12:-4]) > self.time - 100_000]
            elif store.endswith("Buffer"):
                rows = [key[:-4] for key, _ in rows]
            elif not store.endswith(("shared-join-store", "subscription-store")):
                continue
            task = path.partition("/")[0].partition("_")[2]
            found.setdefault((store, None), Counter()).update((task, row) for row in rows)
        assert len(found) == 5
        return found

    def assert_equal_to_the_control(self):
        for question, expected in self.expected.items():
            assert self.found[question] == expected, question
            assert expected or question[0] == "versions"
        results, expected = Counter(self.results + self.app.results()), Counter(self.control.results())
        assert (results - expected, expected - results) == ({}, {})

    def flags(self, **flags):
        return {"b": self.client.address, "application_id": self.app.id} | flags

    def problems(self, state_dir=None):
        advice = Advice(self.app, state_dir, topology=describe(self.app))
        return {check for check, effect in advice.found().items() if effect != "warning"}


@pytest.fixture(scope="module", params=TRIALS)
def trial(request, client, tmp_path_factory):
    return Trial(client, tmp_path_factory.mktemp("changes"), *TRIALS[request.param])


def test_after_a_rescale_every_store_and_every_result_equals_the_controls(trial):
    app, client = trial.app, trial.client
    missed = shutil.copytree(app.state_dir, trial.home / "missed")
    flags = trial.flags(state_dir=app.state_dir, topology=describe(app), execute=True)
    for name in INPUTS:
        client.add_partitions(app.topic(name), trial.partitions)
    counts = client.topics()
    if "group.protocol" not in app.settings:  # The records of the foreign-key join wait again. They change no result.
        client.commit(app.id, {each: 0 for each in client.commits(app.id) if "subscription" in each[0]})
    asked = streamctl("rescale", expect=8, **flags).err
    assert "product-counts: 8 records" in asked
    assert "order-counts" not in asked
    if trial.partitions == 3 or IS_WHOLE:
        follow(*report("rescale", partitioner="murmur2", **flags)["undo"])
        assert {topic: count for topic, count in client.topics().items() if topic in counts} == counts

    done = report("rescale", partitioner="murmur2", **flags)

    assert {each["store"] for each in done["writes"]} - {None} == PAIRS.keys()
    assert len({e["topic"] for e in done["writes"] if not e["store"]}) == (0 if "group.protocol" in app.settings else 2)
    assert trial.problems() == set()
    assert trial.problems(missed) & {"behind-log-start", "other-log"}
    assert not report("rescale", **flags)["changed"]
    replayed = trial.run_on()
    trial.assert_equal_to_the_control()
    assert replayed <= {"cache", "recent", "held-store"}


def test_after_a_rename_every_store_and_every_result_equals_the_controls(trial):
    app, old = trial.app, describe(trial.app)
    app.settings |= SECOND_VERSION
    flags = trial.flags(state_dir=app.state_dir, from_topology=old, topology=describe(app), execute=True)

    done = report("rename-store", *(f"{old}={new}" for old, new in PAIRS.items()), **flags)

    assert {each["action"] for each in done["local"]} == {"set-aside", "move"}
    assert not [each for each in done["local"] if "from the changelog" in str(each["reason"])]
    assert trial.problems() == set()
    replayed = trial.run_on()
    trial.assert_equal_to_the_control()
    assert replayed <= {"new.cache", "new.recent", "new.held-store"}


def test_after_a_clone_every_store_and_every_result_equals_the_controls(trial):
    original, client = trial.app, trial.client
    settings = {
        name: value for name, value in original.settings.items() if name not in ("application.id", "sample.output")
    }
    clone = Application(
        client, trial.home, original.version, name=f"{original.id}-v2", inputs=original.inputs, settings=settings
    )
    commits = client.commits(original.id)
    clues = {"like": original.state_dir, "topology": describe(original)}

    report("clone", **trial.flags(**clues, to_application_id=clone.id, execute=True))

    trial.results, trial.app = original.results(), clone
    streamctl("restore", **trial.flags(**clues, state_dir=clone.state_dir, kafka_version=clone.version))
    trial.run_on()
    trial.assert_equal_to_the_control()
    assert client.commits(original.id) == commits


def test_with_no_topology_at_hand_a_streams_group_is_rescaled_and_renamed_and_the_rename_is_undone(client, tmp_path):
    app = Application(client, tmp_path, "4.4", "counts", settings={"group.protocol": "streams"})
    flags = {"b": client.address, "application_id": app.id, "state_dir": app.state_dir, "execute": True}
    orders = [Sent(key, key.replace("customer", "product"), START) for key in CUSTOMERS]
    app.create_inputs(2)
    client.send(app.topic("orders"), orders)
    app.process()
    client.add_partitions(app.topic("orders"), 3)
    client.send(app.topic("orders"), orders)

    report("rescale", **flags)
    renamed = report("rename-store", "product-counts=sold", **flags)

    def counts(store):
        with app.running(settings={"sample.name.product-counts": store}) as instance:
            instance.drain()
            return [count for _, count in instance.ask("key-value", store=store)]

    assert counts("sold") == [2] * len(CUSTOMERS)
    follow(*renamed["undo"])
    assert counts("product-counts") == [2] * len(CUSTOMERS)
