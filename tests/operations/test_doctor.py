"""What doctor says without a broker. tests/streams has real applications judge its predictions."""

import os
import re
import shutil
from pathlib import Path

import pytest

from streamctl.operations.doctor.findings import Check
from streamctl.state import files
from streamctl.state.lock import hold_lock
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


def with_settings(space, text, version="4.4", expect=0):
    (path := space.home / "app.properties").write_text(text)
    given = flags(space, kafka_version=version, processing_guarantee=None, command_config=path)
    return report("doctor", **given, expect=expect)


def left_out(document, check):
    return "; ".join(each["needs"] for each in document["left_out"] if each["check"] == check)


@pytest.mark.parametrize(("value", "outcome"), [("true", "wipe"), ("false", "resume")])
def test_spring_s_cleanup_on_startup_wipes_every_task(space, value, outcome):
    text = f"spring.kafka.streams.application-id=app\nspring.kafka.streams.cleanup.on-startup={value}"

    (task,) = with_settings(space, text, expect=3 if outcome == "wipe" else 0)["tasks"]

    assert task["outcome"] == outcome
    assert ("cleanup.on-startup=true" in (task["reason"] or "")) is (outcome == "wipe")


def test_spring_s_cleanup_on_shutdown_wipes_only_an_instance_that_has_yet_to_stop(space):
    text = "spring.kafka.streams.application-id=app\nspring.kafka.streams.cleanup.on-shutdown=true"
    with_settings(space, text)

    with hold_lock(space.application_dir):
        document = with_settings(space, text, expect=3)

    assert effects(document)["state-cleanup"] == "wipe"
    assert "a stopped instance" in left_out(document, "unclean-close")


def test_a_directory_that_is_cleaned_up_cannot_fail_the_start(space):
    (space.application_dir / "0_0" / ".checkpoint").write_text("half a line")
    os.utime(space.application_dir / "0_0", (0, 0))
    text = "application.id=app\nstate.cleanup.dir.max.age.ms=1000"

    outcomes = [with_settings(space, text, version, 3)["tasks"][0]["outcome"] for version in ("4.2", "4.3")]

    assert outcomes == ["fail", "wipe"]


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("default.dsl.store=in_memory", "default.dsl.store"),
        ("dsl.store.suppliers.class=shop.Stores", "dsl.store.suppliers.class"),
        ("topology.optimization=all", "topology.optimization"),
        ("upgrade.from=${OLD_VERSION}", "upgrade.from"),
        ("default.dsl.store=rocksDB", None),
    ],
)
def test_a_setting_whose_effect_is_not_predicted_is_named(space, line, named):
    text = f"spring.application.name=app\nspring.kafka.streams.properties.{line}"

    needs = left_out(with_settings(space, text), "settings")

    assert named in needs if named else needs == ""


def test_settings_in_an_import_or_an_inactive_profile_are_named(space):
    text = (
        "spring.kafka.streams.application-id=app\nspring.config.import=optional:configserver:\n#---\n"
        "spring.config.activate.on-profile=test\nspring.kafka.streams.cleanup.on-startup=true"
    )

    needs = left_out(with_settings(space, text), "settings")

    assert all(name in needs for name in ("spring.config.import", "cleanup.on-startup"))


def test_without_the_application_s_own_file_its_settings_are_left_out(space):
    assert "--command-config" in left_out(report("doctor", **flags(space)), "state-cleanup")


def test_an_assumed_guarantee_is_said_to_be_and_so_is_what_turns_on_it(space):
    stated = with_settings(space, "application.id=app\nprocessing.guarantee=at_least_once", "4.2")
    clean = with_settings(space, "application.id=app", "4.2")
    (space.application_dir / "0_0" / ".checkpoint").unlink()

    crashed = with_settings(space, "application.id=app", "4.2")

    assert [each["guarantee_assumed"] for each in (stated, clean, crashed)] == [False, True, True]
    assert (left_out(clean, "offset-missing"), left_out(crashed, "offset-missing")[:22]) == (
        "",
        "--processing-guarantee",
    )
    given = flags(space, processing_guarantee=None, command_property="application.id=app")
    assert "The guarantee is assumed" in streamctl("doctor", **given).out


def test_damaged_notes_are_a_risk_that_a_restore_mends(space):
    (space.application_dir / ".streamctl" / "notes" / "0_0.json").write_text("{")

    assert effects(report("doctor", **flags(space), expect=3))["notes-damaged"] == "risk"
    space.restore(kafka_version="4.2")
    report("doctor", **flags(space))


@pytest.mark.parametrize(
    ("content", "check", "words"),
    [
        (None, "offset-missing", "has no .checkpoint"),
        ("", "offset-malformed", "is empty"),
        ("0\n1\napp-s-chan", "offset-malformed", "line 3"),
        ("0\n2\napp-s-changelog 0 0\n", "offset-malformed", "line 2"),
        ("0\n1\napp-s-changelog 0 -1\n", "offset-malformed", "offset -1 of store s (.checkpoint, line 3)"),
        ("0\n1\napp-s-changelog 0 -4\n", "offset-unknown", "(.checkpoint, line 3)"),
    ],
)
def test_each_fault_of_a_checkpoint_is_told_apart(space, content, check, words):
    path = space.application_dir / "0_0" / ".checkpoint"
    path.unlink() if content is None else path.write_text(content)

    (task,) = report("doctor", **flags(space, ignore=check))["tasks"]

    assert task["check"] == check
    assert words in task["reason"]


@pytest.mark.parametrize(("on_disk", "kept", "code"), [((1, 3), (1,), 3), ((1, 2, 3, 4), (2, 4), 0)])
def test_a_removed_operator_can_pass_on_its_store_but_a_past_shift_of_names_cannot(workspace, on_disk, kept, code):
    for number in on_disk:
        workspace.declare(name := f"KSTREAM-AGGREGATE-STATE-STORE-{number:010}")
        workspace.write(name, [("k", "v")])
    workspace.restore(kafka_version="4.2")
    lines = ["Topologies:", "Sub-topology: 0", "Source: in (topics: [orders])"]
    lines += [f"--> {', '.join(f'sum-{number}' for number in kept)}"]
    for number in kept:
        lines += [f"Processor: sum-{number} (stores: [KSTREAM-AGGREGATE-STATE-STORE-{number:010}])", "<-- in"]
    (topology := workspace.home / "topology.txt").write_text("\n".join(lines))

    document = report("doctor", **flags(workspace, topology=topology), expect=code)

    assert ("state-inherited" in effects(document)) is (code == 3)


def test_the_manual_lists_every_check():
    manual = (Path(__file__).parents[2] / "docs" / "doctor.md").read_text().partition("## Checks")[2]

    assert set(re.findall(r"^\| `([a-z-]+)` \|", manual, re.MULTILINE)) == set(Check)
