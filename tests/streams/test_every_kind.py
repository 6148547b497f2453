"""A real application with every kind of store judges restore, snapshots, discover, inspect-store and verify."""

import shutil
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pytest

from tests.harness.application import EXACTLY_ONCE, INPUTS, Application, unique
from tests.harness.cli import report, streamctl
from tests.harness.client import Sent
from tests.harness.orders import PRODUCTS, START, orders
from tests.harness.snapshots import Bucket, rows_in
from tests.harness.stores import dump_state, snapshot
from tests.harness.sweep import sample_of
from tests.harness.verification import faults, spoil
from tests.harness.waiting import wait_for

PARTS = "shop,windows,emit-on-close,final-sessions,joins,foreign-key,versioned,tables,read-only,in-memory,unlogged"
COMPACTED = ("order-counts", "last-order", "tumbling", "final-sessions")
IN_MEMORY = {"cache": "in-memory-key-value", "recent": "in-memory-window", "held-store": "suppress-buffer"}
BUFFER = "delayed-Buffer"

# Each store's kind, and its kind with dsl.store.format=HEADERS.
TRIALS = ["3.9", "4.2", "4.3", "4.4", "4.3-headers", "4.4-headers"]
KINDS = {
    **dict.fromkeys(
        ("order-counts", "product-counts", "wishes", "stock", "wished-stock", "customers", "products"),
        ("timestamped-key-value", "headers-key-value"),
    ),
    **dict.fromkeys(("last-order", "shared", "unlogged"), ("key-value", "key-value")),
    **dict.fromkeys(("tumbling", "hopping", "sliding"), ("timestamped-window", "headers-window")),
    **dict.fromkeys(("pairs-outer-this-join-store", "pairs-outer-other-join-store"), ("window", "headers-window")),
    "sessions": ("session", "headers-session"),
    "final-tumbling": ("time-ordered-window", "headers-time-ordered-window"),
    "final-sliding": ("indexed-time-ordered-window", "headers-time-ordered-window"),
    "final-sessions": ("time-ordered-session", "headers-time-ordered-session"),
    "pairs-outer-shared-join-store": ("outer-join", "outer-join"),
    "wished-subscription-store": ("foreign-key-subscription", "headers-foreign-key-subscription"),
    "versions": ("versioned", "versioned"),
    BUFFER: ("grace-buffer", "grace-buffer"),
}

FIRST, LATER = orders(seed=2, count=400), orders(seed=3, count=150, start=START + 800_000)
TIMES = [(0, START + 10**7), (START + 660_000, START + 720_000)]
KEY_RANGES = [
    {},
    {"from_key": "customer-1", "to_key": "customer-1"},
    {"from_key": "customer-12", "to_key": "customer-3"},
]
FIELDS = {
    "key-value": ("key", "value"),
    "window": ("key", "window_start", "value"),
    "session": ("key", "session_start", "session_end", "value"),
    "as-of": ("key", "timestamp", "valid_to", "value"),
    "history": ("key", "timestamp", "valid_to", "value"),
}


def questions():
    """Each is what to ask the application, and flags of inspect-store that mean the same."""
    for store in ("order-counts", "last-order", "products", "customers", "shared", "cache"):
        for flags in (*KEY_RANGES, {"prefix": "c"}, {"reverse": True, "to_key": "customer-5"}):
            yield "key-value", {"store": store, **flags}
    windows = dict.fromkeys(("tumbling", "hopping", "sliding", "final-tumbling", "final-sliding"), "window")
    for store, ask in (windows | {"sessions": "session", "final-sessions": "session"}).items():
        for keys in KEY_RANGES[ask == "session" :]:
            yield from ((ask, {"store": store, "from_time": lo, "to_time": hi, **keys}) for lo, hi in TIMES)
    for key in ("customer-1", "customer-2", "customer-13"):
        yield "history", {"store": "versions", "key": key}
        for as_of in (None, START, START + 400_000, START + 600_000, START + 700_000, START + 10**7):
            yield "as-of", {"store": "versions", "key": key, "as_of": as_of}


@dataclass
class Trial:
    app: Application
    twin: Application
    """The same application under another id, which only ever restarts on its own state."""
    headers: bool
    own_restore: dict
    answers: list
    restored: object
    snapshots: Bucket
    """It has one snapshot, from before the changelogs were compacted."""

    def flags(self, **more):
        return {"b": self.app.client.address, "application_id": self.app.id} | more


def compact_and_abort(app):
    """Ends every changelog in an aborted transaction, and has the broker compact some of them."""
    client = app.client
    changelogs = [topic for topic in client.topics() if topic.startswith(f"{app.id}-") and "changelog" in topic]
    logs = {topic: client.read(topic) for topic in changelogs}
    for store in COMPACTED:
        client.configure(app.changelog(store), {"segment.ms": "1", "min.cleanable.dirty.ratio": "0.0"})
    last = {topic: {each.partition(): each for each in messages} for topic, messages in logs.items() if messages}
    spoilt = {topic: [Sent(each.key(), "aborted", 0, at) for at, each in ends.items()] for topic, ends in last.items()}
    client.transact(spoilt, commit=False)
    for topic in map(app.changelog, COMPACTED):
        wait_for(lambda topic=topic: len(client.read(topic)) < len(logs[topic]), f"{topic} to be compacted")


def side_by_side(*jobs):
    with ThreadPoolExecutor() as pool:
        return [future.result() for future in [pool.submit(job) for job in jobs]]


@pytest.fixture(scope="module", params=sample_of(TRIALS, 0, always=["3.9", "4.4-headers"]))
def trial(request, client, s3_server, tmp_path_factory):
    version, _, headers = request.param.partition("-")
    home, inputs = tmp_path_factory.mktemp("kinds"), unique("in") + "."
    settings = {"processing.guarantee": EXACTLY_ONCE, "topology.optimization": "reuse.ktable.source.topics"}
    settings |= {"dsl.store.format": "HEADERS"} if headers else {}
    app = Application(client, home, version, f"{PARTS},still-empty", inputs=inputs, settings=settings)
    # With a window store that is still empty, 4.3 and later would wipe the twin's own state.
    twin = Application(client, home, version, PARTS, inputs=inputs, settings=settings)
    app.create_inputs(2, INPUTS)
    for name in INPUTS[1:]:
        records = [
            Sent(product, f"{name} {n}", START + n, headers=[("n", b"1")]) for n in (1, 2) for product in PRODUCTS
        ]
        client.send(app.topic(name), [*records, Sent("tea", None, START + 3)])
    client.send(app.topic("orders"), FIRST)
    side_by_side(app.process, twin.process)
    snapshots = Bucket(s3_server)
    with snapshots.in_environment():
        report("snapshot", "create", b=client.address, like=app.state_dir, to=snapshots.url, jobs=1)
    compact_and_abort(app)

    with app.running(home / "own") as instance:
        answers = [(ask, flags, instance.ask(ask, **flags)) for ask, flags in questions()]
        (home / "topology.txt").write_text(instance.ask("topology"))
    trial = Trial(app, twin, bool(headers), dump_state(home / "own" / app.id), answers, home / "restored", snapshots)
    report("restore", **trial.flags(like=app.state_dir, state_dir=trial.restored, kafka_version=version))
    return trial


def without(state, *stores):
    return {path: rows for path, rows in state.items() if not set(path.split("/")) & set(stores)}


def test_discover_knows_every_store_from_the_state(trial):
    found = report("discover", **trial.flags(like=trial.app.state_dir, check=True))

    stores = {each["store"]: each for each in found["stores"]}
    expected = {store: kinds[trial.headers] for store, kinds in KINDS.items()} | IN_MEMORY | {"still-empty": None}
    assert {name: each["kind"] for name, each in stores.items()} == expected
    retentions = {"tumbling": 180_000, "sessions": 160_000, "pairs-outer-this-join-store": 150_000, "versions": 300_000}
    assert {name: stores[name]["retention_ms"] for name in retentions} == retentions
    sources = {name: trial.app.topic(topic) for name, topic in {"shared": "prices", "products": "products"}.items()}
    assert {name: stores[name]["changelog"] for name in (*sources, "unlogged")} == sources | {"unlogged": ""}


def test_the_rows_equal_those_of_streams_own_restore(trial):
    restored = dump_state(trial.restored / trial.app.id)

    assert {path.split("/")[1] for path in restored} | {path.split("/")[2] for path in restored} >= set(KINDS) - {
        "unlogged"
    }
    assert without(restored, BUFFER, "still-empty") == without(trial.own_restore, BUFFER, "unlogged")


def test_the_grace_buffer_is_restored_as_it_was_and_not_as_streams_garbles_it(trial):
    def buffers(state):
        return {path: rows for path, rows in state.items() if BUFFER in path}

    def shown(state_dir):
        rows = report("inspect-store", state_dir=state_dir, store=BUFFER)["rows"]
        return sorted((row["timestamp"], row["key"], row["value"]) for row in rows)

    live = buffers(dump_state(trial.app.state_dir / trial.app.id))
    assert buffers(dump_state(trial.restored / trial.app.id)) == live != buffers(trial.own_restore)
    waiting = shown(trial.restored)
    assert waiting
    assert set(waiting) <= {(order.timestamp, order.key, order.value) for order in FIRST}
    assert shown(trial.restored.with_name("own")) == waiting


def test_a_saved_layout_and_a_log_directory_give_the_same_rows(broker, trial, tmp_path):
    layout = tmp_path / "layout.toml"
    streamctl(
        "discover",
        **trial.flags(like=trial.app.state_dir, topology=trial.restored.with_name("topology.txt"), save=layout),
    )

    # A log directory has no commits, so the tasks whose changelog is their source are left out.
    restored = report(
        "restore",
        from_log_dir=broker.log_dir,
        layout=layout,
        state_dir=tmp_path,
        kafka_version=trial.app.version,
        skip_unknown=True,
    )

    tasks = {each["task"] for each in restored["stores"]}
    assert tasks == {"global", "0_0", "0_1", "1_0", "1_1"}
    expected = {
        path: rows for path, rows in dump_state(trial.restored / trial.app.id).items() if path.split("/")[0] in tasks
    }
    assert dump_state(tmp_path / trial.app.id) == expected


def test_queries_answer_as_the_application_does(trial):
    wrong = []
    for ask, flags, expected in trial.answers:
        where = (
            trial.flags(from_changelog=True, jobs=1) if flags["store"] in IN_MEMORY else {"state_dir": trial.restored}
        )
        is_count = ask in ("window", "session") or flags["store"] == "order-counts"
        flags = flags | {"history": ask == "history", "value_format": "long" if is_count else "string"}
        if flags.get("from_key") == flags.get("to_key") is not None:
            flags |= {"key": flags["to_key"], "from_key": None, "to_key": None}
        rows = report("inspect-store", expect=5 if flags.get("key") and not expected else 0, **where, **flags).get(
            "rows", []
        )
        found = [[row[field] for field in FIELDS[ask]] for row in rows]
        ours, theirs = Counter(map(tuple, found)), Counter(map(tuple, expected))
        if ours != theirs:
            wrong.append(f"{flags}: only ours {list(ours - theirs)}, only theirs {list(theirs - ours)}")
    assert not wrong, "\n".join(wrong)
    assert sum(bool(expected) for _, _, expected in trial.answers) > len(trial.answers) * 0.7


def test_the_changelog_alone_answers_as_the_restored_state_does(trial, tmp_path):
    streamctl("discover", **trial.flags(like=trial.app.state_dir, save=tmp_path / "layout.toml"))
    for store in sorted(set(KINDS) - {"unlogged"}):
        local = report("inspect-store", state_dir=trial.restored, store=store)["rows"]
        replayed = report(
            "inspect-store", **trial.flags(from_changelog=True, store=store, layout=tmp_path / "layout.toml", jobs=1)
        )

        assert local, store
        assert replayed["rows"] == local, store


def test_the_rows_of_the_dsl_s_own_stores_are_decoded(trial):
    def rows(store, **flags):
        return report("inspect-store", store=store, **flags or {"state_dir": trial.restored})["rows"]

    placed = {(order.key, order.value, order.timestamp): order for order in FIRST}
    for row in rows("pairs-outer-shared-join-store"):
        assert (row["key"], row["value"], row["timestamp"]) in placed
        assert row["side"] == ("left" if row["value"] < "m" else "right")
    for row in rows("pairs-outer-this-join-store"):
        sent = placed[row["key"], row["value"], row["window_start"]].headers or []
        shown = [(each["key"], each["value"]) for each in row["headers"] or []]
        assert shown == [(name, value and value.decode()) for name, value in sent if trial.headers]
    wishes = {(row["value"], row["key"]) for row in rows("wishes")}
    assert {(row["key"], row["primary_key"]) for row in rows("wished-subscription-store")} == wishes
    held = rows("held-store", **trial.flags(from_changelog=True, value_format="long", jobs=1))
    assert held
    assert all(row["value"] > 0 and row["buffer_time"] > START for row in held)


def test_a_snapshot_alone_gives_the_rows_and_the_answers_of_the_changelogs(trial, tmp_path):
    with trial.snapshots.in_environment():
        saved = {"from_snapshot": trial.snapshots.url, "jobs": 1}
        (listed,) = report("snapshot", "list", trial.snapshots.url)["snapshots"]
        report("restore", **saved, state_dir=tmp_path, kafka_version=trial.app.version)
        in_memory = {store: report("inspect-store", **saved, store=store)["rows"] for store in IN_MEMORY}

    assert listed["rollback_point"]
    assert rows_in(tmp_path, trial.app.id) == rows_in(trial.restored, trial.app.id)
    for store, rows in in_memory.items():
        assert rows == report("inspect-store", **trial.flags(from_changelog=True, store=store, jobs=1))["rows"] != []


def verdicts(trial, state_dir, expect=0, **flags):
    topology = trial.restored.with_name("topology.txt")
    found = report("verify", **trial.flags(state_dir=state_dir, topology=topology, jobs=1, expect=expect) | flags)
    return {(each["task"], each["store"]): each for each in found["stores"]}


def assert_healthy(trial, state_dir, **flags):
    stores = verdicts(trial, state_dir, **flags).values()
    assert {each["store"] for each in stores if each["verdict"] != "matches"} <= {"unlogged"}
    assert {each["store"] for each in stores if each["rows"]} == set(KINDS) - {"unlogged"}
    assert "against" in flags or not any(each["not_checkable"] or each["ahead"] for each in stores)


def test_verify_passes_what_the_application_wrote_and_what_it_restored(trial):
    before, own = snapshot(trial.app.state_dir), trial.restored.with_name("own")

    assert_healthy(trial, trial.app.state_dir, checksums=True, topology=None, jobs=2)
    assert_healthy(trial, own)
    assert_healthy(trial, trial.app.state_dir, against=own)
    assert snapshot(trial.app.state_dir) == before


def test_verify_catches_a_removed_an_altered_and_an_added_row_in_every_store(trial, tmp_path):
    state = shutil.copytree(trial.app.state_dir, tmp_path / "state")
    spoilt = [
        (spoil(state / trial.app.id, store, KINDS[store][trial.headers], fault), store, fault, 1)
        for store in set(KINDS) - {"unlogged"}
        for fault in ("missing", "differing", "extra")
    ]

    found = verdicts(trial, state, expect=3)

    assert {(*place, *count) for place, each in found.items() for count in faults(each).items()} == set(spoilt)


def test_the_application_replays_nothing_and_goes_on_like_its_twin(trial, tmp_path, monkeypatch):
    """Last, since it gives the application more input."""
    app, twin = trial.app, trial.twin
    state, warm = (shutil.copytree(trial.restored, tmp_path / name) for name in ("state", "warm"))
    app.client.send(app.topic("orders"), LATER)

    def go_on(application, state_dir):
        before = len(application.results())
        with application.running(state_dir) as instance:
            replayed = instance.ask("replayed")
            instance.drain()
            joined = sorted(instance.ask("key-value", store="wished-stock"))
        return {store for store, count in replayed.items() if count}, Counter(application.results()[before:]), joined

    ours, theirs = side_by_side(lambda: go_on(app, state), lambda: go_on(twin, twin.state_dir))
    assert ours[0] == set(IN_MEMORY)
    assert {name for name, _ in ours[1]} >= {"pairs", "delayed", "final-sliding", "final-sessions", "held", "described"}
    assert ours == theirs
    assert_healthy(trial, state)
    assert_healthy(trial, twin.state_dir, application_id=twin.id, topology=None)
    assert_healthy(trial, trial.restored.with_name("own"), against=state)

    caught_up = report("restore", **trial.flags(state_dir=warm, kafka_version=app.version))
    monkeypatch.setenv("STREAMCTL_NATIVE", "0")  # So that the two paths are compared as well.
    report("restore", **trial.flags(state_dir=tmp_path / "anew", like=state, kafka_version=app.version))
    assert {each["action"] for each in caught_up["stores"]} == {"catch-up", "up-to-date"}
    assert without(dump_state(warm / app.id), "still-empty") == without(
        dump_state(tmp_path / "anew" / app.id), "still-empty"
    )
    monkeypatch.delenv("STREAMCTL_NATIVE")
    with trial.snapshots.in_environment():
        with app.running(warm) as instance:
            assert {store for store, count in instance.ask("replayed").items() if count} == set(IN_MEMORY)
            later = report("snapshot", "create", b=app.client.address, to=trial.snapshots.url, jobs=1)
        new = {"state_dir": tmp_path / "new", "kafka_version": app.version, "jobs": 1}
        from_snapshot = report("restore", b=app.client.address, from_snapshot=trial.snapshots.url, **new)
    assert (later["rollback_point"], later["not_covered"][0]["store"]) == (False, "unlogged")
    assert max(each["layers"] for each in later["stores"]) == 2
    assert not any(each["records"] for each in from_snapshot["stores"])
    assert rows_in(tmp_path / "new", app.id) == rows_in(tmp_path / "anew", app.id)
    with app.running(tmp_path / "new") as instance:
        assert {store for store, count in instance.ask("replayed").items() if count} == set(IN_MEMORY)
