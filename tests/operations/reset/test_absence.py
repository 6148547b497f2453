"""What a reset does not see is not therefore gone, stopped or its own."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from confluent_kafka import Consumer, TopicPartition

import streamctl as api
from streamctl.cluster.cluster import Cluster
from streamctl.operations.reset import backup
from streamctl.operations.reset.ownership import OwnershipEvidence, decide_topic
from streamctl.operations.reset.ownership_evidence import add_group_evidence
from tests.harness.application import unique
from tests.harness.cli import report, streamctl
from tests.harness.waiting import wait_for


def delete_group(foo):
    foo.client.admin.delete_consumer_groups([foo.id])[foo.id].result()


def test_a_longer_id_that_the_listing_lacks_is_found_by_name(foo):
    theirs, ours = foo.create("bar-baz-s-changelog"), foo.create("order-counts-changelog")
    foo.client.commit(f"{foo.id}-bar-baz", {(foo.input, 0): 1})

    with api.open_cluster(api.Connection(foo.client.address)) as cluster:
        ownership = add_group_evidence(cluster, OwnershipEvidence(foo.id), [], [theirs, ours])

    assert decide_topic(theirs, ownership).reason == f"it belongs to application {foo.id}-bar-baz"
    assert decide_topic(ours, ownership).action == "delete"


@pytest.mark.parametrize(
    ("flags", "reads"), [({}, 2), ({"execute": None, "dry_run": True}, 1), ({"offsets_only": True}, 0)], ids=str
)
def test_other_groups_are_read_once_to_plan_and_once_to_act(foo, monkeypatch, flags, reads):
    audit, asked, read = unique("audit"), [], Cluster.committed_topics
    foo.client.commit(audit, {(foo.input, 0): 0})
    monkeypatch.setattr(Cluster, "committed_topics", lambda self, groups: asked.extend(groups) or read(self, groups))

    streamctl("reset", **foo.flags(**flags))

    assert asked.count(audit) == reads


def test_an_id_that_is_cut_short_does_not_take_the_topics_of_an_idle_application(foo):
    short = unique("short")
    foo.client.create_topic(theirs := f"{short}-service-s-changelog")
    flags = foo.flags(application_id=short, state_dir=None)

    assert "has no group, and an application with a longer id could own" in streamctl("reset", expect=8, **flags).err
    assert theirs in foo.client.topics()
    done = streamctl("reset", **flags | {"application_id": f"{short}-service"})
    assert f"{theirs} on the evidence of the name alone" in done.err
    assert theirs not in foo.client.topics()


@pytest.mark.parametrize("checkpoint", [None, "0\n1\n"], ids=["missing", "cut-short"])
def test_a_global_store_that_does_not_name_its_source_leaves_that_topic_in_doubt(foo, checkpoint):
    source, file = foo.create("products-changelog"), foo.directory / "global" / ".checkpoint"
    (file.parent / "rocksdb" / "products").mkdir(parents=True)
    if checkpoint:
        file.write_text(checkpoint)

    assert f"{source}: it may be the source" in streamctl("reset", expect=8, **foo.flags()).err
    file.write_text(f"0\n1\n{source} 0 0\n")
    foo.create("cache-changelog")
    streamctl("reset", **foo.flags())
    assert foo.topics() == {source}


def test_changelogs_under_another_prefix_stop_the_reset(foo):
    foo.client.delete_topic(foo.changelog)
    foo.client.create_topic(elsewhere := f"{unique('shared')}-s-changelog")
    (foo.directory / "0_0" / ".checkpoint").write_text(f"0\n1\n{elsewhere} 0 5\n")
    before = foo.everything()

    assert f"is logged to {elsewhere}" in streamctl("reset", expect=8, **foo.flags()).err
    assert foo.everything() == before
    foo.client.commit(foo.id, {(elsewhere, 0): 0})  # As for a table that is read from such a topic.
    assert "has stores, but no internal topic" in streamctl("reset", **foo.flags()).err


def test_an_application_without_stores_needs_no_internal_topic(foo):
    foo.client.delete_topic(foo.changelog)

    done = report("reset", **foo.flags(state_dir=None, shift_by=-1))

    assert (done["warnings"], done["irreversible"], len(done["undo"])) == ([], False, 1)


def test_an_open_transaction_that_may_yet_commit_offsets_stops_the_reset(foo):
    producer, consumer = foo.client.begin({}), Consumer({"group.id": foo.id})
    producer.send_offsets_to_transaction([TopicPartition(foo.input, 0, 2)], consumer.consumer_group_metadata())
    consumer.close()

    assert f"may still commit offsets on {foo.input}-0" in streamctl("reset", expect=4, **foo.flags(shift_by=-1)).err
    assert foo.topics() == {foo.changelog}
    producer.commit_transaction()
    wait_for(lambda: foo.client.commits(foo.id) == {(foo.input, 0): 2}, "the transaction's offsets")
    streamctl("reset", **foo.flags(shift_by=-1))
    assert foo.client.commits(foo.id) == {(foo.input, 0): 1}


def test_commits_that_an_unfinished_reset_holds_do_not_pass_for_none(foo):
    foo.client.commit(f"{foo.id}.streamctl-reset", {(foo.input, 0): 2})
    delete_group(foo)

    assert "with --delete-group" in streamctl("reset", expect=8, **foo.flags(shift_by=-1)).err
    streamctl("reset", **foo.flags(shift_by=-1, delete_group=True))
    assert foo.client.commits(foo.id) == {(foo.input, 0): 1}


def test_without_a_state_directory_it_says_that_no_local_state_is_cleared(foo):
    assert "No local state is cleared here" in streamctl("reset", **foo.flags(state_dir=None)).out


def _empty(segment, foo):
    segment.write_bytes(b"")


def _flip(segment, foo):
    segment.write_bytes(segment.read_bytes()[:-2] + b"!\0")


def _remove(segment, foo):
    segment.unlink()


def _write_on(segment, foo):
    foo.client.send(foo.changelog, [("late", "1")])


@pytest.mark.parametrize(
    ("fault", "cause"),
    [(_empty, "its copy from 0 to 0"), (_flip, "checksum"), (_remove, "no log segment"), (_write_on, "offset 0 to 2")],
)
def test_nothing_is_reset_unless_the_backup_reads_back_whole(foo, tmp_path, monkeypatch, fault, cause):
    foo.client.send(foo.changelog, [("k", "1")])
    save = backup.copy_logs

    def save_badly(*arguments):
        save(*arguments)
        fault(next((tmp_path / "backup").rglob("*.log")), foo)

    monkeypatch.setattr(backup, "copy_logs", save_badly)

    assert cause in streamctl("reset", expect=1, **foo.flags(backup_dir=tmp_path / "backup")).err
    assert (foo.topics(), foo.client.commits(foo.id)) == ({foo.changelog}, {(foo.input, 0): 3})
    assert (foo.directory / "0_0").is_dir()


class HidingRegistry(BaseHTTPRequestHandler):
    """As one with ACLs: it lists no subject, and refuses every question that names one."""

    def do_GET(self):
        self.send_response(200 if self.path == "/subjects" else 403)
        self.end_headers()
        self.wfile.write(json.dumps([]).encode())

    def log_message(self, *_):
        pass


def test_subjects_that_the_registry_hides_do_not_pass_for_deleted(foo):
    with HTTPServer(("127.0.0.1", 0), HidingRegistry) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        flags = foo.flags(schema_registry=f"http://127.0.0.1:{server.server_port}", delete_subjects=True)
        refused = streamctl("reset", expect=6, **flags)
        server.shutdown()

    assert "Forbidden" in refused.err
    assert foo.topics() == {foo.changelog}
