"""Whatever a release stored opens whole. scripts/record_contract.py says how each release made its archive."""

import tarfile

import pytest

import streamctl as api
from tests.harness import contract
from tests.harness.cli import report, streamctl

ROWS = [("b", "1", 2_000), ("c", "2", 4_000)]


@pytest.fixture(params=sorted(contract.RELEASES.glob("*/stored.tar.xz")), ids=lambda path: path.parent.name)
def stored(request, tmp_path):
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


def restore(stored, state_dir, **flags):
    sources = {"from_log_dir": stored / "backup", "layout": stored / "saved.toml"}
    return report("restore", state_dir=stored / state_dir, kafka_version="4.4", **sources | flags)


def rows(state_dir):
    found = report("inspect-store", state_dir=state_dir, store="s")["rows"]
    return [(row["key"], row["value"], row["timestamp"]) for row in found]


def test_a_reset_backup_is_restored_by_a_saved_layout(stored):
    done = restore(stored, "new")

    assert rows(stored / "new") == ROWS
    assert [each["store"] for each in done["left"]] == ["m"]


def test_restored_state_is_read_and_is_up_to_date(stored):
    assert rows(stored / "restored") == ROWS
    assert [each["action"] for each in restore(stored, "restored", layout=None)["stores"]] == ["up-to-date"]


def test_the_notes_of_a_restore_still_tell_another_topic(stored):
    (stored / "backup" / "app-s-changelog-0" / "partition.metadata").write_text("version: 0\ntopic_id: another")

    assert "deleted and" in restore(stored, "restored", expect=8)["error"]["message"]


def test_a_reset_plan_loads_whole(stored):
    plan = api.load_plan(stored / "plan.json")

    assert [(str(each.partition), each.current, each.target) for each in plan.seeks] == [("app.orders-0", 4, 0)]
    assert list(plan.doomed) == ["app-m-changelog", "app-s-changelog"]
    assert plan.cluster_id in (stored / "backup" / "meta.properties").read_text()
    assert plan.topic_ids["app-s-changelog"] in (stored / "backup/app-s-changelog-0/partition.metadata").read_text()


def test_saved_offsets_are_committed_again(stored, client):
    (offsets,) = (stored / "backup").glob("*.csv")
    client.delete_everything()  # Each release has used the same names.
    client.create_topic("app.orders")
    client.send("app.orders", [("k", "v")] * 5)
    client.commit("app", {("app.orders", 0): 0})

    streamctl("reset", b=client.address, application_id="app", offsets_only=True, from_file=offsets, execute=True)

    assert client.commits("app") == {("app.orders", 0): 4}


def test_the_notes_of_a_reset_keep_it_from_running_twice(stored):
    restore(stored, "cleared")

    streamctl("reset", local_only=True, state_dir=stored / "cleared", once="first", execute=True)

    assert rows(stored / "cleared") == ROWS


def test_the_marker_of_an_unfinished_shard_is_read(stored):
    restore(stored, "half-filled")

    (warning,) = [each for each in restore(stored, "half-filled", shard="0/2")["warnings"] if "only part" in each]

    assert "shard 0/1" in warning
