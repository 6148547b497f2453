import json

import pytest

from streamctl.errors import DamagedError, UnsupportedError
from streamctl.model.task import TaskId
from streamctl.state.notes import ResetNotes, notes_path, read_notes, read_reset_notes, write_notes, write_reset_notes

TASK = TaskId(0, 1)
STORE = {
    "cluster_id": "cluster",
    "topic": "app-s-changelog",
    "topic_id": "id",
    "offsets": {"1": 7},
    "current_at": 1,
    "stream_time": 2,
    "retention": {"period": 2**63 - 1, "segment_interval": 60_000},
    "identities": {"s.0": "identity"},
    "written_at": 3,
    "assumed": True,
    "portable": False,
}
NOTES = {"version": 1, "stores": {"s": STORE}, "in_memory": ["m"], "unbuilt": ["u"]}


def read(directory, document, encoding="utf-8"):
    path = notes_path(directory, TASK)
    path.parent.mkdir(parents=True)
    path.write_text(json.dumps(document), encoding)
    return read_notes(directory, TASK)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_notes_are_written_with_the_fields_that_were_read(tmp_path, encoding):
    write_notes(tmp_path, TASK, read(tmp_path, NOTES, encoding))

    assert json.loads(notes_path(tmp_path, TASK).read_text()) == NOTES


@pytest.mark.parametrize(
    "document",
    [[], {}, {"version": 1}, NOTES | {"stores": {"s": {}}}, NOTES | {"stores": {"s": STORE | {"current_at": "now"}}}],
)
def test_notes_of_another_shape_are_damaged(tmp_path, document):
    with pytest.raises(DamagedError):
        read(tmp_path, document)


def test_a_newer_version_is_not_taken_for_damage(tmp_path):
    with pytest.raises(UnsupportedError):
        read(tmp_path, {"version": 2})


def test_a_token_that_is_not_utf_8_is_remembered(tmp_path):
    notes = ResetNotes(["s"], ["orders"], ["caf\udce9"])

    write_reset_notes(tmp_path, notes)

    assert read_reset_notes(tmp_path) == notes
