"""State is read while the application that owns it runs, and removes files."""

import shutil

import pytest

import streamctl as api
from streamctl.state.locate import task_dirs
from streamctl.stores.reading import read_task
from tests.harness.application import Application
from tests.harness.cli import report, streamctl
from tests.harness.client import Sent
from tests.harness.orders import START

MINUTE = 60_000


@pytest.fixture(scope="module")
def running(client, tmp_path_factory):
    """With three segments on disk, from an earlier run."""
    app = Application(client, tmp_path_factory.mktemp("running"), parts="basic")
    app.create_inputs(1)
    client.send(app.topic("orders"), [Sent("early", "tea", START + n * MINUTE) for n in range(4)])
    app.process()
    with app.running() as instance:
        yield app, instance


def test_a_key_that_is_not_flushed_yet_is_not_called_absent(running):
    app, instance = running
    app.client.send(app.topic("orders"), [Sent("unflushed", "tea", START + 3 * MINUTE)])
    instance.drain()
    assert "unflushed" in dict(instance.ask("key-value", store="latest"))

    failed = streamctl("inspect-store", app.state_dir, store="latest", key="unflushed", expect=4)

    assert "may have the key in memory" in failed.err
    assert report("inspect-store", app.state_dir, store="latest", key="early")["rows"]


def test_a_database_that_is_half_made_or_half_removed_is_not_damage(running, tmp_path):
    app, _ = running
    (half := app.state_dir / app.id / "0_0" / "visits" / "visits.0").mkdir()
    stopped = shutil.copytree(app.state_dir, tmp_path / "state")

    streamctl("inspect-store", app.state_dir, store="visits", expect=4)
    streamctl("inspect-store", stopped, store="visits", expect=7)
    half.rmdir()


def test_segments_that_expire_during_a_read_are_passed_over(running):
    app, instance = running
    (listed,) = task_dirs(app.state_dir / app.id)
    view = api.open_store(api.LocalState(path=app.state_dir), "visits")
    segments, rows = [path for _, path in view.parts[0].databases], view.entries(api.Query())
    next(rows)

    app.client.send(app.topic("orders"), [Sent("late", "tea", START + 60 * MINUTE)])
    instance.drain()

    assert (len(segments), any(path.exists() for path in segments)) == (3, False)
    assert len(list(rows)) == 1  # The rest of the segment that was open.
    assert "is running" in view.warnings[0]
    surveyed = read_task(listed, None).stores["visits"]
    assert (surveyed.damage, len(surveyed.directory.databases)) == (None, 1)
