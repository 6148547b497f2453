import ctypes
import subprocess
import sys

import pytest

from streamctl.errors import RunningError
from streamctl.state import files
from streamctl.state.lock import hold_lock, lock_holder

TRY_LOCK = "import fcntl, sys; fcntl.lockf(open(sys.argv[1], 'w'), fcntl.LOCK_EX | fcntl.LOCK_NB)"


@pytest.mark.parametrize("in_one_step", [True, False])
def test_directories_are_exchanged(tmp_path, monkeypatch, in_one_step):
    if not in_one_step:
        monkeypatch.setattr(ctypes, "CDLL", lambda *_, **__: object())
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


def test_the_lock_excludes_a_record_lock_even_after_it_is_probed(tmp_path):
    def other_process_can_lock():
        return subprocess.run([sys.executable, "-c", TRY_LOCK, tmp_path / ".lock"], capture_output=True).returncode == 0

    with hold_lock(tmp_path):
        assert lock_holder(tmp_path) == "another process"
        assert not other_process_can_lock()
        with pytest.raises(RunningError), hold_lock(tmp_path):
            pass
    assert lock_holder(tmp_path) is None
    assert other_process_can_lock()
