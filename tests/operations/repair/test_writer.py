"""The promises that all repairs share, shown with an edit on a real broker."""

import json
from itertools import count
from pathlib import Path

import pytest

import streamctl as api
from streamctl.state.lock import hold_lock
from tests.harness.cli import report, streamctl
from tests.harness.client import Sent
from tests.harness.killing import killed_at
from tests.harness.orders import START
from tests.harness.proxy import Proxy, after, lose_request
from tests.harness.repairs import Handmade, follow
from tests.harness.sweep import sweep

JOURNAL_WRITES = 1
"""The Produce requests before the first one to a changelog."""


@pytest.fixture(scope="module")
def proxy(client):
    with Proxy(client.address) as running:
        yield running


@pytest.fixture
def app(client, tmp_path):
    return Handmade(client, tmp_path).add_store("s", [Sent("a", "old", START), Sent("a", "bad", START)])


def revert(app, **flags):
    return app.flags(store="s", key="a", revert=True, execute=True) | flags


def spoil_again(app):
    """With new timestamps, so that the records are unlike those of a revert."""
    time = START + len(app.log("s"))
    app.write("s", [Sent("a", "old", time), Sent("a", "bad", time)])


def test_an_open_transaction_or_a_held_lock_is_exit_4_and_a_dry_run_only_warns(app):
    app.restore()
    with hold_lock(app.state_dir / app.id):
        assert "holds its lock" in streamctl("edit", expect=4, **revert(app, state_dir=app.state_dir)).err
    producer = app.client.begin({app.changelog("s"): [("b", "open")]})

    assert "a transaction is open" in streamctl("edit", expect=4, **revert(app, wait="100ms")).err
    assert "must be stopped first" in streamctl("edit", **revert(app, execute=False, dry_run=True)).err

    app.client.finish(producer, [app.changelog("s")], commit=False)
    assert app.latest("s") == {b"a": b"bad"}


def test_a_saved_plan_is_applied_once_and_only_while_it_holds(app):
    for name in ("first.json", "second.json"):
        printed = streamctl("edit", **revert(app, execute=False, save_plan=name)).out
    assert app.latest("s") == {b"a": b"bad"}
    assert "cannot be combined with --key" in streamctl("edit", expect=2, **revert(app, plan="first.json")).err

    follow(printed.rpartition("To apply it: ")[2])

    assert app.latest("s") == {b"a": b"old"}
    assert "has been written to since" in streamctl("edit", expect=8, **app.flags(plan="first.json", execute=True)).err


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [('-s-changelog"', '.input"', "not an internal topic"), ('version": 1', 'version": 2', "needs a newer streamctl")],
)
def test_a_plan_that_reaches_beyond_its_application_or_is_too_new_is_refused(app, old, new, words):
    streamctl("edit", **revert(app, execute=False, save_plan="plan.json"))
    Path("plan.json").write_text(Path("plan.json").read_text().replace(old, new))

    assert words in streamctl("edit", expect=2, **app.flags(plan="plan.json", execute=True)).err


def test_killed_at_any_step_doctor_fails_until_a_rerun_has_finished_with_the_same_result(app, tmp_path):
    unfinished = 0
    for step in count():
        spoil_again(app)
        flags = revert(app, backup_dir=tmp_path / f"undo-{step}")
        if not killed_at(step, tmp_path, "edit", **flags):
            break
        has_written, findings = app.latest("s") == {b"a": b"old"}, app.findings()
        assert findings == {"unfinished-repair"} or not (has_written or findings)
        unfinished += bool(findings)

        done = report("edit", **flags)

        assert (app.latest("s"), app.findings()) == ({b"a": b"old"}, set()), step
        follow(*done["undo"])
        assert app.latest("s") == {b"a": b"bad"}
    assert unfinished >= 2


def test_with_a_request_or_a_response_lost_each_record_is_written_once(app, proxy):
    def run(start):
        spoil_again(app)
        before = len(app.log("s"))
        start()
        (row,) = report("edit", **revert(app, b=proxy.address))["keys"]
        return (
            len(app.log("s")) - before,
            app.log("s")[-1][1] == row["new"].encode(),
            app.journal in app.client.topics(),
        )

    assert sweep(proxy, "edit", run, changes=True) == (1, True, False)


def test_another_producer_is_noticed_and_the_repair_stays_unfinished(app, proxy):
    proxy.reset()
    proxy.inject(after(lambda: app.write("s", [("b", "foreign")])), "Produce", JOURNAL_WRITES + 1)

    assert "Another producer has written" in streamctl("edit", expect=9, **revert(app, b=proxy.address)).err

    assert app.findings() == {"unfinished-repair"}
    streamctl("edit", **revert(app))
    assert (app.latest("s")[b"a"], app.findings()) == (b"old", set())


def test_a_commit_during_the_repair_is_noticed(app, proxy):
    proxy.reset()
    proxy.inject(after(lambda: app.process(1)), "Produce", JOURNAL_WRITES + 1)

    assert "has committed offsets" in streamctl("edit", expect=9, **revert(app, b=proxy.address)).err


def test_an_unfinished_repair_keeps_other_edits_out_but_for_its_own_undo(app, proxy):
    proxy.reset()
    proxy.inject(lose_request, "DeleteTopics")
    streamctl("edit", expect=9, **revert(app, b=proxy.address, timeout="1s", backup_dir="undo"))

    refused = streamctl("edit", expect=8, **app.flags(store="s", key="b", value="x", execute=True))

    assert "has an unfinished repair: edit of 1 key in store s" in refused.err
    assert json.loads(Path("undo/undo.jsonl").read_text())["schema_version"] == 1
    streamctl("edit", **app.flags(store="s", from_file="undo/undo.jsonl", execute=True))
    assert (app.latest("s"), app.findings()) == ({b"a": b"bad"}, set())


def test_a_script_can_plan_save_and_apply_a_repair(app):
    edits = [api.KeyEdit(b"a", api.EditAction.PUT, b"scripted")]
    request = api.EditRequest(store="s", edits=edits, clues=api.Clues(layout=app.layout))

    with api.open_cluster(api.Connection(app.client.address)) as cluster:
        api.save_repair_plan(api.plan_edit(cluster, request), Path("plan.json"))
        result = api.apply_repair(cluster, api.load_repair_plan(Path("plan.json")))

    assert (result.records, app.latest("s")) == ({(app.changelog("s"), 0): 1}, {b"a": b"scripted"})
