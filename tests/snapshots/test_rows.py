"""Whatever the snapshots between, a restore from one gives the rows that the whole changelog gives."""

import random

import pytest

from streamctl.formats.kinds import FORMATS
from streamctl.snapshots import layers
from tests.harness.cli import report, streamctl
from tests.harness.client import Sent
from tests.harness.histories import prepare, random_history
from tests.harness.logs import APP, window_key
from tests.harness.orders import START
from tests.harness.snapshots import Folder, Growing, create, restore, rows_in

PERSISTENT = [kind for kind, each in FORMATS.items() if not each.in_memory]


def whole_restore(space, **flags):
    space.restore(rebuild=True, purge=True, **flags)
    return rows_in(space.state)


@pytest.mark.slow
@pytest.mark.parametrize("kind", PERSISTENT)
def test_every_kind_has_the_rows_of_its_changelog_through_layers_and_merges(kind, tmp_path, monkeypatch, kernel):
    """Each step is on either path, so each path reads what the other wrote."""
    chance, place = random.Random(kind), Folder(tmp_path / "snapshots")
    space, store = prepare(tmp_path, kind)
    history = random_history(chance, FORMATS[kind].shape, 260)

    def on_any_path():
        monkeypatch.setenv("STREAMCTL_NATIVE", chance.choice("01"))

    for end in (0, 100, *sorted(chance.sample(range(101, 240), 9)), 240):
        space.write(store, history[:end])
        on_any_path()
        create(space, place, merge=end == 240 and chance.random() < 0.5)
    on_any_path()
    restore(space, place, "alone")
    assert rows_in(space.home / "alone") == whole_restore(space) != {}

    space.write(store, history)
    on_any_path()
    (caught_up,) = restore(space, place, "caught-up", from_log_dir=space.logs)["stores"]
    assert (caught_up["offsets_to_read"], caught_up["offset"]) == (20, 259)
    assert rows_in(space.home / "caught-up") == whole_restore(space)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(12))
def test_merging_a_versioned_store_drops_only_what_has_expired(seed, tmp_path):
    space, store = prepare(tmp_path, "versioned")
    history, place = random_history(random.Random(seed), "versioned", 300), Folder(tmp_path / "snapshots")
    for end in (90, 150, 220, 300):
        space.write(store, history[:end])
        (saved,) = create(space, place, merge=True)["stores"]

    restore(space, place)

    assert rows_in(space.home / "from-snapshot") == whole_restore(space)
    assert saved["records"] < 100


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["versioned", "timestamped-window", "session", "key-value"])
def test_a_store_whose_kind_was_not_known_is_restored_once_it_is_told(kind, tmp_path, fold_path):
    space, store = prepare(tmp_path, kind)
    history, place = random_history(random.Random(kind), FORMATS[kind].shape, 200), Folder(tmp_path / "snapshots")
    (vague := tmp_path / "vague.toml").write_text(f'version = 1\napplication_id = "{APP}"\n[stores.s]\npartitions = 1')
    space.write(store, history[:120])
    refused = create(space, place, layout=vague, expect=8)["error"]
    assert "--allow-unknown" in refused["hint"]
    assert place.names() == []
    assert create(space, place, layout=vague, allow_unknown=True)["questions"]
    space.write(store, history[:160])
    create(space, place, layout=None)
    space.write(store, history)

    restore(space, place, expect=8)
    restore(space, place, layout=space.layout, from_log_dir=space.logs)

    assert rows_in(space.home / "from-snapshot") == whole_restore(space)


@pytest.mark.slow
@pytest.mark.parametrize("kind", [kind for kind in FORMATS if kind != "suppress-buffer"])
def test_a_query_of_a_snapshot_answers_as_one_of_the_changelog(kind, tmp_path):
    space, store = prepare(tmp_path, kind)
    history, place = random_history(random.Random(kind), FORMATS[kind].shape, 150), Folder(tmp_path / "snapshots")
    for end in (140, 150):
        space.write(store, history[:end])
        create(space, place)

    saved = report("inspect-store", from_snapshot=place.url, store=store, jobs=1)["rows"]

    assert saved == space.rows(store, state_dir=None, from_log_dir=space.logs, layout=space.layout, jobs=1) != []


def test_a_global_store_of_many_partitions_keeps_a_tombstone_that_hides_another_partition(workspace, fold_path):
    """More layers than are read at once."""
    place = Folder(workspace.home / "snapshots")
    workspace.declare("g", subtopology="global", logged=None, source_topic="prices", partitions=40, verbatim=True)
    for length in (2, 3):
        for number in range(40):
            records = [Sent(f"k{number}", "a", 1), Sent(f"k{number - 7}", None, 2), Sent(f"own{number}", "b", 3)]
            workspace.write("g", records[:length], number, topic="prices")
        create(workspace, place)

    restore(workspace, place)

    assert rows_in(workspace.home / "from-snapshot") == whole_restore(workspace)
    assert len(workspace.rows("g")) == 47


@pytest.mark.slow
def test_a_layer_of_many_files_restores_in_workers_with_its_files_waiting_on_disk(workspace, storage, monkeypatch):
    monkeypatch.setattr(layers, "FILE_SIZE", 1)
    chance, store = random.Random(1), Growing(workspace, storage, partitions=2)
    store.save(*((f"key-{number}", chance.randbytes(100_000).hex()) for number in range(30)))

    assert len(storage.data_files()) > 20
    assert store.restored(jobs=2, memory="304MiB") == store.latest()


def test_a_later_snapshot_reads_and_stores_only_what_is_new(workspace, storage):
    store = Growing(workspace, storage)
    first = store.save(*((f"key-{number}", f"value {number**3}") for number in range(1_000)))
    before, as_it_was = storage.contents(), store.latest()
    store.append([("key-1", "new"), ("key-1", "newer"), ("key-2", None)])

    second = create(workspace, storage, layout=None)
    unchanged = create(workspace, storage, layout=None)

    (saved,) = second["stores"]
    assert (saved["records_read"], saved["records"], saved["layers"], second["previous"]) == (3, 1_002, 2, first)
    assert (len(storage.data_files()), unchanged["added"]) == (2, 0)
    assert storage.contents().items() >= before.items()
    assert (store.restored(), store.restored(snapshot=first)) == (store.latest(), as_it_was)
    listed = report("snapshot", "list", storage.url)["snapshots"]
    assert [each["snapshot"] for each in listed] == [first, second["snapshot"], unchanged["snapshot"]]
    assert sum(each["added"] for each in listed) == sum(len(storage.read(name)) for name in storage.data_files())


@pytest.mark.slow
def test_layers_stay_few_and_small_however_many_snapshots_are_taken(workspace):
    place, chance = Folder(workspace.home / "snapshots"), random.Random(2)
    store = Growing(workspace, place)
    store.save(*((f"key-{number:03}", "value") for number in range(500)))
    for _ in range(60):
        store.save(*((f"key-{number:03}", "later") for number in chance.sample(range(500), 10)))

    listed = report("snapshot", "list", place.url)["snapshots"]

    assert max(each["layers"] for each in listed) == 8
    assert max(each["records"] for each in listed) <= 500 * 1.5 + 10
    assert [each["layers"] for each in listed].count(1) in (2, 3)
    assert store.restored() == store.latest()


def test_a_snapshot_leaves_out_expired_windows_and_then_serves_no_longer_retention(workspace):
    place = Folder(workspace.home / "snapshots")
    workspace.declare("w", "window", retention="2m")
    workspace.write("w", [Sent(window_key("k", START + n * 60_000), "v", START + n * 60_000) for n in range(20)])
    (saved,) = create(workspace, place)["stores"]
    workspace.declare("w", "window", retention="1h")

    refused = restore(workspace, place, layout=workspace.layout, expect=8)["error"]
    rebuilt = restore(workspace, place, layout=workspace.layout, from_log_dir=workspace.logs)
    again = create(workspace, place)

    assert saved["records"] == 3
    assert "lacks records that are older than 2m" in refused["message"]
    assert "is built from its whole changelog" in rebuilt["warnings"][0]
    assert rows_in(workspace.home / "from-snapshot") == whole_restore(workspace)
    assert again["stores"][0]["records"] == 20


def test_a_changelog_that_does_not_fit_its_kind_saves_nothing(workspace, fold_path):
    place = Folder(workspace.home / "snapshots")
    workspace.declare("w", "window", retention="2m")
    workspace.write("w", [Sent("a key with no time at its end", "v", START)])

    assert "does not fit store w as a window store" in create(workspace, place, expect=8)["error"]["message"]
    streamctl("snapshot", "list", place.url, expect=5)
