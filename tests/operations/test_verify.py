"""Seeded properties of verify, for every kind of store. The helpers here also serve its other tests."""

import random
import shutil

import pytest
from rocksdict import Options, Rdict

from streamctl.application.evidence import Clues
from streamctl.formats.kinds import FORMATS
from streamctl.operations.sources import open_log_dirs
from streamctl.operations.verify.run import verify_state
from streamctl.operations.verify.values import VerifyRequest
from tests.harness.cli import report
from tests.harness.client import Sent
from tests.harness.histories import prepare, random_history
from tests.harness.logs import APP, encode_batch
from tests.harness.orders import START
from tests.harness.stores import dump_database, dump_state, snapshot

KINDS = [kind for kind, form in FORMATS.items() if not form.in_memory]
WITHOUT_HEADERS = [kind for kind in KINDS if "headers" not in kind]
FAULTS = ("missing", "extra", "differing")


def edit(database, family, rows):
    """A value of None deletes."""
    options = {name: Options(raw_mode=True) for name in Rdict.list_cf(str(database))}
    opened = Rdict(str(database), Options(raw_mode=True), options)
    handle = opened.get_column_family(family)
    for key, value in rows.items():
        handle.delete(key) if value is None else handle.put(key, value)
    handle.close()
    opened.close()


def spoil(application_dir, store, kind, fault):
    """Removes, adds or alters one of the store's newest rows, and returns its task."""
    databases = [*application_dir.glob(f"*/rocksdb/{store}"), *application_dir.glob(f"*/{store}/{store}.*")]
    *_, key, value, path, family = max(
        (path.name.removeprefix(f"{store}.").zfill(20), _age(kind, key, value), key, value, path, family)
        for path in databases
        for family, rows in dump_database(path).items()
        for key, value in rows.items()
        if value and family != "offsets"
    )
    at = 0 if FORMATS[kind].segmented else len(key)
    if "time-ordered" in kind or kind == "grace-buffer":
        at = 17 if "session" in kind else 9
    changes = {
        "missing": {key: None},
        "extra": {key[:at] + b"new" + key[at:]: value},
        "differing": {key: value + b"!"},
    }
    edit(path, family, changes[fault])
    return path.relative_to(application_dir).parts[0]


def _age(kind, key, value):
    if kind == "versioned":
        return key[:8] + value[:8]
    return b"" if "time-ordered" in kind else key[-16:] if "session" in kind else key[-12:]


def faults(store):
    return {name: store[name] for name in FAULTS if store[name]}


def allowances(store):
    return {name: store[name] for name in ("not_checkable", "ahead", "expired", "equivalent") if store[name]}


def verify(space, expect=0, **flags):
    return report("verify", expect=expect, **space.flags(kafka_version=None) | flags)


def only(space, expect=0, **flags):
    (store,) = verify(space, expect, **flags)["stores"]
    return store


def restored(space, store, records, **flags):
    """With its offset in .checkpoint unless told otherwise, and no notes: as Streams would have left it."""
    space.write(store, records)
    space.restore(**{"kafka_version": "3.9"} | flags)
    shutil.rmtree(flags.get("state_dir", space.state) / APP / ".streamctl")


def save_offset(space, store, offset, state=None):
    """Streams believes this file before the offsets in a store."""
    path = (state or space.state) / APP / "0_0" / ".checkpoint"
    path.write_text(f"0\n1\n{APP}-{store}-changelog 0 {offset}\n")


def write_compacted(space, store, records, *, drop=()):
    """Leaves each key's last record, unless its offset is in `drop`."""
    last = {Sent(*record).key: offset for offset, record in enumerate(records)}
    kept = sorted(set(last.values()) - set(drop))
    space.write(store, []).write_bytes(b"".join(encode_batch([records[offset]], offset) for offset in kept))


def seeded(tmp_path, kind, seed=0):
    chance = random.Random(f"{kind} {seed}")
    space, store = prepare(tmp_path, kind)
    history = random_history(chance, FORMATS[kind].shape, 150)
    newest = next(each for each in reversed(history) if each.value)
    history.append(newest._replace(timestamp=START + 750_000))
    return space, store, history, chance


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
    assert only(space)["not_checkable"]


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
