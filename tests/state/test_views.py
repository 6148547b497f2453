"""Opening many databases in turn through one directory of links."""

import pytest

from streamctl.state.database import DamagedDatabaseError, open_database
from streamctl.state.views import reusing_views
from tests.harness.stores import put_rows, snapshot


def test_a_reused_view_shows_one_database_alone_and_leaves_nothing(tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    state = tmp_path / "state"
    rows = {
        state / name: {b"%d" % n: name.encode() for n in range(size)}
        for name, size in zip("abc", (3, 1, 1), strict=True)
    }
    for path, of_path in rows.items():
        for key, value in of_path.items():
            put_rows(path, "default", {key: value})
    (state / "empty").mkdir()
    before = snapshot(state)

    def read(database):
        assert not database.unlisted_files()
        return {row.key: row.value for row in database.scan("default")}

    with reusing_views(scratch):
        for path, expected in rows.items():
            with open_database(path, scratch) as database:
                assert read(database) == expected
        assert len(list(scratch.iterdir())) == 1
        with open_database(state / "a", scratch) as first, open_database(state / "b", scratch) as second:
            assert [read(first), read(second)] == [rows[state / "a"], rows[state / "b"]]
        with pytest.raises(DamagedDatabaseError, match="empty"), open_database(state / "empty", scratch):
            pass

    assert not list(scratch.iterdir())
    assert snapshot(state) == before
