import os

import pytest

from streamctl.errors import UnsupportedError
from streamctl.state import files
from streamctl.state.lock import hold_lock
from tests.harness.cli import streamctl


@pytest.mark.parametrize("in_one_step", [True, False])
def test_directories_are_exchanged(tmp_path, monkeypatch, in_one_step):
    if not in_one_step:
        monkeypatch.setenv("TEST_STREAMCTL_PORTABLE", "1")
    for name in "ab":
        (tmp_path / name / f"was-{name}").mkdir(parents=True)

    files.exchange(tmp_path / "a", tmp_path / "b")

    assert sorted(str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*")) == ["a", "a/was-b", "b", "b/was-a"]


def test_a_clone_shares_only_the_files_that_never_change(tmp_path):
    (tmp_path / "old").mkdir()
    for name in ("1.sst", "MANIFEST-1", "skipped"):
        (tmp_path / "old" / name).write_text(name)

    files.clone(tmp_path / "old", tmp_path / "new", [tmp_path / "old" / "skipped"])

    assert {path.name: path.stat().st_nlink for path in (tmp_path / "new").iterdir()} == {"1.sst": 2, "MANIFEST-1": 1}


def test_a_name_that_is_found_in_the_other_case_shows_that_case_is_ignored(tmp_path):
    (tmp_path / "name").touch()
    assert not files.ignores_case(tmp_path / "not" / "made")
    (tmp_path / "NAME").touch()
    assert not files.ignores_case(tmp_path)
    (tmp_path / "NAME").unlink()
    (tmp_path / "NAME").hardlink_to(tmp_path / "name")
    assert files.ignores_case(tmp_path / "not" / "made")


def test_stores_that_differ_only_in_case_are_not_restored_where_case_is_ignored(workspace, monkeypatch):
    for store in ("Counts", "counts"):
        workspace.declare(store)
        workspace.write(store, [("key", store)])
    with monkeypatch.context() as on_a_mac:
        on_a_mac.setattr(files, "ignores_case", lambda _: True)
        assert "Counts and counts differ only in case" in streamctl("restore", expect=7, **workspace.flags()).err
    assert not workspace.state.exists()

    workspace.restore()

    assert workspace.pairs("Counts") == [("key", "Counts")]


def test_an_application_is_not_locked_by_its_name_in_the_other_case(tmp_path, monkeypatch):
    (tmp_path / "shop").mkdir()
    stat = os.stat
    monkeypatch.setattr(os, "stat", lambda path, **how: stat(str(path).replace("/Shop", "/shop"), **how))
    monkeypatch.setattr(files, "ignores_case", lambda _: True)

    with pytest.raises(UnsupportedError, match="Shop and shop differ only in case"), hold_lock(tmp_path / "Shop"):
        pass
    with hold_lock(tmp_path / "shop"):
        pass
