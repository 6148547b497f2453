"""Log directories that are damaged, incomplete or cluttered."""

import shutil

import pytest

from tests.harness.cli import report, streamctl
from tests.harness.logs import encode_batch
from tests.harness.stores import flip_byte

RECORDS = [(f"k{number:03}", "v") for number in range(120)]
WATERMARKS = "replication-offset-checkpoint"


@pytest.fixture
def segment(workspace):
    workspace.declare("s")
    return workspace.write("s", RECORDS)


@pytest.mark.slow
def test_no_flipped_byte_goes_unnoticed_or_changes_a_row(workspace):
    workspace.declare("s")
    segment = workspace.write("s", RECORDS[:2])
    # The base offset and the leader epoch lie outside the checksum.
    for position in (*range(8, 12), *range(16, segment.stat().st_size)):
        flip_byte(segment, position)
        streamctl("restore", expect=7, **workspace.flags())
        flip_byte(segment, position)

    assert not workspace.state.exists()


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:-1]), "cut short"),
        (lambda path: path.write_bytes(path.read_bytes() + b"\x01"), "cut short"),
        (lambda path: path.write_bytes(path.read_bytes() * 2), "out of order"),
        (lambda path: path.with_name(f"{500:020}.index").touch(), "but its segment"),
        (lambda path: path.with_name(f"{0:020}.log.swap").touch(), "middle of a compaction"),
        (lambda path: path.with_name(f"{5:020}.log").touch(), "already reaches offset 119"),
        (lambda path: path.unlink(), "no log segment"),
        (lambda path: (path.parents[1] / WATERMARKS).write_text("0\n1\napp-s-changelog 0 121\n"), "had reached 121"),
    ],
)
def test_a_log_that_is_not_whole_is_refused(workspace, segment, spoil, cause):
    spoil(segment)

    assert cause in streamctl("restore", expect=7, **workspace.flags()).err
    assert not workspace.state.exists()


def test_what_brokers_leave_lying_about_is_ignored(workspace, segment):
    segment.write_bytes(segment.read_bytes() + bytes(5_000))
    segment.with_name(f"{0:020}.log.deleted").write_bytes(b"junk")
    shutil.copytree(segment.parent, workspace.logs / f"app-s-changelog-1.{'a' * 32}-delete")
    (workspace.logs / WATERMARKS).touch()

    assert [each["task"] for each in workspace.restore()["stores"]] == ["0_0"]
    assert workspace.pairs("s") == RECORDS


def test_the_checkpointed_start_and_watermark_are_heeded(workspace, segment):
    (workspace.logs / "log-start-offset-checkpoint").write_text("0\n1\napp-s-changelog 0 75\n")
    (workspace.logs / WATERMARKS).write_text("0\n1\napp-s-changelog 0 100\n")

    assert "had noted only 100 as replicated" in workspace.restore()["warnings"][0]
    assert workspace.pairs("s") == RECORDS[75:]


def test_several_brokers_complete_each_other(workspace, segment):
    workspace.declare("s", partitions=2)
    assert "app-s-changelog-1 is not in" in streamctl("restore", expect=5, **workspace.flags()).err
    other = shutil.copytree(workspace.logs, workspace.home / "other")
    shutil.copytree(segment.parent, other / "app-s-changelog-1")
    (other / segment.parent.name / f"{200:020}.log").write_bytes(encode_batch([("later", "v")], 200))

    restored = workspace.restore(from_log_dir=[workspace.logs, other])

    assert [(each["records"], each["offset"]) for each in restored["stores"]] == [(121, 200), (120, 119)]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        (f"app-s-changelog-0/{130:020}.snapshot", "", "had reached 130"),
        ("app-s-changelog-0/leader-epoch-checkpoint", "0\n2\n0 5\n3 140\n", "had reached 140"),
        ("log-start-offset-checkpoint", "0\n1\napp-s-changelog 0 0\n", "tiered storage"),
    ],
)
def test_the_files_beside_the_segments_show_that_some_are_missing(workspace, name, text, cause):
    workspace.declare("s")
    workspace.write("s", RECORDS, start=5)
    (workspace.logs / name).write_text(text)

    assert cause in streamctl("restore", expect=7, **workspace.flags()).err


def test_a_gap_between_segments_is_a_loss_unless_a_cleaner_has_been_there(workspace, segment):
    later, cleaned = segment.with_name(f"{200:020}.log"), workspace.logs / "cleaner-offset-checkpoint"
    later.write_bytes(encode_batch([("later", "v")], 200))
    flags = {"from_log_dir": workspace.logs, "topic": "app-s-changelog"}

    cleaned.write_text("0\n1\napp-s-changelog 0 120\n")
    assert "from 120 to 199" in streamctl("compaction", **flags, expect=7).err
    cleaned.write_text("0\n1\napp-s-changelog 0 200\n")
    streamctl("compaction", **flags)
    # As on a follower, which has copied a log that its leader had cleaned.
    cleaned.write_text("")
    later.write_bytes(later.read_bytes() + encode_batch([("last", "v")], 300))
    streamctl("compaction", **flags)


def test_a_partition_behind_a_broken_link_is_not_passed_over(workspace, segment):
    workspace.declare("s", partitions=None)
    (workspace.logs / "app-s-changelog-1").symlink_to(workspace.home / "volume")

    assert "app-s-changelog-1" in streamctl("restore", expect=1, **workspace.flags()).err


def test_a_replay_says_that_other_brokers_may_hold_more_partitions(workspace, segment):
    flags = {"from_log_dir": workspace.logs, "layout": workspace.layout, "store": "s", "from_changelog": True}
    assert report("inspect-store", **flags)["warnings"] == []

    workspace.declare("s", partitions=None)

    assert "Other brokers may hold more" in report("inspect-store", **flags)["warnings"][0]
