"""What doctor says without a broker. tests/streams has real applications judge its predictions."""

import os
import re
import shutil
from pathlib import Path

import pytest

from streamctl.application.start.findings import Check
from streamctl.state import files
from tests.harness.cli import report, streamctl


@pytest.fixture
def space(workspace):
    workspace.declare("s")
    workspace.write("s", [("k", "v")])
    workspace.restore(kafka_version="4.2")
    return workspace


def flags(space, **more):
    return {"state_dir": space.state, "kafka_version": "4.2", "processing_guarantee": "exactly_once_v2"} | more


def effects(document):
    return {each["check"]: each["effect"] for each in document["findings"]}


def test_without_a_broker_it_makes_the_local_checks_and_names_the_others(space):
    document = report("doctor", **flags(space))

    assert [(each["task"], each["outcome"], each["records"]) for each in document["tasks"]] == [("0_0", "resume", None)]
    assert effects(document) == {"temporary-directory": "warning"}
    assert {"check": "behind-log-start", "needs": "--bootstrap-server"} in document["left_out"]
    assert "Not checked without --bootstrap-server: behind-log-start" in streamctl("doctor", **flags(space)).out
    streamctl("doctor", **flags(space, max_replay=5), expect=2)


def test_a_problem_is_exit_3_unless_its_check_is_waived(space):
    (space.application_dir / "0_0" / ".checkpoint").unlink()

    failed, waived = (
        report("doctor", **flags(space), expect=3),
        report("doctor", **flags(space, ignore="offset-missing")),
    )

    assert (failed["ok"], failed["error"]["code"], failed["tasks"][0]["outcome"]) == (False, "check-failed", "wipe")
    assert (waived["ok"], waived["findings"][0]["ignored"], waived["tasks"][0]["outcome"]) == (True, True, "wipe")
    assert "Did you mean offset-missing?" in streamctl("doctor", **flags(space, ignore="offset-mising"), expect=2).err


@pytest.mark.parametrize(
    ("properties", "code"),
    [
        ("client.id=x", 2),
        ("application.id=app", 0),
        ("processing.guarantee=exactly_once_v2", 3),
        ("processing.guarantee=often", 2),
    ],
)
def test_the_guarantee_is_streams_default_only_in_the_application_s_own_file(space, properties, code):
    (space.application_dir / "0_0" / ".checkpoint").unlink()
    (space.home / "app.properties").write_text(properties)

    streamctl(
        "doctor", **flags(space, processing_guarantee=None, command_config=space.home / "app.properties"), expect=code
    )


def test_absent_state_is_exit_5_or_with_missing_ok_nothing_to_do(space):
    streamctl("doctor", **flags(space, state_dir=space.home / "none"), expect=5)

    assert report("doctor", **flags(space, state_dir=space.home / "none", missing_ok=True))["missing"]


def test_a_directory_that_the_application_s_user_cannot_write_fails(space):
    if os.geteuid() == 0:
        for path in files.walk(space.application_dir):
            os.chown(path, 1234, 1234)
    report("doctor", **flags(space))
    (space.application_dir / "0_0" / "rocksdb" / "s").chmod(0o555)

    document = report("doctor", **flags(space), expect=3)

    assert (effects(document)["unwritable"], document["tasks"][0]["outcome"]) == ("fail", "fail")


def test_an_offset_whose_only_store_is_gone_is_a_risk(space):
    shutil.rmtree(space.application_dir / "0_0" / "rocksdb")

    assert effects(report("doctor", **flags(space), expect=3))["store-missing"] == "risk"


def test_a_store_that_a_restore_left_out_wipes_its_task(space):
    space.declare("custom", "custom")
    space.write("custom", [("k", "v")])
    space.restore(kafka_version="4.2")

    assert report("doctor", **flags(space), expect=3)["tasks"][0]["outcome"] == "wipe"


def test_a_checkpoint_that_is_a_directory_is_malformed_and_the_fix_repeats_the_flags(space):
    (space.application_dir / "0_0" / ".checkpoint").unlink()
    (space.application_dir / "0_0" / ".checkpoint").mkdir()
    (settings := space.home / "client.properties").touch()

    (task,) = report("doctor", **flags(space, layout=space.layout, command_config=settings), expect=3)["tasks"]

    assert task["check"] == "offset-malformed"
    assert all(words in task["fix"] for words in (f"--layout {space.layout}", f"--command-config {settings}"))


def test_little_disk_space_is_a_warning(space, monkeypatch):
    monkeypatch.setattr(files, "free_space", lambda path: 100)

    assert effects(report("doctor", **flags(space)))["disk-space"] == "warning"


def test_the_manual_lists_every_check():
    manual = (Path(__file__).parents[2] / "docs" / "doctor.md").read_text()

    assert set(re.findall(r"^\| `([a-z-]+)` \|", manual, re.MULTILINE)) == set(Check)
