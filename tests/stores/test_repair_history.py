from streamctl.state.locate import task_dirs
from streamctl.stores.reading import read_each_task
from streamctl.stores.repair_history import _existed_at
from tests.harness.stores import put_rows


def test_a_store_is_not_taken_for_older_than_it_is_though_rocksdb_notes_only_the_second(tmp_path):
    (stores := tmp_path / "app" / "0_0" / "rocksdb").mkdir(parents=True)
    before = stores.stat().st_mtime_ns // 10**6
    put_rows(stores / "s", "default", {b"k": b"v"})

    (task,) = read_each_task(task_dirs(tmp_path / "app"), None)

    assert before <= _existed_at(task.stores["s"]) <= (stores / "s" / "IDENTITY").stat().st_mtime_ns // 10**6
