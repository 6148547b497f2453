"""Clone on a real broker, with an application that is made by hand."""

import copy
import shlex

import pytest

from tests.harness.broker import Broker
from tests.harness.cli import report, streamctl
from tests.harness.client import Client, Sent
from tests.harness.orders import START
from tests.harness.repairs import Handmade, follow, killed_and_finished
from tests.operations.repair.test_rescale import TOPOLOGY

VERSIONS = [Sent("b", "1", START), Sent("a", "2", START + 1), Sent("b", None, START + 2)]


def original(client, home):
    app = Handmade(client, home).add_store("s", [Sent("k", "old", START), Sent("k", "v", START)])
    app.add_store("versions", VERSIONS, "versioned").queue = f"{app.id}-s-repartition"
    client.create_topic(app.queue)
    client.send(app.queue, [Sent("k", "done", START), Sent(None, "waiting", START)])
    client.commit(app.id, {(app.queue, 0): 1})
    client.annotate_commits(app.id, "stream time")
    return app


def twin_of(app, client=None):
    twin = copy.copy(app)
    twin.id, twin.client = f"{app.id}-v2", client or app.client
    twin.journal, twin.queue = f"{twin.id}-streamctl-repair", f"{twin.id}-s-repartition"
    return twin


def flags(app, **more):
    return app.flags(to_application_id=f"{app.id}-v2", execute=True) | more


def assert_copied(app, twin):
    assert (twin.latest("s"), twin.log("versions")) == ({b"k": b"v"}, app.log("versions"))
    assert twin.settings("versions") == app.settings("versions")
    commit = twin.client.commits(twin.id)[twin.queue, 0]
    assert [each.value() for each in twin.client.read(twin.queue) if each.offset() >= commit] == [b"waiting"]


@pytest.fixture
def app(client, tmp_path):
    return original(client, tmp_path)


def test_a_clone_gets_changelogs_and_commits_and_the_printed_command_takes_it_away(app):
    before, twin = (app.log("s"), app.client.commits(app.id)), twin_of(app)

    done = report("clone", **flags(app))

    assert_copied(app, twin)
    assert (app.client.commits(twin.id)[app.input, 0], app.client.commit_metadata(twin.id)) == (3, {"stream time"})
    assert "same output topics" in " ".join(done["warnings"])
    assert "exists already" in streamctl("clone", expect=8, **flags(app)).err
    follow(*done["undo"])
    assert twin.contents() == {}
    report("clone", **flags(app))
    assert (app.log("s"), app.client.commits(app.id)) == before


def test_an_id_that_has_only_a_group_or_only_a_topic_is_refused(app):
    app.client.commit(f"{app.id}.a", {(app.input, 0): 0})
    app.client.create_topic(f"{app.id}.b-other-changelog")

    for new_id, code in ((f"{app.id}.a", 8), (f"{app.id}.b", 8), (app.id, 2), ("no/name", 2)):
        streamctl("clone", expect=code, **flags(app, to_application_id=new_id))


def test_an_original_that_is_writing_is_cloned_only_from_a_snapshot_and_only_if_allowed(app):
    producer = app.client.begin({app.changelog("s"): [("k", "open")]})
    streamctl("clone", expect=4, **flags(app))
    app.snapshot()
    from_snapshot = flags(app, from_snapshot=app.home / "snapshots")
    assert "--allow-inexact" in streamctl("clone", expect=8, **from_snapshot).err

    report("clone", allow_inexact=True, **from_snapshot)

    app.client.finish(producer, [app.changelog("s")], commit=False)
    assert twin_of(app).latest("s") == {b"k": b"v"}


def test_a_snapshot_gives_its_own_offsets_while_the_input_reaches_back_to_them(app):
    app.snapshot()
    app.process(2)
    from_snapshot = flags(app, from_snapshot=app.home / "snapshots")

    report("clone", **from_snapshot)

    assert_copied(app, twin := twin_of(app))
    assert app.client.commits(twin.id)[app.input, 0] == 3
    app.client.delete_records(app.input, 0, 4)
    assert "no longer reach" in streamctl("clone", expect=8, **from_snapshot | {"to_application_id": "late"}).err


def test_on_another_cluster_no_input_offset_is_committed(app, tmp_path):
    app.snapshot()
    with Broker(tmp_path / "other") as other:
        twin = twin_of(app, Client(other.address))
        twin.client.create_topic(app.input)

        done = report("clone", **flags(app, b=other.address, from_snapshot=app.home / "snapshots"))

        assert_copied(app, twin)
        assert twin.client.commits(twin.id).keys() == {(twin.queue, 0)}
        assert "offsets mean nothing" in " ".join(done["warnings"])


def test_killed_at_any_step_a_rerun_finishes_the_clone(client, tmp_path):
    def prepare():
        apps[:] = [app := original(client, tmp_path)]
        return twin_of(app), flags(app, backup_dir=app.home / "backup")

    apps = []
    for twin, _ in killed_and_finished(prepare, tmp_path, "clone", sample=4):
        assert_copied(apps[0], twin)
        assert client.commits(twin.id)[twin.input, 0] == 3


def test_a_saved_plan_is_stale_once_the_original_has_committed(app):
    """At least once, the commit comes some time after the changelog records."""
    report("clone", **flags(app, execute=False, save_plan="plan.json"))
    app.process(2)

    refusal = streamctl("clone", expect=8, b=app.client.address, plan="plan.json", execute=True).err

    assert f"{app.id} has committed offsets on {app.input}-0 since" in refusal
    assert twin_of(app).contents() == {}


def test_waiting_records_are_not_left_behind_in_a_topic_that_has_no_commit(app):
    app.client.create_topic(queue := f"{app.id}-by-name-repartition")
    app.client.send(queue, [Sent("k", "waiting", START)])
    assert queue in streamctl("clone", expect=8, **flags(app)).err
    (topology := app.home / "topology.txt").write_text(TOPOLOGY.format(input=app.input).replace("[t]", "[versions]"))

    report("clone", **flags(app, topology=topology))

    assert [each.value() for each in app.client.read(f"{app.id}-v2-by-name-repartition")] == [b"waiting"]


def test_a_changelog_that_is_taken_for_another_applications_is_listed(app):
    app.client.create_topic(app.changelog("order-counts"))
    app.client.commit(f"{app.id}-order", {(app.input, 0): 0})

    assert [each["store"] for each in report("clone", **flags(app))["left_out"]] == ["order-counts"]


def test_an_id_that_would_claim_a_topic_of_the_original_is_refused(app):
    app.add_store("v2-totals", [Sent("k", "v", START)])

    assert app.changelog("v2-totals") in streamctl("clone", expect=8, **flags(app)).err


def test_the_plan_warns_of_kafkas_resetter_and_of_an_original_without_commits(app):
    def warnings(new_id):
        return " ".join(
            report("clone", **flags(app, to_application_id=new_id, execute=False, dry_run=True))["warnings"]
        )

    assert f"kafka-streams-application-reset on {app.id}:" in warnings(f"{app.id}-v2")
    assert "application-reset" not in (plain := warnings(f"{app.id}.v2"))
    assert "no commit" not in plain
    app.client.admin.delete_consumer_groups([app.id])[app.id].result()
    assert "has no commit on any input" in warnings(f"{app.id}.v2")


def test_the_undo_deletes_a_clone_that_has_run_only_if_told(app):
    (undo,), twin = report("clone", **flags(app))["undo"], twin_of(app)
    twin.write("s", [Sent("new", "v", START)])
    twin.process(1)
    before = twin.contents()

    refusal = streamctl(*shlex.split(undo)[1:], expect=8).err

    assert ("--discard-clone" in refusal, twin.contents()) == (True, before)
    undone = follow(undo, discard_clone=True)
    assert twin.contents() == {}
    follow(*undone["undo"])
    assert (twin.contents(), app.client.commits(twin.id)[app.input, 0]) == (before, 4)
