"""Snapshots of changelogs on a real broker, whose topics are created, cut, compacted and deleted meanwhile."""

import time

import pytest
import zstandard

from tests.harness.application import unique
from tests.harness.cli import report, streamctl
from tests.harness.client import Sent
from tests.harness.logs import window_key
from tests.harness.proxy import Proxy, after
from tests.harness.snapshots import Folder, rows_in
from tests.harness.waiting import wait_for

HOUR = 3_600_000
COMPACT = {"cleanup.policy": "compact"}
EAGER = {"segment.ms": "1", "min.cleanable.dirty.ratio": "0.0", "delete.retention.ms": "1"}


class Shop:
    """An application with the key-value store `s`."""

    def __init__(self, client, home):
        self.client, self.home, self.id, self.place = client, home, unique("shop"), Folder(home / "snapshots")
        self.topic, self.layout = self.add("s"), home / "layout.toml"
        self.declare('[stores.s]\nsubtopology = 0\nkind = "key-value"')

    def add(self, store):
        self.client.create_topic(topic := f"{self.id}-{store}-changelog", config=COMPACT)
        return topic

    def declare(self, text):
        self.layout.write_text(f'version = 1\napplication_id = "{self.id}"\n{text}')

    def create(self, **flags):
        layout = None if self.place.names() else self.layout
        defaults = {"b": self.client.address, "to": self.place.url, "layout": layout, "jobs": 1}
        return report("snapshot", "create", **defaults | flags)

    def restore(self, **flags):
        state = self.home / unique("state")
        defaults = {"b": self.client.address, "from_snapshot": self.place.url, "kafka_version": "4.4", "jobs": 1}
        found = report("restore", **defaults | {"state_dir": state} | flags)
        rows = rows_in(state, self.id).get("0_0/rocksdb/s", {}).get("default", {})
        return found, {key.decode(): value.decode() for key, value in rows.items()}


@pytest.fixture
def shop(client, tmp_path):
    return Shop(client, tmp_path)


def test_a_snapshot_describes_its_cluster_topics_and_commits_and_holds_no_password(shop, client, broker):
    client.create_topic(source := unique("input"))
    client.send(shop.topic, [Sent("a", "1", 5)])
    client.commit(shop.id, {(source, 0): 0})
    client.annotate_commits(shop.id, "AgAAAAAAAAAB")

    shop.create(command_property="sasl.password=hunter2")

    (manifest,) = shop.place.manifests()
    assert manifest["cluster_id"] == client.admin.list_topics(timeout=30).cluster_id
    assert manifest["commits"] == [{"topic": source, "partition": 0, "offset": 0, "metadata": "AgAAAAAAAAAB"}]
    topic = manifest["topics"][shop.topic]
    assert topic["id"] in (broker.log_dir / f"{shop.topic}-0" / "partition.metadata").read_text()
    assert (topic["settings"]["cleanup.policy"], topic["overrides"]) == ("compact", ["cleanup.policy"])
    assert not any(b"hunter2" in data for data in shop.place.contents().values())


def test_aborted_and_open_records_stay_out_and_a_later_snapshot_gets_them_once_committed(shop, client):
    client.transact({shop.topic: [("a", "1")]}, commit=True)
    client.transact({shop.topic: [("a", "aborted")]}, commit=False)
    producer = client.begin({shop.topic: [("b", "open")]})
    client.send(shop.topic, [("c", "after")])

    assert shop.create()["warnings"] == shop.create()["warnings"] == []
    assert shop.restore(b=None)[1] == {"a": "1"}
    client.finish(producer, [shop.topic], commit=True)
    shop.create()
    assert shop.restore(b=None)[1] == {"a": "1", "b": "open", "c": "after"}


def test_create_notices_a_store_that_is_gained_lost_or_recreated(shop, client):
    client.send(shop.topic, [("a", "1")])
    first = shop.create()["snapshot"]

    client.send(gained := shop.add("new"), [("k", "v")])
    found = shop.create()
    assert found["changes"] == [{"store": "new", "change": "gained"}]
    assert {each["store"] for each in found["questions"]} == {"new"}
    assert report("inspect-store", from_snapshot=shop.place.url, store="new", jobs=1)["rows"][0]["value"] == "v"
    shop.restore(expect=8)
    shop.declare('[stores.new]\nsubtopology = 1\nkind = "key-value"')
    assert shop.create(layout=shop.layout)["questions"] == []
    assert [each["task"] for each in shop.restore()[0]["stores"]] == ["0_0", "1_0"]

    client.delete_topic(gained)
    shop.restore(expect=5)
    found, rows = shop.restore(allow_rebuild=True)
    assert ("changelogs are gone: new." in found["warnings"][0], rows) == (True, {"a": "1"})
    assert shop.create()["changes"] == [{"store": "new", "change": "lost"}]

    client.delete_topic(shop.topic)
    shop.create(expect=5)
    client.send(shop.add("s"), [("x", "1"), ("y", "2")])
    assert "deleted and created again" in shop.restore(expect=8)[0]["error"]["message"]
    found, rows = shop.restore(allow_rebuild=True)
    assert ("is not used for store s" in found["warnings"][0], rows) == (True, {"x": "1", "y": "2"})
    assert shop.create()["changes"] == [{"store": "s", "change": "recreated"}]
    assert (shop.restore(b=None)[1], shop.restore(b=None, snapshot=first)[1]) == ({"x": "1", "y": "2"}, {"a": "1"})
    (warning,) = report("snapshot", "prune", shop.place.url, keep_last=1, dry_run=True)["warnings"]
    assert "the last that hold the earlier data of these stores: new, s." in warning


def test_a_snapshot_that_has_missed_a_tombstone_is_not_built_on(shop, client):
    client.send(shop.topic, [("deleted", "1"), ("kept", "2")])
    shop.create()
    client.configure(shop.topic, EAGER)
    client.send(shop.topic, [("deleted", None)])

    def is_gone():
        client.send(shop.topic, [("filler", "x")])
        return b"deleted" not in {each.key() for each in client.read(shop.topic)}

    wait_for(is_gone, "the tombstone to be removed")
    found, rows = shop.restore()

    assert "too old, and may have missed tombstones" in found["warnings"][0]
    assert rows == {"kept": "2", "filler": "x"}
    assert "is read from its start" in shop.create()["warnings"][0]
    found, rows = shop.restore(b=None)
    assert "Streams may miss tombstones" in found["warnings"][0]
    assert rows == {"kept": "2", "filler": "x"}


def test_a_changelog_that_retention_has_emptied_past_the_snapshot_gives_a_warning(shop, client):
    client.configure(shop.topic, {"cleanup.policy": "compact,delete"})
    client.send(shop.topic, [("a", "1")])
    shop.create()
    client.send(shop.topic, [("b", "2")])
    client.delete_records(shop.topic, 0, 2)

    found, rows = shop.restore()

    assert ("the snapshot is too old" in found["warnings"][0], rows) == (True, {})


def test_a_snapshot_outlives_deleted_records_unless_it_never_saw_them(shop, client):
    client.configure(shop.topic, {"cleanup.policy": "compact,delete"})
    client.send(shop.topic, [("a", "1"), ("b", "2")])
    shop.create()
    client.delete_records(shop.topic, 0, 2)
    client.send(shop.topic, [("c", "3")])
    shop.create(merge=True)
    assert shop.restore()[1] == {"a": "1", "b": "2", "c": "3"}

    client.send(shop.topic, [("a", None), ("d", "4")])
    client.delete_records(shop.topic, 0, 4)
    found, rows = shop.restore()

    assert "the snapshot is too old" in found["warnings"][0]
    assert rows == {"d": "4"}


def test_an_in_memory_store_loses_at_a_merge_what_retention_has_deleted(shop, client):
    shop.declare('[stores.s]\nkind = "in-memory-key-value"')
    client.configure(shop.topic, {"cleanup.policy": "compact,delete"})
    client.send(shop.topic, [("a", "1"), ("b", "2")])
    shop.create()
    client.delete_records(shop.topic, 0, 1)
    client.send(shop.topic, [("c", "3")])

    shop.create(merge=True)

    rows = report("inspect-store", from_snapshot=shop.place.url, store="s", jobs=1)["rows"]
    assert [row["key"] for row in rows] == ["b", "c"]


def test_a_remembered_retention_is_not_used_once_the_topic_s_has_changed(shop, client):
    shop.declare('[stores.s]\nsubtopology = 0\nkind = "window"\nretention = "2h"')
    client.configure(shop.topic, {"cleanup.policy": "compact,delete", "retention.ms": str(26 * HOUR)})
    client.send(shop.topic, [Sent(window_key("k", time.time_ns() // 10**6 - n * HOUR), "v") for n in range(40)])
    assert shop.create()["stores"][0]["records"] == 3

    client.configure(shop.topic, {"retention.ms": str(72 * HOUR)})

    assert "retention" in shop.restore(expect=8)[0]["error"]["message"]
    found = shop.create(merge=True)
    assert ([each["fact"] for each in found["questions"]], found["stores"][0]["records"]) == (["retention"], 40)


def test_a_source_topic_is_saved_up_to_the_commit_and_read_again_if_that_moves_back(shop, client):
    client.create_topic(source := unique("input"), config=COMPACT)
    client.delete_topic(shop.topic)
    shop.declare(f'[stores.s]\nsubtopology = 0\nkind = "key-value"\nsource_topic = "{source}"')
    client.send(source, [("a", "1"), ("a", "2"), ("b", "3")])
    client.commit(shop.id, {(shop.add("other"), 0): 0})
    assert "no committed offset" in shop.create()["not_covered"][-1]["reason"]
    shop.restore(b=None, expect=8)

    client.commit(shop.id, {(source, 0): 2})
    shop.create()
    assert shop.restore()[1] == shop.restore(b=None)[1] == {"a": "2"}

    client.commit(shop.id, {(source, 0): 1})
    assert shop.restore()[1] == {"a": "1"}
    assert "beyond the commit 1" in shop.create()["warnings"][0]
    assert shop.restore(b=None)[1] == {"a": "1"}


def test_a_rollback_point_has_the_unprocessed_repartition_records(shop, client):
    client.create_topic(repartition := f"{shop.id}-by-name-repartition")
    client.send(shop.topic, [("a", "1")])
    client.send(repartition, [("done", "1"), ("waiting", "2"), (None, "keyless")])
    assert shop.create()["why_no_rollback"] == "the group had no committed offsets"
    client.commit(shop.id, {(repartition, 0): 1})

    assert shop.create()["rollback_point"]

    (name,) = [name for name in shop.place.data_files() if repartition in name]
    saved = zstandard.decompress(shop.place.read(name), max_output_size=1 << 20)
    assert (b"done" in saved, b"waiting2" in saved, saved.endswith(b"keyless")) == (False, True, True)
    found = report("tombstones", from_snapshot=shop.place.url, key="waiting", jobs=1, expect=3)
    assert [each["found"] for each in found["traces"]] == ["in-transit"]
    producer = client.begin({shop.topic: [("b", "open")]})
    assert shop.create()["why_no_rollback"] == "a transaction of the application was still open"
    client.finish(producer, [shop.topic], commit=False)


def test_a_write_during_the_snapshot_makes_it_no_rollback_point_and_a_new_topic_makes_it_none(shop, client):
    client.create_topic(source := unique("input"))
    client.commit(shop.id, {(source, 0): 0})
    client.send(shop.topic, [("a", "1")])

    def recreate():
        client.delete_topic(shop.topic)
        client.send(shop.add("s"), [("x", "1")] * 5)

    with Proxy(client.address) as proxy:
        proxy.inject(after(lambda: client.send(shop.topic, [("b", "2")])), "Fetch", 1)
        assert shop.create(b=proxy.address)["why_no_rollback"] == "the application was running"
        proxy.reset()
        proxy.inject(after(recreate), "Fetch", 1)
        shop.create(b=proxy.address, expect=8)

    assert len(shop.place.manifests()) == 1
    streamctl("snapshot", "check", shop.place.url)
