"""Whether restore takes a store to be of its changelog. RocksDB is real; the logs are made by hand."""

import json
import random
import shutil

import pytest

from streamctl.formats.kinds import FORMATS
from tests.harness.cli import streamctl
from tests.harness.histories import prepare, random_history
from tests.harness.logs import COMPACTED
from tests.harness.stores import snapshot

OLD = [(f"k{number}", "old") for number in range(10)]
ON_DISK = [kind for kind, form in FORMATS.items() if not form.in_memory]


@pytest.fixture
def space(workspace):
    workspace.declare("s")
    workspace.write("s", OLD)
    workspace.restore(kafka_version="3.9")
    shutil.rmtree(workspace.application_dir / ".streamctl")  # As Streams leaves it: with no topic id.
    return workspace


def test_a_log_with_no_gap_after_the_offset_is_caught_up_whatever_its_tombstone_retention(space):
    space.write("s", [COMPACTED, *OLD[1:], ("k0", None)])

    assert space.restore()["stores"][0]["action"] == "catch-up"
    assert space.pairs("s") == OLD[1:]


def test_a_gap_after_the_offset_rebuilds_where_the_tombstone_retention_is_unknown(space):
    space.write("s", [COMPACTED, *OLD[1:], COMPACTED, ("k1", "new")])

    (store,) = space.restore()["stores"]

    assert store["action"] == "rebuild"
    assert "delete.retention.ms cannot be read" in store["reason"]
    assert space.pairs("s") == [("k1", "new"), *OLD[2:]]


@pytest.mark.parametrize("keys", ["k", "other"])
def test_a_topic_that_was_written_anew_past_the_offset_is_refused(space, keys):
    new = [(f"{keys}{number % 10}", f"new{number}") for number in range(20)]
    space.write("s", new)
    before = snapshot(space.state)

    assert "for 10 of the last 10 keys" in streamctl("restore", expect=8, **space.flags()).err
    assert snapshot(space.state) == before
    space.restore(allow_rebuild=True)
    assert space.pairs("s") == new[10:]


def test_a_few_differing_rows_are_rebuilt(space):
    space.write("s", [("k0", "from a zombie"), *OLD[1:]])

    (store,) = space.restore()["stores"]

    assert (store["action"], space.pairs("s")[0]) == ("rebuild", ("k0", "from a zombie"))
    assert "for 1 of the last 10 keys" in store["reason"]


def test_a_store_that_is_ahead_of_its_offset_is_of_its_log(space):
    newer = [(key, None if key == "k0" else "new") for key, _ in OLD]
    space.write("s", OLD + newer)
    space.restore(kafka_version="3.9")
    shutil.rmtree(space.application_dir / ".streamctl")
    (space.application_dir / "0_0" / ".checkpoint").write_text("0\n1\napp-s-changelog 0 9\n")

    done = space.restore()

    assert (done["stores"][0]["action"], done["warnings"]) == ("catch-up", [])


def test_the_comparison_looks_back_beyond_a_run_of_tombstones(space):
    tombstones = [(f"gone{number}", None) for number in range(300)]
    space.write("s", OLD + tombstones)
    space.restore(kafka_version="3.9")
    space.write("s", [(key, "new") for key, _ in OLD] + tombstones)

    assert "for 10 of the last 10 keys" in streamctl("restore", expect=8, **space.flags()).err


def test_where_no_record_is_left_to_compare_a_warning_says_so(space):
    space.write("s", [("k0", "new")], start=len(OLD))

    (warning,) = space.restore()["warnings"]

    assert "Could not confirm that these stores were made from today's changelog topics: s of task 0_0" in warning


def test_the_all_zero_topic_id_in_old_notes_is_no_id(workspace):
    workspace.declare("s")
    segment = workspace.write("s", OLD)
    workspace.restore()
    path = workspace.application_dir / ".streamctl" / "notes" / "0_0.json"
    notes = json.loads(path.read_text())
    notes["stores"]["s"]["topic_id"] = "A" * 22
    path.write_text(json.dumps(notes))
    (segment.parent / "partition.metadata").write_text("version: 0\ntopic_id: Zm9yIHRoZSB1cGdyYWRlZA\n")

    assert workspace.restore()["stores"][0]["action"] == "up-to-date"


@pytest.mark.slow
@pytest.mark.parametrize("kind", ON_DISK)
def test_every_kind_tells_its_own_log_from_another(tmp_path, kind):
    space, store = prepare(tmp_path, kind)
    own, other = (random_history(random.Random(seed), FORMATS[kind].shape, 100) for seed in (1, 2))
    space.write(store, own)
    space.restore()

    again = space.restore()
    assert (again["stores"][0]["action"], again["warnings"]) == ("up-to-date", [])
    space.write(store, other)
    assert "the store's rows differ" in streamctl("restore", expect=8, **space.flags()).err
