"""Restore against a real broker, with changelogs written by hand."""

import pytest

import streamctl as api
from streamctl.errors import StaleError
from tests.harness.application import unique
from tests.harness.broker import PASSWORD, USER
from tests.harness.cli import report, streamctl
from tests.harness.client import Sent
from tests.harness.logs import window_key
from tests.harness.orders import START
from tests.harness.stores import dump_state, snapshot
from tests.harness.waiting import wait_for

pytestmark = pytest.mark.usefixtures("fold_path")


class Store:
    """One store `s` on one partition."""

    def __init__(self, client, workspace, config=None, **facts):
        self.client, self.workspace, self.id = client, workspace, unique("app")
        self.topic = f"{self.id}-s-changelog"
        self.task_dir = workspace.state / self.id / "0_0"
        client.create_topic(self.topic, config=config or {"cleanup.policy": "compact"})
        workspace.declare("s", **facts)

    def flags(self, **flags):
        defaults = {"b": self.client.address, "application_id": self.id, "from_log_dir": None}
        return self.workspace.flags(**defaults | flags)

    def send(self, *records, settings=None):
        self.client.send(self.topic, records, settings)

    def restore(self, **flags):
        return report("restore", **self.flags(**flags))

    def pairs(self, **flags):
        return self.workspace.pairs("s", **flags)


@pytest.fixture
def store(client, workspace):
    return Store(client, workspace)


@pytest.fixture(params=["broker", "log directory"])
def origin(request, broker):
    return {} if request.param == "broker" else {"from_log_dir": broker.log_dir}


def test_only_committed_records_count_and_a_last_marker_ends_the_read(store, origin):
    store.client.transact({store.topic: [("a", "1"), ("b", "1"), ("c", "1")]}, commit=True)
    aborted = store.client.begin({store.topic: [("a", "aborted"), ("b", None), ("z", "aborted")]})
    store.client.begin({store.topic: [("c", None), ("d", "")]}).commit_transaction()
    store.client.finish(aborted, [store.topic], commit=False)

    (restored,) = store.restore(**origin)["stores"]

    assert store.pairs() == [("a", "1"), ("b", "1"), ("d", "")]
    assert (restored["records"], restored["offset"]) == (5, store.client.end(store.topic) - 1)


def test_an_open_transaction_is_named_and_what_follows_it_is_left_to_streams(store, origin):
    producer = store.client.begin({store.topic: [("open", "1")]})
    store.send(("committed", "1"))

    first = store.restore(**origin)

    assert "has an open transaction of producer" in first["warnings"][0]
    assert (first["stores"][0]["offset"], store.pairs()) == (-4, [])
    store.client.finish(producer, [store.topic], commit=True)
    assert store.restore(**origin)["stores"][0]["action"] == "catch-up"
    assert store.pairs() == [("committed", "1"), ("open", "1")]


@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
def test_every_codec_is_read(store, origin, codec):
    records = [(f"key-{number:04}", "value" * 20) for number in range(2_000)]
    store.send(*records, settings={"compression.type": codec, "linger.ms": 50})

    store.restore(**origin)

    assert store.pairs() == records


def test_records_without_a_key_are_skipped(client, workspace, origin):
    store = Store(client, workspace, {"cleanup.policy": "delete"})
    store.send((None, "lost"), ("", "empty key"), (None, "lost"))

    assert store.restore(**origin)["stores"][0]["offset"] == 2
    assert store.pairs() == [("", "empty key")]


def test_the_end_is_fixed_when_the_plan_is_made(store):
    store.send(("before", "1"))
    request = api.RestoreRequest(
        state_dir=store.workspace.state, application_id=store.id, clues=api.Clues(layout=store.workspace.layout)
    )
    with api.open_cluster(api.Connection(store.client.address)) as cluster:
        plan = api.plan_restore(cluster, request)
        store.send(("after", "1"))
        api.apply_restore(cluster, plan)

    assert store.pairs() == [("before", "1")]
    assert (store.task_dir / ".checkpoint").read_text() == f"0\n1\n{store.topic} 0 0\n"


@pytest.mark.parametrize("change", ["retention", "recreation"])
def test_a_log_that_moves_under_the_reader_is_an_error(client, workspace, change):
    store = Store(client, workspace, {"cleanup.policy": "compact,delete"})
    store.send(*[(f"k{number}", "v") for number in range(10)])
    request = api.RestoreRequest(
        state_dir=workspace.state, application_id=store.id, clues=api.Clues(layout=workspace.layout)
    )
    with api.open_cluster(api.Connection(client.address)) as cluster:
        plan = api.plan_restore(cluster, request)
        if change == "retention":
            client.delete_records(store.topic, 0, 5)
        else:
            client.delete_topic(store.topic)
            client.create_topic(store.topic)
            store.send(*[("other", "v")] * 10)
        with pytest.raises(StaleError, match="deleted while it was being read"):
            api.apply_restore(cluster, plan)

    assert not store.task_dir.exists()


def test_an_emptied_log_saves_the_offset_before_its_start(client, workspace):
    store = Store(client, workspace, {"cleanup.policy": "compact,delete"})
    store.send(*[("k", "v")] * 1_000)
    client.delete_records(store.topic, 0, 1_000)

    assert store.restore(kafka_version=None)["stores"][0]["offset"] == 999


def test_state_behind_the_log_start_is_rebuilt(client, workspace):
    store = Store(client, workspace, {"cleanup.policy": "compact,delete"})
    store.send(("gone", "1"))
    store.restore()
    store.send(("gone", None), ("kept", "1"))
    client.delete_records(store.topic, 0, 2)

    assert "next offset 1 is behind the start 2" in store.restore()["stores"][0]["reason"]
    assert store.pairs() == [("kept", "1")]


def test_state_older_than_the_tombstones_live_is_rebuilt_only_once_the_log_has_a_gap(client, workspace):
    store = Store(client, workspace, {"cleanup.policy": "compact", "delete.retention.ms": "0"})
    store.send(("a", "1"))
    store.restore()
    assert store.restore()["stores"][0]["action"] == "up-to-date"
    store.send(("b", "1"))
    assert store.restore()["stores"][0]["action"] == "catch-up"
    store.send(("a", None))
    client.configure(store.topic, {"segment.ms": "1", "min.cleanable.dirty.ratio": "0.0"})

    def is_forgotten():
        store.send(("b", "1"))
        return b"a" not in [each.key() for each in client.read(store.topic)]

    wait_for(is_forgotten, "the tombstone to go")

    assert "older than delete.retention.ms" in store.restore()["stores"][0]["reason"]
    assert store.pairs() == [("b", "1")]


def test_state_from_a_topic_that_was_made_anew_may_be_the_last_good_copy(store):
    store.send(("precious", "1"))
    store.restore()
    store.client.delete_topic(store.topic)
    store.client.create_topic(store.topic)
    store.send(("x", "1"), ("y", "1"))
    before = snapshot(store.workspace.state)

    assert (
        "deleted and created again since the store was restored" in streamctl("restore", expect=8, **store.flags()).err
    )
    assert snapshot(store.workspace.state) == before
    backup = store.restore(allow_rebuild=True)["backups"][0]["path"]
    assert store.pairs() == [("x", "1"), ("y", "1")]
    assert store.pairs(state_dir=backup) == [("precious", "1")]


def test_a_restore_from_the_log_directory_is_caught_up_from_the_broker(broker, store):
    """Both name the cluster and the topic by the same ids."""
    store.send(("a", "1"))
    store.restore(from_log_dir=broker.log_dir)
    store.send(("b", "1"))

    assert store.restore()["stores"][0]["action"] == "catch-up"
    assert dump_state(store.task_dir)["rocksdb/s"]["keyValueWithTimestamp"].keys() == {b"a", b"b"}


def test_a_source_topic_is_read_up_to_the_commit_and_never_guessed(client, workspace):
    source = unique("users")
    client.create_topic(source, partitions=2)
    client.send(source, [Sent(key, "1", partition=partition) for partition in (0, 1) for key in "abc"])
    store = Store(client, workspace, logged=None, source_topic=source)
    client.commit(store.id, {(source, 0): 2})

    refused = streamctl("restore", expect=8, **store.flags(assume_defaults=True))
    assert f"how far has the application read its source {source}-1" in refused.err
    (restored,) = store.restore(skip_unknown=True)["stores"]
    assert (restored["task"], restored["offset"], store.pairs()) == ("0_0", 1, [("a", "1"), ("b", "1")])
    client.commit(store.id, {(source, 0): 1})
    assert "beyond the commit 1" in store.restore(skip_unknown=True)["stores"][0]["reason"]
    assert store.pairs() == [("a", "1")]


@pytest.mark.parametrize("until", [{"until_offset": 2}, {"until_time": START + 25}])
def test_the_past_is_restored_without_alarm_when_only_markers_leave_gaps(store, origin, until):
    store.client.transact({store.topic: [Sent("a", "1", START + 10)]}, commit=True)
    store.send(Sent("a", "2", START + 20), Sent("a", "3", START + 30), Sent("b", "1", START + 40))

    assert not [each for each in store.restore(**origin, **until)["warnings"] if "incomplete" in each]
    assert store.pairs() == [("a", "2")]
    assert "already holds state" in streamctl("restore", expect=2, **store.flags(**until)).err


def test_the_past_is_said_to_be_incomplete_after_compaction(client, workspace, origin):
    store = Store(client, workspace, {"cleanup.policy": "compact", "segment.ms": "1", "min.cleanable.dirty.ratio": "0"})
    for number, key in enumerate("abaz"):
        store.send(Sent(key, str(number), START + 10 * number))
    wait_for(lambda: len(client.read(store.topic)) == 3, "compaction")
    wait_for(lambda: not list(origin.get("from_log_dir", workspace.logs).glob(f"{store.topic}-0/*.swap")), "the swap")

    restored = store.restore(until_offset=1, **origin)

    assert "compaction or retention has removed 1 record before offset 2" in restored["warnings"][0]
    assert store.pairs() == [("b", "1")]


def test_a_key_s_history_shows_its_windows_and_its_tombstones(client, workspace):
    store = Store(client, workspace, {"cleanup.policy": "compact,delete", "retention.ms": "86460000"})
    keys = [window_key("k", START), window_key("kk", START), window_key("k", START + 60_000), window_key("k", START)]
    store.send(*[Sent(key, value, START + 61_000) for key, value in zip(keys, ["1", "2", "3", None], strict=True)])

    rows = report(
        "inspect-store",
        b=client.address,
        application_id=store.id,
        from_changelog=True,
        store="s",
        key="k",
        history=True,
    )["rows"]

    assert [(row["offset"], row["window_start"], row["value"]) for row in rows] == [
        (0, START, "1"),
        (2, START + 60_000, "3"),
        (3, START, None),
    ]


def test_a_broker_alone_never_invents_a_task_id(store):
    store.send(("k", "v"))

    refused = streamctl("restore", expect=8, **store.flags(layout=None, assume_defaults=True))

    assert "s: which sub-topology holds it?" in refused.err


@pytest.mark.parametrize("mistake", [{"application_id": "shpo"}, {"store": "t"}, {"task": "0_1"}, {"partition": 1}])
def test_a_mistyped_name_changes_nothing(store, mistake):
    failed = streamctl("restore", expect=5, **store.flags(**mistake))

    assert failed.err.count("error:") == 1
    assert not store.workspace.state.exists()
    streamctl("restore", expect=0 if "application_id" in mistake else 5, **store.flags(missing_ok=True, **mistake))


def test_reading_joins_no_group_and_creates_no_topic(store):
    store.send(("k", "v"))
    store.client.commit(unique("group"), {(store.topic, 0): 0})

    def cluster():
        return store.client.topics(), {
            each.group_id for each in store.client.admin.list_consumer_groups().result().valid
        }

    before = cluster()
    store.restore()
    assert cluster() == before


def test_a_sasl_login_works_for_both_clients_and_a_wrong_password_is_named(broker, store):
    store.send(("k", "v"))
    login = ["security.protocol=SASL_PLAINTEXT", "sasl.mechanism=PLAIN", f"sasl.username={USER}"]

    refused = streamctl(
        "restore",
        expect=6,
        debug=True,
        **store.flags(b=broker.sasl_address, command_property=[*login, "sasl.password=hunter2"]),
    )
    restored = store.restore(b=broker.sasl_address, command_property=[*login, f"sasl.password={PASSWORD}"])

    assert "refused the login" in refused.err
    assert "hunter2" not in refused.err
    assert restored["stores"][0]["log_size"] > 0
