"""Seeded properties of building a store: the result depends on the changelog alone."""

import random
import shutil

import pytest

import streamctl as api
from streamctl.formats.kinds import FORMATS
from tests.harness.histories import prepare, random_history, random_record
from tests.harness.orders import START
from tests.harness.stores import dump_state

KINDS = [kind for kind, form in FORMATS.items() if not form.in_memory]


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(3))
def test_catching_up_at_any_points_equals_a_rebuild(tmp_path, kind, seed):
    chance = random.Random(f"{kind} {seed}")
    space, store = prepare(tmp_path, kind)
    history, version = (
        random_history(chance, FORMATS[kind].shape, chance.randrange(1, 200)),
        "4.4" if seed or "headers" in kind else "3.9",
    )

    for split in [*sorted(chance.choices(range(len(history)), k=3)), len(history)]:
        space.write(store, history[:split])
        assert space.restore(kafka_version=version)["stores"][0]["action"] != "rebuild"
    space.restore(kafka_version=version, state_dir=tmp_path / "rebuilt")

    assert dump_state(space.application_dir) == dump_state(tmp_path / "rebuilt" / "app")
    assert space.rows(store) == space.rows(store, state_dir=tmp_path / "rebuilt")


@pytest.mark.slow
@pytest.mark.usefixtures("kernel")
@pytest.mark.parametrize("kind", KINDS)
def test_the_kernel_writes_the_rows_that_python_writes(tmp_path, monkeypatch, kind):
    chance = random.Random(kind)
    space, store = prepare(tmp_path, kind)
    headers = [None, [("", None)], [("é" * 70, b""), ("h", b"1" * 200)]]
    history = random_history(chance, FORMATS[kind].shape, 120)
    space.write(store, [each._replace(headers=chance.choice(headers)) for each in history])

    space.restore(kafka_version="4.4")
    monkeypatch.setenv("STREAMCTL_NATIVE", "0")
    space.restore(kafka_version="4.4", state_dir=tmp_path / "python")

    assert dump_state(space.application_dir) == dump_state(tmp_path / "python" / "app")
    assert space.rows(store)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["versioned", "timestamped-window"])
def test_every_split_point_of_one_history_gives_the_same_rows_without_notes(tmp_path, kind):
    """State that Streams wrote has no notes, so its stream time must be found in its rows."""
    chance = random.Random(kind)
    space, store = prepare(tmp_path, kind)
    times = [START + 30_000 * (step - chance.choice([0, 0, 2, 9])) for step in range(25)]
    history = [random_record(chance, FORMATS[kind].shape, time) for time in times]
    space.write(store, history)
    space.restore(state_dir=tmp_path / "rebuilt")

    for split in range(1, len(history)):
        state = tmp_path / str(split)
        space.write(store, history[:split])
        space.restore(state_dir=state)
        shutil.rmtree(state / "app" / ".streamctl")
        space.write(store, history)
        assert space.restore(state_dir=state)["stores"][0]["action"] == "catch-up"
        assert dump_state(state / "app") == dump_state(tmp_path / "rebuilt" / "app"), split


@pytest.mark.parametrize("kind", ["timestamped-key-value", "versioned", "headers-time-ordered-window"])
def test_too_little_memory_to_sort_in_changes_nothing(tmp_path, kind):
    chance = random.Random(kind)
    space, store = prepare(tmp_path, kind)
    space.write(store, [random_record(chance, FORMATS[kind].shape, START + 50 * step) for step in range(4_000)])
    space.restore(state_dir=tmp_path / "roomy")

    request = api.RestoreRequest(state_dir=space.state, clues=api.Clues(layout=space.layout))
    with api.open_log_dirs([space.logs]) as source:
        api.apply_restore(source, api.plan_restore(source, request), memory=1)

    assert dump_state(space.application_dir) == dump_state(tmp_path / "roomy" / "app")
