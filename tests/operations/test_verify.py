"""Seeded properties of verify, for every kind of store."""

import shutil

import pytest

from streamctl.application.evidence import Clues
from streamctl.operations.sources import open_log_dirs
from streamctl.operations.verify.run import verify_state
from streamctl.operations.verify.values import VerifyRequest
from tests.harness.logs import APP
from tests.harness.orders import START
from tests.harness.stores import dump_state, snapshot
from tests.harness.verification import (
    FAULTS,
    KINDS,
    WITHOUT_HEADERS,
    allowances,
    faults,
    only,
    restored,
    save_offset,
    seeded,
    spoil,
    write_compacted,
)


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_one_removed_added_or_altered_row_is_caught(tmp_path, kind):
    space, store, history, _ = seeded(tmp_path, kind)
    restored(space, store, history, kafka_version="4.4")
    before = snapshot(space.state)

    healthy = only(space)

    assert (healthy["verdict"], healthy["offset"], allowances(healthy)) == ("matches", len(history) - 1, {})
    assert healthy["rows"] == sum(
        len(rows) for each in dump_state(space.application_dir).values() for rows in each.values()
    )
    assert snapshot(space.state) == before
    for fault, opposite in zip(FAULTS, ("extra", "missing", "differing"), strict=True):
        state = shutil.copytree(space.state, tmp_path / fault)
        spoil(state / APP, store, kind, fault)
        assert faults(only(space, 3, state_dir=state)) == {fault: 1}
        assert faults(only(space, 3, against=state, from_log_dir=None)) == {opposite: 1}


@pytest.mark.slow
@pytest.mark.parametrize("kind", WITHOUT_HEADERS)
def test_a_store_passes_behind_its_log_and_ahead_of_its_offset_and_after_compaction(tmp_path, kind):
    space, store, history, chance = seeded(tmp_path, kind, 1)
    saved, applied = chance.randrange(20, 60), chance.randrange(90, 130)
    newest = max((each for each in history[:applied] if each.value), key=lambda each: each.timestamp)
    history[applied - 1] = newest
    history.append(newest._replace(value=None, timestamp=START + 760_000))
    restored(space, store, history[:applied], kafka_version="4.4")
    space.write(store, history)
    assert allowances(only(space)) == {}

    save_offset(space, store, saved)
    assert only(space)["ahead"]

    save_offset(space, store, applied - 1)
    write_compacted(space, store, history)
    # Without a time in their keys, all the rows have been written again, which leaves none to compare.
    is_all_rewritten = kind.endswith(("key-value", "subscription"))
    compacted = only(space, 8 if is_all_rewritten else 0)
    assert (faults(compacted), compacted["not_checkable"] > 0) == ({}, True)


@pytest.mark.slow
@pytest.mark.parametrize("kind", WITHOUT_HEADERS)
def test_copies_at_different_offsets_are_compared_across_the_records_between(tmp_path, kind):
    space, store, history, chance = seeded(tmp_path, kind, 2)
    standby = tmp_path / "standby"
    restored(space, store, history[: chance.randrange(125, 145)], state_dir=standby, kafka_version="4.4")
    restored(space, store, history, kafka_version="4.4")

    assert only(space, against=standby)["verdict"] == "matches"
    assert only(space, state_dir=standby, against=space.state)["verdict"] == "matches"
    assert "--from-log-dir" in only(space, 8, against=standby, from_log_dir=None)["notes"][0]

    spoil(space.application_dir, store, kind, "missing")
    assert faults(only(space, 3, against=standby)) == {"missing": 1}
    assert faults(only(space, 3, state_dir=standby, against=space.state)) == {"extra": 1}


@pytest.mark.slow
def test_too_little_memory_to_sort_in_changes_nothing(workspace):
    workspace.declare("s")
    restored(workspace, "s", [(f"k{n}", "old", START) for n in range(5_000)])
    changed = [(f"k{n + 100}", "new" if n % 7 == 0 else "old", START) for n in range(5_000)]
    workspace.write("s", [*changed, ("k0", "old", START)])
    request = VerifyRequest(state_dir=workspace.state, clues=Clues(layout=workspace.layout))

    with open_log_dirs([workspace.logs]) as source:
        (cramped,), (roomy,) = (verify_state(source, request, memory=size).stores for size in (1, 1 << 28))

    assert cramped == roomy
    assert cramped.counts == {"missing": 100, "extra": 99, "ahead": 1, "differing": 700}
