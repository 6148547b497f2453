"""Rollbacks of an application that is made by hand on a real broker."""

import shutil
from itertools import count
from pathlib import Path

import pytest

from tests.harness.cli import report, streamctl
from tests.harness.client import Sent
from tests.harness.killing import killed_at
from tests.harness.logs import window_key
from tests.harness.orders import START
from tests.harness.proxy import Proxy, lose_request
from tests.harness.repairs import Handmade, follow
from tests.harness.sweep import IS_WHOLE, sweep

LATE = START + 600_000


class Deployed(Handmade):
    """A snapshot was taken with one record waiting in the repartition topic. `run_on` is what came after it."""

    def __init__(self, client, home):
        super().__init__(client, home)
        self.add_store("table", [Sent("kept", "1", START), Sent("changed", "1", START), Sent("deleted", "1", START)])
        self.add_store("windows", [Sent(window_key("a", START), "1", START)], "timestamped-window")
        self.add_store("versions", [Sent("b", "1", START), Sent("a", "1", START + 9)], "versioned")
        client.create_topic(queue := f"{self.id}-table-repartition", config={"retention.ms": "-1"})
        client.send(queue, [Sent("done", "1", START), Sent(None, "waiting", START, headers=[("h", None)])])
        client.commit(self.id, {(queue, 0): 1})
        client.annotate_commits(self.id, "then")
        self.queue, self.snapshots = queue, self.home / "snapshots"
        self.snapshot()
        self.restore()
        self.then = self.rows(), (3, [(None, b"waiting")], {"then"}), [self.settings(each) for each in self.stores]

    def run_on(self):
        self.write("table", [Sent("changed", "2", LATE), Sent("deleted", None, LATE), Sent("new", "1", LATE)])
        self.write("windows", [Sent(window_key("a", LATE), "1", LATE)])
        self.write("versions", [Sent("a", "2", LATE)])
        self.client.send(self.queue, [("later", "1")])
        self.client.commit(self.id, {(self.queue, 0): self.client.end(self.queue)})
        self.process(2)
        self.restore()
        return self

    def position(self):
        """The input's commit, what waits in the repartition topic, and the commits' metadata."""
        commits = self.client.commits(self.id)
        waiting = [(e.key(), e.value()) for e in self.client.read(self.queue) if e.offset() >= commits[self.queue, 0]]
        return commits[self.input, 0], waiting, self.client.commit_metadata(self.id)

    def now(self):
        """With the rows of the disk once that has caught up."""
        self.restore()
        return self.rows(), self.position(), [self.settings(each) for each in self.stores]

    def rollback_flags(self, **flags):
        return self.flags(to=self.snapshots, state_dir=self.state_dir, execute=True) | flags

    def rollback(self, **flags):
        return report("rollback", **self.rollback_flags(**flags))

    def refusal(self, expect, **flags):
        before = self.log("table"), self.client.commits(self.id)
        refused = streamctl("rollback", expect=expect, **self.rollback_flags(**flags))
        assert (self.log("table"), self.client.commits(self.id)) == before
        return refused.err

    def reset(self, **flags):
        return report("reset", **self.flags(all_input_topics=True, backup_dir="saved", execute=True) | flags)


@pytest.fixture
def app(client, tmp_path):
    return Deployed(client, tmp_path)


@pytest.fixture(scope="module")
def proxy(client):
    with Proxy(client.address) as running:
        yield running


def test_a_rollback_appends_where_it_can_and_the_printed_command_undoes_it(app):
    before = app.run_on().now()
    missed = shutil.copytree(app.state_dir, app.home / "missed")
    shown = streamctl("rollback", **app.rollback_flags(execute=False, dry_run=True)).out
    assert "Output topics keep" in shown
    assert f"reset --local-only --application-id {app.id}" in shown
    assert app.now() == before

    done = app.rollback()

    writes = {each["store"]: (each["method"], each["records"]) for each in done["writes"]}
    assert writes == {
        "table": ("match", 3),
        "windows": ("replace", 1),
        "versions": ("replace", 2),
        None: ("requeue", 1),
    }
    assert (app.findings(), app.now(), app.logged_rows()) == (set(), app.then, app.then[0])
    assert app.findings(missed) == {"behind-log-start"}
    app.restore(missed)
    assert app.rows(missed) == app.then[0]
    follow(*done["undo"])
    assert app.now() == before


def test_windows_are_appended_to_if_stream_time_has_not_moved_and_whole_logs_are_left_alone(app):
    app.write("windows", [Sent(window_key(key, START), "2", START + 5) for key in "ab"])

    done = app.rollback()

    assert [(each["store"], each["method"]) for each in done["writes"]] == [("windows", "match"), (None, "requeue")]
    assert (done["outdated_stores"], done["local"], app.now()) == ([], [], app.then)


def test_workers_roll_back_to_a_chosen_snapshot_in_a_bucket_as_a_saved_plan_says(app, bucket):
    chosen = report("snapshot", "create", **app.flags(to=bucket.url))["snapshot"]
    report("snapshot", "create", **app.run_on().flags(to=bucket.url))
    app.rollback(to=bucket.url, snapshot=chosen, execute=False, save_plan="plan.json")

    app.rollback(to=None, plan="plan.json", jobs=2)

    assert app.now() == app.then


def test_a_store_and_an_input_that_came_later_are_emptied_and_lose_their_commit(app):
    app.add_store("newer", [Sent("a", "1", LATE)])
    app.client.create_topic(other := f"{app.input}-other")
    app.client.send(other, [("k", "v")])
    app.client.commit(app.id, {(other, 0): 1})

    app.rollback(delete_group=True)

    assert app.latest("newer") == {}
    assert app.client.commits(app.id).get((other, 0), -1) < 0
    assert app.client.commits(app.id)[app.input, 0] == 3


def test_a_rollback_is_refused_if_the_input_or_the_partitions_are_not_those_of_the_snapshot(app):
    app.run_on()
    assert "not of other" in app.refusal(2, application_id="other")
    app.client.add_partitions(app.changelog("windows"), 2)
    app.client.add_partitions(app.input, 2)
    assert "has 2 partitions, but had 1" in app.refusal(8)
    app.client.delete_records(app.input, 0, 4)
    assert "was at offset 3, and now goes from 4 to 5" in app.refusal(8)


def test_a_snapshot_that_is_no_rollback_point_is_refused(app):
    producer = app.client.begin({app.changelog("table"): [("open", "1")]})
    app.snapshot()
    app.client.finish(producer, [app.changelog("table")], commit=False)

    assert "a transaction of the application was still open" in app.refusal(8)


def test_killed_at_any_step_doctor_fails_until_a_rerun_has_finished_with_the_same_result(app):
    """`make sweep` takes every step."""
    unfinished = 0
    for step in count(step=1 if IS_WHOLE else 3):
        flags = app.run_on().rollback_flags(backup_dir=f"undo-{step}")
        commit = app.position()[0]
        if not killed_at(step, app.home, "rollback", **flags):
            break
        is_unfinished = "unfinished-repair" in app.findings()
        assert is_unfinished or (app.position()[0], app.latest("table")[b"changed"]) == (commit, b"2")
        unfinished += is_unfinished

        report("rollback", **flags)

        assert (app.findings(), app.now()) == (set(), app.then), step
    assert unfinished >= 4


def test_with_a_request_or_a_response_lost_the_result_is_the_same(app, proxy):
    def run(start):
        app.run_on()
        start()
        app.rollback(b=proxy.address)
        return app.now(), len(app.log("versions"))

    assert sweep(proxy, "rollback", run, changes=IS_WHOLE) == (app.then, 2)


def test_the_undo_of_a_rollback_that_has_stopped_also_gives_the_topics_their_settings_back(app, proxy):
    before = app.run_on().now()
    proxy.reset()
    proxy.inject(lose_request, "DeleteRecords")
    streamctl("rollback", expect=9, **app.rollback_flags(b=proxy.address, timeout="1s", backup_dir="undo"))
    assert app.settings("versions")["cleanup.policy"] == "compact,delete"
    assert "unfinished repair" in streamctl("snapshot", "create", expect=8, **app.flags(to="half")).err
    assert "unfinished repair" in app.reset(expect=8)["error"]["message"]

    app.rollback(to="undo")

    assert (app.findings(), app.now()) == (set(), before)


def test_a_reset_is_undone_with_settings_metadata_and_waiting_records_even_after_a_second_try(app):
    app.reset(state_dir=app.state_dir)
    done = app.reset(state_dir=app.state_dir, missing_ok=True)
    assert not [topic for topic in app.client.topics() if topic.startswith(app.id)]

    app.rollback(to=done["backup_dir"])

    assert app.now() == app.then
    assert app.client.settings(app.queue, ["retention.ms"]) == {"retention.ms": "-1"}


def test_a_backup_of_release_0_1_is_accepted_with_a_note_and_a_damaged_one_is_not(app):
    app.reset()
    Path("saved/streamctl-backup.json").unlink()
    shutil.rmtree("saved/unprocessed")
    offsets = shutil.move(next(Path("saved").glob("*.csv")), "offsets.csv")
    shutil.rmtree(Path(shutil.copytree("saved", "damaged"), f"{app.changelog('windows')}-0"))
    flags = app.rollback_flags(to="saved", offsets_file=offsets)
    assert "no file with the old input offsets" in streamctl("rollback", expect=8, **flags | {"offsets_file": None}).err
    assert "is incomplete" in streamctl("rollback", expect=7, **flags | {"to": "damaged"}).err

    done = report("rollback", **flags)

    assert "in the form of streamctl 0.1, and lacks" in done["warnings"][0]
    assert (app.logged_rows(), app.client.commits(app.id)[app.input, 0]) == (app.then[0], 3)
    assert [app.settings(each) for each in app.stores] == app.then[2]


def test_neither_a_rollback_nor_its_undo_writes_to_a_topic_that_may_be_a_neighbour_s(app, client):
    app.run_on()
    theirs = [f"{app.id}-v2-counts-{kind}" for kind in ("changelog", "repartition")]
    for topic in theirs:
        client.create_topic(topic)
        client.send(topic, [("x", "1")])
    assert "may belong to an application with a longer id" in app.refusal(8)
    app.layout.write_text(app.layout.read_text().replace("\n", '\nignore = ["v2-counts"]\n', 1))

    done = app.rollback()
    client.send(theirs[0], [("x", "2")])
    follow(*done["undo"])

    assert [client.end(topic) for topic in theirs] == [2, 1]
    assert not {topic for topic, _ in client.commits(app.id)} & set(theirs)
    assert "no commit to show whose" in app.snapshot()["why_no_rollback"]


def test_the_undo_empties_a_changelog_that_the_rollback_has_created_whatever_its_name(client, tmp_path):
    app = Handmade(client, tmp_path).add_store("order-counts", [Sent("a", "1", START)])
    report("reset", **app.flags(all_input_topics=True, backup_dir="saved", execute=True))
    done = report("rollback", **app.flags(to="saved", execute=True))
    assert app.latest("order-counts") == {b"a": b"1"}

    follow(*done["undo"])

    assert (app.latest("order-counts"), client.commits(app.id)) == ({}, {(app.input, 0): 0})


def test_an_intermediate_topic_is_skipped_to_its_end_and_changed_settings_are_named(app, client):
    client.create_topic(middle := f"{app.input}-middle")
    client.send(middle, [("k", "v")] * 3)
    client.commit(app.id, {(middle, 0): 3})
    app.snapshot()
    client.send(middle, [("k", "v")] * 2)
    client.commit(app.id, {(middle, 0): 4})
    client.configure(app.changelog("table"), {"cleanup.policy": "compact,delete"})

    done = app.run_on().rollback(intermediate_topics=middle)

    assert [client.commits(app.id)[topic, 0] for topic in (middle, app.input)] == [5, 3]
    assert any(f"cleanup.policy=compact on {app.changelog('table')}" in each for each in done["warnings"])


def test_a_task_whose_store_has_changed_its_kind_is_moved_aside(client, tmp_path):
    app = Handmade(client, tmp_path).add_store("t", [Sent("a", "1", START), Sent("b", "1", START)])
    app.snapshot()
    app.layout.write_text(app.layout.read_text().replace('"timestamped-key-value"', '"versioned"') + 'retention = "3m"')
    app.write("t", [Sent("a", "2", LATE)])
    app.restore()

    done = report("rollback", b=client.address, to=app.home / "snapshots", state_dir=app.state_dir, execute=True)

    assert (done["outdated_stores"], app.rows()) == (["t"], {})


def test_a_disk_that_is_given_only_to_a_second_rollback_has_its_source_table_rebuilt(client, tmp_path):
    app = Handmade(client, tmp_path).add_store("own", [Sent("a", "1", START)])
    with app.layout.open("a") as layout:
        layout.write(f'[stores.table]\nsubtopology = 0\nkind = "key-value"\nsource_topic = "{app.input}"\n')
    app.snapshot()
    then = app.logged_rows()
    client.send(app.input, [("later", "1")])
    app.process(1)
    app.restore()
    flags = app.flags(to=app.home / "snapshots", execute=True)
    report("rollback", **flags)

    report("rollback", **flags, state_dir=app.state_dir)

    assert app.rows() == then


def test_damage_to_the_waiting_records_of_a_backup_shows_before_the_first_change(app):
    app.reset(state_dir=app.state_dir)
    (segment,) = Path("saved/unprocessed").glob("*/*.log")
    for spoil in (lambda: segment.write_bytes(b""), lambda: shutil.rmtree("saved/unprocessed")):
        spoil()
        streamctl("rollback", expect=7, **app.flags(to="saved", execute=True))

    assert not [topic for topic in app.client.topics() if topic.startswith(app.id)]


def test_a_disk_that_a_rollback_has_missed_is_not_republished_unless_allowed(app):
    missed = shutil.copytree(app.run_on().state_dir, app.home / "missed")
    app.rollback()

    refused = streamctl("republish", expect=8, **app.flags(state_dir=missed, store="windows", execute=True))

    assert "--allow-outdated" in refused.err
