"""Plan files, which need no broker to be read."""

import json
import os
from dataclasses import replace
from pathlib import Path

import pytest

import streamctl as api
from streamctl.errors import UsageError
from streamctl.model.topics import TopicPartition
from tests.harness.cli import streamctl
from tests.harness.parsers import SAMPLES

PLAN_VERSION_1 = json.loads((SAMPLES / "plan-version-1.json").read_text())
OFFSET = PLAN_VERSION_1["offsets"][0]


def test_a_plan_of_version_1_reads_and_is_saved_without_loss():
    Path("plan.json").write_text(json.dumps(PLAN_VERSION_1), encoding="utf-16")

    api.save_plan(api.load_plan(Path("plan.json")), Path("again.json"))

    assert json.loads(Path("again.json").read_text()) == PLAN_VERSION_1


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"reset_plan_version": 2}, "newer streamctl"),
        ({"offsets": [{}]}, "missing required field `topic`"),
        ({"offsets_only": True}, "and yet deletes"),
        ({"purge": "no"}, "Expected `bool`"),
        ({"offsets": [OFFSET | {"new": -1}]}, "$.offsets[0].new"),
        ({"offsets": [OFFSET | {"new": 2**63}]}, "$.offsets[0].new"),
        ({"offsets": [OFFSET | {"new": True}]}, "$.offsets[0].new"),
        ({"topics": [PLAN_VERSION_1["topics"][0] | {"topic": "orders"}]}, "orders is not an internal topic"),
        ({"local": [{"path": "/data/other", "tasks": {}}]}, "not the directory of app"),
        ({"subjects": ["orders-value"]}, "not a subject of app"),
    ],
)
def test_a_plan_that_is_malformed_or_reaches_too_far_is_refused(change, cause):
    Path("plan.json").write_text(json.dumps(PLAN_VERSION_1 | change))

    assert cause in streamctl("reset", plan="plan.json", execute=True, expect=2).err


def test_the_later_fields_are_saved_too(tmp_path):
    later = {"inputs": {"in": 2}, "unread": (TopicPartition("in", 1),), "knows_every_input": True, "is_rerun": True}
    plan = replace(api.load_plan(SAMPLES / "plan-version-1.json"), **later)

    api.save_plan(plan, tmp_path / "plan.json")

    assert api.load_plan(tmp_path / "plan.json") == plan


def test_the_earlier_names_of_attributes_still_work():
    plan = api.load_plan(SAMPLES / "plan-version-1.json")

    assert plan.doomed == plan.topics_to_delete == ["app-s-changelog"]
    assert plan.topics[0].fate == plan.topics[0].action == "delete"


def saved_plan(state_dir):
    (state_dir / "app" / "0_0" / "rocksdb").mkdir(parents=True)
    api.save_plan(api.plan_reset(None, api.ResetRequest(state_dirs=[state_dir])), Path("plan.json"))
    return Path("plan.json")


def test_a_path_that_is_not_utf_8_survives(tmp_path):
    state = tmp_path / os.fsdecode(b"caf\xe9")

    assert api.load_plan(saved_plan(state)).application_dirs == [state / "app"]


def test_python_callers_are_refused_a_plan_that_is_not_the_one_they_expect(tmp_path):
    path = saved_plan(tmp_path / "state")
    (tmp_path / "second" / "app").mkdir(parents=True)

    with pytest.raises(UsageError, match="for application app, not other"):
        api.load_plan(path, application_id="other")
    with pytest.raises(UsageError, match=r"does not cover the local state in .*second/app"):
        api.load_plan(path, state_dirs=[tmp_path / "state", tmp_path / "second"])
    with pytest.raises(UsageError, match="made without --local-only"):
        api.load_plan(SAMPLES / "plan-version-1.json", local_only=True)
    plan = api.load_plan(path, application_id="app", state_dirs=[tmp_path / "state", tmp_path / "new"], local_only=True)
    api.apply_reset(None, plan)
    assert not (tmp_path / "state" / "app" / "0_0").exists()


def test_a_plan_is_read_on_any_machine_and_applied_only_where_its_state_is(tmp_path):
    path = saved_plan(tmp_path / "state")
    (tmp_path / "state").rename(tmp_path / "elsewhere")
    plan = api.load_plan(path)

    with pytest.raises(UsageError, match="not on this machine"):
        api.apply_reset(None, plan)
    assert "not on this machine" in streamctl("reset", plan=path, dry_run=True, expect=2).err
    assert not (tmp_path / "state").exists()
