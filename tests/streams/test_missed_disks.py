"""What a real application does on a disk that a repair was not given, and that doctor and restore recognise it."""

import shutil
import time

import pytest

from tests.harness.application import Application
from tests.harness.cli import report, streamctl
from tests.harness.client import Sent
from tests.harness.orders import START
from tests.harness.starts import MODES, Advice
from tests.harness.waiting import wait_for


def problems(app, state_dir):
    return {check for check, effect in Advice(app, state_dir).found().items() if effect != "warning"}


def value_of(app, state_dir, key):
    with app.running(state_dir) as instance:
        return dict(instance.ask("key-value", store="upgraded"))[key]


@pytest.mark.parametrize(("command", "version"), [("republish", "4.4"), ("rollback", "3.9")])
def test_a_disk_that_lagged_a_little_is_recognised_after_its_changelog_was_created_again(
    client, tmp_path, command, version
):
    app = Application(client, tmp_path, version, "upgraded", settings=MODES["at-least-once"])
    flags = {"b": client.address, "application_id": app.id}
    app.create_inputs(1)
    client.send(app.topic("orders"), [Sent(f"key-{number:03}", "old", START) for number in range(300)])
    app.process()
    missed, flushed = shutil.copytree(app.state_dir, tmp_path / "missed"), int(time.time())
    client.send(app.topic("orders"), [Sent("key-000", "new", START), Sent("key-300", "new", START)])
    app.process()
    streamctl("snapshot", "create", like=app.state_dir, to="snapshots", **flags)
    client.delete_topic(app.changelog("upgraded"))
    wait_for(lambda: int(time.time()) > flushed, "a later second than RocksDB has noted")

    streamctl(
        command, to="snapshots" if command == "rollback" else None, state_dir=app.state_dir, execute=True, **flags
    )

    copied = shutil.copytree(missed, tmp_path / "copied", copy_function=shutil.copy)  # It has new file times.
    assert problems(app, missed) == problems(app, copied) == {"other-log"}
    assert value_of(app, missed, "key-000") == "old"
    assert f"`streamctl {command}` wrote" in Advice(app, missed).finding("other-log")["reason"]
    assert "--allow-rebuild" in streamctl("restore", state_dir=copied, expect=8, **flags).err
    streamctl("restore", state_dir=copied, allow_rebuild=True, **flags)
    assert value_of(app, tmp_path / "empty", "key-000") == "new"
    for state_dir in (app.state_dir, copied, tmp_path / "empty"):
        assert problems(app, state_dir) == set()
        streamctl("verify", state_dir=state_dir, jobs=1, **flags)
    client.delete_topic(f"{app.id}-streamctl-history")
    assert problems(app, missed) == set()  # So nothing else would have shown it.


@pytest.mark.parametrize(("mode", "outcome", "count"), [("exactly-once", "wipe", 1), ("at-least-once", "replay", 2)])
def test_after_a_replace_a_missed_disk_is_wiped_under_exactly_once_and_keeps_wrong_rows_otherwise(
    client, tmp_path, mode, outcome, count
):
    app = Application(client, tmp_path, "4.2", "basic", settings=MODES[mode])
    flags = {"b": client.address, "application_id": app.id}
    app.create_inputs(1)
    client.send(app.topic("orders"), [Sent("a", "x", START)])
    app.process()
    streamctl("snapshot", "create", like=app.state_dir, to="snapshots", **flags)
    client.send(app.topic("orders"), [Sent("b", "x", START + 60_000)])
    app.process()

    done = report("rollback", to="snapshots", execute=True, **flags)

    assert {each["store"]: each["method"] for each in done["writes"]}["visits"] == "replace"
    assert problems(app, app.state_dir) == {"behind-log-start"}
    (marker := app.state_dir / app.id / "0_0" / "marker").touch()  # A wipe takes it along.
    with app.running() as instance:
        instance.drain()
        windows = instance.ask("window", store="visits", from_time=START, to_time=START + 60_000)
    assert ("replay" if marker.exists() else "wipe", sorted(windows)[-1]) == (outcome, ["b", START + 60_000, count])
    assert problems(app, app.state_dir) == ({"other-log"} if count == 2 else set())
