"""Clearing local state with no broker."""

import json
import subprocess

import pytest

from streamctl.state.lock import hold_lock
from tests.harness.cli import report, streamctl


@pytest.fixture
def state(tmp_path):
    for task in ("0_0", "0_1", "global"):
        (tmp_path / "my state" / "app" / task / "rocksdb").mkdir(parents=True)
    return tmp_path / "my state"


def tasks(state):
    return sorted(path.name for path in (state / "app").iterdir() if not path.name.startswith("."))


def clear(state, **flags):
    return streamctl("reset", **{"local_only": True, "state_dir": state, "execute": True} | flags)


def test_the_line_that_it_prints_puts_the_state_back(state, monkeypatch):
    monkeypatch.setenv("STREAMCTL_STATE_DIR", str(state))
    shown = clear(None).out

    assert tasks(state) == []
    assert "Other instances keep their local state" in shown
    subprocess.run(shown.partition("To put the local state back: ")[2].splitlines()[0], shell=True, check=True)
    assert tasks(state) == ["0_0", "0_1", "global"]


def test_the_tasks_of_a_named_topology_go_back_to_their_own_place(state):
    (state / "app" / "__billing__" / "0_0").mkdir(parents=True)
    before = set((state / "app").rglob("?_?"))

    (command,) = report("reset", local_only=True, state_dir=state, execute=True)["undo"]
    subprocess.run(command, shell=True, check=True)

    assert set((state / "app").rglob("?_?")) == before


def test_missing_ok_does_not_excuse_state_that_is_only_out_of_sight(state, tmp_path):
    flags = {"application_id": "app", "missing_ok": True}
    (tmp_path / "app").symlink_to(tmp_path / "unmounted" / "app")

    assert f"Pass --state-dir {state}." in clear(state / "app", expect=5, **flags).err
    assert "which does not exist" in clear(tmp_path, expect=2, **flags).err
    clear(tmp_path / "new", **flags)


def test_one_bad_task_in_one_of_several_directories(state, tmp_path):
    (tmp_path / "second" / "app" / "1_0").mkdir(parents=True)

    assert "no local task 2_0" in clear([state, tmp_path / "second"], task="2_0", expect=5).err
    clear([state, tmp_path / "second"], task=["0_1", "1_0"])

    assert (tasks(state), tasks(tmp_path / "second")) == (["0_0", "global"], [])


def test_it_clears_once_per_token(state):
    for token, expected in (("v1", []), ("v1", ["0_0"]), ("v2", []), ("v1", ["0_0"])):
        clear(state, once=token, purge=True)
        assert tasks(state) == expected
        (state / "app" / "0_0").mkdir(exist_ok=True)

    notes = json.loads((state / "app" / ".streamctl" / "reset.json").read_text())
    assert notes == {"version": 1, "stores": [], "topics_read": [], "tokens": ["v1", "v2"]}


def test_an_unset_variable_does_not_widen_it_to_every_task(state):
    clear(state, task="", expect=2)

    assert len(tasks(state)) == 3


def test_a_token_is_used_up_on_an_empty_volume_too(tmp_path):
    flags = {"application_id": "app", "once": "v1", "missing_ok": True}
    clear(tmp_path, **flags)
    (tmp_path / "app" / "0_0").mkdir()

    assert "token v1 has been used" in clear(tmp_path, **flags).out
    assert tasks(tmp_path) == ["0_0"]


def test_a_held_lock_or_one_that_cannot_be_probed_stops_it(state):
    with hold_lock(state / "app"):
        clear(state, expect=4, wait="10ms")
    (state / "app" / ".lock").unlink()
    (state / "app" / ".lock").mkdir()

    assert "Cannot tell whether" in clear(state, expect=8).err
    assert len(tasks(state)) == 3


def test_flags_for_the_cluster_are_not_ignored_in_silence(state):
    assert "--input-topics" in clear(state, input_topics="in", expect=2).err


def test_a_local_plan_is_saved_and_applied(state):
    clear(state, execute=None, save_plan="plan.json", task="global")

    assert [each["task"] for each in report("reset", plan="plan.json", execute=True)["local"]] == ["global"]
    assert tasks(state) == ["0_0", "0_1"]
