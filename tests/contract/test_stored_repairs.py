"""The snapshots, repair plans and backups that a release stored open whole. The JSON tour made them.

Store s began with the keys a to f and the value 1. Edits set a to 2 before the second snapshot, and deleted b after it.
"""

import json
import tarfile

import msgspec
import pytest

import streamctl as api
from streamctl.operations.repair.backup import read_manifest
from streamctl.stores.repair_history import Rewrite
from tests.harness import contract
from tests.harness.cli import report, streamctl
from tests.harness.client import Sent
from tests.harness.orders import START
from tests.harness.repairs import Handmade

FIRST = dict.fromkeys("abcdef", "1")
EDITED = FIRST | {"a": "2"}
EDITED_TWICE = {key: value for key, value in EDITED.items() if key != "b"}


@pytest.fixture(params=sorted(contract.RELEASES.glob("*/repairs.tar.xz")), ids=lambda path: path.parent.name)
def stored(request, tmp_path):
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path / "stored", filter="data")
    return tmp_path / "stored"


def rows(store="s", **flags):
    return {row["key"]: row["value"] for row in report("inspect-store", store=store, **flags)["rows"]}


def is_within(old, new):
    """A later release may add fields."""
    if isinstance(old, dict):
        return all(name in new and is_within(value, new[name]) for name, value in old.items())
    return len(old) == len(new) and all(map(is_within, old, new)) if isinstance(old, list) else old == new


def test_every_snapshot_is_whole_and_has_its_rows(stored):
    checked = report("snapshot", "check", stored / "snapshots")["snapshots"]

    assert [each["status"] for each in checked] == ["whole", "whole"]
    assert [rows(from_snapshot=stored / "snapshots", snapshot=each["snapshot"]) for each in checked] == [FIRST, EDITED]


@pytest.mark.parametrize("command", ["edit", "rollback", "republish", "clone", "rescale", "rename-store"])
def test_a_repair_plan_loads_whole(stored, command):
    api.save_repair_plan(api.load_repair_plan(stored / f"{command}.json"), stored / "again.json")

    assert is_within(*(json.loads((stored / f"{name}.json").read_text()) for name in (command, "again")))


def test_the_undo_file_of_an_edit_is_applied(stored, client, tmp_path):
    app = Handmade(client, tmp_path).add_store("s", [Sent("a", "2", START)])

    streamctl("edit", **app.flags(store="s", from_file=stored / "before-edit" / "undo.jsonl", execute=True))

    assert app.latest("s") == {b"a": b"1"}


def test_the_backup_of_a_repair_has_its_manifest_and_its_rows(stored):
    backup = stored / "before-rollback"

    manifest = json.loads(msgspec.json.encode(read_manifest(backup)))

    assert is_within(json.loads((backup / "streamctl-backup.json").read_text()), manifest)
    assert rows(from_log_dir=backup, layout=stored / "layout.toml", partition=0) == EDITED_TWICE


def test_state_that_was_rescaled_and_renamed_is_read(stored):
    assert rows("t", state_dir=stored / "state") == FIRST  # No instance ever applied the edits.


def test_a_record_of_the_history_is_read(stored):
    assert msgspec.json.decode((stored / "history-record").read_bytes(), type=Rewrite).command == "republish"
