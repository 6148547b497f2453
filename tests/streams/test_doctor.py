"""Real applications are brought into each condition, doctor is asked, and then they start.

Tasks start independently of each other, so one state directory holds a condition in each.
"""

import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.harness.application import Application
from tests.harness.cli import report, streamctl
from tests.harness.client import Sent
from tests.harness.orders import START
from tests.harness.starts import MODES, Advice, copy_state, crash, judged
from tests.harness.stores import snapshot
from tests.harness.sweep import sample_of

CONDITIONS = (
    "clean",
    "older copy",
    "killed before a flush",
    "killed after a flush",
    "file deleted",
    "offset of -1",
    "log start moved",
    "window store empty",
    "store deleted",
)
TASK = {condition: f"0_{number}" for number, condition in enumerate(CONDITIONS)}
SETUPS = [(version, mode) for version in ("3.9", "4.2", "4.3", "4.4") for mode in ("at-least-once", "exactly-once")]


def placed(condition, count, value="x"):
    """An order without a value reaches the table alone, and not the window store."""
    value = None if condition == "window store empty" else value
    return [Sent(f"key-{n}", value, START + n, CONDITIONS.index(condition)) for n in range(count)]


@dataclass
class Conditions:
    app: Application
    mode: str
    clean: Path
    """As the first run closed it. The changelogs have grown since."""
    troubled: Path

    @property
    def has_files(self):
        return self.app.version in ("3.9", "4.2")

    def fresh(self, home, state_dir=None):
        return shutil.copytree(state_dir or self.clean, home / "state")


def spoil(conditions):
    app, home = conditions.app, conditions.troubled / conditions.app.id
    for condition in ("killed before a flush", "killed after a flush"):
        shutil.rmtree(home / TASK[condition])
        shutil.copytree(app.state_dir / app.id / TASK[condition], home / TASK[condition])
    (home / TASK["file deleted"] / ".checkpoint").unlink(missing_ok=True)
    partition = CONDITIONS.index("offset of -1")
    entries = f"{app.changelog('latest')} {partition} -1\n{app.changelog('visits')} {partition} 4\n"
    (home / TASK["offset of -1"] / ".checkpoint").write_text(f"0\n2\n{entries}")
    app.client.delete_records(app.changelog("latest"), CONDITIONS.index("log start moved"), 15)
    shutil.rmtree(home / TASK["store deleted"] / "rocksdb")


@pytest.fixture(
    scope="module", params=sample_of([*SETUPS, ("4.4", "transactional")], 2, always=[SETUPS[-1]]), ids="-".join
)
def conditions(request, client, tmp_path_factory):
    version, mode = request.param
    home = tmp_path_factory.mktemp("doctor")
    app = Application(client, home, version, "basic", settings=MODES[mode])
    app.create_inputs(len(CONDITIONS))
    client.send(app.topic("orders"), [each for condition in CONDITIONS for each in placed(condition, 10)])
    app.process()
    client.configure(app.changelog("latest"), {"cleanup.policy": "compact,delete", "retention.ms": "-1"})
    conditions = Conditions(app, mode, copy_state(app, home / "clean"), copy_state(app, home / "troubled"))
    later = [*placed("older copy", 20), *placed("killed before a flush", 20), *placed("log start moved", 20, None)]
    large = placed("killed after a flush", 30, "x" * 5_000)
    client.send(app.topic("orders"), later + large)
    crash(app, large[0], app.state_dir / app.id / TASK["killed after a flush"] / "rocksdb" / "latest")
    spoil(conditions)
    return conditions


def test_each_task_does_what_was_predicted(conditions, tmp_path):
    state_dir = conditions.fresh(tmp_path, conditions.troubled)
    before = snapshot(state_dir)
    advice = Advice(conditions.app, state_dir)
    assert snapshot(state_dir) == before

    judged(conditions.app, state_dir)

    outcomes = {condition: advice.outcomes[task] for condition, task in TASK.items()}
    wipes, from_4_3 = conditions.mode == "exactly-once", not conditions.has_files
    lost = "wipe" if wipes else "replay"
    assert (outcomes["clean"], outcomes["older copy"]) == ("resume", "replay")
    assert advice.tasks[TASK["older copy"]]["records"] == 40
    assert outcomes["file deleted"] == ("resume" if from_4_3 else lost)
    assert outcomes["offset of -1"] == ("replay" if from_4_3 else lost)
    assert outcomes["log start moved"] == ("replay" if conditions.mode == "at-least-once" else "wipe")
    assert outcomes["window store empty"] == ("wipe" if wipes and from_4_3 else "resume")
    assert advice.found(TASK["log start moved"])["behind-log-start"] in ("wipe", "risk")
    assert "behind the log start 15. Streams will" in advice.finding("behind-log-start")["reason"]
    expected = ("wipe" if wipes else None) if from_4_3 else "risk"
    assert advice.found(TASK["store deleted"]).get("store-missing") == expected
    assert (advice.found(TASK["killed after a flush"]).keys() & {"unclean-close", "offset-missing"} != set()) is wipes
    assert advice.found(TASK["clean"]) == {}
    assert advice.code == 3


def test_the_fixes_that_it_names_make_every_task_resume(conditions, tmp_path):
    state_dir = conditions.fresh(tmp_path, conditions.troubled)
    advice = Advice(conditions.app, state_dir)

    for fix in {each["fix"] for each in advice.findings if each["effect"] != "warning"}:
        streamctl(*shlex.split(fix)[1:], jobs=1 if " restore " in fix else None)

    mended = judged(conditions.app, state_dir)
    assert (set(mended.outcomes.values()), mended.code) == ({"resume"}, 0)


def test_a_garbled_checkpoint_stops_the_application(conditions, tmp_path):
    state_dir = conditions.fresh(tmp_path)
    (state_dir / conditions.app.id / "0_0" / ".checkpoint").write_text("0\n2\nhalf a line")

    advice = judged(conditions.app, state_dir)

    assert advice.outcomes["0_0"] == "fail"
    assert "line 3" in advice.finding("offset-malformed")["reason"]


def test_another_version_does_what_was_predicted(conditions, tmp_path, monkeypatch):
    other = {"3.9": "4.3", "4.2": "3.9", "4.3": "4.4", "4.4": "4.2"}[conditions.app.version]
    state_dir = conditions.fresh(tmp_path)
    monkeypatch.setattr(conditions.app, "version", other)

    advice = judged(conditions.app, state_dir)

    assert ("store-format" in advice.found()) is (other in ("3.9", "4.2"))
    if other == "4.3" and conditions.mode == "exactly-once":
        assert advice.found(TASK["window store empty"]) == {"offset-unknown": "wipe"}


def test_show_gives_the_offsets_that_the_application_resumes_from(conditions):
    shown = report("checkpoint", "show", state_dir=conditions.clean, b=conditions.app.client.address, store="latest")

    row = next(each for each in shown["offsets"] if each["task"] == TASK["older copy"])
    last = [
        each.offset()
        for each in conditions.app.client.read(conditions.app.changelog("latest"))
        if each.partition() == 1
    ][9]
    end = conditions.app.client.end(conditions.app.changelog("latest"), 1)
    assert (row["offset"], row["log_start"], row["log_end"], row["lag"]) == (last, 0, end, end - last - 1)
    assert row["saved_in"] == (".checkpoint" if conditions.has_files else "store")
    assert row["status"] == (None if conditions.has_files or conditions.mode == "transactional" else "closed")
    assert row["position"] == {f"{conditions.app.topic('orders')}-1": 9}


def test_a_recreated_changelog_is_unsafe(conditions, tmp_path):
    """Last, since the changelog is lost."""
    app, state_dir = conditions.app, conditions.fresh(tmp_path)
    app.client.delete_topic(app.changelog("latest"))
    missing = Advice(app, state_dir)
    app.client.create_topic(app.changelog("latest"), len(CONDITIONS), {"cleanup.policy": "compact"})

    recreated = judged(app, state_dir)

    assert (missing.outcomes["0_0"], missing.found("0_0")) == ("unsafe", {"changelog-missing": "unsafe"})
    assert (recreated.outcomes["0_0"], recreated.found("0_0")) == ("unsafe", {"ahead-of-log-end": "unsafe"})
    assert (missing.code, recreated.code) == (3, 3)
    assert "recreated, or this is the wrong cluster" in recreated.finding("ahead-of-log-end")["reason"]
    for finding in (missing.finding("changelog-missing"), recreated.finding("ahead-of-log-end")):
        assert "may be the only copy of its rows. Save it first" in finding["fix"]
