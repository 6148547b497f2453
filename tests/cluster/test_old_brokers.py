"""Every command that talks to a cluster, on the oldest brokers that streamctl supports."""

import pytest
from confluent_kafka import Consumer

from streamctl.cluster.connection import OLDEST_BROKER
from tests.harness.application import unique
from tests.harness.broker import OldBroker
from tests.harness.cli import report, streamctl
from tests.harness.client import Client, Sent
from tests.harness.erasure import found
from tests.harness.orders import START
from tests.harness.repairs import Handmade
from tests.harness.waiting import wait_for

OLDEST, TOO_OLD = "2.3.1", "2.2.2"
NEXT_START = {"kafka_version": "4.4", "processing_guarantee": "at_least_once"}


@pytest.fixture(scope="module", params=[OLDEST, "2.7.2"])
def version(request):
    return request.param


@pytest.fixture(scope="module")
def client(java, version, tmp_path_factory):
    with OldBroker(tmp_path_factory.mktemp("old"), version=version) as old:
        yield Client(old.address)


def changelog(client, workspace, config=None):
    """The flags for an application with one store, and that store's changelog."""
    name = unique("app")
    workspace.declare("s")
    workspace.layout.write_text(workspace.layout.read_text().replace('"app"', f'"{name}"'))
    client.create_topic(topic := f"{name}-s-changelog", config={"cleanup.policy": "compact"} | (config or {}))
    return {"b": client.address, "application_id": name, "layout": workspace.layout}, topic


def test_the_commands_that_read(client, workspace, fold_path):
    flags, topic = changelog(client, workspace)
    name, state = flags["application_id"], {"state_dir": workspace.state}
    client.send(topic, [("a", "1"), ("b", "1"), ("b", None)])
    client.transact({topic: [("aborted", "1")]}, commit=False)
    client.transact({topic: [("c", "1")]}, commit=True)
    client.create_topic(source := unique("input"))
    client.commit(name, {(source, 0): 0})
    flags_of_state = {"b": client.address, **state}

    assert [each["store"] for each in report("discover", b=client.address, application_id=name)["stores"]] == ["s"]
    assert name in streamctl("discover", b=client.address).out
    streamctl("config", b=client.address, check=True)
    report("restore", **flags, **state, kafka_version="4.4", jobs=1)
    assert workspace.pairs("s") == [("a", "1"), ("c", "1")]
    assert report("verify", **flags, **state, jobs=1)["ok"]
    assert [each["outcome"] for each in report("doctor", **flags_of_state, **NEXT_START)["tasks"]] == ["resume"]

    client.send(topic, [("d", "1")])
    assert report("checkpoint", "show", **flags_of_state)["offsets"][0]["lag"] == 1
    producer = client.begin({topic: [("open", "1")]})
    assert report("restore", **flags, **state, jobs=1)["stores"][0]["action"] == "catch-up"
    replayed = report("inspect-store", **flags, store="s", from_changelog=True, jobs=1)["rows"]
    assert workspace.pairs("s") == [(row["key"], row["value"]) for row in replayed] == [(key, "1") for key in "acd"]
    counted = report("compaction", **flags, jobs=1)
    assert [counted[each] for each in ("live_keys", "superseded", "tombstones", "aborted", "open")] == [3, 1, 1, 1, 1]
    assert [row["key"] for row in report("tombstones", **flags, jobs=1)["tombstones"]] == ["b"]
    assert found(report("tombstones", **flags, key=["aborted", "open"], jobs=1, expect=3)) == {"aborted": 1, "open": 1}
    client.finish(producer, [topic], commit=False)


@pytest.mark.parametrize(
    ("flags", "commits"), [({}, [0]), ({"to_datetime": 2_000_000_000_000}, [3]), ({"delete_group": True}, [0])]
)
def test_reset(client, foo, tmp_path, flags, commits):
    client.send(foo.changelog, [Sent("k", "saved", START)])

    report("reset", **foo.flags(backup_dir=tmp_path / "backup", **flags))

    assert (foo.topics(), list(client.commits(foo.id).values())) == (set(), commits)
    assert report("compaction", from_log_dir=tmp_path / "backup", topic=foo.changelog)["live_keys"] == 1


def test_the_repairs(client, tmp_path):
    app = Handmade(client, tmp_path).add_store("versions", [Sent("a", "1", START)], "versioned")
    app.snapshot()
    app.process(1)
    flags = app.flags(state_dir=app.state_dir, execute=True)
    app.restore()
    rows, settings = app.rows(), app.settings("versions")

    report("edit", store="versions", key="a", value="2", **flags)
    assert app.latest("versions") == {b"a": b"2"}
    report("rollback", to=app.home / "snapshots", **flags)
    assert (app.logged_rows(), app.settings("versions"), client.commits(app.id)) == (
        rows,
        settings,
        {(app.input, 0): 3},
    )
    client.delete_topic(app.changelog("versions"))
    report("republish", **flags)
    assert (app.logged_rows(), app.settings("versions"), app.findings()) == (rows, settings, set())


def test_reset_sees_a_member_and_evicts_it_where_the_broker_can(client, foo, version):
    settings = {"group.id": foo.id, "group.instance.id": "stopped", "session.timeout.ms": 300_000}
    consumer = Consumer({"bootstrap.servers": client.address, "enable.auto.commit": False, **settings})
    consumer.subscribe([foo.input])
    wait_for(lambda: consumer.poll(0.01) or consumer.assignment(), "the member to join")
    consumer.close()
    force, before = {"force": True, "command_property": "heartbeat.interval.ms=1"}, foo.everything()

    report("reset", **foo.flags(), expect=4)
    if version == OLDEST:
        assert "takes no LeaveGroup" in streamctl("reset", **foo.flags(**force), expect=7).err
        assert foo.everything()[:2] == before[:2]
        assert (foo.directory / "0_0" / "rocksdb" / "s").exists()
    else:
        report("reset", **foo.flags(**force))
        assert foo.topics() == set()


def test_a_topic_that_was_made_anew_is_told_without_a_topic_id(client, workspace):
    flags, topic = changelog(client, workspace)
    flags |= {"state_dir": workspace.state, "kafka_version": "4.4"}
    doctor = flags | NEXT_START
    client.send(topic, [(f"old-{n}", "1") for n in range(20)])
    report("restore", **flags)
    report("snapshot", "create", b=client.address, layout=workspace.layout, to="snapshots")
    saved = flags | {"from_snapshot": "snapshots", "state_dir": "new", "dry_run": True}
    assert report("restore", **flags)["warnings"] == report("restore", **saved)["warnings"] == []
    assert report("doctor", **doctor)["ok"]
    client.delete_topic(topic)
    client.create_topic(topic, config={"cleanup.policy": "compact"})
    client.send(topic, new := [(f"new-{n:02}", "1") for n in range(30)])

    assert "other-log" in [each["check"] for each in report("doctor", expect=3, **doctor)["findings"]]
    assert "deleted and created again" in streamctl("restore", expect=8, **flags).err
    assert "not the one that the snapshot saw" in streamctl("restore", expect=8, **saved).err
    report("restore", **flags, allow_rebuild=True)
    assert workspace.pairs("s") == new


@pytest.mark.parametrize("message_format", ["0.9.0", "0.10.2"])
def test_an_old_message_format_is_refused_or_read_whole(client, workspace, fold_path, message_format):
    flags, topic = changelog(client, workspace, {"message.format.version": message_format})
    client.send(topic, [("a", "1"), ("b", "2")], {"enable.idempotence": False})
    restoring = flags | {"state_dir": workspace.state, "kafka_version": "4.4", "jobs": 1}
    refused = [("compaction", flags), ("tombstones", flags), ("tombstones", flags | {"key": "a"})]

    for command, own in refused + [("restore", restoring)] * (fold_path == "native"):
        error = report(command, **own, expect=7)["error"]
        assert (error["code"], "format from before Kafka 0.11" in error["message"]) == ("unsupported", True)
    if fold_path == "python":
        report("restore", **restoring)
        assert workspace.pairs("s") == [("a", "1"), ("b", "2")]


def test_a_broker_that_is_too_old_is_refused(java, tmp_path):
    own, state = {"application_id": "app"}, {"state_dir": tmp_path / "state"}
    (tmp_path / "state" / "app" / "0_0" / "rocksdb" / "s").mkdir(parents=True)
    assert OLDEST.startswith(f"{OLDEST_BROKER}.")

    with OldBroker(tmp_path / "old", version=TOO_OLD) as old:
        for command, flags in [
            *((name, own) for name in ("discover", "compaction", "tombstones")),
            *((name, own | state) for name in ("restore", "verify", "checkpoint show")),
            ("doctor", own | state | NEXT_START),
            ("inspect-store", own | {"store": "s", "from_changelog": True}),
            ("reset", own | {"execute": True}),
            ("config", {"check": True}),
        ]:
            refusal = streamctl(*command.split(), b=old.address, **flags, expect=7).err
            assert f"is too old: streamctl needs Kafka {OLDEST_BROKER} or later" in refusal
