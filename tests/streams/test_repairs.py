"""A real application with every kind of store judges rollback, republish and edit, beside a control that has none.

The tests of a trial run in their order, and each leaves the application with the same rows as the control.
"""

import shutil
from collections import Counter

import pytest

from tests.harness.application import INPUTS, Application, unique
from tests.harness.cli import report, streamctl
from tests.harness.client import Sent
from tests.harness.orders import PRODUCTS, START, orders
from tests.harness.repairs import follow
from tests.harness.starts import MODES, Advice
from tests.harness.stores import dump_state
from tests.harness.sweep import IS_WHOLE
from tests.streams.test_every_kind import side_by_side

PARTS = "shop,windows,emit-on-close,final-sessions,joins,foreign-key,versioned,tables,in-memory"
TRIALS = {
    "4.4-exactly-once-streams-protocol": ("4.4", MODES["exactly-once"] | {"group.protocol": "streams"}),
    "3.9-at-least-once-classic": ("3.9", MODES["at-least-once"]),
}
if IS_WHOLE:
    TRIALS["4.3-exactly-once-classic-headers"] = ("4.3", MODES["exactly-once"] | {"dsl.store.format": "HEADERS"})
    TRIALS["4.2-at-least-once-streams-protocol"] = ("4.2", MODES["at-least-once"] | {"group.protocol": "streams"})
FIRST, LATER = orders(seed=2, count=150), orders(seed=3, count=150, start=START + 300_000, customers=25)
CUSTOMERS = [f"customer-{number}" for number in range(25)]
ALL_TIMES = {"from_time": START + 445_000, "to_time": START + 10**7}
"""Those that have not expired. After a restart, Streams also answers with older rows until the next record comes."""
QUESTIONS = [
    *(
        ("key-value", {"store": each})
        for each in ("last-order", "product-counts", "cache", "wished-stock", "customers")
    ),
    ("timestamped", {"store": "order-counts"}),
    *(("window", {"store": each, **ALL_TIMES}) for each in ("tumbling", "hopping", "sliding", "recent")),
    *(("window", {"store": each, **ALL_TIMES}) for each in ("final-tumbling", "final-sliding")),
    *(
        ("session", {"store": each, "from_key": "a", "to_key": "z", **ALL_TIMES})
        for each in ("sessions", "final-sessions")
    ),
    *(("as-of", {"store": "versions", "key": key}) for key in CUSTOMERS),
]
OF_THE_PAST = [("as-of", {"store": "versions", "key": key, "as_of": START + 450_000}) for key in CUSTOMERS]
"""After a restart on its own disk, Streams finds no past version until a record has been written to its segment."""
IN_MEMORY = ("cache", "recent", "held-store")


def answers(app, state_dir=None, questions=(*QUESTIONS, *OF_THE_PAST)):
    """What the stores say once the input is processed, and how many records of each were replayed at the start."""
    with app.running(state_dir) as instance:
        instance.drain()
        found = [(flags, sorted(instance.ask(ask, **flags), key=str)) for ask, flags in questions]
        return found, {store: count for store, count in instance.ask("replayed").items() if count}


def live_rows(app, state_dir=None):
    """The rows on disk of the stores that no query can reach. From 4.4, a restore skips windows that have expired."""
    found = {}
    for path, families in dump_state((state_dir or app.state_dir) / app.id).items():
        segment = path.partition(".")[2]
        if ("pairs-" in path or "subscription" in path) and int(segment or 2**62) >= ALL_TIMES["from_time"]:
            found |= {(path, key): value for rows in families.values() for key, value in rows.items()}
    assert len({path.split("/")[-1].partition(".")[0] for path, _ in found}) == 4
    return found


class Trial:
    def __init__(self, client, home, version, settings):
        settings = settings | {"topology.optimization": "reuse.ktable.source.topics"}
        self.home, self.client, inputs = home, client, unique("in") + "."
        self.app, self.control = (
            Application(client, home, version, PARTS, inputs=inputs, settings=settings) for _ in "ab"
        )
        self.app.create_inputs(2, INPUTS)
        for name in INPUTS[1:]:
            client.send(self.app.topic(name), [Sent(product, name, START) for product in PRODUCTS])
        client.send(self.app.topic("orders"), FIRST)
        side_by_side(self.app.process, self.control.process)
        self.results_at_snapshot = self.app.results()
        streamctl("discover", **self.flags(like=self.app.state_dir, save=home / "layout.toml"))
        streamctl("snapshot", "create", **self.flags(like=self.app.state_dir, to=home / "snapshots"))
        client.send(self.app.topic("orders"), LATER)
        client.send(self.app.topic("customers"), [Sent("later", "customer", START + 1)])
        _, (self.expected, _) = side_by_side(self.app.process, lambda: answers(self.control))

    def flags(self, **flags):
        return {"b": self.client.address, "application_id": self.app.id} | flags

    def run(self, command, **flags):
        return report(command, **self.flags(state_dir=self.app.state_dir, execute=True) | flags)

    def problems(self, state_dir=None):
        return {check for check, effect in Advice(self.app, state_dir).found().items() if effect != "warning"}

    def topic_settings(self):
        names = ("cleanup.policy", "retention.ms", "min.compaction.lag.ms", "message.timestamp.type")
        own = {name: count for name, count in self.client.topics().items() if name.startswith(f"{self.app.id}-")}
        own.pop(f"{self.app.id}-streamctl-history", None)
        return {topic: (count, self.client.settings(topic, names)) for topic, count in own.items()}


@pytest.fixture(scope="module", params=TRIALS)
def trial(request, client, tmp_path_factory):
    return Trial(client, tmp_path_factory.mktemp("repairs"), *TRIALS[request.param])


def test_after_a_rollback_and_another_run_every_store_and_every_result_equals_the_controls(trial):
    app, settings, once = trial.app, trial.topic_settings(), Counter(trial.control.results())
    missed = shutil.copytree(app.state_dir, trial.home / "missed")
    since_the_snapshot = Counter(app.results()) - Counter(trial.results_at_snapshot)
    assert trial.problems() == set()

    done = trial.run("rollback", to=trial.home / "snapshots")

    methods = {each["store"]: each["method"] for each in done["writes"]}
    assert [methods[store] for store in ("order-counts", "cache", "held-store")] == ["match"] * 3
    assert [methods[store] for store in ("tumbling", "sessions", "versions", "delayed-Buffer")] == ["replace"] * 4
    assert (trial.topic_settings(), trial.problems()) == (settings, set())
    assert "behind-log-start" in trial.problems(missed)
    assert "customers" in done["outdated_stores"]
    assert "ahead-of-commit" in trial.problems(missed)
    found, replayed = answers(app)
    assert found == trial.expected
    assert not replayed.keys() & set(done["outdated_stores"]) - set(IN_MEMORY)
    assert live_rows(app) == live_rows(trial.control)
    assert Counter(app.results()) == once + since_the_snapshot


def test_the_command_that_a_reset_prints_brings_back_stores_commits_and_topics(trial):
    app, client = trial.app, trial.client
    settings, results, metadata = trial.topic_settings(), app.results(), client.commit_metadata(app.id)
    reset = trial.run(
        "reset", all_input_topics=True, backup_dir=trial.home / "reset", layout=trial.home / "layout.toml"
    )
    assert trial.topic_settings() == {}

    follow(*reset["undo"])

    assert trial.topic_settings() == settings
    assert metadata <= client.commit_metadata(app.id)
    streamctl(
        "restore", **trial.flags(layout=trial.home / "layout.toml", state_dir=app.state_dir, kafka_version=app.version)
    )
    assert answers(app, questions=QUESTIONS)[0] == trial.expected[: len(QUESTIONS)]
    assert app.results() == results


def test_after_a_republish_the_same_instance_resumes_and_a_new_one_gets_the_same_rows(trial):
    app, settings, rows = trial.app, trial.topic_settings(), live_rows(trial.app)
    assert not trial.run("republish")["changed"]
    lost = [t for t in settings if t.endswith("-changelog") and t not in map(app.changelog, (*IN_MEMORY, "last-order"))]
    for future in trial.client.admin.delete_topics(lost).values():
        future.result()
    assert "streamctl republish" in Advice(app).finding("changelog-missing")["fix"]
    from_the_disk_alone = trial.run("republish", execute=False, dry_run=True)
    assert {each["topic"] for each in from_the_disk_alone["new_topics"]} == set(lost)
    assert any("retention of store tumbling is not known" in each for each in from_the_disk_alone["warnings"])

    done = trial.run("republish", layout=trial.home / "layout.toml")

    assert {each["topic"] for each in done["new_topics"]} == set(lost)
    assert {each["store"] for each in done["left_out"]} == set(IN_MEMORY)
    assert (trial.topic_settings(), trial.problems()) == (settings, set())
    found, replayed = answers(app, questions=QUESTIONS)
    assert (found, replayed.keys() - set(IN_MEMORY)) == (trial.expected[: len(QUESTIONS)], set())
    assert answers(app, trial.home / "empty")[0] == trial.expected
    assert live_rows(app, trial.home / "empty") == rows


def test_the_old_disk_and_an_empty_one_both_get_an_edit(trial):
    app, expected = trial.app, {flags["store"]: rows for flags, rows in trial.expected}
    key, _, time = expected["order-counts"][0]
    latest = {
        store: max(expected[store], key=lambda row: row[1]) for store in ("tumbling", "final-sliding", "sessions")
    }
    numbers = {"value": 99, "value_format": "long"}
    trial.run("edit", store="order-counts", key=key, **numbers)
    trial.run("edit", store="last-order", key=expected["last-order"][0][0], delete=True)
    for store in ("versions", "cache"):
        trial.run("edit", store=store, key="newcomer", value="edited", partition=1)
    for store in ("tumbling", "final-sliding"):
        trial.run("edit", store=store, key=latest[store][0], window_start=latest[store][1], **numbers)
    name, start, end, _ = latest["sessions"]
    trial.run("edit", store="sessions", key=name, session_start=start, session_end=end, delete=True)
    refused = {"customers": "no changelog of its own", "products": "a global store", "held-store": "suppress()"}
    for store, words in (refused | {"delayed-Buffer": "grace period"}).items():
        flags = trial.flags(state_dir=app.state_dir, store=store, key="k", delete=True, execute=True)
        assert words in streamctl("edit", expect=7, **flags).err

    for state_dir in (app.state_dir, trial.home / "another"):
        with app.running(state_dir) as instance:
            streamctl("edit", expect=4, **trial.flags(store="order-counts", key=key, delete=True, execute=True))
            assert [key, 99, time] in instance.ask("timestamped", store="order-counts")
            assert sorted(instance.ask("key-value", store="last-order")) == expected["last-order"][1:]
            assert ["newcomer", "edited"] in instance.ask("key-value", store="cache")
            assert instance.ask("as-of", store="versions", key="newcomer")[0][-1] == "edited"
            for store in ("tumbling", "final-sliding"):
                assert [*latest[store][:2], 99] in instance.ask("window", store=store, **ALL_TIMES)
            sessions = instance.ask("session", store="sessions", from_key="a", to_key="z", **ALL_TIMES)
            assert sorted([*sessions, latest["sessions"]], key=str) == expected["sessions"]


def test_under_the_streams_protocol_the_old_topology_can_join_again_after_a_rollback_with_delete_group(
    client, tmp_path
):
    app = Application(client, tmp_path, "4.4", "counts", settings={"group.protocol": "streams"})
    flags = {"b": client.address, "application_id": app.id}
    app.create_inputs(1)
    client.send(app.topic("orders"), [Sent("a", "x", START)])
    app.process()
    streamctl("snapshot", "create", like=app.state_dir, to="snapshots", **flags)
    streamctl("reset", all_input_topics=True, delete_group=True, state_dir=app.state_dir, execute=True, **flags)
    client.send(app.topic("orders"), [Sent("a", "x", START)])
    app.process(settings={"sample.parts": "counts,upgraded"})

    streamctl("rollback", to="snapshots", delete_group=True, state_dir=app.state_dir, execute=True, **flags)

    app.process()
    assert [value for _, value in app.results()] == ["a=1", "a=1", "a=2", "a=2"]
